/* Recovers a HELD hold that was lost with NXL_LOSS_UNCONFIRMED, if the server still has its record.
 *
 * A nonce is granted once, and a recovery never writes a missing record. So a record that exists
 * outside a restart delay has excluded every other holder since the hold was last valid.
 *
 * There are two steps, so that all names of a multi-lock become valid together. */
#ifndef NXL_LOCK_RECOVERY_H
#define NXL_LOCK_RECOVERY_H

#include "lock/hold.h"

/* Step 1: asks the server, and leaves the hold lost. Succeeds at once if it is not lost. Fails
 * `completion` with NXL_LOST if no later attempt can succeed. */
void nxl_recovery_start(nxl_hold_reference *reference, nxl_completion *completion);

/* Whether the confirmation of step 1 is recent enough to use. */
bool nxl_recovery_is_confirmed(const nxl_hold_reference *reference);

/* Step 2, if nxl_recovery_is_confirmed(): makes the hold valid, and resumes its renewal. */
void nxl_recovery_finish(nxl_hold_reference *reference);

#endif
