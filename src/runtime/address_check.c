#include "runtime/address_check.h"

#include "connection/node_send.h"
#include "runtime/linux/socket.h"

static constexpr char CHANGE_MESSAGE[] = "the host name resolves to another address; reconnecting";

static nxl_peer_state check_connection(nxl_connection *connection, bool should_wait)
{
    if (connection->address_valid_until == NXL_NEVER || connection->state != NXL_CONNECTION_READY)
        return NXL_PEER_VALID;
    return nxl_socket_check_peer(connection->socket, connection->context->now, should_wait,
                                 &connection->address_valid_until);
}

void nxl_check_subscriber_address(nxl_connection *connection)
{
    /* Without a waiter no grant is expected, and an idle client does no lookups. */
    if (connection->context->outstanding_count &&
        check_connection(connection, false) == NXL_PEER_REMOVED)
        nxl_connection_fail(connection, NXL_UNAVAILABLE, CHANGE_MESSAGE);
}

void nxl_check_node_addresses(nxl_core *core)
{
    for (nxl_node *node = core->pool.nodes; node; node = nxl_node_get_next(node)) {
        nxl_connection *connection = &node->connection;
        if (connection->address_valid_until == NXL_NEVER || !nxl_node_get_backlog(node))
            continue;
        nxl_check_subscriber_address(&node->subscriber.connection);
        /* The requests in flight were sent in time. Awaiting their replies means that a name which
         * rotates among the addresses of one server fails none of them. */
        if (check_connection(connection, true) == NXL_PEER_REMOVED && !connection->in_flight)
            nxl_connection_replace(connection, CHANGE_MESSAGE);
    }
}
