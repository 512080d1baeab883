/* Lock retention: a hold with policy.retain_ms keeps its record after its release, as an idle hold,
 * and the client's next acquire receives that record by a local handoff (local_handoff.h).
 *
 *            a renewal finds no waiter, and          a recall, a waiter, a failure,
 *   grant    the client is subscribed                or retain_ms of idleness
 *   ----> REQUESTED ----------------------> CONFIRMED ---------------------------> OFF
 *
 * The owner id names this client, so the server sends it a recall when anyone else finds the lock
 * busy. Only the renewals can detect a waiter that sent none. Each renewal also returns a fence.
 * The record has excluded every other holder meanwhile, so all fences up to that one are unused for
 * this name: the range grows by one for each microsecond, and never leads the server's counter.
 *
 * An idle hold is HELD, has no reference, and is renewed like any other. */
#ifndef NXL_LOCK_RETENTION_H
#define NXL_LOCK_RETENTION_H

#include "lock/hold.h"

/* Releases a hold whose retention is not OFF: hands it off, makes it idle, or else sends its
 * release. `completion` may be nullptr. */
void nxl_retention_release(nxl_hold *hold, nxl_completion *completion);

/* Ends the retention of the record with `nonce` under the lock key `key`, if this client has it. */
void nxl_retention_handle_recall(nxl_lock_table *table, const char *key,
                                 const char nonce[NXL_NONCE_LENGTH]);

/* Ends the retention of every record. */
void nxl_retention_end_all(nxl_lock_table *table);

#endif
