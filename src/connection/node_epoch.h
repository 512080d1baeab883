/* A node's side of the epoch check. The server decides whether it may grant
 * (protocol/lua/epoch/epoch.lua). The node only remembers the last answer, so that it does not send
 * acquires that would be delayed. */
#ifndef NXL_CONNECTION_NODE_EPOCH_H
#define NXL_CONNECTION_NODE_EPOCH_H

#include "connection/node.h"

/* Returns the settings for the server at `address`, without `acknowledged_id`. */
nxl_epoch_settings nxl_get_epoch_settings(const nxl_node_pool *pool, const nxl_address *address);

/* Returns the epoch argument for the node's next batch, which is in `slot` on a Cluster. */
const char *nxl_node_get_epoch_argument(nxl_node *node, uint16_t slot);

/* `slot` is that of the batch whose reply had the report. */
void nxl_node_apply_epoch_report(nxl_node *node, const nxl_epoch_report *report, uint16_t slot);

/* With replicas=N, a restart delay starts only when a client reports that replicas have the epoch
 * record. This checks the epoch in `slot`, and makes that report if it is needed. */
void nxl_node_acknowledge_epoch(nxl_node *node, uint16_t slot);

/* For a node and its renewal node: either may be the first to reach a server that has lost its
 * data, so both must know the longer restart_wait that its delay has to cover. */
void nxl_node_copy_longer_restart_wait(nxl_node *target, const nxl_node *source);

/* Defers or fails an operation that the server has answered, or would answer, as delayed. */
void nxl_node_postpone_operation(nxl_node *node, nxl_operation *operation);

/* Repeats a renewal after the old primary's `window`, or earlier on a Cluster, where that can end
 * early. */
void nxl_node_defer_renewal(nxl_node *node, nxl_operation *operation, nxl_time window);

void nxl_log_restart_delay(nxl_context *context, const char *server, nxl_time remaining_time);

/* How long a Sentinel majority's answer permits requests to the primary that it names. */
nxl_time nxl_get_sentinel_window(const nxl_url *url);

#endif
