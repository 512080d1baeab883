#include "connection/node_send.h"

#include "connection/epoch_evidence.h"
#include "connection/missing_record.h"
#include "connection/native_release.h"
#include "connection/node_epoch.h"
#include "protocol/lock_batch.h"
#include "protocol/record_format.h"
#include "util/list.h"

#include <assert.h>
#include <inttypes.h>

/* Bounds how long a request waits behind the client's other requests on the server. */
constexpr size_t MAX_IN_FLIGHT_COUNT = 1024;

/* Whether the operation only has to find the node connected. The node's own checks always run. */
static bool skips_epoch_check(const nxl_node *node, const nxl_operation *operation)
{
    const nxl_context *context = node->context;
    return operation->type == NXL_OPERATION_CONNECT && operation->owner != node &&
           (!context->url->restart_wait || context->skip_restart_delay);
}

/* Whether the operation acquires a group whose names one script cannot access. */
static bool is_scattered_group(const nxl_node *node, const nxl_operation *operation)
{
    return nxl_operation_has_action(operation, NXL_ACTION_ACQUIRE) &&
           operation->lock.flags & NXL_LOCK_GROUP &&
           (node->pool->is_cluster ? operation->lock.flags & NXL_LOCK_SPANS_SLOTS
                                   : !nxl_node_is_one_server(node));
}

/* Removes the operation from the pending queue. Returns true if it is to be sent; otherwise it has
 * been completed, deferred or resubmitted. */
static bool dequeue_operation(nxl_node *node, nxl_operation *operation)
{
    if (operation == node->last_urgent)
        node->last_urgent = operation == node->pending_queue ? nullptr : operation->prev;
    DL_DELETE(node->pending_queue, operation);
    node->pending_count--;
    const char *format_error =
        operation->type == NXL_OPERATION_LOCK
            ? nxl_format_check_request(node->context->url, &operation->lock, node->pool->is_cluster)
            : nullptr;
    if (!operation->owner || skips_epoch_check(node, operation)) {
        nxl_operation_complete(operation);
    } else if (format_error) {
        nxl_operation_fail(operation, NXL_INVALID, format_error);
    } else if (is_scattered_group(node, operation)) {
        operation->result.status = NXL_BUSY; /* Without a queue score it means the fallback. */
        nxl_operation_complete(operation);
    } else if (node->context->now > nxl_node_get_request_node(node)->primary_until) {
        nxl_operation_submit(operation);
    } else if (nxl_operation_has_action(operation, NXL_ACTION_ACQUIRE) &&
               node->context->now < node->epoch.recheck_at) {
        nxl_node_postpone_operation(node, operation);
    } else {
        return true;
    }
    return false;
}

/* On a Cluster, a request may have followed its slot here from the node that lost an earlier one.
 * The watermark then stays with the slot, in case the slot moves back before the lost request
 * arrives. */
static nxl_time get_watermark(const nxl_node *node)
{
    const nxl_node *request_node = node->request_node ? node->request_node : node;
    nxl_time watermark =
        node->pool->is_cluster || node->context->url->topology == NXL_TOPOLOGY_SENTINEL
            ? node->pool->stale_request_watermark
            : request_node->stale_request_watermark;
    bool is_recent = node->context->now - watermark < NXL_MAX_REQUEST_LIFETIME_SECONDS * NXL_SECOND;
    /* A renewal node must not invalidate the requests that it overtakes. */
    if (request_node != node && request_node->connection.in_flight)
        watermark = nxl_min(watermark, request_node->connection.in_flight->routing.sent_at - 1);
    return is_recent ? watermark : 0;
}

/* A request must be dated after the watermark, even if the clock has not advanced since. */
static nxl_time get_request_time(const nxl_node *node)
{
    return nxl_max(node->context->now, node->pool->stale_request_watermark + 1);
}

constexpr size_t CONTEXT_KEY_COUNT = 2;
constexpr size_t CONTEXT_ARGUMENT_COUNT = CONTEXT_KEY_COUNT + 3;

static void append_context_keys(nxl_node *node, const nxl_command *command)
{
    const nxl_keyspace *keyspace = &node->context->keyspace;
    nxl_buffer *output = &node->connection.output;
    uint16_t slot = node->pool->is_cluster ? command->slot : 0;
    nxl_keyspace_append_epoch_key(keyspace, output, slot, node->connection.login.database);
    nxl_keyspace_append_watermark_key(keyspace, output, slot);
}

