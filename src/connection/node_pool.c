#include "connection/node_pool.h"

#include "connection/epoch_evidence.h"
#include "connection/node_handshake.h"
#include "connection/node_receive.h"
#include "util/list.h"

#include <assert.h>
#include <stdlib.h>

static nxl_node *get_node(nxl_connection *connection)
{
    return NXL_CONTAINER_OF(connection, nxl_node, connection);
}

static void on_ready(nxl_connection *connection)
{
    nxl_node_check_server(get_node(connection));
}

static void on_reply(nxl_connection *connection, nxl_operation *operations, nxl_reply **reply)
{
    nxl_node_handle_reply(get_node(connection), operations, reply);
}

static nxl_operation *remove_unsent_operations(nxl_node *node)
{
    nxl_operation *operations = node->retry_queue;
    DL_CONCAT(operations, node->pending_queue);
    node->retry_queue = nullptr;
    node->pending_queue = nullptr;
    node->last_urgent = nullptr;
    node->pending_count = 0;
    return operations;
}

/* The topology may reroute the operation instead: on a Cluster, the slot may have a new primary. */
static void fail_operation(nxl_node *node, nxl_operation *operation,
                           const nxl_connection_failure *failure)
{
    nxl_node_events *events = node->pool->events;
    bool can_retry =
        nxl_operation_is_idempotent(operation) || operation->result.effect == NXL_NOT_APPLIED;
    nxl_operation_set_failure(operation, failure->status, failure->message);
    if (!can_retry || failure->is_timeout || node->state == NXL_NODE_STOPPED ||
        !events->on_error(events, node, operation, nullptr))
        nxl_operation_complete(operation);
}

static void mark_failed(nxl_node *node, const nxl_connection_failure *failure)
{
    if (node->state == NXL_NODE_DISCONNECTING || node->state == NXL_NODE_STOPPED)
        return;
    if (node->state != NXL_NODE_FAILED)
        nxl_log(&node->context->log, NXL_LOG_WARNING, "%s", failure->message);
    node->state = NXL_NODE_FAILED;
    node->failed_at = node->context->now;
}

static void close_renewal_node(nxl_node *renewal_node)
{
    renewal_node->state = NXL_NODE_DISCONNECTING;
    nxl_connection_fail(&renewal_node->connection, NXL_UNAVAILABLE,
                        "the request connection has closed");
    renewal_node->state = NXL_NODE_IDLE;
}

/* A renewal node has operations only while it is ready, and reconnects only while it is needed. */
static void return_renewals(nxl_node *renewal_node)
{
    nxl_operation *operations = remove_unsent_operations(renewal_node);
    nxl_operation_resubmit_all(&operations);
    renewal_node->epoch = (nxl_node_epoch){};
    renewal_node->connected_at = 0;
}

/* When an established connection breaks, each operation is retried once, since a server or a proxy
 * may close a connection at any time. After a timeout or a failure to connect, the operation fails
 * and its owner decides whether to retry. */
static void on_down(nxl_connection *connection, const nxl_connection_failure *failure)
{
    nxl_node *node = get_node(connection);
    nxl_node *request_node = nxl_node_get_request_node(node);
    bool is_disconnecting = node->state == NXL_NODE_DISCONNECTING;
    bool may_resend = is_disconnecting || (node->state == NXL_NODE_READY && !failure->is_timeout);
    mark_failed(node, failure);
    nxl_key_tracking_reset(&node->key_tracking);
    node->command_window = (nxl_command_window){.limit = node->command_window.limit};
    if (node->renewal_node)
        close_renewal_node(node->renewal_node);

    nxl_operation *unanswered = node->replication_queue;
    node->replication_queue = nullptr;
    node->wait_command = nullptr;
    DL_CONCAT(unanswered, node->deleted_queue);
    node->deleted_queue = nullptr;
    DL_CONCAT(unanswered, failure->unanswered_operations);
    while (unanswered) {
        nxl_operation *operation = nxl_operation_pop(&unanswered);
        bool should_resend = may_resend && operation->owner && !operation->routing.was_resent &&
                             nxl_operation_is_idempotent(operation);
        if (operation->type == NXL_OPERATION_LOCK || operation->command.needs_context)
            request_node->stale_request_watermark =
                nxl_max(request_node->stale_request_watermark, operation->routing.sent_at);
        nxl_operation_clear_result(operation);
        nxl_operation_mark_maybe_applied(operation);
        operation->routing.was_resent |= !is_disconnecting;
        if (should_resend)
            DL_APPEND(node->retry_queue, operation);
        else
            fail_operation(request_node, operation, failure);
    }
    node->pool->stale_request_watermark =
        nxl_max(node->pool->stale_request_watermark, request_node->stale_request_watermark);
    if (node != request_node) {
        return_renewals(node);
        return;
    }
    for (nxl_operation *unsent = may_resend ? nullptr : remove_unsent_operations(node); unsent;)
        fail_operation(node, nxl_operation_pop(&unsent), failure);
    if (may_resend && !is_disconnecting)
        nxl_connection_open(connection);
}

