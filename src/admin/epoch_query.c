#include "admin/epoch_query.h"

#include "connection/node_epoch.h"
#include "protocol/admin_commands.h"
#include "runtime/client.h"

#include <stdlib.h>

static nxl_command build_query(const nxl_deployment *deployment, const nxl_primary *primary,
                               const char *name)
{
    nxl_client_lock(deployment->client);
    nxl_epoch_settings settings =
        nxl_get_epoch_settings(&deployment->client->core.pool, &primary->address);
    nxl_client_unlock(deployment->client);
    return nxl_build_inspect_epoch_command(deployment->keyspace, name, &settings);
}

static const char *get_state_name(const nxl_epoch_description *epoch)
{
    static const char *const NAMES[] = {[NXL_EPOCH_GRANTING] = "granting",
                                        [NXL_EPOCH_DELAYED] = "delayed",
                                        [NXL_EPOCH_AWAITING_REPLICAS] = "awaiting_replicas",
                                        [NXL_EPOCH_SUSPECT] = "suspect"};
    return epoch->is_new ? "not_started" : NAMES[epoch->state];
}

static int64_t get_delay_ms(const nxl_epoch_description *epoch)
{
    return (epoch->remaining_delay + NXL_MS - 1) / NXL_MS;
}

static int compare_delays(const void *left, const void *right)
{
    nxl_time a = ((const nxl_epoch_description *)left)->remaining_delay;
    nxl_time b = ((const nxl_epoch_description *)right)->remaining_delay;
    return (a > b) - (a < b);
}

void nxl_inspect_epoch(const nxl_deployment *deployment, const char *name, nxl_state *state)
{
    if (!deployment->keyspace->url->restart_wait)
        return;
    nxl_pipeline pipeline = {.client = deployment->client};
    nxl_deployment_add_command(deployment, &pipeline,
                               build_query(deployment, deployment->primaries, name), 0);
    nxl_epoch_description epochs[NXL_SERVERS_MAX];
    size_t count = 0;
    if (nxl_pipeline_await(&pipeline) == NXL_OK)
        for (size_t i = 0; i < pipeline.count; i++)
            count += nxl_epoch_parse_description(pipeline.entries[i].command.reply, &epochs[count]);
    nxl_pipeline_clear(&pipeline);

    size_t majority_index = deployment->copy_count / 2;
    if (count <= majority_index)
        return;
    qsort(epochs, count, sizeof *epochs, compare_delays);
    state->epoch_state = get_state_name(&epochs[majority_index]);
    state->restart_delay_ms = get_delay_ms(&epochs[majority_index]);
}

static const char *format_checks(nxl_report_builder *builder, const nxl_epoch_description *epoch,
                                 bool is_verified)
{
    const char *text = nxl_report_format_text(
        builder, "%s%s%s%s", is_verified ? " flush" : "",
        epoch->detects_restart == is_verified ? " restart" : "",
        epoch->detects_promotion == is_verified ? " promotion" : "",
        epoch->knows_eviction_policy == is_verified ? " eviction_policy" : "");
    return *text ? text + 1 : text;
}

void nxl_probe_epoch(nxl_report_builder *builder, const nxl_deployment *deployment,
                     const nxl_primary *primary, const char *name, nxl_server_report *server)
{
    if (!deployment->keyspace->url->restart_wait)
        return;
    nxl_pipeline pipeline = {.client = deployment->client};
    nxl_pipeline_add_command(&pipeline, build_query(deployment, primary, name), primary, 0);
    nxl_epoch_description epoch;
    if (nxl_pipeline_await(&pipeline) != NXL_OK) {
        builder->out_of_memory = true;
    } else if (nxl_epoch_parse_description(pipeline.entries->command.reply, &epoch)) {
        server->epoch_id = epoch.is_new ? -1 : epoch.id;
        server->epoch_state = get_state_name(&epoch);
        server->restart_delay_ms = get_delay_ms(&epoch);
        server->min_restart_wait_ms = epoch.min_restart_wait / NXL_MS;
        server->max_restart_wait_ms = epoch.max_restart_wait / NXL_MS;
        server->verified = format_checks(builder, &epoch, true);
        server->unverified = format_checks(builder, &epoch, false);
    }
    nxl_pipeline_clear(&pipeline);
}
