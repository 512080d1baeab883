#include "topology/cluster/slot_map_refresh.h"

#include "config/url_address_map.h"
#include "protocol/redirect.h"
#include "util/list.h"
#include "util/text.h"

#include <stdlib.h>

constexpr nxl_time MIN_REFRESH_INTERVAL = 100 * NXL_MS;
constexpr nxl_time SEED_DELAY = 250 * NXL_MS;
constexpr unsigned SAMPLE_COUNT = 128;
constexpr unsigned SLOTS_PER_SAMPLE = NXL_SLOT_COUNT / SAMPLE_COUNT;
constexpr unsigned ATTEMPTS_PER_NODE = 4;

static void start_refresh(nxl_slot_map_refresh *refresh);
static void send_queries(nxl_slot_map_refresh *refresh);
static bool send_sample(nxl_slot_map_refresh *refresh, unsigned slot,
                        nxl_result_callback on_result);

static void set_failure(nxl_slot_map_refresh *refresh, nxl_status status, const char *cause)
{
    refresh->status =
        nxl_fail(&refresh->failure, status, "cannot read the slot map of the Cluster at %s: %s",
                 nxl_address_format(&refresh->queried_node->address).text, cause);
}

static void discard_new_map(nxl_slot_map_refresh *refresh)
{
    nxl_slot_map_free(refresh->new_map);
    refresh->new_map = nullptr;
}

/* Gives each member a node. The seeds stay members, in case all the others are removed. */
static bool attach_nodes(nxl_slot_map_refresh *refresh)
{
    nxl_slot_map *map = refresh->new_map;
    if (!map || !map->member_count)
        return false;
    const nxl_url *url = refresh->pool->context->url;
    bool is_complete = true;
    for (size_t i = 0; is_complete && i < url->server_count; i++)
        is_complete = nxl_slot_map_get_member(map, &url->servers[i]);
    for (size_t i = 0; is_complete && i < map->member_count; i++) {
        map->members[i].node = nxl_node_pool_get_node(refresh->pool, &map->members[i].address);
        is_complete = map->members[i].node;
    }
    if (!is_complete)
        set_failure(refresh, NXL_NO_RESOURCES, "out of memory");
    return is_complete;
}

typedef enum seed_rank : uint8_t {
    SEED_FAILED,
    SEED_CONNECTING,
    SEED_UNTRIED,
    SEED_READY
} seed_rank;

static seed_rank rank_seed(const nxl_node *node)
{
    if (node->state == NXL_NODE_READY)
        return SEED_READY;
    if (node->state == NXL_NODE_FAILED)
        return SEED_FAILED;
    return node->connection.state == NXL_CONNECTION_DOWN ? SEED_UNTRIED : SEED_CONNECTING;
}

/* Until the first map, the pool has only the seeds. Returns nullptr if each has failed. */
static nxl_node *select_seed(const nxl_slot_map_refresh *refresh)
{
    nxl_node *best_node = nullptr;
    unsigned bit = 1;
    for (nxl_node *node = refresh->pool->nodes; node; node = node->next, bit <<= 1)
        if (!(refresh->failed_seed_mask & bit) &&
            (!best_node || rank_seed(node) > rank_seed(best_node)))
            best_node = node;
    return best_node;
}

/* Prefers a connected node. That node may be partitioned from the others, so the choice rotates. */
static nxl_node *select_node(const nxl_slot_map_refresh *refresh)
{
    const nxl_slot_map *map = *refresh->current_map;
    if (!map)
        return select_seed(refresh);
    bool prefers_connected = refresh->attempt_count % ATTEMPTS_PER_NODE;
    nxl_node *best_node = nullptr;
    int best_rank = -1;
    for (size_t i = 0; i < map->member_count; i++) {
        size_t index = (refresh->attempt_count / ATTEMPTS_PER_NODE + i) % map->member_count;
        nxl_node *node = map->members[index].node;
        if (!node)
            continue;
        int rank = 1 + (prefers_connected && node->state == NXL_NODE_READY);
        if (node->state == NXL_NODE_FAILED)
            rank = 0;
        else if (node == refresh->preferred_node)
            rank = 3;
        if (rank > best_rank) {
            best_node = node;
            best_rank = rank;
        }
    }
    return best_node;
}

