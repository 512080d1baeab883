/* The interface of a deployment: one server, Sentinel, Cluster or a quorum. A topology decides
 * which node receives each operation. */
#ifndef NXL_TOPOLOGY_TOPOLOGY_H
#define NXL_TOPOLOGY_TOPOLOGY_H

#include "connection/node_pool.h"

/* A primary, and the routing fields that send a command to it. */
typedef struct nxl_primary {
    nxl_address address;
    uint16_t slot;
    uint8_t member;
} nxl_primary;

typedef struct nxl_topology nxl_topology;

typedef struct nxl_topology_interface {
    void (*submit)(nxl_topology *topology, nxl_operation *operation);

    /* Sets *primary to the known primary number `index`. Returns false past the last one. */
    bool (*get_primary)(const nxl_topology *topology, size_t index, nxl_primary *primary);

    void (*destroy)(nxl_topology *topology);

    /* The rest are optional. */

    /* `node` has answered `operation` with `error_reply` or, if that is nullptr, its connection has
     * failed and the operation has that failure as its result. Returns true if the topology has
     * taken the operation. */
    bool (*on_error)(nxl_topology *topology, nxl_node *node, nxl_operation *operation,
                     const char *error_reply);

    /* Called for each completed operation, before its on_result. */
    void (*on_complete)(nxl_topology *topology, nxl_operation *operation);

    /* Whether operations are waiting for the reply of a server that is not a node. */
    bool (*is_awaiting_reply)(const nxl_topology *topology);

    /* Resubmits the operations that it holds, and sends no more requests. */
    void (*stop)(nxl_topology *topology);
} nxl_topology_interface;

struct nxl_topology {
    const nxl_topology_interface *interface;
    nxl_node_pool *pool;
};

#endif
