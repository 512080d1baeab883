/* nxl_list(): scans for a page of lock names, then fetches their states one chunk at a time. */
#include "admin/lock_state.h"
#include "admin/name_page.h"
#include "api/validation.h"
#include "protocol/admin_commands.h"
#include "runtime/client.h"

#include <fnmatch.h>
#include <stdlib.h>

static constexpr size_t MAX_PAGE_BYTES = 16 << 20;  /* about 300,000 short names */
static constexpr size_t MAX_NAMES_PER_SCRIPT = 250; /* 1 to 2 ms of server time */
static constexpr size_t MAX_NAMES_PER_CHUNK = 1000;
static constexpr size_t MAX_LISTED_PARTICIPANTS = 10; /* for each lock */

typedef struct list_operation {
    nxl_deployment deployment;
    const char *pattern;
    bool only_known_formats;
    nxl_list_fn each;
    void *user_data;
    nxl_name_page page;

    nxl_error failed_shards; /* on a Cluster: " <address>," for each that was unavailable */
    nxl_error first_failure;
} list_operation;

/* Locates one lock's description among the replies of a pipeline. */
typedef struct reply_location {
    unsigned shard_index;
    bool is_requested;
    size_t entry_index; /* on a quorum, the first of several entries */
    size_t reply_index; /* within that entry's reply */
} reply_location;

/* A range of the page's names whose states are fetched in one pipeline. */
typedef struct name_chunk {
    size_t page_offset;
    size_t count;
    reply_location locations[MAX_NAMES_PER_CHUNK];
} name_chunk;

static void record_shard_failure(list_operation *operation, const nxl_pipeline_entry *entry)
{
    char tag[NXL_TAG_LENGTH + 1] = "";
    nxl_format_slot_tag(entry->command.slot, tag);
    nxl_address_text address = nxl_deployment_get_server_name(&operation->deployment, tag);
    nxl_error previous = operation->failed_shards;
    char item[sizeof address.text + 1];
    stpcpy(stpcpy(item, address.text), ",");
    if (!*previous.text)
        nxl_fail(&operation->first_failure, NXL_UNAVAILABLE, "%s",
                 nxl_completion_get_message(&entry->completion));
    if (!strstr(previous.text, item))
        nxl_fail(&operation->failed_shards, NXL_UNAVAILABLE, "%s %s", previous.text, item);
}

/* On a Cluster, the entries of an unavailable shard are left without a reply. */
static nxl_status await_shards(list_operation *operation, nxl_pipeline *pipeline)
{
    nxl_status status = nxl_pipeline_await(pipeline);
    for (size_t i = 0; status == NXL_OK && i < pipeline->count; i++) {
        const nxl_completion *completion = &pipeline->entries[i].completion;
        if (completion->status == NXL_UNAVAILABLE)
            record_shard_failure(operation, &pipeline->entries[i]);
        else if (completion->status != NXL_OK)
            status = nxl_fail(nxl_get_thread_error(), completion->status, "%s",
                              nxl_completion_get_message(completion));
    }
    return status;
}

static nxl_status await_replies(list_operation *operation, nxl_pipeline *pipeline)
{
    if (atomic_load(&operation->deployment.client->is_interrupted))
        return nxl_fail(nxl_get_thread_error(), NXL_CANCELLED, "nxl_list was interrupted");
    return operation->deployment.is_clustered
               ? await_shards(operation, pipeline)
               : nxl_deployment_await(&operation->deployment, pipeline);
}

/* ---- Scanning ---- */

static void add_scan_command(const list_operation *operation, nxl_pipeline *pipeline,
                             size_t primary_index, const char *cursor)
{
    const nxl_deployment *deployment = &operation->deployment;
    if (!nxl_deployment_has_primary_failed(deployment, primary_index))
        nxl_pipeline_add_command(
            pipeline, nxl_build_scan_command(deployment->keyspace, cursor, operation->pattern),
            &deployment->primaries[primary_index], primary_index);
}

static nxl_status continue_scans(const list_operation *operation, const nxl_pipeline *completed,
                                 nxl_pipeline *next)
{
    for (size_t i = 0; i < completed->count; i++) {
        const nxl_reply *reply = completed->entries[i].command.reply;
        const char *cursor = nxl_reply_get_text(nxl_reply_get_element(reply, 0));
        if (reply && !cursor)
            return nxl_deployment_fail_protocol(&operation->deployment, "SCAN");
        if (cursor && strcmp(cursor, "0") != 0)
            add_scan_command(operation, next, completed->entries[i].tag, cursor);
    }
    nxl_pipeline_send(next);
    return NXL_OK;
}

