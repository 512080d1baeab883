#include "connection/renewal_node.h"

#include "connection/node_epoch.h"
#include "connection/node_pool.h"
#include "util/list.h"

static bool has_abandoned_renewal(const nxl_connection *connection)
{
    for (const nxl_operation *operation = connection->in_flight; operation;
         operation = operation->next)
        if (!operation->owner && nxl_operation_has_action(operation, NXL_ACTION_EXTEND))
            return true;
    return false;
}

static void divert_renewals(nxl_node *node)
{
    if (!node->renewal_node)
        node->renewal_node = nxl_node_create_renewal_node(node);
    nxl_node *renewal_node = node->renewal_node;
    if (renewal_node && renewal_node->state != NXL_NODE_READY) {
        renewal_node->address = node->address;
        nxl_connection_open(&renewal_node->connection);
    }
    /* An abandoned renewal precedes the large commands, so its reply is not delayed. */
    if (!renewal_node || renewal_node->state != NXL_NODE_READY ||
        has_abandoned_renewal(&node->connection))
        return;
    nxl_node_copy_longer_restart_wait(renewal_node, node);
    for (nxl_operation *next = node->pending_queue; node->last_urgent;) {
        nxl_operation *operation = next;
        next = operation->next;
        if (operation == node->last_urgent)
            node->last_urgent = nullptr;
        /* Commands and retried operations can precede the renewals. */
        if (!operation->routing.is_urgent)
            continue;
        DL_DELETE(node->pending_queue, operation);
        node->pending_count--;
        DL_APPEND(renewal_node->pending_queue, operation);
        renewal_node->pending_count++;
    }
}

void nxl_divert_blocked_renewals(nxl_node_pool *pool)
{
    for (nxl_node *node = pool->nodes; node; node = node->next)
        if (nxl_node_has_blocked_renewals(node))
            divert_renewals(node);
}
