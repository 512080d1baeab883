#include "admin/deployment.h"

#include "api/validation.h"
#include "runtime/event_loop.h"
#include "topology/cluster/cluster.h"

#include <stdlib.h>

static void copy_primaries(const nxl_core *core, nxl_deployment *deployment)
{
    nxl_primary primary;
    size_t count = 0;
    while (nxl_core_get_primary(core, count, &primary))
        count++;
    deployment->primaries = calloc(count + 1, sizeof primary);
    for (; deployment->primaries && deployment->primary_count < count; deployment->primary_count++)
        nxl_core_get_primary(core, deployment->primary_count,
                             &deployment->primaries[deployment->primary_count]);
}

nxl_status nxl_deployment_init(nxl_client *client, nxl_deployment *deployment)
{
    *deployment = (nxl_deployment){.client = client};
    nxl_status status = nxl_validate_client(client);
    if (status != NXL_OK)
        return status;
    nxl_client_ref(client); /* Another thread may close the client between two pipelines. */
    deployment->keyspace = &client->core.context.keyspace;
    deployment->is_quorum = client->url.topology == NXL_TOPOLOGY_QUORUM;
    deployment->copy_count = deployment->is_quorum ? client->url.server_count : 1;
    nxl_client_lock(client);
    deployment->is_clustered = client->core.pool.is_cluster;
    copy_primaries(&client->core, deployment);
    nxl_client_unlock(client);
    if (!deployment->primaries)
        return nxl_fail_out_of_memory(nxl_get_thread_error());
    if (!deployment->primary_count)
        return nxl_fail(nxl_get_thread_error(), NXL_UNAVAILABLE, "no primary is known for %s",
                        nxl_client_get_server_name(client).text);
    return NXL_OK;
}

void nxl_deployment_free(nxl_deployment *deployment)
{
    free(deployment->primaries);
    if (deployment->keyspace)
        nxl_client_unref(deployment->client);
}

bool nxl_deployment_has_primary_failed(const nxl_deployment *deployment, size_t primary_index)
{
    return deployment->is_quorum && deployment->has_failed[primary_index];
}

nxl_handshake nxl_deployment_get_handshake(const nxl_deployment *deployment,
                                           const nxl_primary *primary)
{
    nxl_handshake handshake = {};
    nxl_client_lock(deployment->client);
    for (const nxl_node *node = deployment->client->core.pool.nodes; node; node = node->next)
        if (nxl_address_equal(&node->address, &primary->address))
            handshake = node->connection.handshake;
    nxl_client_unlock(deployment->client);
    return handshake;
}

nxl_address_text nxl_deployment_get_server_name(const nxl_deployment *deployment, const char *key)
{
    nxl_client *client = deployment->client;
    if (deployment->is_quorum)
        return client->core.context.server;
    nxl_address address = deployment->primaries->address;
    if (deployment->is_clustered) {
        nxl_client_lock(client);
        const nxl_slot_map *map = nxl_cluster_get_slot_map(client->core.topology);
        const nxl_member *owner =
            map ? nxl_slot_map_get_owner(map, nxl_compute_key_slot(key)) : nullptr;
        address = owner ? owner->address : address;
        nxl_client_unlock(client);
    }
    return nxl_address_format(&address);
}

/* Starts the shard probe where `name_count` makes that worthwhile. */
static bool are_shards_single_servers(const nxl_deployment *deployment, size_t name_count)
{
    bool can_batch = true;
    nxl_client_lock(deployment->client);
    for (nxl_node *node = deployment->client->core.pool.nodes; node; node = node->next) {
        const nxl_server_info *info = &node->connection.handshake.server_info;
        /* Something that checks slots without being a Cluster node is a proxy. */
        can_batch &= !(deployment->is_clustered && info->has_hello && !info->is_cluster);
        if (nxl_node_is_one_server(node) ||
            (deployment->is_quorum && node->state == NXL_NODE_FAILED))
            continue;
        can_batch = false;
        for (size_t i = 1; i < name_count && node->state == NXL_NODE_READY; i++)
            nxl_shard_probe_record_split(&node->shard_probe, &node->connection);
    }
    nxl_client_flush_and_unlock(deployment->client);
    return can_batch;
}

bool nxl_deployment_can_batch_names(const nxl_deployment *deployment, size_t name_count)
{
    if (are_shards_single_servers(deployment, name_count))
        return true;
    /* These replies follow those of a probe that has just started. */
    nxl_pipeline pipeline = {.client = deployment->client};
    for (size_t i = 0; i < deployment->primary_count; i++)
        if (!nxl_deployment_has_primary_failed(deployment, i))
            nxl_pipeline_add_argv(&pipeline, NXL_ARGV("PING"), &deployment->primaries[i], 0);
    nxl_pipeline_await(&pipeline);
    nxl_pipeline_clear(&pipeline);
    return are_shards_single_servers(deployment, 0);
}

unsigned nxl_deployment_get_shard_index(const nxl_deployment *deployment, const char *name)
{
    if (!deployment->is_clustered)
        return 0;
    nxl_key key;
    uint16_t slot = nxl_compute_key_slot(nxl_format_lock_key(deployment->keyspace, name, &key));
    nxl_client_lock(deployment->client);
    const nxl_slot_map *map = nxl_cluster_get_slot_map(deployment->client->core.topology);
    unsigned shard_index = map ? map->owners[slot] : 0;
    nxl_client_unlock(deployment->client);
    return shard_index;
}

