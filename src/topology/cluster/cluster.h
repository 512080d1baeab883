/* Routing on a Cluster. It replaces the single-server topology when the URL's server turns out to
 * be a Cluster node, and is the only topology if the URL has several seed nodes.
 *
 * The slot map is only a hint: a node that does not serve a slot replies with a redirect. An
 * operation that cannot go straight to its node is rerouted, for at most the request timeout:
 *
 *   redirected           MOVED or ASK named another node
 *   delayed              its slot is migrating; it is retried shortly
 *   awaiting a slot map  its node has failed or is unknown
 *
 * While a slot migrates, a request executes only on a node that has all of its keys. So renewals
 * and releases are then sent unbatched and with the lock key only, and acquires are delayed. */
#ifndef NXL_TOPOLOGY_CLUSTER_CLUSTER_H
#define NXL_TOPOLOGY_CLUSTER_CLUSTER_H

#include "topology/cluster/slot_map.h"
#include "topology/topology.h"

/* Returns nullptr if out of memory. It sends nothing until nxl_cluster_start(). */
[[nodiscard]] nxl_topology *nxl_cluster_create(nxl_node_pool *pool);

/* The same for a URL with several hosts, which must be a Cluster. Its first operation starts it. */
[[nodiscard]] nxl_topology *nxl_cluster_create_from_seeds(nxl_node_pool *pool);

void nxl_cluster_start(nxl_topology *topology);

/* Returns nullptr until the first slot map has been read. */
const nxl_slot_map *nxl_cluster_get_slot_map(const nxl_topology *topology);

#endif
