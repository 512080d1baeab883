/* One operation sent to all servers of a quorum, and decided by their majority.
 *
 * A fence must be stored on a majority, so that every later majority includes a server that has it.
 * An acquire proposes a fence slightly above the estimated counters of the servers. If a majority
 * grants with exactly that fence, one round suffices. A server whose counter is higher grants with
 * its own fence, and a second round then writes the highest one to all. A failed acquire is rolled
 * back on every server, and its nonce is never reused, because the rollback may arrive late.
 *
 * There is no queue, since the servers would not agree on its order. There is no semaphore, since
 * with N permits on each server more than N callers can each have a majority. */
#ifndef NXL_TOPOLOGY_QUORUM_VOTE_H
#define NXL_TOPOLOGY_QUORUM_VOTE_H

#include "engine/operation.h"

typedef struct nxl_quorum_state {
    const char *run_ids[NXL_SERVERS_MAX]; /* empty while unknown */
    /* A hold has no single epoch, so each server's is compared by when this client saw it start. */
    uint32_t epoch_ids[NXL_SERVERS_MAX];
    nxl_time epoch_seen_at[NXL_SERVERS_MAX];
    int64_t fence_offset; /* a proposal minus the client's clock; 0 while unknown */
    int64_t last_proposal;
    nxl_time suspend_proposals_until; /* Proposals were too far ahead of the servers' clocks. */
} nxl_quorum_state;

/* Submits a copy of `operation` for each server, and completes `operation` as soon as the outcome
 * is certain. `quorum` must outlive the copies. */
void nxl_vote_start(nxl_quorum_state *quorum, nxl_operation *operation);

#endif
