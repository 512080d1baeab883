#include "connection/shard_probe.h"

#include <stdio.h>

extern const nxl_script nxl_script_identify_server;

constexpr unsigned MIN_SPLIT_COUNT = 4;

/* With two equal shards, all of these keys are on one with a probability of 2^-31. */
constexpr unsigned PROBE_KEY_COUNT = 32;

static void on_probe_result(nxl_operation *operation)
{
    nxl_shard_probe *probe = operation->owner;
    const char *server_id = nxl_reply_get_text(operation->result.reply);
    /* A result without a reply belongs to a connection that has failed. */
    if (probe->state != NXL_PROBE_RUNNING || !operation->result.reply)
        return;
    if (server_id && probe->pending_count == PROBE_KEY_COUNT)
        (void)snprintf(probe->server_id, sizeof probe->server_id, "%s", server_id);
    if (!server_id || strcmp(server_id, probe->server_id) != 0)
        probe->state = NXL_PROBE_MAY_BE_SHARDED;
    else if (--probe->pending_count == 0)
        probe->state = NXL_PROBE_ONE_SERVER;
}

static void send_probe(nxl_shard_probe *probe, nxl_connection *connection, unsigned index)
{
    /* The multiplier spreads the keys under the weak hash functions of some proxies. */
    nxl_key key;
    (void)snprintf(key.text, sizeof key.text, "%s%08x", connection->context->url->prefix,
                   (index + 1) * 2654435761U);
    nxl_resp_begin_script(&connection->output, &nxl_script_identify_server, true, 2);
    nxl_resp_append_integer(&connection->output, 1);
    nxl_resp_append_text(&connection->output, key.text);
    nxl_operation *operation = nxl_connection_send_internal(connection);
    if (operation) {
        operation->on_result = on_probe_result;
        operation->owner = probe;
        operation->command.is_non_idempotent = true;
        operation->command.is_metadata_query = true;
    }
}

void nxl_shard_probe_record_split(nxl_shard_probe *probe, nxl_connection *connection)
{
    if (probe->state != NXL_PROBE_NOT_STARTED || ++probe->split_count < MIN_SPLIT_COUNT)
        return;
    probe->state = NXL_PROBE_RUNNING;
    probe->pending_count = PROBE_KEY_COUNT;
    for (unsigned i = 0; i < PROBE_KEY_COUNT; i++)
        send_probe(probe, connection, i);
}
