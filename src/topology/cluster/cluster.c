#include "topology/cluster/cluster.h"

#include "config/url_address_map.h"
#include "protocol/redirect.h"
#include "topology/address_hint.h"
#include "topology/cluster/slot_map_refresh.h"
#include "util/list.h"
#include "util/text.h"

#include <stdlib.h>

constexpr nxl_time RETRY_DELAY = 10 * NXL_MS;
constexpr nxl_time MIN_SAMPLING_INTERVAL = 10 * NXL_SECOND;

/* More consecutive redirects mean that the nodes disagree, so further retries are delayed. */
constexpr int MAX_IMMEDIATE_REDIRECTS = 6;

typedef struct cluster_state {
    nxl_topology topology;
    nxl_slot_map *map; /* nullptr until the first refresh */
    nxl_slot_map_refresh refresh;
    nxl_operation *awaiting_slot_map;
    nxl_operation *delayed_queue;
    nxl_timer delay_timer;
    uint32_t *rerouted_release_counts; /* by slot; allocated on first use */
} cluster_state;

static cluster_state *get_cluster(const nxl_topology *topology)
{
    return NXL_CONTAINER_OF(topology, cluster_state, topology);
}

static nxl_node *get_slot_owner(const cluster_state *cluster, uint16_t slot)
{
    const nxl_member *member = cluster->map ? nxl_slot_map_get_owner(cluster->map, slot) : nullptr;
    return member ? member->node : nullptr;
}

static void on_delay_timer(nxl_timer *timer)
{
    cluster_state *cluster = NXL_CONTAINER_OF(timer, cluster_state, delay_timer);
    /* The delay counts as waiting time, or later arrivals would be queued ahead. */
    for (nxl_operation *operation = cluster->delayed_queue; operation; operation = operation->next)
        if (nxl_operation_has_action(operation, NXL_ACTION_ACQUIRE))
            operation->lock.waited_us += operation->context->now - operation->routing.delayed_at;
    nxl_operation_resubmit_all(&cluster->delayed_queue);
}

/* Returns false if the operation has been rerouted for longer than the request timeout. */
static bool mark_rerouting(cluster_state *cluster, nxl_operation *operation)
{
    nxl_routing *routing = &operation->routing;
    nxl_time now = operation->context->now;
    if (!routing->rerouting_since)
        routing->rerouting_since = now;
    if (nxl_operation_has_action(operation, NXL_ACTION_RELEASE) && !routing->blocks_acquires) {
        if (!cluster->rerouted_release_counts)
            cluster->rerouted_release_counts = calloc(NXL_SLOT_COUNT, sizeof(uint32_t));
        if (cluster->rerouted_release_counts) {
            cluster->rerouted_release_counts[operation->lock.slot]++;
            routing->blocks_acquires = true;
        }
    }
    return now - routing->rerouting_since < operation->context->url->timeout;
}

static void on_complete(nxl_topology *topology, nxl_operation *operation)
{
    cluster_state *cluster = get_cluster(topology);
    nxl_context *context = operation->context;
    if (operation->result.status == NXL_UNAVAILABLE)
        nxl_add_address_map_hint(get_slot_owner(cluster, nxl_operation_get_slot(operation)),
                                 operation);
    if (operation->routing.blocks_acquires &&
        --cluster->rerouted_release_counts[operation->lock.slot] == 0 && cluster->delayed_queue)
        nxl_timer_set_if_earlier(&context->timers, &cluster->delay_timer, context->now);
}

static void delay_operation(cluster_state *cluster, nxl_operation *operation)
{
    nxl_context *context = operation->context;
    operation->routing.delayed_at = context->now;
    DL_APPEND(cluster->delayed_queue, operation);
    nxl_timer_set_if_earlier(&context->timers, &cluster->delay_timer, context->now + RETRY_DELAY);
}

static void await_slot_map(cluster_state *cluster, nxl_operation *operation,
                           const nxl_node *failed_node)
{
    operation->routing.failed_node = failed_node;
    DL_APPEND(cluster->awaiting_slot_map, operation);
    nxl_slot_map_refresh_request(&cluster->refresh);
}

static bool would_overtake_release(const cluster_state *cluster, const nxl_operation *operation)
{
    return nxl_operation_has_action(operation, NXL_ACTION_ACQUIRE) &&
           cluster->rerouted_release_counts &&
           cluster->rerouted_release_counts[operation->lock.slot];
}

