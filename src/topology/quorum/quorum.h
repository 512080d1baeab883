/* Redlock over independent servers. An operation starts a vote, whose copies each go to one node.
 */
#ifndef NXL_TOPOLOGY_QUORUM_QUORUM_H
#define NXL_TOPOLOGY_QUORUM_QUORUM_H

#include "topology/topology.h"

/* Returns nullptr if out of memory. */
[[nodiscard]] nxl_topology *nxl_quorum_create(nxl_node_pool *pool);

#endif
