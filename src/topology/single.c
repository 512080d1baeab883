#include "topology/single.h"

#include <stdlib.h>

static void submit_operation(nxl_topology *topology, nxl_operation *operation)
{
    nxl_node_submit(topology->pool->nodes, operation);
}

static bool get_primary(const nxl_topology *topology, size_t index, nxl_primary *primary)
{
    *primary = (nxl_primary){.address = topology->pool->nodes->address};
    return index == 0;
}

static void destroy_topology(nxl_topology *topology)
{
    free(topology);
}

static const nxl_topology_interface INTERFACE = {
    .submit = submit_operation, .get_primary = get_primary, .destroy = destroy_topology};

nxl_topology *nxl_single_create(nxl_node_pool *pool)
{
    if (!nxl_node_pool_get_node(pool, pool->context->url->servers))
        return nullptr;
    nxl_topology *topology = malloc(sizeof *topology);
    if (topology)
        *topology = (nxl_topology){&INTERFACE, pool};
    return topology;
}
