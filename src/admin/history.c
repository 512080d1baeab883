/* nxl_history_get(): reads the recorded runs of a name, and merges the copies of a quorum. */
#include "admin/deployment.h"
#include "api/validation.h"
#include "protocol/history_commands.h"

#include <stdlib.h>

/* `view` is the first member, so a public pointer converts to its container. */
typedef struct run_history {
    nxl_history view;
    const nxl_run_info *run_pointers[NXL_HISTORY_RUNS_MAX + 1];
    nxl_run_info runs[NXL_HISTORY_RUNS_MAX];
    size_t entry_count;
    nxl_run_entry entries[];
} run_history;

const char *nxl_outcome_name(nxl_outcome outcome)
{
    static const char *const NAMES[] = {[NXL_OUTCOME_RUNNING] = "running",
                                        [NXL_OUTCOME_SUCCEEDED] = "succeeded",
                                        [NXL_OUTCOME_FAILED] = "failed",
                                        [NXL_OUTCOME_LOST] = "lost"};
    return (size_t)outcome < sizeof NAMES / sizeof *NAMES ? NAMES[outcome] : "unknown";
}

/* A server that missed a write, or that lacks the hold, reports a run as running or lost. */
static int get_precedence(const nxl_run_entry *entry)
{
    if (entry->has_recorded_end)
        return 3;
    if (entry->outcome == NXL_OUTCOME_SUCCEEDED)
        return 2;
    return entry->outcome == NXL_OUTCOME_RUNNING;
}

static void merge_entry(run_history *history, const nxl_run_entry *entry, bool may_append)
{
    nxl_run_entry *kept = history->entries;
    const nxl_run_entry *end = kept + history->entry_count;
    while (kept < end && strcmp(kept->run_id, entry->run_id) != 0)
        kept++;
    if (kept == end) {
        if (may_append)
            history->entries[history->entry_count++] = *entry;
        return;
    }
    char reason[sizeof entry->reason];
    stpcpy(reason, *entry->reason ? entry->reason : kept->reason);
    if (get_precedence(entry) > get_precedence(kept))
        *kept = *entry;
    stpcpy(kept->reason, reason);
}

static int compare_newest_first(const void *left, const void *right)
{
    const nxl_run_entry *a = left;
    const nxl_run_entry *b = right;
    return (a->started_at < b->started_at) - (a->started_at > b->started_at);
}

static void build_view(run_history *history)
{
    qsort(history->entries, history->entry_count, sizeof *history->entries, compare_newest_first);
    size_t count = 0;
    for (; count < history->entry_count && count < NXL_HISTORY_RUNS_MAX; count++) {
        const nxl_run_entry *entry = &history->entries[count];
        int64_t age_ms = entry->age / NXL_MS;
        history->runs[count] = (nxl_run_info){
            .outcome = entry->outcome,
            .exit_status = entry->exit_status,
            .started_at_ms = entry->started_at / NXL_MS,
            .age_ms = age_ms,
            .duration_ms = entry->outcome == NXL_OUTCOME_RUNNING ? age_ms : entry->duration_ms,
            .host = entry->owner.host,
            .pid = entry->owner.pid,
            .fence = entry->owner.fence,
            .label = entry->owner.label,
            .program = entry->owner.program,
            .reason = entry->reason};
        history->run_pointers[count] = &history->runs[count];
    }
    history->view = (nxl_history){.runs = history->run_pointers, .run_count = count};
}

/* Skips malformed entries, so that one does not hide the others. */
static void merge_reply(run_history *history, const nxl_reply *reply, bool may_append)
{
    size_t entry_count = 0;
    if (!reply || !nxl_parse_history_length(reply, &entry_count))
        return;
    for (size_t i = 0; i < entry_count; i++) {
        nxl_run_entry entry;
        if (nxl_parse_run_entry(reply, i, &entry))
            merge_entry(history, &entry, may_append);
    }
}

/* A run that has started since the first page is left out: its hold may be on an earlier page. */
static void merge_page(void *user_data, [[maybe_unused]] nxl_pipeline_entry *entry,
                       nxl_reply **page)
{
    merge_reply(user_data, *page, false);
}

static nxl_status read_history(nxl_deployment *deployment, nxl_pipeline *pipeline, const char *name,
                               const nxl_history **result)
{
    size_t total_count = 0;
    for (size_t i = 0; i < pipeline->count; i++) {
        const nxl_reply *reply = pipeline->entries[i].command.reply;
        size_t entry_count = 0;
        if (reply && !nxl_parse_history_length(reply, &entry_count))
            return nxl_deployment_fail_protocol(deployment, "the history script");
        total_count += entry_count;
    }
    run_history *history = calloc(1, sizeof *history + total_count * sizeof *history->entries);
    if (!history)
        return nxl_fail_out_of_memory(nxl_get_thread_error());
    for (size_t i = 0; i < pipeline->count; i++)
        merge_reply(history, pipeline->entries[i].command.reply, true);
    nxl_status status = nxl_deployment_read_pages(
        deployment, pipeline, nxl_build_history_read_command(deployment->keyspace, name),
        merge_page, history);
    if (status != NXL_OK) {
        free(history);
        return status;
    }
    build_view(history);
    *result = &history->view;
    return NXL_OK;
}

nxl_status nxl_history_get(nxl_client *client, const char *name, const nxl_history **history)
{
    if (!history)
        return NXL_FAIL_NULL("history");
    *history = nullptr;
    nxl_deployment deployment;
    nxl_pipeline pipeline = {.client = client};
    nxl_status status = nxl_deployment_init(client, &deployment);
    if (status == NXL_OK)
        status = nxl_validate_name(name);
    if (status == NXL_OK) {
        nxl_deployment_add_command(&deployment, &pipeline,
                                   nxl_build_history_read_command(deployment.keyspace, name), 0);
        status = nxl_deployment_await(&deployment, &pipeline);
    }
    if (status == NXL_OK)
        status = read_history(&deployment, &pipeline, name, history);
    nxl_pipeline_clear(&pipeline);
    nxl_deployment_free(&deployment);
    return status;
}

void nxl_history_free(const nxl_history *history)
{
    free((run_history *)history);
}
