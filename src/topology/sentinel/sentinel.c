#include "topology/sentinel/sentinel.h"

#include "connection/node_epoch.h"
#include "topology/address_hint.h"
#include "topology/sentinel/sentinel_connection.h"
#include "util/list.h"
#include "util/text.h"

#include <stdlib.h>

constexpr nxl_time POLL_INTERVAL = 50 * NXL_MS;

static constexpr char REPLACED_SENTINELS_HINT[] =
    "If they were replaced, run SENTINEL RESET on each running Sentinel, or set sentinel_count= in "
    "the URL";

typedef struct sentinel_state {
    nxl_topology topology;
    nxl_sentinel_set set;
    nxl_node *primary;             /* nullptr until a majority has named one */
    nxl_time primary_confirmed_at; /* when the queries of that majority were sent */
    nxl_time polled_at;
    nxl_operation *awaiting_majority;
    nxl_timer timer;
    size_t reported_down_count;
    bool is_stopped;
} sentinel_state;

static sentinel_state *get_state(const nxl_topology *topology)
{
    return NXL_CONTAINER_OF(topology, sentinel_state, topology);
}

static nxl_sentinel_majority find_majority(const nxl_sentinel_set *set, nxl_time since)
{
    return nxl_find_sentinel_majority(set->views, set->count, nxl_max(since, 1));
}

/* Whether an earlier member is connected to the same Sentinel. */
static bool is_alias(const nxl_sentinel_set *set, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (set->members[i].connection.state == NXL_CONNECTION_READY &&
            nxl_is_same_sentinel(&set->views[i], &set->views[index]))
            return true;
    return false;
}

/* Connects to discovered Sentinels only with `include_discovered`. */
static void poll_sentinels(sentinel_state *state, bool include_discovered)
{
    nxl_sentinel_set *set = &state->set;
    state->polled_at = set->context->now;
    for (size_t i = 0; i < set->count; i++) {
        nxl_sentinel *sentinel = &set->members[i];
        bool is_in_use = i < set->context->url->server_count ||
                         sentinel->connection.state != NXL_CONNECTION_DOWN;
        if ((is_in_use || include_discovered) && !is_alias(set, i))
            nxl_sentinel_poll(sentinel);
    }
}

/* Whether each of the first `count` members has replied or failed since `since`. */
static bool have_all_replied(const nxl_sentinel_set *set, size_t count, nxl_time since)
{
    for (size_t i = 0; i < count; i++)
        if (set->views[i].queried_at < since && set->members[i].failed_at < since &&
            !is_alias(set, i))
            return false;
    return true;
}

/* Adds to the current poll the discovered Sentinels that it left out. */
static void poll_discovered_sentinels(sentinel_state *state)
{
    nxl_sentinel_set *set = &state->set;
    for (size_t i = set->context->url->server_count; i < set->count; i++)
        if (set->members[i].polled_at < state->polled_at && !is_alias(set, i))
            nxl_sentinel_poll(&set->members[i]);
}

static void fail_operation(const sentinel_state *state, nxl_operation *operation)
{
    const nxl_sentinel_set *set = &state->set;
    const nxl_context *context = set->context;
    nxl_sentinel_majority majority =
        find_majority(set, context->now - context->url->timeout - POLL_INTERVAL);
    nxl_escaped_text name = nxl_escape_text(context->url->master);
    const char *cause = set->status ? set->failure.text : "timed out waiting for their replies";
    nxl_error message;
    if (!majority.reply_count)
        nxl_fail(&message, NXL_UNAVAILABLE, "no Sentinel names a primary for \"%s\": %s", name.text,
                 cause);
    else if (majority.down_count)
        nxl_fail(&message, NXL_UNAVAILABLE,
                 "no majority of the %zu Sentinels names one primary for \"%s\": %zu of them are "
                 "marked as down and still count. %s",
                 majority.sentinel_count, name.text, majority.down_count, REPLACED_SENTINELS_HINT);
    else
        nxl_fail(&message, NXL_UNAVAILABLE,
                 "no majority of the %zu Sentinels names one primary for \"%s\": %s",
                 majority.sentinel_count, name.text, cause);
    /* Once a primary has been found, a Sentinel that is being reconfigured counts as an outage. */
    nxl_operation_fail(operation, set->status && !state->primary ? set->status : NXL_UNAVAILABLE,
                       message.text);
}

