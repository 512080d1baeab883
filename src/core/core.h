/* A client without its threads, clock and sockets: it connects the lock table, the topology and the
 * nodes. The runtime or the simulator sets context.now, passes socket input to the connections,
 * calls these functions, and performs the work of nxl_connection_pop_output(). The core is
 * deterministic: equal inputs give equal outputs. */
#ifndef NXL_CORE_CORE_H
#define NXL_CORE_CORE_H

#include "lock/single_flight.h"
#include "topology/topology.h"

typedef struct nxl_core {
    nxl_context context;
    nxl_lock_table lock_table;
    nxl_single_flight_table single_flights;
    nxl_node_pool pool;
    nxl_node_events events;
    nxl_topology *topology;
    /* With a redis:// URL: the Cluster topology until one is detected, and then the single one. */
    nxl_topology *inactive_topology;
    /* Optional: receives nxl_node_events.on_key_change, also when invalidations may be lost. */
    void (*on_key_change)(struct nxl_core *core, const char *key);
    nxl_timer close_timer;
    bool has_undiverted_renewals; /* A flush has sent a large command ahead of them. */
    bool is_stopped;
} nxl_core;

/* `core` must be zeroed except for the context's inputs, and be destroyed whatever the result. */
[[nodiscard]] nxl_status nxl_core_init(nxl_core *core, nxl_error *error);

/* The core must be stopped or never have been used, and no hold reference may remain. */
void nxl_core_destroy(nxl_core *core);

/* Sets *primary to the known primary number `index`. Returns false past the last one. */
bool nxl_core_get_primary(const nxl_core *core, size_t index, nxl_primary *primary);

/* Connects. On success, completion->remaining_ms is the remaining restart delay. */
void nxl_core_open(nxl_core *core, nxl_completion *completion);

/* Cancels every wait and releases every hold. `completion` completes when each release and command
 * has had one attempt, or after the request timeout. */
void nxl_core_close(nxl_core *core, nxl_completion *completion);

/* Closes the connections. Every pending and future operation fails. */
void nxl_core_stop(nxl_core *core);

/* Fires the timers that are due. Read the sockets first, or an unread reply counts as a timeout. */
void nxl_core_fire_timers(nxl_core *core);

/* Drains the context's queues. New operations are routed to nodes, but not yet written. */
void nxl_core_process_queues(nxl_core *core);

/* Returns the number of operations that nxl_core_flush() would write. */
size_t nxl_core_get_backlog(const nxl_core *core);

/* Whether any other operation is waiting for a reply. */
bool nxl_core_has_requests_in_flight(const nxl_core *core);

/* Writes the backlog to the connections, in batches. */
void nxl_core_flush(nxl_core *core);

/* Whether nxl_core_process_queues() has work, or a connection's output is not empty. */
bool nxl_core_has_work(const nxl_core *core);

#endif