/* Appends the arguments of command_context.lua. A watermark is not written into a slot that is
 * being imported, where it could collide with the key that is still to move. */
static void append_command_context(nxl_node *node, const nxl_operation *operation,
                                   size_t extra_key_count)
{
    nxl_buffer *output = &node->connection.output;
    append_context_keys(node, &operation->command);
    nxl_resp_append_integer(output, get_request_time(node));
    nxl_resp_append_integer(output, operation->routing.needs_asking ? 0 : get_watermark(node));
    nxl_resp_append_integer(output, (int64_t)extra_key_count);
}

static void write_script(nxl_node *node, const nxl_operation *operation)
{
    const nxl_command *command = &operation->command;
    nxl_buffer *output = &node->connection.output;
    size_t omitted_count = command->has_routing_key && nxl_node_is_one_server(node);
    const char *keys = nxl_resp_skip_arguments(command->text.data, omitted_count);
    const char *arguments = nxl_resp_skip_arguments(keys, command->key_count - omitted_count);
    size_t extra_key_count = command->needs_context && !node->pool->is_cluster
                                 ? command->argument_keys.count + CONTEXT_KEY_COUNT
                                 : 0;
    if (command->is_mget && omitted_count) {
        nxl_resp_begin_command(output, command->key_count);
        nxl_resp_append_text(output, "MGET");
    } else {
        /* The source of the MGET script is about as short as its SHA-1. */
        nxl_resp_begin_script(output, command->script,
                              operation->routing.send_script_source || command->is_mget,
                              1 + command->argument_count - omitted_count + extra_key_count +
                                  (command->needs_context ? CONTEXT_ARGUMENT_COUNT : 0));
        nxl_resp_append_integer(output,
                                (int64_t)(command->key_count - omitted_count + extra_key_count));
    }
    nxl_buffer_append(output, keys, (size_t)(arguments - keys));
    if (extra_key_count) {
        nxl_buffer_append(output, command->text.data + command->argument_keys.offset,
                          command->argument_keys.length);
        append_context_keys(node, command);
    }
    nxl_buffer_append(output, arguments,
                      command->text.length - (size_t)(arguments - command->text.data));
    if (command->needs_context)
        append_command_context(node, operation, extra_key_count);
}

static void send_command(nxl_node *node, nxl_operation *operation)
{
    nxl_command *command = &operation->command;
    /* The commands of key tracking would consume a preceding ASKING. */
    command->is_key_tracked = command->tracked_key && !operation->routing.needs_asking &&
                              nxl_key_tracking_track(&node->key_tracking, command->tracked_key);
    if (command->is_mget && !nxl_node_is_one_server(node))
        nxl_shard_probe_record_split(&node->shard_probe, &node->connection);
    if (command->script)
        write_script(node, operation);
    else
        nxl_buffer_append(&node->connection.output, command->text.data, command->text.length);
    operation->routing.is_in_command_window = !command->is_metadata_query;
    if (operation->routing.is_in_command_window)
        nxl_command_window_record_request(&node->command_window, operation);
    nxl_operation *request = nullptr;
    DL_APPEND(request, operation);
    nxl_connection_send(&node->connection, request);
}

static bool can_be_batched(const nxl_operation *operation)
{
    const nxl_routing *routing = &operation->routing;
    return operation->type == NXL_OPERATION_LOCK && !routing->is_unbatched &&
           !routing->is_lock_key_only && !routing->needs_asking;
}

/* On a Cluster a batch has one slot. It skips operations of other slots but none of its own, so the
 * operations on each name stay in order. */
static nxl_operation *collect_batch(nxl_node *node, nxl_operation *first)
{
    nxl_operation *operations = nullptr;
    DL_APPEND(operations, first);
    nxl_operation *next = can_be_batched(first) ? node->pending_queue : nullptr;
    for (size_t visited_count = 1; next && visited_count < NXL_MAX_BATCH_SIZE; visited_count++) {
        nxl_operation *operation = next;
        next = operation->next;
        if (node->pool->is_cluster && nxl_operation_get_slot(operation) != first->lock.slot)
            continue;
        if (!can_be_batched(operation))
            break;
        if (!nxl_node_is_one_server(node) && strcmp(operation->lock.key, first->lock.key) != 0) {
            nxl_shard_probe_record_split(&node->shard_probe, &node->connection);
            break;
        }
        if (dequeue_operation(node, operation))
            DL_APPEND(operations, operation);
    }
    return operations;
}

