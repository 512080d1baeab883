#include "clock.h"
#include "commands/commands.h"
#include "options.h"
#include "output/json.h"
#include "output/lock_text.h"
#include "output/report.h"
#include "output/table.h"
#include "output/watch.h"
#include "session.h"

#include <stdio.h>

enum { OPTION_WATCH = FIRST_SUBCOMMAND_OPTION, OPTION_RAN_WITHIN };

typedef struct status_query {
    nxl_client *client;
    const char *name;
    bool json;
    const char *prefix; /* printed before each result */
    const char *suffix; /* printed after each result that is not an error */
} status_query;

static void print_omitted_count(size_t printed_count, size_t total_count)
{
    if (printed_count < total_count)
        printf("and %zu more\n", total_count - printed_count);
}

static void print_waiters(const nxl_state *lock)
{
    table rows = {.column_count = 5, .indent = "  "};
    table_add_header(&rows, (const char *[]){"#", "WAITER", "WANTS", "WAITED", "LABEL"});
    size_t printed_count = 0;
    while (lock->waiters[printed_count]) {
        const nxl_party *waiter = lock->waiters[printed_count++];
        escaped_text text;
        (void)snprintf(text.text, sizeof text.text, "%zu", printed_count);
        table_add_cell(&rows, COLOR_PLAIN, text.text);
        table_add_cell(&rows, COLOR_PLAIN, lock_text_format_participant(&text, waiter));
        table_add_cell(&rows, COLOR_PLAIN, nxl_kind_name(waiter->kind));
        table_add_cell(&rows, COLOR_PLAIN, text_format_duration(waiter->age_ms).text);
        table_add_cell(&rows, COLOR_PLAIN, text_escape(&text, waiter->label));
    }
    table_finish(&rows);
    print_omitted_count(printed_count, lock->waiter_count);
}

static void print_lock(const nxl_state *lock)
{
    escaped_text text;
    lock_text_print_field("name", COLOR_BOLD, text_escape(&text, lock->name));
    lock_text_print_field("server", COLOR_PLAIN, lock->server);
    if (lock->answered < lock->servers) {
        (void)snprintf(text.text, sizeof text.text, "%d of %d", lock->answered, lock->servers);
        lock_text_print_field("answered", COLOR_YELLOW, text.text);
    }
    (void)snprintf(text.text, sizeof text.text, "%d", lock->database);
    lock_text_print_field("database", COLOR_PLAIN, text.text);
    lock_text_print_field("key", COLOR_PLAIN, text_escape(&text, lock->key));
    lock_text_print_field("kind", lock->holder_count ? COLOR_PLAIN : COLOR_GREEN,
                          lock_text_format_kind(lock).text);
    lock_text_print_restart_delay("restart delay", lock->epoch_state, lock->restart_delay_ms);

    size_t printed_count = 0;
    for (; lock->holders[printed_count]; printed_count++) {
        printf("\n");
        lock_text_print_holder(lock->kind == NXL_KIND_DONE ? "done by" : "holder", lock,
                               lock->holders[printed_count]);
    }
    print_omitted_count(printed_count, lock->holder_count);

    printf("\n");
    (void)snprintf(text.text, sizeof text.text, "%zu", lock->waiter_count);
    lock_text_print_field("waiters", COLOR_PLAIN,
                          lock->servers > 1 ? "not queued on a quorum" : text.text);
    if (lock->waiter_count)
        print_waiters(lock);
}

static int print_status(void *context)
{
    const status_query *query = context;
    const nxl_state *lock = nullptr;
    nxl_status status = nxl_inspect(query->client, query->name, &lock);
    (void)fputs(query->prefix, stdout);
    if (status == NXL_OK) {
        if (query->json)
            json_print_lock(lock);
        else
            print_lock(lock);
        (void)fputs(query->suffix, stdout);
    }
    nxl_state_free(lock);
    int flush_status = flush_stdout();
    return flush_status ? flush_status : report_status(status);
}