/* Sampling assigns every slot to a standalone server. With several seeds, clients that reach
 * different ones would then lock on different servers. */
static void reject_standalone_seed(nxl_slot_map_refresh *refresh)
{
    const nxl_node *node = refresh->queried_node;
    const nxl_slot_map *map = refresh->new_map;
    if (node->context->url->server_count == 1 || !refresh->uses_sampling ||
        node->connection.handshake.server_info.is_cluster || !map || map->member_count != 1 ||
        !nxl_address_equal(&map->members->address, &node->address))
        return;
    refresh->status = nxl_fail(&refresh->failure, NXL_INVALID,
                               "%s is not a Cluster node, and several hosts in a redis:// URL must "
                               "be seed nodes of one Cluster; "
                               "specify one host, or use redis-sentinel:// or redis-quorum://",
                               nxl_address_format(&node->address).text);
    refresh->uses_sampling = false;
    discard_new_map(refresh);
}

/* Records that `failed_node` gave no map, and returns whether to query another node at once. */
static bool advance_to_next_node(nxl_slot_map_refresh *refresh, const nxl_node *failed_node)
{
    if (*refresh->current_map)
        return failed_node->state == NXL_NODE_FAILED &&
               select_node(refresh)->state != NXL_NODE_FAILED;
    unsigned bit = 1;
    for (const nxl_node *node = refresh->pool->nodes; node != failed_node; node = node->next)
        bit <<= 1;
    refresh->failed_seed_mask |= bit;
    if (refresh->status == NXL_UNAVAILABLE && select_seed(refresh))
        return true;
    refresh->failed_seed_mask = 0;
    return false;
}

static void finish_refresh(nxl_slot_map_refresh *refresh)
{
    nxl_timer_set(&refresh->pool->context->timers, &refresh->timer, NXL_NEVER);
    reject_standalone_seed(refresh);
    if (!attach_nodes(refresh))
        discard_new_map(refresh);
    nxl_slot_map *map = refresh->new_map;
    nxl_node *node = refresh->queried_node;
    refresh->new_map = nullptr;
    refresh->queried_node = nullptr;
    refresh->finished_at = node->context->now;
    if (node->state == NXL_NODE_READY && node->connection.handshake.server_info.is_replica)
        nxl_node_disconnect(node);
    if (!map && advance_to_next_node(refresh, node))
        start_refresh(refresh);
    else
        refresh->on_finished(refresh, map);
}

static void handle_sample(nxl_slot_map_refresh *refresh, const nxl_operation *operation)
{
    const char *error = nxl_reply_get_error(operation->result.reply);
    const nxl_address *address = &refresh->queried_node->address;
    nxl_redirect redirect = nxl_parse_redirect(error ? error : "", address);
    if (redirect.kind == NXL_REDIRECT_MOVED && redirect.is_target_unknown) {
        set_failure(refresh, NXL_DENIED,
                    "its redirects name the host \"?\"; allow CLUSTER SLOTS, or set "
                    "cluster-announce-hostname on every node");
        discard_new_map(refresh);
        return;
    }
    if (redirect.kind == NXL_REDIRECT_MOVED) {
        nxl_url_map_address(operation->context->url, &redirect.address);
        address = &redirect.address;
    } else if (error && redirect.kind != NXL_REDIRECT_ASK) {
        bool is_denied = nxl_classify_error(error) == NXL_ERROR_DENIED;
        set_failure(refresh, is_denied ? NXL_DENIED : NXL_UNAVAILABLE, nxl_escape_text(error).text);
        return;
    }
    nxl_member *member =
        refresh->new_map ? nxl_slot_map_get_member(refresh->new_map, address) : nullptr;
    unsigned slot = operation->command.slot;
    if (member)
        nxl_slot_map_assign(refresh->new_map, slot, slot + SLOTS_PER_SAMPLE - 1, member);
}

/* Returns the only primary of the new map if the queried seed could be that node behind a forwarded
 * port. With replicas, a DNS name is excluded: it may resolve to any of the nodes. */
