#include "lock/reference.h"

#include "lock/lease.h"
#include "lock/messages.h"
#include "lock/owner_index.h"
#include "lock/release.h"
#include "lock/retention.h"
#include "lock/wait.h"
#include "util/list.h"

#include <assert.h>

/* Sends a change as a renewal, which replaces the one in flight. */
static void send_change(nxl_hold *hold, nxl_completion *completion)
{
    if (completion) {
        hold->completion = completion;
        hold->held.is_release_pending = false;
    }
    nxl_hold_abandon_operation(hold);
    nxl_lease_renew(hold);
}

/* Sends the changed owner id. Until that is confirmed the record is unknown, so no local waiter may
 * inherit it. */
static void rewrite_record(nxl_hold *hold, nxl_completion *completion)
{
    hold->held.is_downgrading = true;
    nxl_hold_set_retention(hold, NXL_RETENTION_OFF);
    hold->held.reserved_fence_count = 0;
    nxl_wait_advance_local_queue(hold->entry);
    send_change(hold, completion);
}

static void downgrade_hold(nxl_hold *hold, nxl_completion *completion)
{
    nxl_owner_index_remove(hold);
    hold->owner_id[NXL_MODE_OFFSET] = NXL_MODE_SHARED;
    nxl_owner_index_add(hold);
    rewrite_record(hold, completion);
}

static void apply_backoff(nxl_hold *hold)
{
    hold->held.reserved_fence_count = 0;
    hold->lease.granted_at = nxl_hold_get_context(hold)->now;
    hold->policy.min_hold_ms = hold->policy.backoff_ms;
}

void nxl_hold_release(nxl_hold *hold, nxl_release_kind kind, nxl_completion *completion)
{
    assert(hold->state == NXL_HOLD_HELD);
    nxl_context *context = nxl_hold_get_context(hold);
    nxl_owner_index_remove(hold);
    if (hold->held.is_release_pending)
        nxl_completion_succeed(context, nxl_hold_detach_completion(hold));
    nxl_completion_fail(
        context, nxl_hold_detach_completion(hold), NXL_CANCELLED,
        "the lock was released before its downgrade, extension or label was confirmed");
    if (hold->policy.backoff_ms && kind == NXL_RELEASE_NORMAL)
        apply_backoff(hold);
    if (!nxl_lease_is_valid(hold)) {
        /* Reported without waiting for the server, whose outage may have caused the loss. */
        nxl_lease_report_loss(hold, completion);
        completion = nullptr;
    }
    bool keeps_record =
        hold->policy.attached_to_ticket || (hold->policy.is_ticket && kind != NXL_RELEASE_ROLLBACK);
    if (hold->held.retention != NXL_RETENTION_OFF) {
        nxl_retention_release(hold, completion);
    } else if (nxl_wait_try_local_handoff(hold) || (keeps_record && !hold->policy.is_step)) {
        nxl_completion_succeed(context, completion);
        nxl_hold_finish(hold);
    } else {
        nxl_release_start(hold, kind, completion);
    }
}

static void detach_reference(nxl_hold_reference *reference)
{
    DL_DELETE(reference->hold->references, reference);
    reference->hold = nullptr;
    reference->is_shared_reentry = false;
}

/* Whether only shared references remain on an exclusive hold that need not exclude readers. */
static bool should_downgrade(const nxl_hold *hold)
{
    nxl_time min_hold_end = hold->lease.granted_at + hold->policy.min_hold_ms * NXL_MS;
    return hold->references->is_shared_reentry && nxl_hold_get_mode(hold) == NXL_MODE_EXCLUSIVE &&
           nxl_lease_get_loss(hold) == NXL_LOSS_NONE &&
           nxl_hold_get_context(hold)->now >= min_hold_end;
}

