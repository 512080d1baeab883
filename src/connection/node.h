/* One Redis server: the operations queued for it, its request connection and its subscriber.
 *
 *            handshake              connection failure
 *   IDLE -----------------> READY <--------------------> FAILED
 *    ^                        |        handshake
 *    `---- DISCONNECTING <----'                          any state ----> STOPPED */
#ifndef NXL_CONNECTION_NODE_H
#define NXL_CONNECTION_NODE_H

#include "connection/command_window.h"
#include "connection/key_tracking.h"
#include "connection/shard_probe.h"
#include "protocol/epoch.h"

/* All the nodes of a client; node_pool.h has its functions. */
typedef struct nxl_node_pool {
    nxl_context *context;
    nxl_node_events *events;
    nxl_node *nodes;
    bool is_cluster;
    nxl_time opened_at;               /* when opening last had a result, or detected a Cluster */
    int64_t sentinel_config_epoch;    /* of the primary; 0 if unknown */
    nxl_time stale_request_watermark; /* the maximum over all nodes */
} nxl_node_pool;

typedef enum nxl_node_state : uint8_t {
    NXL_NODE_IDLE,          /* not connected or in the handshake, with no failure since READY */
    NXL_NODE_READY,         /* The connection may carry operations. */
    NXL_NODE_FAILED,        /* like IDLE, after a failure */
    NXL_NODE_DISCONNECTING, /* only during nxl_node_disconnect() */
    NXL_NODE_STOPPED,
} nxl_node_state;

/* node_epoch.h has its functions. */
typedef struct nxl_node_epoch {
    nxl_epoch known;
    int state; /* NXL_EPOCH_*, as last reported */
    nxl_time delay_ends_at;
    nxl_time checked_at;           /* when the last conclusive check without a lock was sent */
    nxl_time recheck_at;           /* Acquires are not sent until then. */
    nxl_time defer_acquires_until; /* Until then, acquires wait for the delay instead of failing. */
    bool is_first_use;             /* The next report sets defer_acquires_until. */
    bool was_delay_logged;
    bool is_acknowledgement_pending;
    uint32_t acknowledged_id;    /* the epoch whose record the replicas have acknowledged */
    nxl_epoch_settings settings; /* with which `argument` was formatted */
    nxl_epoch_argument argument; /* empty if outdated */
} nxl_node_epoch;

/* epoch_evidence.h has its functions. A round is the commands that answer one request. */
typedef struct nxl_epoch_evidence {
    uint8_t *verified_slots; /* a bitmap from the last report; nullptr outside a Cluster */
    int requested_kind;      /* This and the next two are the last report's evidence fields. */
    int64_t requested_id;
    char *requested_text;

    size_t pending_count; /* the commands of the current round */
    bool has_round_failed;
    int64_t
        round_value;   /* requested_id at its start, plus the ids of the peers that have replied */
    char *routing_key; /* of a round on the script cache */
    nxl_time retry_at;

    int64_t import_evidence;
    nxl_script_cache_evidence script_cache; /* valid only for the current connection */
} nxl_epoch_evidence;

struct nxl_node {
    nxl_node *next;
    nxl_node_pool *pool;
    nxl_context *context;
    nxl_address address;
    nxl_connection connection;
    nxl_subscriber subscriber;
    nxl_key_tracking key_tracking;

    /* See renewal_node.h. At most one is set. */
    nxl_node *renewal_node;
    nxl_node *request_node;

    nxl_node_state state;
    bool is_unused;        /* The pool may give this node another address. */
    nxl_time connected_at; /* when it last became READY; 0 before that, or after a disconnect */
    nxl_time failed_at;

    nxl_operation
        *pending_queue; /* metadata queries, urgent operations, and the rest; each in order */
    nxl_operation *last_urgent; /* in pending_queue; or nullptr */
    nxl_command_window command_window;
    size_t pending_count;
    bool may_have_pending_command; /* One was added since pending_queue was last empty. */
    nxl_operation *retry_queue;    /* resent before pending_queue, once nothing is in flight */
    nxl_operation *deferred_queue; /* routed again when deferral_timer fires */
    nxl_timer deferral_timer;
    nxl_operation *replication_queue;  /* applied, and waiting for replica acknowledgements */
    const nxl_operation *wait_command; /* the WAIT that is in flight for those */

    nxl_operation *deleted_queue;       /* native releases that await the check of their queues */
    unsigned uncontended_release_count; /* since the last sign of contention */

    /* When the last write that was in flight on a failed connection had been sent. */
    nxl_time stale_request_watermark;

    nxl_time primary_until; /* Sentinel: no request is sent later. Otherwise NXL_NEVER. */
    nxl_node_epoch epoch;
    nxl_epoch_evidence evidence;
    nxl_shard_probe shard_probe;
};

/* Iterates over the nodes of a pool together with their renewal nodes. */
static inline nxl_node *nxl_node_get_next(const nxl_node *node)
{
    if (node->renewal_node)
        return node->renewal_node;
    return (node->request_node ? node->request_node : node)->next;
}

/* The node that the topology knows: `node` itself, unless it is a renewal node. */
static inline nxl_node *nxl_node_get_request_node(nxl_node *node)
{
    return node->request_node ? node->request_node : node;
}

/* Whether `node` has pending renewals that would wait behind a large command. */
static inline bool nxl_node_has_blocked_renewals(const nxl_node *node)
{
    return node->last_urgent && node->command_window.large_count;
}

/* Whether all keys go to one server. A Cluster node checks slots, and Sentinels name servers. Any
 * other address may be a sharding proxy. */
static inline bool nxl_node_is_one_server(const nxl_node *node)
{
    return node->pool->is_cluster || node->context->url->topology == NXL_TOPOLOGY_SENTINEL ||
           node->shard_probe.state == NXL_PROBE_ONE_SERVER;
}

/* Whether the node may use requests that must be repeated if their lock is contended. */
static inline bool nxl_node_is_uncontended(const nxl_node *node)
{
    return node->uncontended_release_count >= node->context->uncontended_release_threshold;
}

/* Queues the operation, and connects if necessary. */
void nxl_node_submit(nxl_node *node, nxl_operation *operation);

/* Submits the node's own epoch check, in `slot` on a Cluster. Returns false if out of memory. */
bool nxl_node_submit_epoch_check(nxl_node *node, uint16_t slot, nxl_result_callback on_result);

/* Queues an operation that the node's server has rejected, to be sent again. */
void nxl_node_retry_operation(nxl_node *node, nxl_operation *operation);

/* The same for a request that relied on nxl_node_is_uncontended(), which becomes false. */
void nxl_node_retry_contended_operation(nxl_node *node, nxl_operation *operation);

/* Routes the operation again at `until`. */
void nxl_node_defer(nxl_node *node, nxl_operation *operation, nxl_time until);

/* Reports that `node` is a Cluster node, unless that is known. Returns false if the URL's scheme
 * excludes a Cluster. */
bool nxl_node_report_cluster(nxl_node *node);

#endif
