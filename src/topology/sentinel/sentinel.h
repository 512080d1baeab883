/* Routing under Sentinel.
 *
 * A demoted primary keeps accepting writes and notifies nobody. So a request is sent only if a
 * majority of the Sentinels has named its server within the last window, and the restart delay of a
 * new primary is longer by that window. The Sentinels are polled only while there are operations:
 *
 *   query     1/4                1/2                                    window
 *     |--------|------------------|---------------------------------------|
 *               an operation       an operation also waits for the replies  nothing is sent
 *               starts a poll
 */
#ifndef NXL_TOPOLOGY_SENTINEL_SENTINEL_H
#define NXL_TOPOLOGY_SENTINEL_SENTINEL_H

#include "topology/topology.h"

/* Returns nullptr if out of memory. */
[[nodiscard]] nxl_topology *nxl_sentinel_create(nxl_node_pool *pool);

#endif