/* The release completes with the downgrade, unless another change is awaiting confirmation. */
static void downgrade_for_release(nxl_hold *hold, nxl_completion *completion)
{
    if (hold->completion) {
        nxl_completion_succeed(nxl_hold_get_context(hold), completion);
        completion = nullptr;
    }
    downgrade_hold(hold, completion);
    hold->held.is_release_pending |= completion != nullptr;
}

static void drop_reference(nxl_hold_reference *reference, nxl_release_kind kind,
                           nxl_completion *completion)
{
    nxl_hold *hold = reference->hold;
    assert(hold->state != NXL_HOLD_WAITING);
    detach_reference(reference);
    if (hold->state == NXL_HOLD_HELD && !hold->references) {
        /* After a re-entry, another reference may have used the hold. */
        bool was_used = kind == NXL_RELEASE_ROLLBACK && hold->held.was_reentered;
        nxl_hold_release(hold, was_used ? NXL_RELEASE_NORMAL : kind, completion);
        return;
    }
    if (hold->state == NXL_HOLD_HELD)
        hold->held.reentry_count--;
    if (hold->state == NXL_HOLD_HELD && should_downgrade(hold))
        downgrade_for_release(hold, completion);
    else if (nxl_lease_is_valid(hold))
        nxl_completion_succeed(nxl_hold_get_context(hold), completion);
    else
        nxl_lease_report_loss(hold, completion);
    if (hold->state == NXL_HOLD_FINISHED)
        nxl_hold_finish(hold);
}

void nxl_reference_release(nxl_hold_reference *reference, nxl_completion *completion)
{
    drop_reference(reference, NXL_RELEASE_NORMAL, completion);
}

void nxl_reference_commit(nxl_hold_reference *reference, nxl_completion *completion)
{
    drop_reference(reference, NXL_RELEASE_COMMIT, completion);
}

void nxl_reference_roll_back(nxl_hold_reference *reference)
{
    if (reference->hold && reference->hold->state == NXL_HOLD_WAITING)
        nxl_wait_cancel(reference->hold, "the acquire was rolled back");
    else if (reference->hold)
        drop_reference(reference, NXL_RELEASE_ROLLBACK, nullptr);
}

static bool is_confirmed_shared(const nxl_hold *hold)
{
    return nxl_hold_get_mode(hold) == NXL_MODE_SHARED && !hold->held.is_downgrading;
}

/* Returns why the hold does not accept the change, or nullptr. */
static const char *find_rejection_reason(const nxl_hold *hold, nxl_change_type type)
{
    char mode = nxl_hold_get_mode(hold);
    if (type == NXL_CHANGE_DOWNGRADE && is_confirmed_shared(hold))
        return nullptr;
    if (type != NXL_CHANGE_EXTEND && hold->policy.is_ticket)
        return "it is a ticket, whose id must not change";
    if (type == NXL_CHANGE_EXTEND && !hold->policy.is_extendable)
        return "it was not acquired with no_renewal, or max_hold_ms limits it";
    if (type == NXL_CHANGE_DOWNGRADE && mode != NXL_MODE_EXCLUSIVE && mode != NXL_MODE_SHARED)
        return "it is a permit or a once";
    if (type == NXL_CHANGE_DOWNGRADE && hold->held.reentry_count)
        return "it has been re-entered";
    return hold->completion ? "a downgrade, extension or label change is in progress" : nullptr;
}

bool nxl_reference_check_change(const nxl_hold_reference *reference, nxl_change_type type,
                                nxl_completion *completion)
{
    static const char *const VERBS[] = {[NXL_CHANGE_DOWNGRADE] = "downgrade",
                                        [NXL_CHANGE_EXTEND] = "extend",
                                        [NXL_CHANGE_LABEL] = "set the label of"};
    const nxl_hold *hold = reference->hold;
    if (nxl_lease_get_loss(hold) != NXL_LOSS_NONE) {
        nxl_lease_report_loss(hold, completion);
        return false;
    }
    const char *reason = find_rejection_reason(hold, type);
    if (reason)
        nxl_completion_fail(nxl_hold_get_context(hold), completion, NXL_INVALID,
                            "cannot %s \"%s\": %s", VERBS[type], nxl_hold_escape_name(hold).text,
                            reason);
    return !reason;
}

