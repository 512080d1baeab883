/* Converts a node's replies into the results of their operations. */
#ifndef NXL_CONNECTION_NODE_RECEIVE_H
#define NXL_CONNECTION_NODE_RECEIVE_H

#include "connection/node.h"

/* Takes ownership of `operations`. May take *reply, leaving nullptr. */
void nxl_node_handle_reply(nxl_node *node, nxl_operation *operations, nxl_reply **reply);

#endif
