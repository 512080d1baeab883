#include "connection/node_epoch.h"

#include "connection/epoch_evidence.h"

#include <inttypes.h>

constexpr nxl_time MIN_SENTINEL_WINDOW = 500 * NXL_MS;
constexpr nxl_time MAX_SENTINEL_WINDOW = 2 * NXL_SECOND;

/* How long a connection may keep confirming after its host name has moved to another address. */
constexpr nxl_time HOST_NAME_WINDOW = NXL_SECOND;

/* How long to remember a delay that can end or start over at any moment. */
constexpr nxl_time TENTATIVE_DELAY_INTERVAL = 100 * NXL_MS;

nxl_time nxl_get_sentinel_window(const nxl_url *url)
{
    if (!url->restart_wait)
        return MAX_SENTINEL_WINDOW;
    return nxl_min(nxl_max(url->restart_wait / 5, MIN_SENTINEL_WINDOW), MAX_SENTINEL_WINDOW);
}

void nxl_log_restart_delay(nxl_context *context, const char *server, nxl_time remaining_time)
{
    nxl_log(
        &context->log, NXL_LOG_NOTICE,
        "%s is new to nxlock, or has restarted or lost data; waiting %d.%d s, until any earlier "
        "holder has stopped (for a development server, add ?restart_wait=0 to the URL)",
        server, (int)(remaining_time / NXL_SECOND), (int)(remaining_time / (100 * NXL_MS) % 10));
}

static bool is_host_name(const nxl_address *address)
{
    return address->port && !strchr(address->host, ':') &&
           address->host[strspn(address->host, "0123456789.")];
}

nxl_epoch_settings nxl_get_epoch_settings(const nxl_node_pool *pool, const nxl_address *address)
{
    const nxl_url *url = pool->context->url;
    nxl_epoch_settings settings = {.sentinel_config_epoch = pool->sentinel_config_epoch};
    if (url->topology == NXL_TOPOLOGY_SENTINEL) {
        settings.topology_code = NXL_TOPOLOGY_CODE_SENTINEL;
        settings.old_primary_window = nxl_get_sentinel_window(url);
    } else if (pool->is_cluster) {
        /* A partitioned primary stops serving up to half a node timeout after the others have
         * noticed: 7.5 s by default. */
        settings.topology_code = NXL_TOPOLOGY_CODE_CLUSTER;
        settings.old_primary_window = url->restart_wait / 4 * 3;
    } else {
        bool is_quorum = url->topology == NXL_TOPOLOGY_QUORUM;
        settings.topology_code = is_quorum ? NXL_TOPOLOGY_CODE_QUORUM : NXL_TOPOLOGY_CODE_SINGLE;
        settings.old_primary_window = is_host_name(address) ? HOST_NAME_WINDOW : 0;
    }
    return settings;
}

const char *nxl_node_get_epoch_argument(nxl_node *node, uint16_t slot)
{
    nxl_node_epoch *state = &node->epoch;
    const nxl_node_pool *pool = node->pool;
    bool is_unverified = pool->is_cluster && !nxl_evidence_is_slot_verified(node, slot);
    if (!*state->argument.text || is_unverified || state->settings.has_unverified_slot ||
        state->settings.acknowledged_id != state->acknowledged_id ||
        state->settings.sentinel_config_epoch != pool->sentinel_config_epoch ||
        (state->settings.topology_code == NXL_TOPOLOGY_CODE_CLUSTER) != pool->is_cluster) {
        state->settings = nxl_get_epoch_settings(pool, &node->address);
        state->settings.acknowledged_id = state->acknowledged_id;
        state->settings.has_unverified_slot = is_unverified;
        state->settings.unverified_slot = slot;
        state->settings.import_evidence = node->evidence.import_evidence;
        state->settings.checks_script_cache = node->connection.handshake.server_info.has_hello;
        state->settings.script_cache = node->evidence.script_cache;
        if (!state->known.id)
            state->known.restart_wait = node->context->restart_wait_limit;
        nxl_epoch_format_argument(node->context->url, &state->known, &state->settings,
                                  &state->argument);
    }
    return state->argument.text;
}

static void update_restart_wait_limit(const nxl_node_pool *pool)
{
    nxl_context *context = pool->context;
    nxl_time limit = context->url->restart_wait;
    for (const nxl_node *node = pool->nodes; node; node = nxl_node_get_next(node))
        if (node->epoch.known.id && !node->is_unused)
            limit = nxl_min(limit, node->epoch.known.restart_wait);
    if (limit < context->url->restart_wait && limit != context->restart_wait_limit)
        nxl_log(&context->log, NXL_LOG_WARNING,
                "restart_wait is %" PRId64 " ms, but another client of this prefix uses %" PRId64
                " ms; holds are valid for at most the smaller value",
                context->url->restart_wait / NXL_MS, limit / NXL_MS);
    context->restart_wait_limit = limit;
}

/* Opening checks only one server of a Cluster or behind a proxy. So a new client's first acquire on
 * any other waits for its restart delay, as opening would have. */