static void submit_operation(nxl_topology *topology, nxl_operation *operation)
{
    cluster_state *cluster = get_cluster(topology);
    nxl_node *node = get_slot_owner(cluster, nxl_operation_get_slot(operation));
    operation->routing.needs_asking = false;
    /* Opening waits for no restart delay: the first acquire on each node does. */
    if (!operation->owner || (operation->type == NXL_OPERATION_CONNECT && cluster->map)) {
        nxl_operation_complete(operation);
    } else if (!node) {
        await_slot_map(cluster, operation, nullptr);
    } else if (would_overtake_release(cluster, operation) && mark_rerouting(cluster, operation)) {
        delay_operation(cluster, operation);
    } else {
        if (node->state == NXL_NODE_FAILED)
            nxl_slot_map_refresh_request(&cluster->refresh);
        nxl_node_submit(node, operation);
    }
}

/* After a change of the map: marks the releases that are on their way to a slot's old node. */
static void mark_misrouted_releases(cluster_state *cluster, const nxl_node *node)
{
    nxl_operation *queues[] = {node->connection.in_flight, node->retry_queue, node->pending_queue};
    for (size_t i = 0; i < sizeof queues / sizeof(nxl_operation *); i++)
        for (nxl_operation *operation = queues[i]; operation; operation = operation->next)
            if (nxl_operation_has_action(operation, NXL_ACTION_RELEASE) &&
                get_slot_owner(cluster, operation->lock.slot) != node)
                mark_rerouting(cluster, operation);
}

static nxl_node *get_member_node(const cluster_state *cluster, nxl_member *member)
{
    if (member && !member->node)
        member->node = nxl_node_pool_get_node(cluster->topology.pool, &member->address);
    return member ? member->node : nullptr;
}

static void apply_moved(cluster_state *cluster, const nxl_redirect *redirect)
{
    nxl_node *old_node = get_slot_owner(cluster, redirect->slot);
    nxl_member *member = nxl_slot_map_get_member(cluster->map, &redirect->address);
    nxl_node *node = get_member_node(cluster, member);
    if (!node || node == old_node)
        return;
    nxl_slot_map_assign(cluster->map, redirect->slot, redirect->slot, member);
    if (old_node)
        mark_misrouted_releases(cluster, old_node);
    /* A sampled map is coarse, and could revert this assignment. */
    if (!cluster->refresh.uses_sampling ||
        node->context->now - cluster->refresh.finished_at > MIN_SAMPLING_INTERVAL) {
        cluster->refresh.preferred_node = node;
        nxl_slot_map_refresh_request(&cluster->refresh);
    }
}

static void retry_operation(cluster_state *cluster, nxl_operation *operation)
{
    if (operation->routing.redirect_count++ < MAX_IMMEDIATE_REDIRECTS)
        nxl_operation_submit(operation);
    else
        delay_operation(cluster, operation);
}

/* An acquire needs its queue, and a ticket's release or step needs the key of the steps. */
static bool needs_auxiliary_keys(const nxl_operation *operation)
{
    const nxl_lock_request *request = &operation->lock;
    return operation->type == NXL_OPERATION_LOCK &&
           (request->action == NXL_ACTION_ACQUIRE ||
            (request->flags & NXL_LOCK_TICKET &&
             (request->action == NXL_ACTION_RELEASE || request->argument)));
}

static void handle_migration(cluster_state *cluster, nxl_operation *operation,
                             const nxl_redirect *redirect)
{
    nxl_routing *routing = &operation->routing;
    bool must_wait = needs_auxiliary_keys(operation);
    nxl_node *target = nullptr;
    if (redirect->kind == NXL_REDIRECT_ASK && !redirect->is_target_unknown && !must_wait &&
        !routing->needs_asking)
        target =
            get_member_node(cluster, nxl_slot_map_get_member(cluster->map, &redirect->address));

    if (operation->type == NXL_OPERATION_LOCK && !must_wait && !routing->is_lock_key_only) {
        routing->is_lock_key_only = true;
        retry_operation(cluster, operation);
    } else if (target) {
        routing->needs_asking = true;
        nxl_node_submit(target, operation);
    } else {
        delay_operation(cluster, operation);
    }
}

