/* Reads the slot map from one node of a Cluster.
 *
 * If the ACL denies CLUSTER SLOTS, it samples instead: it requests a key in each of a few slots,
 * and applies each MOVED to the surrounding slots. Later redirects correct the rest.
 *
 * The first map comes from one of the URL's servers, the seed nodes. A seed that is slow to connect
 * is overtaken by the next. */
#ifndef NXL_TOPOLOGY_CLUSTER_SLOT_MAP_REFRESH_H
#define NXL_TOPOLOGY_CLUSTER_SLOT_MAP_REFRESH_H

#include "connection/node_pool.h"
#include "topology/cluster/slot_map.h"

typedef struct nxl_slot_map_refresh nxl_slot_map_refresh;

/* Takes ownership of `map`, which is nullptr after a failure. */
typedef void (*nxl_refresh_callback)(nxl_slot_map_refresh *refresh, nxl_slot_map *map);

struct nxl_slot_map_refresh {
    nxl_node_pool *pool;
    nxl_slot_map *const *current_map;
    nxl_refresh_callback on_finished;
    nxl_timer timer;
    nxl_node *preferred_node; /* for the next refresh; or nullptr */
    bool uses_sampling;
    bool is_stopped;
    unsigned attempt_count;
    nxl_time finished_at;
    unsigned failed_seed_mask; /* by index in the pool: the seeds that gave no first map */

    /* The refresh in progress. */
    nxl_node *queried_node; /* nullptr if there is none */
    nxl_slot_map *new_map;
    size_t pending_reply_count;
    nxl_status status; /* with `failure`: why it gave no map */
    nxl_error failure;
};

/* Returns false if out of memory. The refresh must be destroyed in either case. */
[[nodiscard]] bool nxl_slot_map_refresh_init(nxl_slot_map_refresh *refresh, nxl_node_pool *pool,
                                             nxl_slot_map *const *current_map,
                                             nxl_refresh_callback on_finished);
void nxl_slot_map_refresh_destroy(nxl_slot_map_refresh *refresh);

/* Schedules a refresh, unless one is in progress. */
void nxl_slot_map_refresh_request(nxl_slot_map_refresh *refresh);

#endif
