#include "connection/node.h"

#include "util/list.h"

#include <assert.h>
#include <string.h>

/* For a renewal, whose hold is lost if it waits too long, or an operation that is as urgent. */
static void enqueue_urgent(nxl_node *node, nxl_operation *operation)
{
    nxl_operation *previous = node->last_urgent;
    for (nxl_operation *next = previous ? nullptr : node->pending_queue;
         next && nxl_operation_is_metadata_query(next); next = next->next)
        previous = next;
    DL_APPEND_ELEM(node->pending_queue, previous, operation);
    node->last_urgent = operation;
    operation->routing.is_urgent = true;
}

/* A downgrade is submitted right after the next local waiter's acquire. If it overtook that
 * acquire, it would admit readers that arrived later. An acquire that does not wait has no queue
 * position to keep, and must stay behind the releases that precede it. */
static bool is_rewrite_after_acquire(const nxl_node *node, const nxl_operation *operation)
{
    const nxl_operation *last = node->pending_queue ? node->pending_queue->prev : nullptr;
    return operation->lock.flags & NXL_LOCK_REWRITE && last &&
           nxl_operation_has_action(last, NXL_ACTION_ACQUIRE) &&
           last->lock.flags & NXL_LOCK_ENQUEUE && strcmp(last->lock.key, operation->lock.key) == 0;
}

static bool has_large_command(const nxl_node *node)
{
    const nxl_operation *operation = node->pending_queue;
    while (operation && !nxl_operation_may_be_large(operation))
        operation = operation->next;
    return operation || node->command_window.large_count;
}

/* Such a downgrade must not wait behind a value either, so its acquire moves ahead with it. */
static void enqueue_downgrade(nxl_node *node, nxl_operation *downgrade)
{
    nxl_operation *acquire = node->pending_queue->prev;
    if (!has_large_command(node)) {
        DL_APPEND(node->pending_queue, downgrade);
        return;
    }
    if (acquire != node->last_urgent) {
        DL_DELETE(node->pending_queue, acquire);
        enqueue_urgent(node, acquire);
    }
    enqueue_urgent(node, downgrade);
}

/* Behind a long backlog, a release would arrive after its record has expired, and would block the
 * waiters until then. It must not overtake a command, which may write under its lock. */
static bool should_release_overtake(const nxl_node *node, const nxl_operation *operation)
{
    constexpr size_t MIN_BACKLOG_COUNT = 2048;
    return node->pending_count >= MIN_BACKLOG_COUNT && !node->may_have_pending_command &&
           !node->retry_queue && !node->command_window.large_count &&
           nxl_operation_has_action(operation, NXL_ACTION_RELEASE) &&
           !(operation->lock.flags & (NXL_LOCK_DEQUEUE | NXL_LOCK_TICKET));
}

void nxl_node_submit(nxl_node *node, nxl_operation *operation)
{
    nxl_connection *connection = &node->connection;
    assert(node->state != NXL_NODE_READY || connection->state == NXL_CONNECTION_READY);
    operation->routing.is_urgent = false;
    if (!node->pending_queue)
        node->may_have_pending_command = false;
    node->may_have_pending_command |=
        operation->type == NXL_OPERATION_COMMAND && !nxl_operation_is_metadata_query(operation);
    if (nxl_operation_is_metadata_query(operation))
        DL_PREPEND(node->pending_queue, operation);
    else if (!nxl_operation_has_action(operation, NXL_ACTION_EXTEND) &&
             !should_release_overtake(node, operation))
        DL_APPEND(node->pending_queue, operation);
    else if (is_rewrite_after_acquire(node, operation))
        enqueue_downgrade(node, operation);
    else
        enqueue_urgent(node, operation);
    node->pending_count++;
    nxl_connection_open(connection);
}

bool nxl_node_submit_epoch_check(nxl_node *node, uint16_t slot, nxl_result_callback on_result)
{
    nxl_operation *check =
        nxl_operation_create(node->context, NXL_OPERATION_CONNECT, on_result, node);
    if (check) {
        check->command.slot = slot;
        nxl_node_submit(node, check);
    }
    return check;
}

/* retry_queue waits for every request in flight, which a renewal must not do behind a value. */
void nxl_node_retry_operation(nxl_node *node, nxl_operation *operation)
{
    if (operation->routing.is_urgent && node->command_window.large_count) {
        enqueue_urgent(node, operation);
        node->pending_count++;
    } else {
        DL_APPEND(node->retry_queue, operation);
    }
}

void nxl_node_retry_contended_operation(nxl_node *node, nxl_operation *operation)
{
    node->uncontended_release_count = 0;
    DL_APPEND(node->retry_queue, operation);
}

void nxl_node_defer(nxl_node *node, nxl_operation *operation, nxl_time until)
{
    node = nxl_node_get_request_node(node);
    operation->routing.rerouting_since = 0;
    DL_APPEND(node->deferred_queue, operation);
    nxl_timer_set_if_earlier(&node->context->timers, &node->deferral_timer, until);
}

bool nxl_node_report_cluster(nxl_node *node)
{
    nxl_node_pool *pool = node->pool;
    if (!pool->is_cluster && node->context->url->topology == NXL_TOPOLOGY_DIRECT) {
        pool->is_cluster = true;
        pool->opened_at = node->context->now;
        node->pending_count = 0;
        node->last_urgent = nullptr;
        nxl_operation_resubmit_all(&node->pending_queue);
        pool->events->on_cluster_detected(pool->events);
    }
    return pool->is_cluster;
}
