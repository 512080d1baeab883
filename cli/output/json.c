#include "output/json.h"

#include "output/report.h"
#include "output/text.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

/* jansson accepts a null value from a failed allocation, and propagates the failure. */
static json_t *encode_optional_integer(bool is_present, int64_t number)
{
    return is_present ? json_integer(number) : json_null();
}

/* Returns null for "". */
static json_t *encode_optional_text(const char *text)
{
    escaped_text escaped;
    return *text ? json_string(text_escape(&escaped, text)) : json_null();
}

/* The library uses -1 for a value that is not reported. */
static json_t *encode_reported_integer(int64_t number)
{
    return encode_optional_integer(number >= 0, number);
}

static void append_element(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) != 0)
        check_allocation(nullptr);
}

static void print_object(json_t *object)
{
    char *text = check_allocation(json_dumps(check_allocation(object), JSON_COMPACT));
    (void)fputs(text, stdout);
    free(text);
    json_decref(object);
}

static json_t *encode_participant(const nxl_party *participant, bool is_holder)
{
    escaped_text owner;
    escaped_text host;
    bool is_nxlock_client = participant->kind != NXL_KIND_FOREIGN;
    bool expires = participant->left_ms != NXL_FOREVER;
    text_escape_owner(&owner, participant);
    const char *host_text = is_nxlock_client ? text_escape(&host, participant->host) : nullptr;
    /* clang-format off */
    if (!is_holder)
        return json_pack("{ss ss ss? so so so so so}",
                         "owner", owner.text,
                         "kind", nxl_kind_name(participant->kind),
                         "host", host_text,
                         "pid", encode_optional_integer(is_nxlock_client, participant->pid),
                         "label", encode_optional_text(participant->label),
                         "program", encode_optional_text(participant->program),
                         "weight", encode_optional_integer(participant->weight, participant->weight),
                         "waited_ms", encode_optional_integer(is_nxlock_client, participant->age_ms));
    return json_pack("{ss ss? so so so so so so so sb sb sb si}",
                     "owner", owner.text,
                     "host", host_text,
                     "pid", encode_optional_integer(is_nxlock_client, participant->pid),
                     "label", encode_optional_text(participant->label),
                     "program", encode_optional_text(participant->program),
                     "fence", encode_optional_integer(is_nxlock_client, (int64_t)participant->fence),
                     "weight", encode_optional_integer(participant->weight, participant->weight),
                     "age_ms", encode_optional_integer(is_nxlock_client, participant->age_ms),
                     "lease_left_ms", encode_optional_integer(expires, participant->left_ms),
                     "foreign", !is_nxlock_client,
                     "never_expires", !expires,
                     "broken", participant->broken,
                     "servers", participant->servers);
    /* clang-format on */
}

static json_t *encode_participants(const nxl_party *const *participants, bool are_holders)
{
    json_t *array = json_array();
    for (; *participants; participants++)
        append_element(array, encode_participant(*participants, are_holders));
    return array;
}

void json_print_lock(const nxl_state *lock)
{
    escaped_text name;
    escaped_text key;
    /* clang-format off */
    print_object(json_pack("{ss ss ss si si si ss so so sI so sI so ss? so}",
                    "name", text_escape(&name, lock->name),
                    "key", text_escape(&key, lock->key),
                    "server", lock->server,
                    "database", lock->database,
                    "servers", lock->servers,
                    "answered", lock->answered,
                    "kind", nxl_kind_name(lock->kind),
                    "permits", encode_optional_integer(lock->permits, lock->permits),
                    "used_permits", encode_optional_integer(lock->permits, lock->used_permits),
                    "holder_count", (json_int_t)lock->holder_count,
                    "holders", encode_participants(lock->holders, true),
                    "waiter_count", (json_int_t)lock->waiter_count,
                    "waiters", encode_participants(lock->waiters, false),
                    "epoch_state", lock->epoch_state,
                    "restart_delay_ms", encode_reported_integer(lock->restart_delay_ms)));
    /* clang-format on */
}

