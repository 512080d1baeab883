/* Writes a node's pending operations to its connection, in batches. */
#ifndef NXL_CONNECTION_NODE_SEND_H
#define NXL_CONNECTION_NODE_SEND_H

#include "connection/node.h"

/* Returns the number of operations that are ready for nxl_node_flush(). */
size_t nxl_node_get_backlog(const nxl_node *node);

void nxl_node_flush(nxl_node *node);

/* Sends WAIT for the writes so far, unless one is in flight. */
void nxl_node_send_wait(nxl_node *node);

#endif
