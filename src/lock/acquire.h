/* Acquires one name: by re-entry, or with a new hold. */
#ifndef NXL_LOCK_ACQUIRE_H
#define NXL_LOCK_ACQUIRE_H

#include "lock/hold.h"

/* Completes `completion` with the result. On success `reference` refers to a HELD hold until it is
 * released. The wait ends at `deadline`; `started_at` determines its order in the queue. */
void nxl_hold_acquire(nxl_lock_table *table, const char *name,
                      const nxl_acquire_parameters *parameters, nxl_time started_at,
                      nxl_time deadline, nxl_hold_reference *reference, nxl_completion *completion);

/* After a grant to a reentrant owner: its other waits for the name re-enter the hold. Otherwise
 * they would wait for their own owner. */
void nxl_hold_admit_owner_waiters(nxl_hold *hold);

/* Adds the result of one acquire call to the client's counters. */
void nxl_count_acquire(nxl_context *context, nxl_status status, nxl_time started_at);

#endif