static void on_timer(nxl_timer *timer)
{
    sentinel_state *state = NXL_CONTAINER_OF(timer, sentinel_state, timer);
    nxl_context *context = state->set.context;
    nxl_operation *operation = nullptr;
    nxl_operation *next = nullptr;
    DL_FOREACH_SAFE (state->awaiting_majority, operation, next) {
        if (context->now - operation->routing.rerouting_since >= context->url->timeout) {
            DL_DELETE(state->awaiting_majority, operation);
            fail_operation(state, operation);
        }
    }
    if (state->awaiting_majority) {
        poll_sentinels(state, true);
        nxl_timer_set(&context->timers, timer, context->now + POLL_INTERVAL);
    }
}

/* Warns once the loss of one more Sentinel would stop all grants and renewals. */
static void report_down_sentinels(sentinel_state *state, const nxl_sentinel_majority *majority)
{
    size_t running_count = majority->sentinel_count - majority->down_count;
    if (majority->down_count <= state->reported_down_count ||
        running_count > majority->sentinel_count / 2 + 1)
        return;
    state->reported_down_count = majority->down_count;
    nxl_log(&state->set.context->log, NXL_LOG_WARNING,
            "%zu of the %zu Sentinels are marked as down, and without one more there is no "
            "majority. %s",
            majority->down_count, majority->sentinel_count, REPLACED_SENTINELS_HINT);
}

/* Returns false if out of memory. */
static bool set_primary(sentinel_state *state, const nxl_sentinel_majority *majority)
{
    nxl_context *context = state->set.context;
    nxl_node *node = nxl_node_pool_get_node(state->topology.pool, majority->primary);
    if (!node)
        return false;
    if (state->primary && state->primary != node) {
        nxl_log(&context->log, NXL_LOG_WARNING, "the Sentinels now name %s in place of %s",
                nxl_address_format(&node->address).text, context->server.text);
        nxl_node_disconnect(state->primary);
        state->primary->is_unused = true;
    }
    report_down_sentinels(state, majority);
    state->primary = node;
    /* The script reads 0 as unknown, but it is the config epoch before the first failover. */
    state->topology.pool->sentinel_config_epoch = majority->config_epoch + 1;
    state->set.status = NXL_OK;
    state->primary_confirmed_at = majority->queried_at;
    node->primary_until = majority->queried_at + nxl_get_sentinel_window(context->url);
    if (!context->url->replicas)
        node->subscriber.accept_grants_until = node->primary_until;
    context->server = nxl_address_format(&node->address);
    return true;
}

static void on_poll_finished(nxl_sentinel_set *set)
{
    sentinel_state *state = NXL_CONTAINER_OF(set, sentinel_state, set);
    const nxl_context *context = set->context;
    if (state->is_stopped)
        return;
    nxl_sentinel_majority majority =
        find_majority(set, context->now - nxl_get_sentinel_window(context->url));
    if (majority.primary && majority.queried_at > state->primary_confirmed_at &&
        set_primary(state, &majority)) {
        while (state->awaiting_majority)
            nxl_node_submit(state->primary, nxl_operation_pop(&state->awaiting_majority));
    }
    if (!state->awaiting_majority)
        return;
    size_t listed_count = context->url->server_count;
    nxl_time since = state->awaiting_majority->routing.rerouting_since;
    majority = find_majority(set, since);
    if (majority.sentinel_count > listed_count || have_all_replied(set, listed_count, since))
        poll_discovered_sentinels(state);
    /* If a majority replies but disagrees, a failover is in progress and operations keep waiting.
     */
    if (majority.reply_count <= majority.sentinel_count / 2 &&
        have_all_replied(set, set->count, since))
        while (state->awaiting_majority)
            fail_operation(state, nxl_operation_pop(&state->awaiting_majority));
}

