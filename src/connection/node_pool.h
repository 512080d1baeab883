/* Creates, disconnects and frees nodes, and handles the failure of their connections. */
#ifndef NXL_CONNECTION_NODE_POOL_H
#define NXL_CONNECTION_NODE_POOL_H

#include "connection/node.h"

/* Returns the node for `address`: an existing one, an unused one, or a new one. Returns nullptr if
 * out of memory. Nodes are freed only with the pool. */
[[nodiscard]] nxl_node *nxl_node_pool_get_node(nxl_node_pool *pool, const nxl_address *address);

/* Closes all connections permanently, and fails or resubmits their operations. */
void nxl_node_pool_stop(nxl_node_pool *pool);

/* The pool must be stopped, or never have been used. */
void nxl_node_pool_destroy(nxl_node_pool *pool);

/* Closes the node's connections until its next operation, and routes its operations again. */
void nxl_node_disconnect(nxl_node *node);

/* See renewal_node.h. The caller stores the result in `request_node`, and the pool frees it.
 * Returns nullptr if out of memory. */
nxl_node *nxl_node_create_renewal_node(nxl_node *request_node);

#endif
