/* A second connection to a node's server, for renewals that would otherwise wait behind a value.
 * The size of a reply is unknown until it arrives, so no limit on the request connection can keep
 * a renewal's delay below its lease.
 *
 * While a command that may be large is in flight, a node sends no renewal, and nothing that is
 * queued behind one. It opens its renewal node and passes them on once that is ready. If the
 * commands finish first, the renewals use the request connection.
 *
 * The renewal node is not in the pool's list. It shares the watermark and the subscriber of its
 * request node, and is closed with it. Operations on one hold stay in order: a hold abandons its
 * request before it submits another, and an abandoned request blocks the other connection. */
#ifndef NXL_CONNECTION_RENEWAL_NODE_H
#define NXL_CONNECTION_RENEWAL_NODE_H

#include "connection/node.h"

/* Passes the blocked renewals of each node to its renewal node, or starts to connect that. */
void nxl_divert_blocked_renewals(nxl_node_pool *pool);

#endif