/* A failure of the primary invalidates earlier replies. */
static bool is_confirmed_since_failure(const sentinel_state *state)
{
    const nxl_node *primary = state->primary;
    return primary &&
           (primary->state != NXL_NODE_FAILED || state->primary_confirmed_at >= primary->failed_at);
}

static void submit_operation(nxl_topology *topology, nxl_operation *operation)
{
    sentinel_state *state = get_state(topology);
    nxl_context *context = operation->context;
    nxl_time window = nxl_get_sentinel_window(context->url);
    nxl_time age = context->now - state->primary_confirmed_at;
    bool can_send =
        age <= window / 2 && is_confirmed_since_failure(state) && !state->awaiting_majority;
    if ((!can_send || age > window / 4) &&
        (!state->polled_at || context->now - state->polled_at >= POLL_INTERVAL))
        poll_sentinels(state, false);
    if (can_send) {
        nxl_node_submit(state->primary, operation);
        return;
    }
    if (!operation->routing.rerouting_since)
        operation->routing.rerouting_since = context->now;
    DL_APPEND(state->awaiting_majority, operation);
    nxl_timer_set_if_earlier(&context->timers, &state->timer, state->polled_at + POLL_INTERVAL);
}

static bool get_primary(const nxl_topology *topology, size_t index, nxl_primary *primary)
{
    const nxl_node *node = get_state(topology)->primary;
    if (node)
        *primary = (nxl_primary){.address = node->address};
    return node && index == 0;
}

static void on_complete(nxl_topology *topology, nxl_operation *operation)
{
    nxl_add_address_map_hint(get_state(topology)->primary, operation);
}

static bool is_awaiting_reply(const nxl_topology *topology)
{
    return get_state(topology)->awaiting_majority;
}

static void stop_sentinels(nxl_topology *topology)
{
    sentinel_state *state = get_state(topology);
    state->is_stopped = true;
    for (size_t i = 0; i < state->set.count; i++)
        nxl_connection_fail(&state->set.members[i].connection, NXL_CANCELLED,
                            "the client was closed");
    nxl_operation_resubmit_all(&state->awaiting_majority);
}

static void destroy_sentinels(nxl_topology *topology)
{
    sentinel_state *state = get_state(topology);
    for (size_t i = 0; i < state->set.count; i++)
        nxl_connection_destroy(&state->set.members[i].connection);
    nxl_timer_destroy(&state->set.context->timers, &state->timer);
    free(state);
}

static const nxl_topology_interface INTERFACE = {.submit = submit_operation,
                                                 .get_primary = get_primary,
                                                 .destroy = destroy_sentinels,
                                                 .on_complete = on_complete,
                                                 .is_awaiting_reply = is_awaiting_reply,
                                                 .stop = stop_sentinels};

nxl_topology *nxl_sentinel_create(nxl_node_pool *pool)
{
    nxl_context *context = pool->context;
    sentinel_state *state = calloc(1, sizeof *state);
    if (!state)
        return nullptr;
    state->topology = (nxl_topology){&INTERFACE, pool};
    state->set.context = context;
    state->set.on_poll_finished = on_poll_finished;
    bool is_complete = nxl_timer_init(&context->timers, &state->timer, on_timer);
    for (size_t i = 0; is_complete && i < context->url->server_count; i++)
        is_complete = nxl_sentinel_set_add(&state->set, &context->url->servers[i]);
    if (is_complete)
        return &state->topology;
    destroy_sentinels(&state->topology);
    return nullptr;
}
