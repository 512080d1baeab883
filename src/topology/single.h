/* One server at a fixed address. */
#ifndef NXL_TOPOLOGY_SINGLE_H
#define NXL_TOPOLOGY_SINGLE_H

#include "topology/topology.h"

/* Returns nullptr if out of memory. */
[[nodiscard]] nxl_topology *nxl_single_create(nxl_node_pool *pool);

#endif