static json_t *encode_run(const nxl_run_info *run)
{
    escaped_text host;
    /* clang-format off */
    return json_pack("{ss so ss sI so ss si sI so so so}",
                     "outcome", nxl_outcome_name(run->outcome),
                     "exit_status", encode_optional_integer(run->exit_status != NXL_NO_EXIT_STATUS, run->exit_status),
                     "started_at", text_format_timestamp(run->started_at_ms).text,
                     "started_at_ms", (json_int_t)run->started_at_ms,
                     "duration_ms", encode_optional_integer(run->duration_ms >= 0, run->duration_ms),
                     "host", text_escape(&host, run->host),
                     "pid", run->pid,
                     "fence", (json_int_t)run->fence,
                     "label", encode_optional_text(run->label),
                     "program", encode_optional_text(run->program),
                     "reason", encode_optional_text(run->reason));
    /* clang-format on */
}

void json_print_history(const nxl_history *history)
{
    json_t *runs = json_array();
    for (size_t i = 0; history->runs[i]; i++)
        append_element(runs, encode_run(history->runs[i]));
    print_object(json_pack("{so}", "runs", runs));
}

static json_t *encode_server(const nxl_server_report *server)
{
    /* clang-format off */
    return json_pack("{ss ss? ss? so ss? so ss? so ss? ss? so ss? so so so ss? ss?}",
                     "address", server->address,
                     "error", server->error,
                     "version", server->version,
                     "round_trip_us", encode_reported_integer(server->round_trip_us),
                     "eviction_policy", server->eviction_policy,
                     "max_memory", encode_reported_integer(server->max_memory),
                     "persistence", server->persistence,
                     "replicas", encode_reported_integer(server->replicas),
                     "missing_rights", server->missing_rights,
                     "acl_line", server->acl_line,
                     "epoch_id", encode_reported_integer(server->epoch_id),
                     "epoch_state", server->epoch_state,
                     "restart_delay_ms", encode_reported_integer(server->restart_delay_ms),
                     "min_restart_wait_ms", encode_reported_integer(server->min_restart_wait_ms),
                     "max_restart_wait_ms", encode_reported_integer(server->max_restart_wait_ms),
                     "verified", server->verified,
                     "unverified", server->unverified);
    /* clang-format on */
}

static json_t *encode_guarantee(const nxl_promise *guarantee)
{
    static const char *const VERDICT_NAMES[] = {[NXL_VERDICT_HOLDS] = "holds",
                                                [NXL_VERDICT_NOT_MADE] = "not_made",
                                                [NXL_VERDICT_UNKNOWN] = "unknown",
                                                [NXL_VERDICT_BROKEN] = "broken"};
    return json_pack("{ss ss ss ss?}", "name", guarantee->name, "statement", guarantee->statement,
                     "verdict", VERDICT_NAMES[guarantee->verdict], "reason", guarantee->reason);
}

void json_print_report(const nxl_report *report)
{
    json_t *servers = json_array();
    json_t *promises = json_array();
    json_t *notes = json_array();
    for (size_t i = 0; report->servers[i]; i++)
        append_element(servers, encode_server(report->servers[i]));
    for (size_t i = 0; report->promises[i]; i++)
        append_element(promises, encode_guarantee(report->promises[i]));
    for (size_t i = 0; report->notes[i]; i++)
        append_element(notes, json_string(report->notes[i]));
    /* clang-format off */
    print_object(json_pack("{sb ss ss ss? so so so}",
                    "healthy", report->healthy,
                    "topology", report->topology,
                    "lock_status", nxl_status_name(report->lock_status),
                    "lock_error", report->lock_error,
                    "servers", servers,
                    "promises", promises,
                    "notes", notes));
    /* clang-format on */
}
