#include "lock/acquire.h"

#include "lock/lease.h"
#include "lock/owner_index.h"
#include "lock/wait.h"

/* A hold that has ended is removed from the index. A recovery adds it again. */
static nxl_hold *find_valid_hold(const nxl_lock_entry *entry, const nxl_hold_policy *policy,
                                 nxl_owner_role role)
{
    nxl_hold *hold = nullptr;
    while ((hold = nxl_owner_index_find(entry, policy, role)) && !nxl_lease_is_valid(hold))
        nxl_owner_index_remove(hold);
    return hold;
}

/* Returns the owner's hold that this acquire would re-enter, or would deadlock with. */
static nxl_hold *find_own_hold(const nxl_lock_entry *entry,
                               const nxl_acquire_parameters *parameters)
{
    const nxl_hold_policy *policy = &parameters->policy;
    bool is_exclusive = parameters->owner_id[NXL_MODE_OFFSET] == NXL_MODE_EXCLUSIVE;
    if (!entry->holders || !policy->owner || (!is_exclusive && !policy->is_reentrant))
        return nullptr;
    nxl_hold *hold = find_valid_hold(entry, policy, NXL_OWNER_REENTRANT_HOLDER);
    if (hold && (policy->is_reentrant || nxl_hold_get_mode(hold) == NXL_MODE_SHARED))
        return hold;
    return is_exclusive ? find_valid_hold(entry, policy, NXL_OWNER_SHARED_HOLDER) : nullptr;
}

/* Returns the name of an option of a re-entry that the hold cannot satisfy, or nullptr. */
static const char *find_conflicting_option(const nxl_hold *hold, const nxl_hold_policy *requested)
{
    const nxl_hold_policy *held = &hold->policy;
    if (requested->is_extendable != held->is_extendable)
        return "no_renewal";
    if (hold->held.was_extended ? requested->lease_ms > held->lease_ms
                                : requested->max_hold_ms != held->max_hold_ms)
        return held->is_extendable ? "lease_ms" : "max_hold_ms";
    if (requested->min_hold_ms > held->min_hold_ms)
        return "min_hold_ms";
    return requested->grace_ms > held->grace_ms ? "grace_ms" : nullptr;
}

static void raise_lease(nxl_hold *hold, uint32_t lease_ms)
{
    if (lease_ms <= hold->policy.lease_ms)
        return;
    hold->policy.lease_ms = lease_ms;
    nxl_hold_abandon_operation(hold);
    nxl_lease_renew(hold);
}

static void reenter_hold(nxl_hold *hold, const nxl_acquire_parameters *parameters,
                         nxl_hold_reference *reference, nxl_completion *completion)
{
    nxl_context *context = nxl_hold_get_context(hold);
    const char *owner = hold->policy.has_explicit_owner ? "owner" : "thread";
    const char *held_mode = hold->owner_id + NXL_MODE_OFFSET;
    const char *requested_mode = parameters->owner_id + NXL_MODE_OFFSET;
    bool is_same_kind =
        strncmp(held_mode, requested_mode, strcspn(held_mode, ":") + 1) == 0 &&
        nxl_owner_id_get_weight(hold->owner_id) == nxl_owner_id_get_weight(parameters->owner_id);
    bool is_shared_reentry = *held_mode == NXL_MODE_EXCLUSIVE && *requested_mode == NXL_MODE_SHARED;
    const char *conflicting_option = find_conflicting_option(hold, &parameters->policy);
    if (*held_mode == NXL_MODE_SHARED && *requested_mode == NXL_MODE_EXCLUSIVE) {
        nxl_completion_fail(context, completion, NXL_CONFLICT,
                            "cannot upgrade \"%s\": this %s holds it shared, and would wait "
                            "for itself; release it first",
                            nxl_hold_escape_name(hold).text, owner);
    } else if (!is_same_kind && !is_shared_reentry) {
        nxl_completion_fail(
            context, completion, NXL_CONFLICT,
            "this %s holds \"%s\" as another kind of lock, or with other permits or another weight",
            owner, nxl_hold_escape_name(hold).text);
    } else if (nxl_lease_get_loss(hold) != NXL_LOSS_NONE) {
        nxl_lease_report_loss(hold, completion);
    } else if (conflicting_option) {
        nxl_completion_fail(context, completion, NXL_CONFLICT,
                            "cannot re-enter \"%s\": this %s holds it with another value of %s",
                            nxl_hold_escape_name(hold).text, owner, conflicting_option);
    } else {
        hold->held.was_reentered = true;
        hold->held.reentry_count++;
        reference->is_shared_reentry = is_shared_reentry;
        nxl_hold_add_reference(hold, reference);
        raise_lease(hold, parameters->policy.lease_ms);
        nxl_completion_succeed(context, completion);
    }
}

void nxl_hold_admit_owner_waiters(nxl_hold *hold)
{
    if (hold->state != NXL_HOLD_HELD || nxl_lease_get_loss(hold) != NXL_LOSS_NONE)
        return;
    for (nxl_hold *waiter;
         (waiter = nxl_owner_index_find(hold->entry, &hold->policy, NXL_OWNER_REENTRANT_WAITER));) {
        char owner_id[NXL_ID_SIZE];
        stpcpy(owner_id, waiter->owner_id);
        nxl_acquire_parameters parameters = {.policy = waiter->policy, .owner_id = owner_id};
        nxl_hold_reference *reference = waiter->references;
        nxl_completion *completion = nxl_hold_detach_completion(waiter);
        nxl_wait_cancel(waiter, "its owner has acquired the lock");
        reenter_hold(hold, &parameters, reference, completion);
    }
}

void nxl_count_acquire(nxl_context *context, nxl_status status, nxl_time started_at)
{
    context->counters.acquired += status == NXL_OK;
    context->counters.busy += status == NXL_BUSY;
    context->counters.unavailable += status == NXL_UNAVAILABLE;
    context->counters.waited_us += (uint64_t)(context->now - started_at);
}

void nxl_hold_acquire(nxl_lock_table *table, const char *name,
                      const nxl_acquire_parameters *parameters, nxl_time started_at,
                      nxl_time deadline, nxl_hold_reference *reference, nxl_completion *completion)
{
    nxl_context *context = table->context;
    if (context->is_closing || (table->is_interrupted && !parameters->policy.attached_to_ticket)) {
        nxl_completion_fail(
            context, completion, NXL_CANCELLED, "\"%s\" was not acquired: the client was %s",
            nxl_escape_text(name).text, context->is_closing ? "closed" : "interrupted");
        return;
    }
    nxl_lock_entry *entry = nxl_lock_table_get_entry(table, name);
    nxl_hold *own_hold = entry ? find_own_hold(entry, parameters) : nullptr;
    if (own_hold) {
        reenter_hold(own_hold, parameters, reference, completion);
    } else if (!entry ||
               !nxl_wait_start(entry, parameters, started_at, deadline, reference, completion)) {
        nxl_completion_fail_out_of_memory(context, completion);
        if (entry)
            nxl_lock_entry_free_if_empty(entry);
    }
}
