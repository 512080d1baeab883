/* The HELD state: the deadline, renewal, and loss.
 *
 *   sent         renew_at                        deadline - grace    deadline   record expires
 *    |--------------|-- retries ------------------------|---------------|---drift---|
 *                                                    on_loss         not held
 *
 * The deadline counts from when the last confirmed request was sent, because the server may have
 * started the TTL long before a slow reply arrived. */
#ifndef NXL_LOCK_LEASE_H
#define NXL_LOCK_LEASE_H

#include "lock/hold.h"

/* How long one confirmation of a lease of `lease_ms` keeps a hold valid. */
nxl_time nxl_compute_validity_time(const nxl_url *url, int64_t lease_ms);

/* Returns the duration to request from the server now. */
int64_t nxl_lease_get_request_ms(const nxl_hold *hold);

/* Sets hold->lease for a record whose TTL of `duration_ms` started no earlier than `sent_at`.
 * Returns false if too little of it remains. */
[[nodiscard]] bool nxl_lease_init(nxl_hold *hold, nxl_time sent_at, int64_t duration_ms);

/* Moves a WAITING hold whose lease is set to HELD, and schedules its renewal. */
void nxl_lease_start(nxl_hold *hold, uint64_t fence, unsigned reserved_fence_count);

/* Sends a renewal. No request may be in flight. */
void nxl_lease_renew(nxl_hold *hold);

/* Sends the renewal of an idle hold if it is due, and sets the hold's timer. */
void nxl_lease_maintain_idle(nxl_hold *hold);

/* After a local handoff: makes the renewal that `previous` has in flight, if any, that of `hold`.
 */
void nxl_lease_take_renewal(nxl_hold *hold, nxl_hold *previous);

/* Submits the request of a renewal, like nxl_hold_submit(). */
[[nodiscard]] nxl_lock_request *nxl_lease_submit_extension(nxl_hold *hold,
                                                           nxl_result_callback on_result);

/* Stops renewing and notifies the references. Only nxl_lease_resume() moves the deadline later. */
void nxl_lease_mark_lost(nxl_hold *hold, nxl_loss loss);

/* The same after the server has rejected an extension, which also ends the validity time. */
void nxl_lease_mark_rejected(nxl_hold *hold, bool is_revoked);

/* Returns when the last confirmed lease, or max_hold_ms, ends. It can be long after the deadline.
 */
nxl_time nxl_lease_get_end(const nxl_hold *hold);

/* Whether a server whose clock is fast may have expired the last confirmed lease. */
bool nxl_lease_may_have_expired(const nxl_hold *hold);

/* For recovery.h: whether an extension that was sent at `sent_at` leaves enough validity time to
 * resume a lost hold; and resumes it. */
bool nxl_lease_can_resume(const nxl_hold *hold, nxl_time sent_at);
void nxl_lease_resume(nxl_hold *hold, nxl_time sent_at);

bool nxl_lease_is_valid(const nxl_hold *hold);

/* Uses the clock, so the result does not depend on whether the timer has fired. */
nxl_loss nxl_lease_get_loss(const nxl_hold *hold);

/* Fails `completion`, which may be nullptr, with NXL_LOST. */
void nxl_lease_report_loss(const nxl_hold *hold, nxl_completion *completion);

/* Completes reference->on_loss, unless that is nullptr or has completed. */
void nxl_lease_notify_reference(const nxl_hold_reference *reference);

#endif