static void set_node_flags(nxl_node *node, nxl_operation *operation, bool is_subscribed)
{
    nxl_lock_request *request = &operation->lock;
    request->flags &= ~(NXL_LOCK_SUBSCRIBED | NXL_LOCK_MIGRATING | NXL_LOCK_KEY_IS_TRACKED |
                        NXL_LOCK_FORCE_RESTORE);
    if (is_subscribed && request->flags & (NXL_LOCK_ENQUEUE | NXL_LOCK_RETAIN))
        request->flags |= NXL_LOCK_SUBSCRIBED;

    if (request->action == NXL_ACTION_EXTEND && node->context->url->replicas)
        request->flags |= NXL_LOCK_FORCE_WRITE;
    if (request->action == NXL_ACTION_RELEASE && node->epoch.known.index_mode != NXL_INDEX_OFF)
        operation->routing.may_be_indexed = true;
    if (nxl_missing_record_should_restore(node, operation))
        request->flags |= NXL_LOCK_FORCE_RESTORE;
    if (node->pool->is_cluster && request->flags & (NXL_LOCK_REWRITE | NXL_LOCK_COMMIT))
        request->flags |= NXL_LOCK_CLUSTERED;
    if (operation->routing.is_lock_key_only || operation->routing.needs_asking)
        request->flags |= NXL_LOCK_MIGRATING;
    if (request->flags & NXL_LOCK_TRACK_KEY &&
        nxl_key_tracking_track(&node->key_tracking, request->key))
        request->flags |= NXL_LOCK_KEY_IS_TRACKED;
}

/* `uniform_kind` is one of NXL_UNIFORM_*, or 0. */
static void send_script_batch(nxl_node *node, nxl_operation *operations, char uniform_kind)
{
    nxl_batch batch;
    batch.count = 0;
    batch.database = node->connection.login.database;
    batch.sent_at = get_request_time(node);
    batch.slot = node->pool->is_cluster ? nxl_operation_get_slot(operations) : 0;
    batch.epoch_argument = nxl_node_get_epoch_argument(node, batch.slot);
    batch.use_sharded_channel = nxl_has_sharded_channels(&node->connection.handshake.server_info);
    batch.is_lock_key_only = operations->routing.is_lock_key_only;
    batch.needs_holder_index =
        node->epoch.known.index_mode != NXL_INDEX_OFF || operations->routing.may_be_indexed;
    batch.send_script_source = operations->routing.send_script_source;
    batch.uniform_kind = uniform_kind;
    batch.epoch_record_tag = node->epoch.known.record_tag;
    batch.stale_request_watermark = get_watermark(node);
    operations->routing.encoding = NXL_ENCODING_PORTABLE;
    if (uniform_kind == NXL_UNIFORM_ACQUIRE_BY_MSETEX)
        operations->routing.encoding = NXL_ENCODING_MSETEX;
    else if (uniform_kind == NXL_UNIFORM_SCATTERED)
        operations->routing.encoding = NXL_ENCODING_SCATTERED;

    nxl_operation *operation = nullptr;
    DL_FOREACH (operations, operation)
        if (operation->type == NXL_OPERATION_LOCK)
            batch.requests[batch.count++] = &operation->lock;
    nxl_batch_encode(&node->context->keyspace, &batch, &node->connection.output);
    nxl_connection_send(&node->connection, operations);
}

/* Whether the batch has the same effect as a uniform batch of its releases, followed by one of its
 * acquires. */
static bool can_be_uniform(const nxl_node *node, const nxl_operation *operations)
{
    const nxl_node_epoch *epoch = &node->epoch;
    if (!can_be_batched(operations) || !epoch->known.id ||
        (epoch->known.index_mode != NXL_INDEX_OFF && epoch->known.index_mode != NXL_INDEX_ON) ||
        get_watermark(node))
        return false;
    const nxl_lock_request *acquires[NXL_MAX_BATCH_SIZE];
    uint16_t slots[NXL_MAX_BATCH_SIZE];
    size_t acquire_count = 0;
    const nxl_lock_request *first_acquire = nullptr;
    const nxl_lock_request *first_release = nullptr;
    for (const nxl_operation *operation = operations; operation; operation = operation->next) {
        const nxl_lock_request *request = &operation->lock;
        for (size_t i = 0; i < acquire_count; i++)
            if (slots[i] == request->slot && strcmp(acquires[i]->key, request->key) == 0)
                return false;
        bool is_acquire = request->action == NXL_ACTION_ACQUIRE;
        const nxl_lock_request **first = is_acquire ? &first_acquire : &first_release;
        *first = *first ? *first : request;
        if (request->action == NXL_ACTION_EXTEND ||
            !nxl_batch_is_uniform_request(&node->context->keyspace, request, *first))
            return false;
        slots[acquire_count] = request->slot;
        acquires[acquire_count] = request;
        acquire_count += is_acquire;
    }
    return true;
}