static nxl_status collect_names(list_operation *operation, const nxl_pipeline *pipeline)
{
    for (size_t i = 0; i < pipeline->count; i++) {
        const nxl_reply *keys = nxl_reply_get_element(pipeline->entries[i].command.reply, 1);
        for (size_t k = 0; k < nxl_reply_get_count(keys); k++) {
            const char *name = nxl_keyspace_get_lock_name(operation->deployment.keyspace,
                                                          nxl_reply_get_element(keys, k));
            if (name && !nxl_name_page_add(&operation->page, name))
                return nxl_fail_out_of_memory(nxl_get_thread_error());
        }
    }
    return NXL_OK;
}

/* Double-buffered: the servers execute one pipeline while the replies of the other are processed.
 */
static nxl_status scan_names(list_operation *operation, nxl_pipeline pipelines[2])
{
    for (size_t i = 0; i < operation->deployment.primary_count; i++)
        add_scan_command(operation, pipelines, i, "0");
    nxl_status status = NXL_OK;
    for (size_t current = 0; status == NXL_OK && pipelines[current].count; current = !current) {
        status = await_replies(operation, &pipelines[current]);
        if (status == NXL_OK)
            status = continue_scans(operation, &pipelines[current], &pipelines[!current]);
        if (status == NXL_OK)
            status = collect_names(operation, &pipelines[current]);
        nxl_pipeline_clear(&pipelines[current]);
    }
    return status;
}

/* ---- Fetching states ---- */

/* Adds one inspect script for up to `max_name_count` names, starting at index `first` of the chunk
 * and taking only those on the same shard. */
static void add_inspect_command(const list_operation *operation, nxl_pipeline *pipeline,
                                name_chunk *chunk, size_t first, size_t max_name_count)
{
    const char *names[MAX_NAMES_PER_SCRIPT];
    size_t count = 0;
    for (size_t i = first; i < chunk->count && count < max_name_count; i++) {
        reply_location *location = &chunk->locations[i];
        if (location->shard_index == chunk->locations[first].shard_index) {
            location->is_requested = true;
            location->entry_index = pipeline->count;
            location->reply_index = count;
            names[count++] = operation->page.names[chunk->page_offset + i];
        }
    }
    const nxl_deployment *deployment = &operation->deployment;
    nxl_command command = nxl_build_inspect_command(
        deployment->keyspace, names, count, deployment->is_clustered, MAX_LISTED_PARTICIPANTS);
    nxl_deployment_add_command(deployment, pipeline, command, first);
}

static void request_states(const list_operation *operation, nxl_pipeline *pipeline,
                           name_chunk *chunk, size_t page_offset, size_t max_name_count)
{
    size_t remaining_count = operation->page.count - page_offset;
    chunk->page_offset = page_offset;
    chunk->count = remaining_count < MAX_NAMES_PER_CHUNK ? remaining_count : MAX_NAMES_PER_CHUNK;
    for (size_t i = 0; i < chunk->count; i++)
        chunk->locations[i] =
            (reply_location){.shard_index = nxl_deployment_get_shard_index(
                                 &operation->deployment, operation->page.names[page_offset + i])};
    for (size_t i = 0; i < chunk->count; i++)
        if (!chunk->locations[i].is_requested)
            add_inspect_command(operation, pipeline, chunk, i, max_name_count);
    nxl_pipeline_send(pipeline);
}

static bool has_cross_node_reply(const nxl_pipeline *pipeline)
{
    for (size_t i = 0; i < pipeline->count; i++)
        if (nxl_is_cross_node_reply(pipeline->entries[i].command.reply))
            return true;
    return false;
}

/* A script is routed by its first name, so it fails with a cross-node reply if another name's slot
 * has moved or is migrating. In that case, retries the chunk with one name per script. */
static nxl_status await_states(list_operation *operation, nxl_pipeline *pipeline, name_chunk *chunk)
{
    nxl_status status = await_replies(operation, pipeline);
    if (status != NXL_OK || !has_cross_node_reply(pipeline))
        return status;
    nxl_pipeline_clear(pipeline);
    request_states(operation, pipeline, chunk, chunk->page_offset, 1);
    return await_replies(operation, pipeline);
}

/* True for nxlock owner ids and, in the Redisson format, for "<UUID>:<thread id>". */
static bool has_known_owner_format(const list_operation *operation, const nxl_party *holder)
{
    return holder->kind != NXL_KIND_FOREIGN ||
           (operation->deployment.keyspace->url->format == NXL_FORMAT_REDISSON &&
            fnmatch("*-*-*-*-*:*[0-9]", holder->owner, 0) == 0);
}