static nxl_member *find_forwarded_primary(const nxl_slot_map_refresh *refresh)
{
    const nxl_url *url = refresh->pool->context->url;
    const nxl_address *seed = &refresh->queried_node->address;
    const nxl_slot_map *map = refresh->new_map;
    if (url->mapping_count || !nxl_url_has_address(url, seed) ||
        (map->member_count > 1 && nxl_address_has_dns_name(seed)))
        return nullptr;
    nxl_member *primary = nullptr;
    for (size_t i = 0; i < map->member_count; i++) {
        nxl_member *member = &map->members[i];
        if (nxl_address_equal(&member->address, seed) || (primary && member->slot_count))
            return nullptr;
        if (member->slot_count)
            primary = member;
    }
    return primary;
}

/* A seed that serves one of the primary's slots is that primary. */
static void on_seed_sample_result(nxl_operation *operation)
{
    nxl_slot_map_refresh *refresh = operation->owner;
    if (refresh->is_stopped)
        return;
    nxl_member *primary = find_forwarded_primary(refresh);
    if (primary && operation->result.status == NXL_OK &&
        !nxl_reply_get_error(operation->result.reply))
        primary->address = refresh->queried_node->address;
    refresh->pending_reply_count--;
    finish_refresh(refresh);
}

static void handle_slots_reply(nxl_slot_map_refresh *refresh, const nxl_reply *reply)
{
    const char *error = nxl_reply_get_error(reply);
    if (error && nxl_classify_error(error) == NXL_ERROR_TRANSIENT) {
        set_failure(refresh, NXL_UNAVAILABLE, nxl_escape_text(error).text);
    } else if (error) {
        refresh->uses_sampling = true;
        send_queries(refresh);
    } else if (!nxl_slot_map_parse(refresh->new_map, reply, &refresh->queried_node->address,
                                   refresh->pool->context->url)) {
        set_failure(refresh, NXL_UNAVAILABLE, "protocol error: malformed reply to CLUSTER SLOTS");
        discard_new_map(refresh);
    } else {
        const nxl_member *primary = find_forwarded_primary(refresh);
        if (primary)
            send_sample(refresh, nxl_slot_map_get_first_slot(refresh->new_map, primary),
                        on_seed_sample_result);
    }
}

static void on_query_result(nxl_operation *operation)
{
    nxl_slot_map_refresh *refresh = operation->owner;
    if (refresh->is_stopped)
        return;
    if (operation->result.status != NXL_OK)
        refresh->status = nxl_fail(&refresh->failure, operation->result.status, "%s",
                                   nxl_operation_get_message(operation));
    else if (refresh->uses_sampling)
        handle_sample(refresh, operation);
    else
        handle_slots_reply(refresh, operation->result.reply);
    if (--refresh->pending_reply_count == 0)
        finish_refresh(refresh);
}

/* Returns false if out of memory. */
static bool submit_query(nxl_slot_map_refresh *refresh, nxl_operation *operation)
{
    if (operation->command.text.failed) {
        nxl_operation_free(operation);
        return false;
    }
    operation->command.is_metadata_query = true;
    operation->command.is_non_idempotent =
        true; /* After a failure, another node is queried instead. */
    refresh->pending_reply_count++;
    nxl_node_submit(refresh->queried_node, operation);
    return true;
}

/* Requests a key in `slot`. Returns false if out of memory. */
static bool send_sample(nxl_slot_map_refresh *refresh, unsigned slot, nxl_result_callback on_result)
{
    nxl_context *context = refresh->pool->context;
    nxl_operation *operation =
        nxl_operation_create(context, NXL_OPERATION_COMMAND, on_result, refresh);
    if (!operation)
        return false;
    nxl_command *command = &operation->command;
    command->slot = (uint16_t)slot;
    nxl_resp_begin_command(&command->text, 2);
    nxl_resp_append_text(&command->text, "EXISTS");
    nxl_keyspace_append_auxiliary_key(&context->keyspace, &command->text, command->slot, "fence",
                                      "", 0);
    return submit_query(refresh, operation);
}

