/* The RELEASING state. The caller gets the result of the first attempt; the client keeps retrying
 * for as long as the record could still exist. */
#ifndef NXL_LOCK_RELEASE_H
#define NXL_LOCK_RELEASE_H

#include "lock/hold.h"

/* Moves a HELD hold to RELEASING. `completion` may be nullptr. */
void nxl_release_start(nxl_hold *hold, nxl_release_kind kind, nxl_completion *completion);

/* Removes the queue entry or the grant that a failed wait may have left on the server.
 * `queue_score` is 0 if unknown. */
void nxl_release_start_rollback(nxl_hold *hold, int64_t queue_score, bool is_group_member);

/* Releases a ticket by its id, with one attempt. This client need not have acquired it. */
void nxl_release_ticket(nxl_lock_table *table, const char *name, const char *owner_id,
                        nxl_completion *completion);

#endif