void nxl_reference_downgrade(nxl_hold_reference *reference, nxl_completion *completion)
{
    nxl_hold *hold = reference->hold;
    if (!nxl_reference_check_change(reference, NXL_CHANGE_DOWNGRADE, completion))
        return;
    if (is_confirmed_shared(hold))
        nxl_completion_succeed(nxl_hold_get_context(hold), completion);
    else
        downgrade_hold(hold, completion);
}

/* This moves only the limit of the deadline. The deadline follows once a renewal is confirmed. */
void nxl_reference_extend(nxl_hold_reference *reference, uint32_t lease_ms,
                          nxl_completion *completion)
{
    nxl_hold *hold = reference->hold;
    nxl_hold_policy *policy = &hold->policy;
    nxl_time now = nxl_hold_get_context(hold)->now;
    if (!nxl_reference_check_change(reference, NXL_CHANGE_EXTEND, completion))
        return;
    if (now + lease_ms * NXL_MS > hold->lease.started_at + policy->max_hold_ms * NXL_MS) {
        hold->lease.started_at = now;
        hold->deadline_is_capped = false;
        hold->held.was_extended = true;
        policy->max_hold_ms = lease_ms;
        policy->lease_ms = (uint32_t)nxl_max(policy->lease_ms, lease_ms);
    }
    send_change(hold, completion);
}

void nxl_reference_set_label(nxl_hold_reference *reference, const char *label,
                             nxl_completion *completion)
{
    nxl_hold *hold = reference->hold;
    nxl_context *context = nxl_hold_get_context(hold);
    if (!nxl_reference_check_change(reference, NXL_CHANGE_LABEL, completion))
        return;
    char new_id[NXL_ID_SIZE];
    nxl_owner_id_replace_label(new_id, hold->owner_id, label);
    if (!nxl_hold_set_owner_id(hold, new_id)) {
        nxl_completion_fail_out_of_memory(context, completion);
        return;
    }
    rewrite_record(hold, completion);
}

void nxl_reference_set_backoff(nxl_hold_reference *reference, uint16_t backoff_ms)
{
    reference->hold->policy.backoff_ms = backoff_ms;
}

size_t nxl_reference_get_count(const nxl_hold_reference *reference)
{
    return nxl_lease_is_valid(reference->hold) ? reference->hold->held.reentry_count + 1 : 0;
}

void nxl_reference_watch_loss(nxl_hold_reference *reference, nxl_completion *on_loss)
{
    reference->on_loss = on_loss;
    if (reference->hold->loss)
        nxl_lease_notify_reference(reference);
}

void nxl_reference_move(nxl_hold_reference *target, nxl_hold_reference *source)
{
    nxl_hold_add_reference(source->hold, target);
    detach_reference(source);
}

nxl_time nxl_reference_get_remaining_time(const nxl_hold_reference *reference)
{
    const nxl_hold *hold = reference->hold;
    return nxl_lease_is_valid(hold) ? hold->lease.deadline - nxl_hold_get_context(hold)->now : 0;
}

nxl_loss nxl_reference_get_loss(const nxl_hold_reference *reference, nxl_error *message)
{
    nxl_loss loss = nxl_lease_get_loss(reference->hold);
    if (loss != NXL_LOSS_NONE)
        nxl_describe_loss(reference->hold, loss, message);
    return loss;
}

uint64_t nxl_reference_get_fence(const nxl_hold_reference *reference)
{
    return reference->hold->fence;
}

const char *nxl_reference_get_name(const nxl_hold_reference *reference)
{
    return nxl_hold_get_name(reference->hold);
}

const char *nxl_reference_get_owner_id(const nxl_hold_reference *reference)
{
    return reference->hold->owner_id;
}
