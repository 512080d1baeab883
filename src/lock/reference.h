/* What a caller can do with its reference to a hold. A `completion` may be nullptr. */
#ifndef NXL_LOCK_REFERENCE_H
#define NXL_LOCK_REFERENCE_H

#include "lock/hold.h"

/* Drops the reference. The last one releases the lock. The last exclusive one downgrades a hold
 * that has been re-entered in shared mode. */
void nxl_reference_release(nxl_hold_reference *reference, nxl_completion *completion);

/* The same for a `once`, whose release then writes the done marker. */
void nxl_reference_commit(nxl_hold_reference *reference, nxl_completion *completion);

/* Drops a reference that no caller has used, ignoring min_hold_ms and deleting a new ticket. A
 * pending acquire fails with NXL_CANCELLED. Accepts a reference without a hold. */
void nxl_reference_roll_back(nxl_hold_reference *reference);

typedef enum nxl_change_type : uint8_t {
    NXL_CHANGE_DOWNGRADE,
    NXL_CHANGE_EXTEND,
    NXL_CHANGE_LABEL
} nxl_change_type;

/* Whether the hold accepts the change now. If not, fails `completion`. */
[[nodiscard]] bool nxl_reference_check_change(const nxl_hold_reference *reference,
                                              nxl_change_type type, nxl_completion *completion);

/* Each checks the change, and sends it as a renewal. After a failure, later renewals repeat it. */
void nxl_reference_downgrade(nxl_hold_reference *reference, nxl_completion *completion);
void nxl_reference_extend(nxl_hold_reference *reference, uint32_t lease_ms,
                          nxl_completion *completion);
void nxl_reference_set_label(nxl_hold_reference *reference, const char *label,
                             nxl_completion *completion);

/* Makes a release, but not a rollback, keep the record for `backoff_ms`. 0 disables that. */
void nxl_reference_set_backoff(nxl_hold_reference *reference, uint16_t backoff_ms);

/* Returns the number of references to the hold; 0 if it is not valid. */
size_t nxl_reference_get_count(const nxl_hold_reference *reference);

/* Completes `on_loss` when the hold is lost or enters its grace period, unless it has completed. */
void nxl_reference_watch_loss(nxl_hold_reference *reference, nxl_completion *on_loss);

/* Transfers the hold of `source` to `target`, which must have none. */
void nxl_reference_move(nxl_hold_reference *target, nxl_hold_reference *source);

/* Returns how long the hold stays valid without another renewal; 0 if it is not valid. */
nxl_time nxl_reference_get_remaining_time(const nxl_hold_reference *reference);

/* Sets *message unless the result is NXL_LOSS_NONE. */
nxl_loss nxl_reference_get_loss(const nxl_hold_reference *reference, nxl_error *message);

/* These are constant while the reference exists, except for the id's mode and label. */
uint64_t nxl_reference_get_fence(const nxl_hold_reference *reference);
const char *nxl_reference_get_name(const nxl_hold_reference *reference);
const char *nxl_reference_get_owner_id(const nxl_hold_reference *reference);

/* Releases a HELD hold, whether or not it has references. */
void nxl_hold_release(nxl_hold *hold, nxl_release_kind kind, nxl_completion *completion);

#endif
