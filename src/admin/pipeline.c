#include "admin/pipeline.h"

#include "engine/command_submission.h"
#include "runtime/blocking_call.h"
#include "runtime/event_loop.h"
#include "util/list.h"

#include <stdlib.h>

static void on_entry_complete(nxl_completion *completion)
{
    nxl_pipeline *pipeline = NXL_CONTAINER_OF(completion, nxl_pipeline_entry, completion)->pipeline;
    nxl_completion_succeed(&pipeline->client->core.context, &pipeline->request.completion);
}

static bool reserve_entry(nxl_pipeline *pipeline)
{
    if (pipeline->count < pipeline->capacity)
        return true;
    size_t capacity = 2 * pipeline->capacity + 8;
    nxl_pipeline_entry *entries = reallocarray(pipeline->entries, capacity, sizeof *entries);
    if (!entries)
        return false;
    pipeline->entries = entries;
    pipeline->capacity = capacity;
    return true;
}

nxl_pipeline_entry *nxl_pipeline_add_command(nxl_pipeline *pipeline, nxl_command command,
                                             const nxl_primary *primary, size_t tag)
{
    if (!reserve_entry(pipeline)) {
        nxl_buffer_free(&command.text);
        pipeline->out_of_memory = true;
        return nullptr;
    }
    nxl_pipeline_entry *entry = &pipeline->entries[pipeline->count++];
    *entry =
        (nxl_pipeline_entry){.command = command,
                             .completion = {.on_complete = on_entry_complete, .pending_count = 1},
                             .pipeline = pipeline,
                             .tag = tag};
    if (primary) {
        entry->command.slot = primary->slot;
        entry->command.member = primary->member;
    }
    return entry;
}

void nxl_pipeline_add_argv(nxl_pipeline *pipeline, const char *const *argv,
                           const nxl_primary *primary, size_t tag)
{
    nxl_command command = {};
    nxl_resp_append_command(&command.text, argv);
    nxl_pipeline_add_command(pipeline, command, primary, tag);
}

/* Returns with the client mutex held. The extra pending count keeps the request from completing
 * before all commands have started. */
static void start_commands(nxl_pipeline *pipeline)
{
    nxl_client *client = pipeline->client;
    nxl_blocking_init(&pipeline->request, client);
    nxl_completion_reset(&pipeline->request.completion, (unsigned)pipeline->count + 1);
    nxl_client_lock(client);
    for (size_t i = 0; i < pipeline->count; i++)
        nxl_submit_command(&client->core.context, &pipeline->entries[i].command,
                           &pipeline->entries[i].completion);
    nxl_completion_succeed(&client->core.context, &pipeline->request.completion);
}

void nxl_pipeline_send(nxl_pipeline *pipeline)
{
    start_commands(pipeline);
    pipeline->is_in_flight = true;
    nxl_client_flush_and_unlock(pipeline->client);
}

nxl_status nxl_pipeline_await(nxl_pipeline *pipeline)
{
    if (pipeline->is_in_flight)
        nxl_client_lock(pipeline->client);
    else
        start_commands(pipeline);
    pipeline->is_in_flight = false;
    nxl_blocking_await(&pipeline->request);
    return pipeline->out_of_memory ? nxl_fail_out_of_memory(nxl_get_thread_error()) : NXL_OK;
}

void nxl_pipeline_clear(nxl_pipeline *pipeline)
{
    if (pipeline->is_in_flight)
        nxl_pipeline_await(pipeline);
    for (size_t i = 0; i < pipeline->count; i++) {
        nxl_pipeline_entry *entry = &pipeline->entries[i];
        nxl_buffer_free(&entry->command.text);
        nxl_reply_free(entry->command.reply);
        for (size_t page_index = 0; page_index < entry->page_count; page_index++)
            nxl_reply_free(entry->pages[page_index]);
        free((void *)entry->pages);
        nxl_completion_clear_result(&entry->completion);
    }
    free(pipeline->entries);
    *pipeline = (nxl_pipeline){.client = pipeline->client};
}
