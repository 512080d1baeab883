#include "core/core.h"

#include "connection/node_send.h"
#include "connection/renewal_node.h"
#include "lock/notifications.h"
#include "lock/shutdown.h"
#include "topology/cluster/cluster.h"
#include "topology/quorum/quorum.h"
#include "topology/sentinel/sentinel.h"
#include "topology/single.h"
#include "util/list.h"

#include <stdlib.h>

/* This many native releases save about as much time as one extra round trip of 1 ms costs. */
constexpr unsigned UNCONTENDED_RELEASE_THRESHOLD = 256;

static nxl_core *get_core(nxl_node_events *events)
{
    return NXL_CONTAINER_OF(events, nxl_core, events);
}

static void on_notification(nxl_node_events *events, const nxl_grant_notification *notification)
{
    nxl_lock_table_handle_notification(&get_core(events)->lock_table, notification);
}

static void on_subscription_change(nxl_node_events *events, bool is_subscribed)
{
    nxl_core *core = get_core(events);
    nxl_lock_table_handle_subscription_change(&core->lock_table, is_subscribed);
    if (core->on_key_change && !is_subscribed)
        core->on_key_change(core, nullptr);
}

static void on_key_change(nxl_node_events *events, const char *key)
{
    nxl_core *core = get_core(events);
    nxl_lock_table_handle_key_change(&core->lock_table, key);
    if (core->on_key_change)
        core->on_key_change(core, key);
}

static void on_cluster_detected(nxl_node_events *events)
{
    nxl_core *core = get_core(events);
    nxl_topology *cluster = core->inactive_topology;
    core->inactive_topology = core->topology;
    core->topology = cluster;
    nxl_cluster_start(cluster);
}

static bool on_error(nxl_node_events *events, nxl_node *node, nxl_operation *operation,
                     const char *error_reply)
{
    nxl_topology *topology = get_core(events)->topology;
    return topology->interface->on_error &&
           topology->interface->on_error(topology, node, operation, error_reply);
}

static void on_close_timer(nxl_timer *timer)
{
    nxl_core_stop(NXL_CONTAINER_OF(timer, nxl_core, close_timer));
}

static nxl_topology *create_topology(nxl_core *core)
{
    if (core->context.url->topology == NXL_TOPOLOGY_QUORUM)
        return nxl_quorum_create(&core->pool);
    if (core->context.url->topology == NXL_TOPOLOGY_SENTINEL)
        return nxl_sentinel_create(&core->pool);
    if (core->context.url->server_count > 1)
        return nxl_cluster_create_from_seeds(&core->pool);
    core->inactive_topology = nxl_cluster_create(&core->pool);
    return core->inactive_topology ? nxl_single_create(&core->pool) : nullptr;
}

nxl_status nxl_core_init(nxl_core *core, nxl_error *error)
{
    nxl_context *context = &core->context;
    const nxl_url *url = context->url;
    context->server = nxl_address_format(&url->servers[0]);
    context->keyspace = (nxl_keyspace){.url = url, .prefix_length = strlen(url->prefix)};
    context->uncontended_release_threshold = UNCONTENDED_RELEASE_THRESHOLD;
    core->lock_table.context = context;
    core->single_flights.lock_table = &core->lock_table;
    core->events = (nxl_node_events){.on_notification = on_notification,
                                     .on_subscription_change = on_subscription_change,
                                     .on_key_change = on_key_change,
                                     .on_cluster_detected = on_cluster_detected,
                                     .on_error = on_error};
    core->pool = (nxl_node_pool){.context = context, .events = &core->events};
    if (!nxl_context_generate_nonce(context, context->keyspace.client_id))
        return nxl_fail(error, NXL_NO_RESOURCES, "cannot get random bytes from the system");
    if (nxl_timer_init(&context->timers, &core->close_timer, on_close_timer))
        core->topology = create_topology(core);
    return core->topology ? NXL_OK : nxl_fail_out_of_memory(error);
}

void nxl_core_destroy(nxl_core *core)
{
    nxl_node_pool_destroy(&core->pool);
    if (core->topology)
        core->topology->interface->destroy(core->topology);
    if (core->inactive_topology)
        core->inactive_topology->interface->destroy(core->inactive_topology);
    nxl_timer_heap_free(&core->context.timers);
    while (core->context.log.lines)
        free(nxl_log_pop(&core->context.log));
}