/* A uniform renewal uses PEXPIRE GT, which requires Redis 7. */
static bool is_uniform_renewal(const nxl_node *node, const nxl_operation *operations)
{
    if (!can_be_batched(operations) || node->epoch.known.index_mode != NXL_INDEX_OFF ||
        node->connection.handshake.server_info.version < 700)
        return false;
    for (const nxl_operation *operation = operations; operation; operation = operation->next)
        if (operation->lock.action != NXL_ACTION_EXTEND ||
            !nxl_batch_is_uniform_request(&node->context->keyspace, &operation->lock,
                                          &operations->lock))
            return false;
    return true;
}

/* Whether `operation` may be in a scattered batch (lua/fast/scattered_batch.lua) that starts with
 * `first`. An acquire that such a batch does not grant costs another round trip. */
static bool can_be_scattered(const nxl_node *node, const nxl_operation *operation,
                             const nxl_operation *first)
{
    const nxl_epoch *epoch = &node->epoch.known;
    return node->pool->is_cluster && nxl_node_is_uncontended(node) && epoch->record_tag >= 0 &&
           epoch->index_mode == NXL_INDEX_OFF &&
           node->connection.handshake.server_info.version >= 602 && can_be_batched(operation) &&
           operation->lock.action == NXL_ACTION_ACQUIRE &&
           nxl_batch_is_uniform_request(&node->context->keyspace, &operation->lock, &first->lock) &&
           nxl_evidence_is_slot_verified(node, operation->lock.slot);
}

/* Appends pending acquires to the lone acquire `first`. Each is the first pending operation of its
 * slot, so the operations on each name stay in order. Returns whether it has appended any. */
static bool collect_scattered_batch(nxl_node *node, nxl_operation *first)
{
    if (first->next || !node->pending_queue || !can_be_scattered(node, first, first))
        return false;
    uint8_t visited_slots[NXL_SLOT_COUNT / 8] = {};
    visited_slots[first->lock.slot / 8] = (uint8_t)(1U << first->lock.slot % 8);
    nxl_operation *next = node->pending_queue;
    for (size_t visited_count = 1; next && visited_count < NXL_MAX_BATCH_SIZE; visited_count++) {
        nxl_operation *operation = next;
        next = operation->next;
        uint16_t slot = nxl_operation_get_slot(operation);
        bool is_first_of_slot = !(visited_slots[slot / 8] >> slot % 8 & 1);
        visited_slots[slot / 8] |= (uint8_t)(1U << slot % 8);
        if (!is_first_of_slot || !nxl_operation_has_action(operation, NXL_ACTION_ACQUIRE))
            continue;
        /* Only a queue entry uses this flag, and the batch adds none. */
        operation->lock.flags = (operation->lock.flags & ~NXL_LOCK_SUBSCRIBED) |
                                (first->lock.flags & NXL_LOCK_SUBSCRIBED);
        if (can_be_scattered(node, operation, first) && dequeue_operation(node, operation)) {
            operation->routing.epoch_id = first->routing.epoch_id;
            DL_APPEND(first, operation);
        }
    }
    return first->next;
}

static void send_uniform_batches(nxl_node *node, nxl_operation *operations)
{
    nxl_operation *releases = nullptr;
    nxl_operation *acquires = nullptr;
    /* If only the acquires had the script's source, they would overtake the rejected releases. */
    bool send_script_source = operations->routing.send_script_source;
    while (operations) {
        nxl_operation *operation = nxl_operation_pop(&operations);
        operation->routing.send_script_source = send_script_source;
        nxl_operation **list = operation->lock.action == NXL_ACTION_ACQUIRE ? &acquires : &releases;
        DL_APPEND(*list, operation);
    }
    if (releases && !nxl_native_release_send(node, releases))
        send_script_batch(node, releases, NXL_UNIFORM_RELEASE);
    if (acquires)
        send_script_batch(node, acquires,
                          acquires->next && node->connection.handshake.server_info.has_msetex
                              ? NXL_UNIFORM_ACQUIRE_BY_MSETEX
                              : NXL_UNIFORM_ACQUIRE);
}

