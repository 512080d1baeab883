/* The rules of the local queue (lock cohorting), for callers of one client that wait for the same
 * exclusive lock with the same options. wait.c applies them.
 *
 * Only the first local waiter sends requests. Its grant reserves a range of fences and opens a
 * handoff window: until the window or the range ends, a release transfers the record and its lease
 * to the next local waiter without a request. After that the next waiter enters the server's queue,
 * at its original arrival time. So only a handoff window lets a caller overtake an earlier waiter.
 *
 * The window of a retained record (retention.h) stays open until a recall, renewals refill its
 * range, and an idle hold can hand off to a caller that arrives later.
 */
#ifndef NXL_LOCK_LOCAL_HANDOFF_H
#define NXL_LOCK_LOCAL_HANDOFF_H

#include "lock/hold.h"

/* Whether a new waiter may enter the local queue. */
bool nxl_handoff_is_eligible(const nxl_hold *hold);

/* Returns the first local waiter that is before its deadline, or nullptr. */
nxl_hold *nxl_handoff_get_next_waiter(nxl_lock_entry *entry);

/* Returns the hold that may hand off the lock, or nullptr. */
nxl_hold *nxl_handoff_get_current_holder(const nxl_lock_entry *entry);

/* Returns that hold if it is idle, else nullptr. */
nxl_hold *nxl_handoff_get_idle_hold(const nxl_lock_entry *entry);

/* Returns until when `holder` can hand off to `waiter`, or 0. `holder` may be nullptr. */
nxl_time nxl_handoff_get_window_end(const nxl_hold *holder, const nxl_hold *waiter);

/* Returns until when `waiter` may wait for a renewal of `holder` that is in flight and may reserve
 * fences for it, or 0. `holder` may be nullptr. */
nxl_time nxl_handoff_get_refill_deadline(const nxl_hold *holder, const nxl_hold *waiter);

/* Whether a grant to this waiter is likely to be handed off. */
bool nxl_handoff_should_reserve_fences(const nxl_hold *hold);

#endif
