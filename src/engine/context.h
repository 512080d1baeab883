/* The state that all layers without I/O share: the time, the settings, and the work queues.
 *
 * A layer passes work to another by appending it to a queue, as a value with its own callback.
 * nxl_core_process_queues() drains the queues, so these callbacks are never re-entered. */
#ifndef NXL_ENGINE_CONTEXT_H
#define NXL_ENGINE_CONTEXT_H

#include "config/url.h"
#include "protocol/keyspace.h"
#include "protocol/owner_id.h"
#include "util/log.h"
#include "util/timer_heap.h"

typedef struct nxl_context {
    /* Inputs, set by the runtime or the simulator. */
    const nxl_url *url;
    nxl_origin origin;
    bool (*fill_random)(void *bytes, size_t length);
    bool has_credential_source; /* The runtime can renew credentials that a server rejects. */
    nxl_log_queue log;
    bool skip_restart_delay; /* Opening does not check the epoch. */
    nxl_time now;

    nxl_keyspace keyspace;
    unsigned uncontended_release_threshold; /* see nxl_node_is_uncontended() */

    nxl_address_text server; /* the name of the deployment in messages */
    nxl_timer_heap timers;
    nxl_time round_trip; /* of the latest reply */
    nxl_time
        restart_wait_limit; /* the smallest restart_wait of the prefix's clients; 0 if unknown */
    nxl_counters counters;
    nxl_denial denial; /* the last one of credentials or of a certificate, on any connection */

    struct nxl_operation *submitted_operations; /* to be routed to a node */
    struct nxl_operation *completed_operations; /* to be passed to their on_result */
    struct nxl_completion *ready_completions;   /* to be passed to their on_complete */
    struct nxl_connection *pending_outputs;     /* connections with work for their sockets */
    size_t outstanding_count; /* operations and waits that input from a socket may complete */
    size_t retained_count;    /* records for which a recall may arrive */

    bool is_closing;
    size_t pending_command_count;
    struct nxl_completion *close_completion; /* while closing: counts each pending command */

    unsigned char entropy[256];
    size_t entropy_length;
} nxl_context;

/* Writes 128 random bits as hex digits, without a NUL. */
[[nodiscard]] bool nxl_context_generate_nonce(nxl_context *context, char nonce[NXL_NONCE_LENGTH]);

#endif
