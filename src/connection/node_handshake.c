#include "connection/node_handshake.h"

static void mark_ready(nxl_node *node)
{
    nxl_context *context = node->context;
    context->counters.reconnects += node->connected_at != 0;
    node->state = NXL_NODE_READY;
    node->connected_at = context->now;
    node->epoch.recheck_at = 0;
    node->epoch.argument.text[0] = '\0';
    node->evidence.script_cache = (nxl_script_cache_evidence){};
    node->shard_probe = (nxl_shard_probe){};
    nxl_log(&context->log, NXL_LOG_INFO, "connected to %s",
            nxl_address_format(&node->address).text);
}

void nxl_node_check_server(nxl_node *node)
{
    nxl_connection *connection = &node->connection;
    const nxl_server_info *info = &connection->handshake.server_info;
    bool is_unexpected_cluster = info->is_cluster && !nxl_node_report_cluster(node);
    bool accepts_replica =
        node->pending_queue && nxl_operation_is_metadata_query(node->pending_queue);
    if (info->is_sentinel)
        nxl_connection_fail(connection, NXL_INVALID,
                            "it is a Sentinel; use a redis-sentinel:// URL");
    else if (is_unexpected_cluster)
        nxl_connection_fail(connection, NXL_INVALID,
                            "it is a node of a Cluster; use a redis:// URL");
    else if (info->is_replica && !accepts_replica)
        nxl_connection_fail(connection, NXL_UNAVAILABLE,
                            "it is a read-only replica; locks need the primary");
    else
        mark_ready(node);
}