/* Returns whether the batch has a write that replicas must acknowledge. */
static bool send_batch(nxl_node *node, nxl_operation *first)
{
    bool is_subscribed =
        nxl_subscriber_is_subscribed(&nxl_node_get_request_node(node)->subscriber,
                                     node->pool->is_cluster ? nxl_operation_get_slot(first) : 0);
    bool needs_replication = false;
    nxl_operation *operations = collect_batch(node, first);
    nxl_operation *operation = nullptr;
    DL_FOREACH (operations, operation) {
        operation->routing.epoch_id = node->epoch.known.id;
        if (operation->type != NXL_OPERATION_LOCK)
            continue;
        set_node_flags(node, operation, is_subscribed);
        needs_replication |= nxl_lock_request_needs_replication(&operation->lock);
    }
    if (!can_be_uniform(node, operations))
        send_script_batch(node, operations,
                          is_uniform_renewal(node, operations) ? NXL_UNIFORM_EXTEND : 0);
    else if (collect_scattered_batch(node, operations))
        send_script_batch(node, operations, NXL_UNIFORM_SCATTERED);
    else
        send_uniform_batches(node, operations);
    return needs_replication;
}

/* WAIT blocks the connection. One WAIT covers all earlier writes, and nothing is sent behind it. */
void nxl_node_send_wait(nxl_node *node)
{
    if (node->wait_command)
        return;
    const nxl_url *url = node->context->url;
    nxl_buffer *output = &node->connection.output;
    nxl_resp_begin_command(output, 3);
    nxl_resp_append_text(output, "WAIT");
    nxl_resp_append_integer(output, url->replicas);
    nxl_resp_append_integer(output, nxl_max(url->timeout / 2 / NXL_MS, 1));
    node->wait_command = nxl_connection_send_internal(&node->connection);
}

/* Whether the renewal node has a request in flight that the next request of `node` could overtake,
 * or reject with its watermark. */
static bool must_await_renewal_node(const nxl_node *node)
{
    nxl_time watermark = get_watermark(node);
    const nxl_operation *operation = nullptr;
    DL_FOREACH (node->renewal_node->connection.in_flight, operation)
        if (operation->type == NXL_OPERATION_LOCK &&
            (!operation->owner || operation->routing.sent_at <= watermark))
            return true;
    return false;
}

size_t nxl_node_get_backlog(const nxl_node *node)
{
    const nxl_connection *connection = &node->connection;
    if (node->state != NXL_NODE_READY || connection->in_flight_count >= MAX_IN_FLIGHT_COUNT ||
        node->wait_command)
        return 0;
    if (nxl_node_has_blocked_renewals(node) ||
        (node->renewal_node && must_await_renewal_node(node)))
        return 0;
    if (connection->handshake.server_info.is_replica)
        return node->pending_queue && nxl_operation_is_metadata_query(node->pending_queue);
    if (node->retry_queue)
        return !connection->in_flight;
    const nxl_operation *next = node->pending_queue;
    bool is_blocked = next && next->type == NXL_OPERATION_COMMAND &&
                      !next->command.is_metadata_query &&
                      nxl_command_window_is_full(&node->command_window);
    return is_blocked ? 0 : node->pending_count;
}

static void prepend_retry_queue(nxl_node *node)
{
    nxl_operation *operation = nullptr;
    DL_FOREACH (node->retry_queue, operation) {
        node->pending_count++;
        node->may_have_pending_command |= operation->type == NXL_OPERATION_COMMAND;
    }
    DL_CONCAT(node->retry_queue, node->pending_queue);
    node->pending_queue = node->retry_queue;
    node->retry_queue = nullptr;
}

void nxl_node_flush(nxl_node *node)
{
    bool needs_replication = false;
    while (nxl_node_get_backlog(node)) {
        if (node->retry_queue && !node->connection.handshake.server_info.is_replica)
            prepend_retry_queue(node);
        nxl_operation *operation = node->pending_queue;
        assert(operation);
        if (!dequeue_operation(node, operation))
            continue;
        /* ASKING applies to one command, so it precedes every attempt. */
        if (operation->routing.needs_asking) {
            nxl_resp_append_command(&node->connection.output, NXL_ARGV("ASKING"));
            nxl_connection_send_internal(&node->connection);
        }
        if (operation->type != NXL_OPERATION_COMMAND)
            needs_replication |= send_batch(node, operation);
        else
            send_command(node, operation);
    }
    if (needs_replication && node->context->url->replicas)
        nxl_node_send_wait(node);
}