static void fail_after_timeout(const nxl_node *node, nxl_operation *operation, const char *error,
                               const nxl_redirect *redirect)
{
    nxl_error message;
    nxl_fail(&message, NXL_UNAVAILABLE,
             "%s: slot %u has been migrating or unavailable for longer than the timeout: %s%s",
             nxl_address_format(&node->address).text, nxl_operation_get_slot(operation),
             nxl_escape_text(error).text,
             redirect->is_target_unknown ? "; set cluster-announce-hostname on every node" : "");
    nxl_operation_fail(operation, NXL_UNAVAILABLE, message.text);
}

/* The keys of one lock share a slot, unless the server has another rule for hash tags. Under such a
 * rule two names with the same tag may also differ, so the batch is split first. */
static bool handle_cross_slot_error(const nxl_node *node, nxl_operation *operation,
                                    const char *error)
{
    if (operation->type != NXL_OPERATION_LOCK)
        return false;
    if (!operation->routing.is_unbatched) {
        operation->routing.is_unbatched = true;
        nxl_operation_submit(operation);
        return true;
    }
    if (operation->lock.action != NXL_ACTION_ACQUIRE)
        return false;
    nxl_error message;
    nxl_fail(&message, NXL_INVALID,
             "%s puts the keys of \"%.100s\" into different slots: it does not end a hash tag at "
             "the first }. "
             "Use a prefix and names without braces, or the Redis hashing policy instead of the "
             "standard one (%.100s)",
             nxl_address_format(&node->address).text, nxl_escape_text(operation->lock.key).text,
             nxl_escape_text(error).text);
    nxl_operation_fail(operation, NXL_INVALID, message.text);
    return true;
}

static bool handle_error_reply(cluster_state *cluster, nxl_node *node, nxl_operation *operation,
                               const char *error)
{
    nxl_redirect redirect = nxl_parse_redirect(error, &node->address);
    nxl_url_map_address(node->context->url, &redirect.address);
    if (redirect.may_have_written)
        nxl_operation_mark_maybe_applied(operation);
    if (redirect.kind == NXL_REDIRECT_DOWN)
        nxl_slot_map_refresh_request(&cluster->refresh);
    if (redirect.kind == NXL_REDIRECT_NONE || redirect.kind == NXL_REDIRECT_DOWN ||
        (redirect.may_have_written && !nxl_operation_is_idempotent(operation)))
        return false;
    if (redirect.kind == NXL_REDIRECT_CROSS_SLOT && cluster->map)
        return handle_cross_slot_error(node, operation, error);

    if (!mark_rerouting(cluster, operation)) {
        fail_after_timeout(node, operation, error, &redirect);
    } else if (!cluster->map ||
               (redirect.kind == NXL_REDIRECT_MOVED && redirect.is_target_unknown)) {
        await_slot_map(cluster, operation, nullptr);
    } else if (redirect.kind == NXL_REDIRECT_MOVED) {
        apply_moved(cluster, &redirect);
        retry_operation(cluster, operation);
    } else {
        handle_migration(cluster, operation, &redirect);
    }
    return true;
}

static bool on_error(nxl_topology *topology, nxl_node *node, nxl_operation *operation,
                     const char *error_reply)
{
    cluster_state *cluster = get_cluster(topology);
    if (error_reply)
        return handle_error_reply(cluster, node, operation, error_reply);
    if (!operation->owner || nxl_operation_is_metadata_query(operation) ||
        operation->result.status != NXL_UNAVAILABLE || !mark_rerouting(cluster, operation))
        return false;
    await_slot_map(cluster, operation, node);
    return true;
}

static const nxl_member *find_member(const nxl_slot_map *map, const nxl_node *node)
{
    for (size_t i = 0; i < map->member_count; i++)
        if (map->members[i].node == node)
            return &map->members[i];
    return nullptr;
}

/* Only nodes that serve slots stay connected. */
static void install_slot_map(cluster_state *cluster, nxl_slot_map *map)
{
    bool is_first_map = !cluster->map;
    nxl_slot_map_free(cluster->map);
    cluster->map = map;
    for (nxl_node *node = cluster->topology.pool->nodes; node; node = node->next) {
        const nxl_member *member = find_member(map, node);
        bool is_ready = node->state == NXL_NODE_READY;
        mark_misrouted_releases(cluster, node);
        node->is_unused = !member;
        if (!member || !member->slot_count ||
            (is_ready && node->connection.handshake.server_info.is_replica)) {
            nxl_node_disconnect(node);
        } else if (is_first_map) {
            node->epoch.is_first_use = true;
        }
    }
}