static const nxl_connection_handler HANDLER = {
    .on_ready = on_ready, .on_reply = on_reply, .on_down = on_down};

static void on_deferral_timer(nxl_timer *timer)
{
    nxl_operation_resubmit_all(&NXL_CONTAINER_OF(timer, nxl_node, deferral_timer)->deferred_queue);
}

static void free_node(nxl_node *node)
{
    nxl_timer_destroy(&node->context->timers, &node->deferral_timer);
    nxl_connection_destroy(&node->connection);
    nxl_subscriber_destroy(&node->subscriber);
    nxl_evidence_destroy(&node->evidence);
    free(node);
}

static nxl_node *create_node(nxl_node_pool *pool, const nxl_address *address)
{
    nxl_context *context = pool->context;
    const nxl_url *url = context->url;
    nxl_node *node = malloc(sizeof *node);
    if (!node)
        return nullptr;
    *node = (nxl_node){
        .pool = pool,
        .context = context,
        .address = *address,
        .key_tracking = {.connection = &node->connection, .subscriber = &node->subscriber},
        .primary_until = NXL_NEVER,
    };
    nxl_login login = {url->user, url->password, url->database, false};
    if (!nxl_connection_init(&node->connection, context, &HANDLER, &node->address, login) ||
        !nxl_subscriber_init(&node->subscriber, context, pool->events, &node->address) ||
        !nxl_timer_init(&context->timers, &node->deferral_timer, on_deferral_timer)) {
        free_node(node);
        return nullptr;
    }
    return node;
}

nxl_node *nxl_node_create_renewal_node(nxl_node *request_node)
{
    nxl_node *node = create_node(request_node->pool, &request_node->address);
    if (node) {
        node->request_node = request_node;
        node->connection.login = request_node->connection.login;
        node->key_tracking.retry_at = NXL_NEVER;
    }
    return node;
}

static nxl_node *add_node(nxl_node_pool *pool, const nxl_address *address)
{
    nxl_node *node = create_node(pool, address);
    if (node)
        LL_APPEND(pool->nodes, node);
    return node;
}

nxl_node *nxl_node_pool_get_node(nxl_node_pool *pool, const nxl_address *address)
{
    nxl_node *unused_node = nullptr;
    for (nxl_node *node = pool->nodes; node; node = node->next) {
        if (nxl_address_equal(&node->address, address)) {
            node->is_unused = false;
            return node;
        }
        if (node->is_unused)
            unused_node = node;
    }
    if (!unused_node)
        return add_node(pool, address);
    assert(unused_node->state != NXL_NODE_READY);
    unused_node->address = *address;
    unused_node->state = NXL_NODE_IDLE;
    unused_node->epoch = (nxl_node_epoch){};
    unused_node->is_unused = false;
    return unused_node;
}

static void close_connections(nxl_node *node, const char *cause)
{
    nxl_connection_fail(&node->connection, NXL_UNAVAILABLE, cause);
    nxl_subscriber_stop(&node->subscriber);
    nxl_operation *operations = remove_unsent_operations(node);
    DL_CONCAT(operations, node->deferred_queue);
    node->deferred_queue = nullptr;
    nxl_operation_resubmit_all(&operations);
}

void nxl_node_disconnect(nxl_node *node)
{
    assert(node->state != NXL_NODE_STOPPED && node->state != NXL_NODE_DISCONNECTING);
    bool was_subscribed = node->subscriber.subscriptions;
    bool had_failed = node->state == NXL_NODE_FAILED;
    node->state = NXL_NODE_DISCONNECTING;
    close_connections(node, "it stopped being the primary before it replied");
    node->state = had_failed ? NXL_NODE_FAILED : NXL_NODE_IDLE;
    node->connection.consecutive_failures = 0;
    node->connected_at = 0;
    if (was_subscribed)
        node->pool->events->on_subscription_change(node->pool->events, false);
}

void nxl_node_pool_stop(nxl_node_pool *pool)
{
    for (nxl_node *node = pool->nodes; node; node = node->next) {
        node->state = NXL_NODE_STOPPED;
        close_connections(node, "the client was closed before a reply arrived");
    }
}

void nxl_node_pool_destroy(nxl_node_pool *pool)
{
    nxl_node *node = nullptr;
    nxl_node *next = nullptr;
    LL_FOREACH_SAFE (pool->nodes, node, next) {
        if (node->renewal_node)
            free_node(node->renewal_node);
        free_node(node);
    }
}
