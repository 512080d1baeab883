#include "commands/commands.h"
#include "options.h"
#include "output/json.h"
#include "output/lock_text.h"
#include "output/report.h"
#include "session.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void print_property(const char *title, const char *value)
{
    lock_text_print_field(title, value ? COLOR_PLAIN : COLOR_YELLOW, value ? value : "unknown");
}

static void print_epoch(const nxl_server_report *server)
{
    if (!server->epoch_state)
        return;
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRId64, server->epoch_id);
    print_property("  epoch", server->epoch_id >= 0 ? text : "none");
    lock_text_print_restart_delay("  delay", server->epoch_state, server->restart_delay_ms);
    print_property("  verified", server->verified);
    if (*server->unverified)
        lock_text_print_field("  unverified", COLOR_YELLOW, server->unverified);
}

static void print_server(const nxl_server_report *server)
{
    printf("\n");
    lock_text_print_field("server", COLOR_BOLD, server->address);
    if (server->error) {
        lock_text_print_field("  error", COLOR_RED, server->error);
        return;
    }
    char text[320];
    print_property("  version", server->version);
    (void)snprintf(text, sizeof text, "%.2f ms", (double)server->round_trip_us / 1000);
    print_property("  round trip", text);
    print_property("  eviction", server->eviction_policy);
    (void)snprintf(text, sizeof text, "%.1f MiB", (double)server->max_memory / (1 << 20));
    if (server->max_memory > 0)
        print_property("  maxmemory", text);
    print_property("  persistence", server->persistence);
    print_epoch(server);
    if (server->acl_line) {
        lock_text_print_field("  permissions", COLOR_YELLOW,
                              "some are missing; an administrator can grant them with");
        lock_text_print_field("", COLOR_PLAIN, server->acl_line);
        lock_text_print_field("", COLOR_PLAIN,
                              "or, on a managed service, by adding these rules in its console");
    } else {
        print_property("  permissions", "all granted");
    }
}

static bool is_new_reason(const nxl_promise *const *promises, size_t index)
{
    const char *reason = promises[index]->reason;
    for (size_t i = 0; reason && i < index; i++)
        if (promises[i]->reason && strstr(promises[i]->reason, reason))
            return false;
    return reason;
}

static void print_guarantees(const nxl_promise *const *promises)
{
    static const struct {
        const char *label;
        text_color color;
    } VERDICT_LABELS[] = {[NXL_VERDICT_HOLDS] = {"holds      ", COLOR_GREEN},
                          [NXL_VERDICT_NOT_MADE] = {"not made   ", COLOR_YELLOW},
                          [NXL_VERDICT_UNKNOWN] = {"UNKNOWN    ", COLOR_YELLOW},
                          [NXL_VERDICT_BROKEN] = {"BROKEN     ", COLOR_RED}};
    printf("\npromises\n");
    for (size_t i = 0; promises[i]; i++) {
        printf("  ");
        text_print(VERDICT_LABELS[promises[i]->verdict].color,
                   VERDICT_LABELS[promises[i]->verdict].label);
        printf("  %s\n", promises[i]->statement);
    }
    for (size_t i = 0; promises[i]; i++)
        if (is_new_reason(promises, i))
            lock_text_print_field("reason", COLOR_PLAIN, promises[i]->reason);
}

static void print_report(const nxl_report *doctor_report)
{
    print_property("topology", doctor_report->topology);
    if (doctor_report->lock_error)
        lock_text_print_field("test lock", COLOR_RED, doctor_report->lock_error);
    else
        lock_text_print_field("test lock", COLOR_GREEN, "acquired, renewed and released");
    for (size_t i = 0; doctor_report->servers[i]; i++)
        print_server(doctor_report->servers[i]);
    print_guarantees(doctor_report->promises);
    if (*doctor_report->notes)
        printf("\n");
    for (size_t i = 0; doctor_report->notes[i]; i++)
        lock_text_print_field("note", COLOR_PLAIN, doctor_report->notes[i]);
}

/* A user with too few ACL permissions cannot open a client, so nxl_doctor() cannot run. Prints
 * the ACL command that grants them. */
static int report_open_failure(const command_line *args, nxl_status status)
{
    int exit_status = report_status(status);
    char acl_line[NXL_ACL_LINE_SIZE];
    if (nxl_last_denial() == NXL_DENIAL_PERMISSION &&
        nxl_acl_line(options_get_url(args), acl_line) == NXL_OK)
        report_message("an administrator can grant the required permissions with\n  %s\n"
                       "Omit its ~ rules if the user already has ~*, and its & rules if the user "
                       "has &* or the server is Redis 6.0.",
                       acl_line);
    return exit_status;
}

static int execute_doctor(command_line *args)
{
    options_read_next(args);
    options_expect_end(args);

    text_init();
    nxl_client *client = nullptr;
    nxl_status status = session_try_open(args, SESSION_LOCKING, &client);
    if (status != NXL_OK)
        return report_open_failure(args, status);
    const nxl_report *doctor_report = nullptr;
    status = nxl_doctor(client, &doctor_report);
    if (status != NXL_OK || doctor_report->lock_status == NXL_CANCELLED) {
        nxl_report_free(doctor_report);
        return session_close(client, report_status(status));
    }
    if (args->json) {
        json_print_report(doctor_report);
        printf("\n");
    } else {
        print_report(doctor_report);
    }
    int exit_status = flush_stdout();
    if (!exit_status && !doctor_report->healthy)
        exit_status =
            doctor_report->lock_error ? get_exit_status(doctor_report->lock_status) : EXIT_BUSY;
    nxl_report_free(doctor_report);
    return session_close(client, exit_status);
}

const subcommand doctor_subcommand = {
    .name = "doctor",
    .summary = "check nxlock's guarantees on this server and URL",
    .usage = "Usage: nxlock doctor [OPTION]...\n\n"
             "Acquires a test lock, probes each primary, and reports which guarantees hold.\n"
             "Exits 1 if one is broken or cannot be confirmed; 69 or 77 if the lock fails.\n",
    .examples = "  nxlock doctor\n"
                "  nxlock doctor --json | jq -r '.servers[].acl_line // empty'\n",
    .option_groups = OPTION_GROUP_JSON,
    .run = execute_doctor,
};