static bool is_new_client(const nxl_node *node)
{
    const nxl_context *context = node->context;
    bool may_be_sharded =
        node->pool->is_cluster || !node->connection.handshake.server_info.has_hello;
    return may_be_sharded && context->url->topology == NXL_TOPOLOGY_DIRECT &&
           !context->counters.acquired && !context->counters.busy &&
           context->now - node->pool->opened_at < context->url->timeout;
}

static void on_acknowledgement_result(nxl_operation *operation)
{
    ((nxl_node *)operation->owner)->epoch.is_acknowledgement_pending = false;
}

void nxl_node_acknowledge_epoch(nxl_node *node, uint16_t slot)
{
    if (!node->epoch.is_acknowledgement_pending)
        node->epoch.is_acknowledgement_pending =
            nxl_node_submit_epoch_check(node, slot, on_acknowledgement_result);
}

void nxl_node_copy_longer_restart_wait(nxl_node *target, const nxl_node *source)
{
    nxl_node_epoch *state = &target->epoch;
    if (state->known.longer_restart_wait != source->epoch.known.longer_restart_wait) {
        state->known.longer_restart_wait = source->epoch.known.longer_restart_wait;
        state->argument.text[0] = '\0';
    }
}

void nxl_node_apply_epoch_report(nxl_node *node, const nxl_epoch_report *report, uint16_t slot)
{
    nxl_node_epoch *state = &node->epoch;
    nxl_time now = node->context->now;
    nxl_time delay = report->remaining_delay;
    /* The subscription may be on the previous primary, so this one would count waiters as dead. */
    if (state->known.id && state->known.id != report->epoch.id)
        nxl_subscriber_reconnect(&node->subscriber);
    state->known = report->epoch;
    state->argument.text[0] = '\0';
    if (node->request_node)
        nxl_node_copy_longer_restart_wait(node->request_node, node);
    state->state = report->state;
    state->delay_ends_at = now + delay;
    bool is_final = report->state == NXL_EPOCH_DELAYED &&
                    !(node->pool->is_cluster && report->old_primary_window);
    state->recheck_at = now + (is_final ? delay : nxl_min(delay, TENTATIVE_DELAY_INTERVAL));
    update_restart_wait_limit(node->pool);
    nxl_evidence_apply_report(node, report);
    if (report->evidence_kind != NXL_EVIDENCE_NONE) {
        state->recheck_at = 0;
        /* The check is incomplete, and its repetition may report a restart delay. */
        if (report->evidence_kind != NXL_EVIDENCE_PEERS)
            return;
    }
    if (delay && now >= state->defer_acquires_until && (state->is_first_use || is_new_client(node)))
        state->defer_acquires_until = now + delay + node->context->url->timeout;
    state->is_first_use = false;
    if (report->state == NXL_EPOCH_AWAITING_REPLICAS)
        nxl_node_acknowledge_epoch(node, slot);
}

void nxl_node_defer_renewal(nxl_node *node, nxl_operation *operation, nxl_time window)
{
    nxl_time interval = node->pool->is_cluster ? nxl_min(window, TENTATIVE_DELAY_INTERVAL) : window;
    nxl_node_defer(node, operation, node->context->now + interval);
}

static const char *describe_delay(const nxl_node *node)
{
    int state = node->epoch.state;
    if (state == NXL_EPOCH_IMPORTING)
        return "has imported slots from a node that may have lost lock records, or whose clock is "
               "behind";
    if (node->evidence.requested_kind == NXL_EVIDENCE_SCRIPT_CACHE)
        return "may have restarted, and its script cache could not be checked";
    if (state == NXL_EPOCH_SUSPECT)
        return "was idle or frozen and has lost a replica, so it may have been replaced";
    if (state == NXL_EPOCH_AWAITING_REPLICAS)
        return "may have lost lock records, and fewer replicas than replicas=N have acknowledged "
               "it";
    return "is new to nxlock, or has restarted or lost data";
}

void nxl_node_postpone_operation(nxl_node *node, nxl_operation *operation)
{
    if (nxl_evidence_defer_operation(node, operation))
        return;
    nxl_node_epoch *state = &node->epoch;
    nxl_context *context = node->context;
    nxl_address_text server = nxl_address_format(&node->address);
    nxl_time delay = nxl_max(state->delay_ends_at - context->now, 0);
    bool starts_hold =
        nxl_operation_has_action(operation, NXL_ACTION_ACQUIRE) ||
        (nxl_operation_has_action(operation, NXL_ACTION_EXTEND) && !operation->lock.epoch_id);
    if (context->now < state->defer_acquires_until && starts_hold) {
        if (!state->was_delay_logged)
            nxl_log_restart_delay(context, server.text, delay);
        state->was_delay_logged = true;
        operation->routing.evidence_round_count = 0;
        nxl_node_defer(node, operation,
                       state->recheck_at ? state->recheck_at
                                         : context->now + TENTATIVE_DELAY_INTERVAL);
        return;
    }
    nxl_error error;
    nxl_fail(&error, NXL_UNAVAILABLE, "%s %s; grants resume in %" PRId64 " ms", server.text,
             describe_delay(node), delay / NXL_MS + 1);
    operation->result.remaining_time = delay;
    nxl_operation_fail(operation, NXL_UNAVAILABLE, error.text);
}
