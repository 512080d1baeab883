#include "admin/routing_probe.h"

#include "connection/node_pool.h"
#include "runtime/event_loop.h"

/* A load balancer that chooses one of two servers at random escapes with a probability of 2^-8. */
static constexpr int CONNECTION_COUNT = 8;

static bool disconnect_if_idle(nxl_client *client)
{
    nxl_client_lock(client);
    nxl_node *node = client->core.pool.nodes;
    bool is_idle = !client->core.context.outstanding_count && node->state == NXL_NODE_READY;
    if (is_idle)
        nxl_node_disconnect(node);
    nxl_client_flush_and_unlock(client);
    return is_idle;
}

bool nxl_probe_inconsistent_routing(const nxl_deployment *deployment, const char *name,
                                    nxl_time valid_until)
{
    /* The other topologies address each server directly. */
    if (deployment->keyspace->url->topology != NXL_TOPOLOGY_DIRECT || deployment->is_clustered)
        return false;
    /* Half of the time remains for the caller to release the lock. */
    nxl_time stop_at = (nxl_read_clock() + valid_until) / 2;
    for (int i = 0; i < CONNECTION_COUNT && nxl_read_clock() < stop_at; i++) {
        const nxl_state *state = nullptr;
        if (!disconnect_if_idle(deployment->client) ||
            nxl_inspect(deployment->client, name, &state) != NXL_OK)
            return false;
        bool is_missing = state->holder_count == 0;
        nxl_state_free(state);
        if (is_missing)
            return nxl_read_clock() < valid_until;
    }
    return false;
}
