#include "lock/recovery.h"

#include "lock/acquire.h"
#include "lock/lease.h"
#include "lock/owner_index.h"

static void on_recovery_result(nxl_operation *operation)
{
    nxl_hold *hold = operation->owner;
    const nxl_result *result = &operation->result;
    nxl_completion *completion = nxl_hold_detach_completion(hold);
    hold->operation = nullptr;
    hold->held.recovery_sent_at = 0;
    /* On a quorum a delayed renewal repairs an expired record, even after another hold. */
    if (result->status == NXL_OK && operation->context->url->topology == NXL_TOPOLOGY_QUORUM &&
        nxl_lease_may_have_expired(hold)) {
        nxl_lease_report_loss(hold, completion);
    } else if (result->status == NXL_OK) {
        hold->held.recovery_sent_at = operation->routing.sent_at;
        hold->epoch_id = result->epoch_id;
        nxl_completion_succeed(operation->context, completion);
    } else if (result->status == NXL_LOST) {
        nxl_lease_mark_rejected(hold, result->is_revoked);
        nxl_lease_report_loss(hold, completion);
    } else {
        nxl_completion_fail_with_message(operation->context, completion, result->status,
                                         nxl_operation_get_message(operation));
    }
}

void nxl_recovery_start(nxl_hold_reference *reference, nxl_completion *completion)
{
    nxl_hold *hold = reference->hold;
    nxl_context *context = nxl_hold_get_context(hold);
    nxl_loss loss = nxl_lease_get_loss(hold);
    if (hold->references->next) {
        nxl_completion_fail(context, completion, NXL_INVALID,
                            "cannot recover \"%s\": it has been re-entered",
                            nxl_hold_escape_name(hold).text);
        return;
    }
    if (loss == NXL_LOSS_NONE) {
        nxl_completion_succeed(context, completion);
        return;
    }
    if (hold->state != NXL_HOLD_HELD || loss != NXL_LOSS_UNCONFIRMED ||
        context->now >= nxl_lease_get_end(hold)) {
        nxl_lease_report_loss(hold, completion);
        return;
    }
    nxl_lease_mark_lost(hold, loss);
    nxl_hold_abandon_operation(hold);
    nxl_lock_request *request = nxl_lease_submit_extension(hold, on_recovery_result);
    if (request) {
        request->flags |= NXL_LOCK_RECOVER;
        hold->completion = completion;
    } else {
        nxl_completion_fail_out_of_memory(context, completion);
    }
}

bool nxl_recovery_is_confirmed(const nxl_hold_reference *reference)
{
    const nxl_hold *hold = reference->hold;
    nxl_loss loss = nxl_lease_get_loss(hold);
    return loss == NXL_LOSS_NONE ||
           (hold->state == NXL_HOLD_HELD && hold->loss == NXL_LOSS_UNCONFIRMED &&
            hold->held.recovery_sent_at && nxl_lease_can_resume(hold, hold->held.recovery_sent_at));
}

void nxl_recovery_finish(nxl_hold_reference *reference)
{
    nxl_hold *hold = reference->hold;
    if (hold->loss == NXL_LOSS_NONE)
        return;
    nxl_lease_resume(hold, hold->held.recovery_sent_at);
    /* An acquire by the same owner during the loss has removed the hold from the index, and may
     * still be waiting. */
    nxl_owner_index_remove(hold);
    nxl_owner_index_add(hold);
    if (hold->policy.is_reentrant)
        nxl_hold_admit_owner_waiters(hold);
}