static void resume_operation(cluster_state *cluster, nxl_operation *operation, bool has_new_map)
{
    uint16_t slot = nxl_operation_get_slot(operation);
    const nxl_node *node = get_slot_owner(cluster, slot);
    const nxl_node *failed_node = operation->routing.failed_node;
    if ((node && node != failed_node) ||
        (operation->type == NXL_OPERATION_CONNECT && has_new_map)) {
        nxl_operation_clear_result(operation);
        nxl_operation_submit(operation);
    } else if (failed_node) {
        nxl_operation_complete(operation);
    } else if (has_new_map) {
        nxl_error message;
        nxl_fail(&message, NXL_UNAVAILABLE, "no node of the Cluster at %s serves slot %u",
                 operation->context->server.text, slot);
        nxl_operation_fail(operation, NXL_UNAVAILABLE, message.text);
    } else {
        nxl_operation_fail(operation, cluster->refresh.status, cluster->refresh.failure.text);
    }
}

static void on_refresh_finished(nxl_slot_map_refresh *refresh, nxl_slot_map *map)
{
    cluster_state *cluster = NXL_CONTAINER_OF(refresh, cluster_state, refresh);
    if (map)
        install_slot_map(cluster, map);
    while (cluster->awaiting_slot_map)
        resume_operation(cluster, nxl_operation_pop(&cluster->awaiting_slot_map), map != nullptr);
    for (const nxl_node *node = cluster->topology.pool->nodes; node; node = node->next)
        if (node->state == NXL_NODE_FAILED && (node->pending_queue || node->retry_queue))
            nxl_slot_map_refresh_request(refresh);
}

static bool get_primary(const nxl_topology *topology, size_t index, nxl_primary *primary)
{
    const nxl_slot_map *map = get_cluster(topology)->map;
    for (size_t i = 0; map && i < map->member_count; i++) {
        const nxl_member *member = &map->members[i];
        if (member->slot_count && index-- == 0) {
            *primary = (nxl_primary){.address = member->address,
                                     .slot = nxl_slot_map_get_first_slot(map, member)};
            return true;
        }
    }
    return false;
}

static void stop_cluster(nxl_topology *topology)
{
    cluster_state *cluster = get_cluster(topology);
    cluster->refresh.is_stopped = true;
    nxl_operation_resubmit_all(&cluster->awaiting_slot_map);
    nxl_operation_resubmit_all(&cluster->delayed_queue);
}

static void destroy_cluster(nxl_topology *topology)
{
    cluster_state *cluster = get_cluster(topology);
    nxl_timer_destroy(&topology->pool->context->timers, &cluster->delay_timer);
    nxl_slot_map_refresh_destroy(&cluster->refresh);
    nxl_slot_map_free(cluster->map);
    free(cluster->rerouted_release_counts);
    free(cluster);
}

static const nxl_topology_interface INTERFACE = {.submit = submit_operation,
                                                 .get_primary = get_primary,
                                                 .destroy = destroy_cluster,
                                                 .on_error = on_error,
                                                 .on_complete = on_complete,
                                                 .stop = stop_cluster};

nxl_topology *nxl_cluster_create(nxl_node_pool *pool)
{
    cluster_state *cluster = calloc(1, sizeof *cluster);
    if (!cluster)
        return nullptr;
    cluster->topology = (nxl_topology){&INTERFACE, pool};
    if (nxl_slot_map_refresh_init(&cluster->refresh, pool, &cluster->map, on_refresh_finished) &&
        nxl_timer_init(&pool->context->timers, &cluster->delay_timer, on_delay_timer))
        return &cluster->topology;
    destroy_cluster(&cluster->topology);
    return nullptr;
}

nxl_topology *nxl_cluster_create_from_seeds(nxl_node_pool *pool)
{
    const nxl_url *url = pool->context->url;
    for (size_t i = 0; i < url->server_count; i++)
        if (!nxl_node_pool_get_node(pool, &url->servers[i]))
            return nullptr;
    pool->is_cluster = true;
    return nxl_cluster_create(pool);
}

void nxl_cluster_start(nxl_topology *topology)
{
    nxl_slot_map_refresh_request(&get_cluster(topology)->refresh);
}

const nxl_slot_map *nxl_cluster_get_slot_map(const nxl_topology *topology)
{
    return get_cluster(topology)->map;
}