/* Returns the time since the latest end of a successful run, or NXL_FOREVER. */
static int64_t get_time_since_success_ms(const nxl_history *history)
{
    int64_t elapsed_ms = NXL_FOREVER;
    for (const nxl_run_info *const *run = history->runs; *run; run++)
        if ((*run)->outcome == NXL_OUTCOME_SUCCEEDED)
            elapsed_ms =
                min_ms(elapsed_ms, max_ms((*run)->age_ms - max_ms((*run)->duration_ms, 0), 0));
    return elapsed_ms;
}

/* Prints one line, as monitoring systems expect, or the history as JSON. */
static int check_recent_success(const status_query *query, int64_t max_age_ms)
{
    const nxl_history *history = nullptr;
    nxl_status status = nxl_history_get(query->client, query->name, &history);
    if (status != NXL_OK)
        return report_status(status);
    int64_t elapsed_ms = get_time_since_success_ms(history);
    escaped_text name;
    text_escape(&name, query->name);
    if (query->json)
        json_print_history(history);
    else if (elapsed_ms == NXL_FOREVER)
        printf("\"%s\" has no successful run in its history", name.text);
    else
        printf("\"%s\" last succeeded %s ago", name.text, text_format_duration(elapsed_ms).text);
    const nxl_run_info *latest = history->runs[0];
    if (!query->json && latest && latest->outcome != NXL_OUTCOME_SUCCEEDED)
        printf("; latest run: %s, started %s ago", nxl_outcome_name(latest->outcome),
               text_format_duration(latest->age_ms).text);
    printf("\n");
    nxl_history_free(history);
    int flush_status = flush_stdout();
    if (flush_status)
        return flush_status;
    return elapsed_ms <= max_age_ms ? 0 : EXIT_BUSY;
}

static int execute_status(command_line *args)
{
    bool watching = false;
    int64_t max_age_ms = 0;
    for (int option = options_read_next(args); option != -1; option = options_read_next(args)) {
        if (option == OPTION_WATCH)
            watching = true;
        else
            max_age_ms = options_parse_duration(args, "--ran-within", 1, NXL_FOREVER);
    }
    if (watching && max_age_ms)
        options_fail(args, "--watch and --ran-within are mutually exclusive");
    status_query query = {.name = options_read_name(args), .json = args->json};
    options_expect_end(args);

    text_init();
    bool redraws_in_place = watching && text_is_ansi_terminal() && !args->json;
    /* Erasing from the second line keeps terminals from copying the screen to their scrollback. */
    query.prefix = redraws_in_place ? CURSOR_HOME ERASE_LINE "\n" ERASE_BELOW CURSOR_HOME : "";
    query.suffix = args->json || (watching && !redraws_in_place) ? "\n" : "";
    query.client = session_open(args, SESSION_NON_LOCKING);
    if (max_age_ms)
        return session_close(query.client, check_recent_success(&query, max_age_ms));
    return session_close(query.client, watching
                                           ? watch_run_loop(print_status, &query, redraws_in_place)
                                           : print_status(&query));
}

const subcommand status_subcommand = {
    .name = "status",
    .summary = "show who holds a lock and who waits for it",
    .usage = "Usage: nxlock status [OPTION]... NAME\n\n"
             "Shows where the lock is stored, each holder, and the waiters in order.\n"
             "It is read-only, and exits 0 whether the lock is held or free.\n",
    .options_help =
        "      --watch           refresh the status until Ctrl-C\n"
        "      --ran-within TIME\n"
        "                        instead, exit 0 if a run succeeded within TIME, else 1\n",
    .examples = "  nxlock status backup\n"
                "  nxlock status --ran-within 25h backup || echo overdue\n"
                "  nxlock status --json backup | jq -r '.holders[].host'\n",
    .option_groups = OPTION_GROUP_JSON,
    .options =
        (const struct option[]){{"watch", no_argument, nullptr, OPTION_WATCH},
                                {"ran-within", required_argument, nullptr, OPTION_RAN_WITHIN},
                                {}},
    .run = execute_status,
};
