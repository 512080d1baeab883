#include "lock/local_handoff.h"

#include "lock/lease.h"
#include "util/list.h"

constexpr nxl_time HANDOFF_WINDOW = 5 * NXL_MS;

/* After this long behind a retained record, a waiter enters the server's queue. The record may have
 * been lost, or deleted by a break. */
constexpr nxl_time MAX_RETAINED_WAIT = 500 * NXL_MS;

static bool can_share_record(const nxl_hold *a, const nxl_hold *b)
{
    return a->policy.lease_ms == b->policy.lease_ms && a->policy.grace_ms == b->policy.grace_ms &&
           a->policy.set_missing_ttl == b->policy.set_missing_ttl &&
           strcmp(a->owner_id + NXL_MODE_OFFSET, b->owner_id + NXL_MODE_OFFSET) == 0;
}

bool nxl_handoff_is_eligible(const nxl_hold *hold)
{
    const nxl_hold_policy *policy = &hold->policy;
    const nxl_hold *first = hold->entry->local_waiters;
    return nxl_hold_get_mode(hold) == NXL_MODE_EXCLUSIVE &&
           hold->wait->deadline > nxl_hold_get_context(hold)->now && !policy->strict_order &&
           !policy->is_ticket && !policy->min_hold_ms && !policy->max_hold_ms &&
           (!first || can_share_record(first, hold));
}

/* A waiter past its deadline sends one last request, which removes its queue entry. So it cannot
 * represent the other local waiters, and is moved out of their list so that it is skipped once. */
nxl_hold *nxl_handoff_get_next_waiter(nxl_lock_entry *entry)
{
    nxl_hold *hold = nullptr;
    while ((hold = entry->local_waiters) && hold->wait->deadline <= entry->table->context->now) {
        DL_DELETE(entry->local_waiters, hold);
        DL_APPEND(entry->remote_waiters, hold);
        hold->wait->is_local = false;
    }
    return hold;
}

/* A valid exclusive hold is last in `holders`, since only a grant appends to that list. */
nxl_hold *nxl_handoff_get_current_holder(const nxl_lock_entry *entry)
{
    nxl_hold *hold = entry->holders ? entry->holders->prev : nullptr;
    return hold && hold->state == NXL_HOLD_HELD ? hold : nullptr;
}

nxl_hold *nxl_handoff_get_idle_hold(const nxl_lock_entry *entry)
{
    nxl_hold *hold = nxl_handoff_get_current_holder(entry);
    return hold && nxl_hold_is_idle(hold) ? hold : nullptr;
}

static bool can_hand_off(const nxl_hold *holder, const nxl_hold *waiter)
{
    return holder && !holder->completion && waiter->wait->phase == NXL_WAIT_UNSENT &&
           nxl_lease_get_loss(holder) == NXL_LOSS_NONE && can_share_record(holder, waiter);
}

nxl_time nxl_handoff_get_window_end(const nxl_hold *holder, const nxl_hold *waiter)
{
    if (!holder || !holder->held.reserved_fence_count || !can_hand_off(holder, waiter))
        return 0;
    const nxl_lease *lease = &holder->lease;
    if (holder->held.retention != NXL_RETENTION_CONFIRMED)
        return lease->granted_at + HANDOFF_WINDOW;
    /* If a renewal is long overdue, a new holder would be about to lose the lock. */
    nxl_time overdue_at =
        (lease->renew_at + lease->deadline - holder->policy.grace_ms * NXL_MS) / 2;
    return nxl_min(overdue_at, waiter->wait->started_at + MAX_RETAINED_WAIT);
}

nxl_time nxl_handoff_get_refill_deadline(const nxl_hold *holder, const nxl_hold *waiter)
{
    bool is_refilling = holder && holder->held.retention != NXL_RETENTION_OFF && holder->operation;
    return is_refilling && can_hand_off(holder, waiter)
               ? waiter->wait->started_at + MAX_RETAINED_WAIT
               : 0;
}

bool nxl_handoff_should_reserve_fences(const nxl_hold *hold)
{
    return hold->wait->reserves_fences ||
           (hold->wait->is_local && (hold->next || nxl_handoff_get_current_holder(hold->entry)));
}