static nxl_command copy_command(const nxl_command *command)
{
    nxl_command copy = *command;
    copy.text = (nxl_buffer){.failed = command->text.failed};
    nxl_buffer_append(&copy.text, command->text.data, command->text.length);
    return copy;
}

void nxl_deployment_add_command(const nxl_deployment *deployment, nxl_pipeline *pipeline,
                                nxl_command command, size_t tag)
{
    if (!deployment->is_quorum) {
        nxl_pipeline_add_command(pipeline, command, nullptr, tag);
        return;
    }
    for (size_t i = 0; i < deployment->primary_count; i++)
        if (!deployment->has_failed[i])
            nxl_pipeline_add_command(pipeline, copy_command(&command), &deployment->primaries[i],
                                     tag);
    nxl_buffer_free(&command.text);
}

/* `member` is 1-based. Returns true if the remaining members still form a majority. */
static bool mark_member_failed(nxl_deployment *deployment, uint8_t member)
{
    deployment->has_failed[member - 1] = true;
    size_t remaining_count = 0;
    for (size_t i = 0; i < deployment->primary_count; i++)
        remaining_count += !deployment->has_failed[i];
    return remaining_count > deployment->primary_count / 2;
}

nxl_status nxl_deployment_await(nxl_deployment *deployment, nxl_pipeline *pipeline)
{
    nxl_status status = nxl_pipeline_await(pipeline);
    for (size_t i = 0; status == NXL_OK && i < pipeline->count; i++) {
        const nxl_completion *completion = &pipeline->entries[i].completion;
        uint8_t member = pipeline->entries[i].command.member;
        if (completion->status != NXL_OK && !(member && mark_member_failed(deployment, member)))
            status = nxl_fail(nxl_get_thread_error(), completion->status, "%s%s",
                              member ? "no majority of the quorum servers replied: " : "",
                              nxl_completion_get_message(completion));
    }
    return status;
}

nxl_status nxl_deployment_run_command(nxl_deployment *deployment, nxl_command command)
{
    nxl_pipeline pipeline = {.client = deployment->client};
    nxl_deployment_add_command(deployment, &pipeline, command, 0);
    nxl_status status = nxl_deployment_await(deployment, &pipeline);
    nxl_pipeline_clear(&pipeline);
    return status;
}

/* Adds the command for the page after `reply`, which came from `member`, if there is one. */
static void request_next_page(nxl_pipeline *pipeline, const nxl_command *command, uint8_t member,
                              const nxl_reply *reply)
{
    const char *cursor =
        nxl_reply_get_text(nxl_reply_get_element(reply, nxl_reply_get_count(reply) - 1));
    if (!cursor || !*cursor)
        return;
    nxl_command next = copy_command(command);
    next.member = member;
    next.argument_count++;
    nxl_resp_append_text(&next.text, cursor);
    nxl_pipeline_add_command(pipeline, next, nullptr, 0);
}

static nxl_status read_server_pages(nxl_deployment *deployment, nxl_pipeline_entry *entry,
                                    const nxl_command *command, nxl_page_handler on_page,
                                    void *user_data)
{
    /* A rebuild starts over if the record is evicted again, which could continue indefinitely. */
    constexpr size_t MAX_PAGE_COUNT = 100'000;
    nxl_pipeline pipeline = {.client = deployment->client};
    nxl_status status = NXL_OK;
    request_next_page(&pipeline, command, entry->command.member, entry->command.reply);
    for (size_t i = 1; status == NXL_OK && (pipeline.count || pipeline.out_of_memory); i++) {
        status = i < MAX_PAGE_COUNT
                     ? nxl_deployment_await(deployment, &pipeline)
                     : nxl_fail(nxl_get_thread_error(), NXL_UNAVAILABLE,
                                "the holders were not read completely in %zu pages", i);
        nxl_reply *page = nullptr;
        if (status == NXL_OK) {
            page = pipeline.entries->command.reply;
            pipeline.entries->command.reply = nullptr;
        }
        nxl_pipeline_clear(&pipeline);
        if (page) {
            request_next_page(&pipeline, command, entry->command.member, page);
            on_page(user_data, entry, &page);
            nxl_reply_free(page);
        }
    }
    return status;
}

nxl_status nxl_deployment_read_pages(nxl_deployment *deployment, nxl_pipeline *pipeline,
                                     nxl_command command, nxl_page_handler on_page, void *user_data)
{
    nxl_status status = NXL_OK;
    for (size_t i = 0; status == NXL_OK && i < pipeline->count; i++)
        status = read_server_pages(deployment, &pipeline->entries[i], &command, on_page, user_data);
    nxl_buffer_free(&command.text);
    return status;
}

nxl_status nxl_deployment_fail_protocol(const nxl_deployment *deployment, const char *command_name)
{
    return nxl_fail(nxl_get_thread_error(), NXL_UNAVAILABLE,
                    "protocol error from %s: unexpected reply to %s",
                    nxl_client_get_server_name(deployment->client).text, command_name);
}