static nxl_status report_lock(list_operation *operation, const char *name,
                              const nxl_pipeline *pipeline, const reply_location *location)
{
    const nxl_pipeline_entry *entries = &pipeline->entries[location->entry_index];
    if (operation->deployment.is_clustered && !entries->command.reply)
        return NXL_OK;
    size_t count = 1;
    while (location->entry_index + count < pipeline->count && entries[count].tag == entries->tag)
        count++;
    const nxl_state *state = nullptr;
    nxl_status status = nxl_parse_lock_state(&operation->deployment, name, entries, count,
                                             location->reply_index, &state);
    if (status != NXL_OK)
        return status;
    const nxl_party *holder = state->holders[0];
    if (holder && (!operation->only_known_formats || has_known_owner_format(operation, holder)) &&
        !operation->each(state, operation->user_data))
        status = nxl_fail(nxl_get_thread_error(), NXL_ABORTED,
                          "nxl_list: callback \"each\" returned false");
    nxl_state_free(state);
    return status;
}

static nxl_status report_page(list_operation *operation, nxl_pipeline pipelines[2])
{
    name_chunk *chunks = malloc(2 * sizeof *chunks);
    if (!chunks)
        return nxl_fail_out_of_memory(nxl_get_thread_error());
    nxl_name_page_sort(&operation->page);
    size_t max_name_count =
        nxl_deployment_can_batch_names(&operation->deployment, operation->page.count)
            ? MAX_NAMES_PER_SCRIPT
            : 1;
    request_states(operation, pipelines, chunks, 0, max_name_count);
    nxl_status status = NXL_OK;
    for (size_t current = 0; status == NXL_OK && pipelines[current].count; current = !current) {
        name_chunk *chunk = &chunks[current];
        status = await_states(operation, &pipelines[current], chunk);
        if (status == NXL_OK)
            request_states(operation, &pipelines[!current], &chunks[!current],
                           chunk->page_offset + chunk->count, max_name_count);
        for (size_t i = 0; status == NXL_OK && i < chunk->count; i++)
            status = report_lock(operation, operation->page.names[chunk->page_offset + i],
                                 &pipelines[current], &chunk->locations[i]);
        nxl_pipeline_clear(&pipelines[current]);
    }
    free(chunks);
    return status;
}

/* ---- Entry point ---- */

static nxl_status run_phase(list_operation *operation,
                            nxl_status (*phase)(list_operation *, nxl_pipeline[2]))
{
    nxl_pipeline pipelines[2] = {{.client = operation->deployment.client},
                                 {.client = operation->deployment.client}};
    nxl_status status = phase(operation, pipelines);
    if (status == NXL_OK && (pipelines[0].out_of_memory || pipelines[1].out_of_memory))
        status = nxl_fail_out_of_memory(nxl_get_thread_error());
    nxl_pipeline_clear(&pipelines[0]);
    nxl_pipeline_clear(&pipelines[1]);
    return status;
}

/* SCAN would close the connection that the client's locks depend on. */
static nxl_status require_scan_support(const nxl_deployment *deployment)
{
    for (size_t i = 0; i < deployment->primary_count; i++) {
        const nxl_primary *primary = &deployment->primaries[i];
        nxl_handshake handshake = nxl_deployment_get_handshake(deployment, primary);
        if (nxl_is_restricted_proxy(&handshake))
            return nxl_fail(nxl_get_thread_error(), NXL_UNAVAILABLE,
                            "cannot list locks: %s is a proxy that does not forward SCAN; list "
                            "each server behind it directly, or inspect a lock by its name",
                            nxl_address_format(&primary->address).text);
    }
    return NXL_OK;
}

nxl_status nxl_list(nxl_client *client, const char *pattern, nxl_list_fn each, void *user_data)
{
    if (!each)
        return NXL_FAIL_INVALID("nxl_list: parameter \"each\" is NULL");
    if (pattern && (!*pattern || strlen(pattern) > NXL_NAME_MAX))
        return NXL_FAIL_INVALID("pattern length (%zu) must be between 1 and %d bytes",
                                strlen(pattern), NXL_NAME_MAX);
    list_operation operation = {.pattern = pattern ? pattern : "*",
                                .each = each,
                                .user_data = user_data,
                                .page = {.max_bytes = MAX_PAGE_BYTES}};
    nxl_status status = nxl_deployment_init(client, &operation.deployment);
    if (status == NXL_OK)
        status = require_scan_support(&operation.deployment);
    for (bool has_next_page = true; status == NXL_OK && has_next_page;
         has_next_page = nxl_name_page_advance(&operation.page)) {
        operation.only_known_formats = !pattern && !*client->url.prefix;
        status = run_phase(&operation, scan_names);
        if (status == NXL_OK)
            status = run_phase(&operation, report_page);
    }
    if (status == NXL_OK && *operation.failed_shards.text)
        status = nxl_fail(nxl_get_thread_error(), NXL_UNAVAILABLE,
                          "the list lacks the locks of the shards at%s which are unavailable: %s",
                          operation.failed_shards.text, operation.first_failure.text);
    nxl_deployment_free(&operation.deployment);
    return status;
}
