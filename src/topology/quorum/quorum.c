#include "topology/quorum/quorum.h"

#include "topology/quorum/vote.h"
#include "util/list.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct quorum_topology {
    nxl_topology topology;
    nxl_node *nodes[NXL_SERVERS_MAX];
    nxl_quorum_state state;
} quorum_topology;

static bool is_majority_connected(const quorum_topology *quorum, size_t server_count)
{
    size_t connected_count = 0;
    for (size_t i = 0; i < server_count; i++)
        connected_count += quorum->nodes[i]->state == NXL_NODE_READY;
    return connected_count > server_count / 2;
}

static void submit_operation(nxl_topology *topology, nxl_operation *operation)
{
    quorum_topology *quorum = NXL_CONTAINER_OF(topology, quorum_topology, topology);
    if (!operation->routing.member) {
        nxl_vote_start(&quorum->state, operation);
        return;
    }
    nxl_node *node = quorum->nodes[operation->routing.member - 1];
    if (operation->type == NXL_OPERATION_COMMAND || node->state != NXL_NODE_FAILED ||
        !is_majority_connected(quorum, operation->context->url->server_count)) {
        nxl_node_submit(node, operation);
        return;
    }
    /* Operations must not accumulate for a failed server that the majority does not need. */
    nxl_error error;
    nxl_fail(&error, NXL_UNAVAILABLE, "%s is not connected",
             nxl_address_format(&node->address).text);
    nxl_operation_fail(operation, NXL_UNAVAILABLE, error.text);
    nxl_connection_open(&node->connection);
}

static bool get_primary(const nxl_topology *topology, size_t index, nxl_primary *primary)
{
    const nxl_url *url = topology->pool->context->url;
    if (index < url->server_count)
        *primary = (nxl_primary){.address = url->servers[index], .member = (uint8_t)(index + 1)};
    return index < url->server_count;
}

static void destroy_quorum(nxl_topology *topology)
{
    free(NXL_CONTAINER_OF(topology, quorum_topology, topology));
}

static const nxl_topology_interface INTERFACE = {
    .submit = submit_operation, .get_primary = get_primary, .destroy = destroy_quorum};

nxl_topology *nxl_quorum_create(nxl_node_pool *pool)
{
    nxl_context *context = pool->context;
    const nxl_url *url = context->url;
    quorum_topology *quorum = calloc(1, sizeof *quorum);
    if (!quorum)
        return nullptr;
    quorum->topology = (nxl_topology){&INTERFACE, pool};
    (void)snprintf(context->server.text, sizeof context->server.text,
                   "the quorum of %.200s and %zu others", nxl_address_format(url->servers).text,
                   url->server_count - 1);
    for (size_t i = 0; i < url->server_count; i++) {
        nxl_node *node = nxl_node_pool_get_node(pool, &url->servers[i]);
        if (!node) {
            free(quorum);
            return nullptr;
        }
        /* The run_id of INFO reveals a server that is listed twice. */
        const nxl_url *member = nxl_url_get_member(url, i);
        node->connection.login = (nxl_login){.user = member->user,
                                             .password = member->password,
                                             .database = member->database,
                                             .request_info = true};
        quorum->nodes[i] = node;
        quorum->state.run_ids[i] = node->connection.handshake.server_info.run_id;
    }
    return &quorum->topology;
}
