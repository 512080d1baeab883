/* The WAITING state. The hold sends an acquire. If the lock is busy, the same script enqueues it,
 * and the grant arrives as a notification. The hold repeats the acquire periodically, which keeps
 * its queue entry alive and detects an expired lock or a lost notification. At its deadline it
 * sends one last acquire without enqueueing, so that NXL_BUSY always comes from a current server
 * reply. */
#ifndef NXL_LOCK_WAIT_H
#define NXL_LOCK_WAIT_H

#include "lock/hold.h"

/* Creates a hold for `reference` and starts its wait. Returns false if out of memory. */
[[nodiscard]] bool nxl_wait_start(nxl_lock_entry *entry, const nxl_acquire_parameters *parameters,
                                  nxl_time started_at, nxl_time deadline,
                                  nxl_hold_reference *reference, nxl_completion *completion);

/* Sends another acquire: now, or after the reply to the one that is in flight. */
void nxl_wait_retry(nxl_hold *hold);

/* Moves a hold whose lease is set to HELD, and completes its acquire. */
void nxl_wait_succeed(nxl_hold *hold, uint64_t fence, unsigned reserved_fence_count);

/* The same after a grant by the server, which for the leader of a group includes its members.
 * With `needs_extension`, each hold extends its provisional lease before the acquire returns. */
void nxl_wait_accept_grant(nxl_hold *hold, uint64_t fence, unsigned reserved_fence_count,
                           bool needs_extension);

/* Fails the acquire with NXL_CANCELLED. May free the hold and its entry. */
void nxl_wait_cancel(nxl_hold *hold, const char *cause);

/* Makes the next local waiter send its acquire, or wait for a handoff, unless it has sent one. */
void nxl_wait_advance_local_queue(nxl_lock_entry *entry);

/* Transfers the record of `holder`, which is being released, to the next local waiter. If that is
 * not allowed, returns false, and makes the waiter send its acquire unless it awaits a refill. */
bool nxl_wait_try_local_handoff(nxl_hold *holder);

#endif