bool nxl_core_get_primary(const nxl_core *core, size_t index, nxl_primary *primary)
{
    return core->topology->interface->get_primary(core->topology, index, primary);
}

static void on_connect_result(nxl_operation *operation)
{
    nxl_completion *completion = operation->owner;
    completion->remaining_ms = (operation->result.remaining_time + NXL_MS - 1) / NXL_MS;
    if (operation->result.status == NXL_OK)
        nxl_completion_succeed(operation->context, completion);
    else
        nxl_completion_fail_with_message(operation->context, completion, operation->result.status,
                                         nxl_operation_get_message(operation));
}

void nxl_core_open(nxl_core *core, nxl_completion *completion)
{
    nxl_operation *operation =
        nxl_operation_create(&core->context, NXL_OPERATION_CONNECT, on_connect_result, completion);
    if (operation)
        nxl_operation_submit(operation);
    else
        nxl_completion_fail_out_of_memory(&core->context, completion);
}

void nxl_core_close(nxl_core *core, nxl_completion *completion)
{
    nxl_context *context = &core->context;
    nxl_completion_reset(completion, 1 + (unsigned)context->pending_command_count);
    context->close_completion = completion;
    nxl_lock_table_close(&core->lock_table, completion);
    nxl_single_flight_close(&core->single_flights);
    nxl_timer_set(&context->timers, &core->close_timer, context->now + context->url->timeout);
}

void nxl_core_stop(nxl_core *core)
{
    core->is_stopped = true;
    nxl_node_pool_stop(&core->pool);
    if (core->topology->interface->stop)
        core->topology->interface->stop(core->topology);
}

void nxl_core_fire_timers(nxl_core *core)
{
    nxl_core_process_queues(core);
    while (nxl_timer_heap_fire_next(&core->context.timers, core->context.now))
        continue;
}

static void deliver_result(nxl_core *core, nxl_operation *operation)
{
    if (core->topology->interface->on_complete)
        core->topology->interface->on_complete(core->topology, operation);
    if (operation->owner)
        operation->on_result(operation);
    nxl_operation_free(operation);
}

static void route_operation(nxl_core *core, nxl_operation *operation)
{
    if (core->is_stopped)
        nxl_operation_fail(operation, NXL_CANCELLED, "the client was closed");
    else
        core->topology->interface->submit(core->topology, operation);
}

void nxl_core_process_queues(nxl_core *core)
{
    nxl_context *context = &core->context;
    for (;;) {
        if (context->completed_operations) {
            deliver_result(core, nxl_operation_pop(&context->completed_operations));
        } else if (context->submitted_operations) {
            route_operation(core, nxl_operation_pop(&context->submitted_operations));
        } else if (context->ready_completions) {
            nxl_completion *completion = context->ready_completions;
            DL_DELETE(context->ready_completions, completion);
            completion->on_complete(completion);
        } else {
            nxl_divert_blocked_renewals(&core->pool);
            core->has_undiverted_renewals = false;
            return;
        }
    }
}

size_t nxl_core_get_backlog(const nxl_core *core)
{
    size_t backlog = 0;
    for (const nxl_node *node = core->pool.nodes; node; node = nxl_node_get_next(node))
        backlog += nxl_node_get_backlog(node);
    return backlog;
}

static bool is_address_valid(const nxl_node *node)
{
    return node->context->now <= node->connection.address_valid_until;
}

bool nxl_core_has_requests_in_flight(const nxl_core *core)
{
    for (const nxl_node *node = core->pool.nodes; node; node = nxl_node_get_next(node))
        if (node->connection.in_flight ||
            (node->pending_queue && (node->state != NXL_NODE_READY || !is_address_valid(node))))
            return true;
    const nxl_topology *topology = core->topology;
    return topology->interface->is_awaiting_reply &&
           topology->interface->is_awaiting_reply(topology);
}

void nxl_core_flush(nxl_core *core)
{
    for (nxl_node *node = core->pool.nodes; node; node = nxl_node_get_next(node)) {
        if (is_address_valid(node) && !nxl_node_has_blocked_renewals(node)) {
            nxl_node_flush(node);
            core->has_undiverted_renewals |= nxl_node_has_blocked_renewals(node);
        }
    }
}

bool nxl_core_has_work(const nxl_core *core)
{
    const nxl_context *context = &core->context;
    return context->completed_operations || context->submitted_operations ||
           context->ready_completions || context->pending_outputs || core->has_undiverted_renewals;
}
