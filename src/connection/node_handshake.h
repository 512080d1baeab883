/* Decides whether a node's new connection may carry operations. */
#ifndef NXL_CONNECTION_NODE_HANDSHAKE_H
#define NXL_CONNECTION_NODE_HANDSHAKE_H

#include "connection/node.h"

/* Called when the connection's handshake has finished. */
void nxl_node_check_server(nxl_node *node);

#endif