static void send_queries(nxl_slot_map_refresh *refresh)
{
    if (refresh->uses_sampling) {
        for (unsigned slot = 0;
             slot < NXL_SLOT_COUNT && send_sample(refresh, slot, on_query_result);)
            slot += SLOTS_PER_SAMPLE;
        return;
    }
    nxl_operation *operation = nxl_operation_create(refresh->pool->context, NXL_OPERATION_COMMAND,
                                                    on_query_result, refresh);
    if (!operation)
        return;
    nxl_resp_append_command(&operation->command.text, NXL_ARGV("CLUSTER", "SLOTS"));
    submit_query(refresh, operation);
}

static void schedule_seed_check(nxl_slot_map_refresh *refresh)
{
    nxl_context *context = refresh->pool->context;
    if (!*refresh->current_map && context->url->server_count > 1)
        nxl_timer_set(&context->timers, &refresh->timer, context->now + SEED_DELAY);
}

static void start_refresh(nxl_slot_map_refresh *refresh)
{
    refresh->attempt_count++;
    refresh->queried_node = select_node(refresh);
    refresh->preferred_node = nullptr;
    refresh->new_map = calloc(1, sizeof *refresh->new_map);
    set_failure(refresh, NXL_UNAVAILABLE, "no slots have been assigned");
    if (refresh->new_map)
        send_queries(refresh);
    if (!refresh->pending_reply_count) {
        set_failure(refresh, NXL_NO_RESOURCES, "out of memory");
        discard_new_map(refresh);
        refresh->queried_node = nullptr;
        refresh->finished_at = refresh->pool->context->now;
        refresh->on_finished(refresh, nullptr);
    } else {
        schedule_seed_check(refresh);
    }
}

/* The queries wait in the node's queue until it is connected. The connection attempt continues. */
static void overtake_slow_seed(nxl_slot_map_refresh *refresh)
{
    nxl_node *node = refresh->queried_node;
    if (node->connection.state == NXL_CONNECTION_READY)
        return;
    const nxl_node *next_node = select_seed(refresh);
    if (!next_node || next_node == node || rank_seed(next_node) < SEED_UNTRIED) {
        schedule_seed_check(refresh);
        return;
    }
    size_t queued_count = 0;
    for (const nxl_operation *operation = node->pending_queue; operation;
         operation = operation->next)
        queued_count += operation->owner == refresh;
    if (queued_count != refresh->pending_reply_count)
        return; /* A query has just failed, and its result will end this refresh. */
    for (nxl_operation *operation = node->pending_queue; operation; operation = operation->next)
        if (operation->owner == refresh)
            nxl_operation_abandon(operation);
    refresh->pending_reply_count = 0;
    discard_new_map(refresh);
    start_refresh(refresh);
}

static void on_timer(nxl_timer *timer)
{
    nxl_slot_map_refresh *refresh = NXL_CONTAINER_OF(timer, nxl_slot_map_refresh, timer);
    if (refresh->is_stopped)
        return;
    if (!refresh->queried_node)
        start_refresh(refresh);
    else if (!*refresh->current_map)
        overtake_slow_seed(refresh);
}

bool nxl_slot_map_refresh_init(nxl_slot_map_refresh *refresh, nxl_node_pool *pool,
                               nxl_slot_map *const *current_map, nxl_refresh_callback on_finished)
{
    *refresh = (nxl_slot_map_refresh){
        .pool = pool, .current_map = current_map, .on_finished = on_finished};
    return nxl_timer_init(&pool->context->timers, &refresh->timer, on_timer);
}

void nxl_slot_map_refresh_destroy(nxl_slot_map_refresh *refresh)
{
    nxl_timer_destroy(&refresh->pool->context->timers, &refresh->timer);
    discard_new_map(refresh);
}

void nxl_slot_map_refresh_request(nxl_slot_map_refresh *refresh)
{
    nxl_context *context = refresh->pool->context;
    if (refresh->queried_node)
        return;
    /* The first refresh starts at once, on the connection that has just detected the Cluster. */
    if (!refresh->attempt_count)
        start_refresh(refresh);
    else
        nxl_timer_set_if_earlier(
            &context->timers, &refresh->timer,
            nxl_max(refresh->finished_at + MIN_REFRESH_INTERVAL, context->now));
}
