#include "lock/lease.h"

#include "lock/messages.h"
#include "util/list.h"

#include <assert.h>

constexpr nxl_time MAX_RETRY_INTERVAL = 100 * NXL_MS;

/* Bounds how long a retained record blocks a waiter whose recall is not sent or not received. */
constexpr nxl_time MAX_RETAINED_RENEWAL_PERIOD = NXL_SECOND;

static nxl_time subtract_drift(nxl_time duration)
{
    return duration - duration / 100 - 2 * NXL_MS;
}

/* A server that has lost its records grants nothing for restart_wait, so no hold may be valid for
 * longer, whatever its lease. The record format may impose a further limit. */
nxl_time nxl_compute_validity_time(const nxl_url *url, int64_t lease_ms)
{
    nxl_time lease =
        nxl_min(lease_ms * NXL_MS, url->max_validity_time ? url->max_validity_time : NXL_NEVER);
    return subtract_drift(url->restart_wait ? nxl_min(lease, url->restart_wait) : lease);
}

static nxl_time get_validity_time(const nxl_hold *hold, int64_t duration_ms)
{
    const nxl_context *context = nxl_hold_get_context(hold);
    nxl_time validity_time = nxl_compute_validity_time(context->url, duration_ms);
    return context->restart_wait_limit
               ? nxl_min(validity_time, subtract_drift(context->restart_wait_limit))
               : validity_time;
}

/* A third of the validity time; up to half of it if the client's renewals would otherwise leave a
 * server no time for its acquires. */
static nxl_time get_renewal_period(const nxl_hold *hold)
{
    constexpr nxl_time MIN_RENEWAL_SPACING_US = 5;
    nxl_time validity_time = get_validity_time(hold, hold->policy.lease_ms);
    nxl_time cycle_time = MIN_RENEWAL_SPACING_US * HASH_COUNT(hold->entry->table->entries);
    nxl_time period = nxl_min(nxl_max(cycle_time, validity_time / 3), validity_time / 2);
    return hold->policy.retain_ms ? nxl_min(period, MAX_RETAINED_RENEWAL_PERIOD) : period;
}

static nxl_time get_max_hold_end(const nxl_hold *hold)
{
    uint32_t max_hold_ms = hold->policy.max_hold_ms;
    return max_hold_ms ? hold->lease.started_at + max_hold_ms * NXL_MS : NXL_NEVER;
}

static nxl_time get_grace_start(const nxl_hold *hold)
{
    return hold->lease.deadline - hold->policy.grace_ms * NXL_MS;
}

static int64_t get_request_ms_at(const nxl_hold *hold, nxl_time time)
{
    const nxl_hold_policy *policy = &hold->policy;
    if (!policy->max_hold_ms)
        return policy->lease_ms;
    if (hold->state == NXL_HOLD_WAITING)
        return nxl_min(policy->lease_ms, policy->max_hold_ms);
    nxl_time remaining_time = get_max_hold_end(hold) - time;
    return nxl_min(policy->lease_ms, nxl_max(remaining_time / NXL_MS + 1, 1));
}

int64_t nxl_lease_get_request_ms(const nxl_hold *hold)
{
    return get_request_ms_at(hold, nxl_hold_get_context(hold)->now);
}

static void confirm_lease(nxl_hold *hold, nxl_time sent_at, int64_t duration_ms)
{
    nxl_lease *lease = &hold->lease;
    nxl_time duration = duration_ms * NXL_MS;
    nxl_time validity_time = get_validity_time(hold, duration_ms);
    nxl_time max_hold_end = get_max_hold_end(hold);
    bool is_full_duration = validity_time == subtract_drift(duration);
    lease->confirmed_at = sent_at;
    if (!hold->deadline_is_capped)
        lease->deadline = nxl_max(lease->deadline, nxl_min(sent_at + validity_time, max_hold_end));
    hold->deadline_is_capped |=
        sent_at + (is_full_duration ? duration : validity_time) >= max_hold_end;

    /* Rounded down to a grid, so that many holds renew in one batch. A hold with a capped deadline
     * keeps renewing too, to detect the loss of its record. */
    nxl_time period = get_renewal_period(hold);
    lease->renew_at = sent_at + period;
    lease->renew_at -= lease->renew_at % (period / 64 + 1);
}

bool nxl_lease_init(nxl_hold *hold, nxl_time sent_at, int64_t duration_ms)
{
    assert(hold->state == NXL_HOLD_WAITING);
    nxl_time now = nxl_hold_get_context(hold)->now;
    hold->lease = (nxl_lease){.started_at = sent_at, .granted_at = now};
    hold->deadline_is_capped = false;
    confirm_lease(hold, sent_at, duration_ms);

    return now < (hold->deadline_is_capped ? hold->lease.deadline : get_grace_start(hold));
}

bool nxl_lease_is_valid(const nxl_hold *hold)
{
    return hold->state == NXL_HOLD_HELD && nxl_hold_get_context(hold)->now < hold->lease.deadline;
}

nxl_loss nxl_lease_get_loss(const nxl_hold *hold)
{
    if (hold->loss || nxl_hold_get_context(hold)->now < get_grace_start(hold))
        return hold->loss;
    return hold->deadline_is_capped ? NXL_LOSS_TIME_UP : NXL_LOSS_UNCONFIRMED;
}

void nxl_lease_report_loss(const nxl_hold *hold, nxl_completion *completion)
{
    if (!completion)
        return;
    nxl_error message;
    nxl_describe_loss(hold, nxl_lease_get_loss(hold), &message);
    nxl_completion_fail_with_message(nxl_hold_get_context(hold), completion, NXL_LOST,
                                     message.text);
}

void nxl_lease_notify_reference(const nxl_hold_reference *reference)
{
    if (reference->on_loss && reference->on_loss->pending_count)
        nxl_completion_succeed(nxl_hold_get_context(reference->hold), reference->on_loss);
}

void nxl_lease_mark_lost(nxl_hold *hold, nxl_loss loss)
{
    nxl_context *context = nxl_hold_get_context(hold);
    bool was_lost = hold->loss != NXL_LOSS_NONE;
    hold->loss = (uint8_t)loss;
    nxl_hold_set_timer(hold, NXL_NEVER);
    nxl_hold_set_retention(hold, NXL_RETENTION_OFF);
    if (was_lost)
        return;
    /* It may be expecting the handoff of a retained record. */
    nxl_hold *waiter = hold->entry->local_waiters;
    if (hold->policy.retain_ms && waiter && waiter->wait->phase == NXL_WAIT_UNSENT)
        nxl_hold_set_timer(waiter, context->now);
    nxl_lease_report_loss(hold, nxl_hold_detach_completion(hold));
    nxl_hold_reference *reference = nullptr;
    LL_FOREACH (hold->references, reference)
        nxl_lease_notify_reference(reference);
    if (loss != NXL_LOSS_TIME_UP) {
        nxl_error message;
        nxl_describe_loss(hold, loss, &message);
        nxl_log(&context->log, NXL_LOG_WARNING, "%s", message.text);
        context->counters.lost++;
    }
}

void nxl_lease_mark_rejected(nxl_hold *hold, bool is_revoked)
{
    hold->lease.deadline = 0;
    nxl_lease_mark_lost(hold, is_revoked ? NXL_LOSS_BROKEN : NXL_LOSS_GONE);
}

static void schedule_timer(nxl_hold *hold)
{
    nxl_time renew_at = hold->operation ? NXL_NEVER : hold->lease.renew_at;
    nxl_time idle_until = nxl_hold_is_idle(hold) ? hold->held.idle_until : NXL_NEVER;
    nxl_hold_set_timer(hold, nxl_min(nxl_min(get_grace_start(hold), renew_at), idle_until));
}

static void handle_renewal_failure(nxl_hold *hold, nxl_status status, const char *message)
{
    nxl_context *context = nxl_hold_get_context(hold);
    if (!hold->held.is_renewal_failing)
        nxl_log(&context->log, NXL_LOG_WARNING, "cannot renew \"%s\" yet: %s",
                nxl_hold_escape_name(hold).text, message);
    context->counters.renewals_failed++;
    nxl_hold_set_retention(hold, NXL_RETENTION_OFF);
    hold->held.is_renewal_failing = true;
    hold->lease.renew_at = context->now + nxl_min(MAX_RETRY_INTERVAL, get_renewal_period(hold) / 4);
    nxl_completion_fail_with_message(context, nxl_hold_detach_completion(hold), status, message);
}

/* Reserves the highest unused fences up to `last_fence`, so that fences keep up with the clock. */
static void refill_fences(nxl_hold *hold, uint64_t last_fence)
{
    if (last_fence <= hold->fence + hold->fence_gap + hold->held.reserved_fence_count)
        return;
    int64_t unused_count = (int64_t)(last_fence - hold->fence);
    uint16_t count = (uint16_t)nxl_min(unused_count, UINT16_MAX);
    hold->held.reserved_fence_count = count;
    hold->fence_gap = (uint32_t)nxl_min(unused_count - count, UINT32_MAX);
    hold->refill_threshold = count / 2 + 1;
}

/* The result has a fence only if the lock had no waiter. A recall can have been missed unless the
 * subscription was active when the renewal was sent. */
static void update_retention(nxl_hold *hold, const nxl_operation *operation)
{
    const nxl_result *result = &operation->result;
    nxl_time now = operation->context->now;
    if (result->fence && result->is_subscribed && operation->lock.flags & NXL_LOCK_SUBSCRIBED) {
        nxl_hold_set_retention(hold, NXL_RETENTION_CONFIRMED);
        refill_fences(hold, result->fence);
    } else if (result->fence && (result->is_subscribed || result->is_subscribing)) {
        /* The age of the grant provides an exponential back-off. */
        nxl_time delay = nxl_min(now - hold->lease.granted_at + NXL_MS, MAX_RETRY_INTERVAL);
        nxl_hold_set_retention(hold, NXL_RETENTION_REQUESTED);
        hold->lease.renew_at =
            nxl_min(hold->lease.renew_at, result->is_subscribed ? now : now + delay);
    } else {
        nxl_hold_set_retention(hold, NXL_RETENTION_OFF);
    }
}

static void apply_renewal(nxl_hold *hold, const nxl_operation *operation)
{
    nxl_context *context = operation->context;
    const nxl_result *result = &operation->result;
    confirm_lease(hold, operation->routing.sent_at, operation->lock.duration_ms);
    hold->epoch_id = result->epoch_id;
    hold->held.is_renewal_failing = false;
    hold->held.is_downgrading = result->is_rewrite_deferred;
    if (hold->held.is_downgrading)
        hold->lease.renew_at = nxl_min(hold->lease.renew_at, context->now + MAX_RETRY_INTERVAL);
    else
        nxl_hold_confirm_owner_id(hold);
    if (hold->held.retention != NXL_RETENTION_OFF)
        update_retention(hold, operation);
    nxl_completion_succeed(context, nxl_hold_detach_completion(hold));
}

/* No caller holds the lock, so a failure is not a loss, and is not reported. */
static void handle_idle_renewal_result(nxl_hold *hold, const nxl_operation *operation)
{
    if (operation->result.status == NXL_OK && nxl_lease_get_loss(hold) == NXL_LOSS_NONE) {
        apply_renewal(hold, operation);
        nxl_hold_update_idle(hold);
    } else {
        hold->held.reserved_fence_count = 0;
        nxl_hold_end_retention(hold);
    }
}

static void on_renewal_result(nxl_operation *operation)
{
    nxl_hold *hold = operation->owner;
    const nxl_result *result = &operation->result;
    assert(hold->state == NXL_HOLD_HELD && hold->operation == operation);
    hold->operation = nullptr;
    if (nxl_hold_is_idle(hold)) {
        handle_idle_renewal_result(hold, operation);
        return;
    }
    if (result->status == NXL_LOST && nxl_lease_is_valid(hold)) {
        nxl_lease_mark_rejected(hold, result->is_revoked);
        return;
    }
    if (nxl_lease_get_loss(hold) != NXL_LOSS_NONE) {
        nxl_lease_mark_lost(hold, nxl_lease_get_loss(hold));
        return;
    }
    if (result->status == NXL_OK)
        apply_renewal(hold, operation);
    else
        handle_renewal_failure(hold, result->status, nxl_operation_get_message(operation));
    schedule_timer(hold);
}

nxl_lock_request *nxl_lease_submit_extension(nxl_hold *hold, nxl_result_callback on_result)
{
    assert(hold->state == NXL_HOLD_HELD);
    nxl_lock_request *request = nxl_hold_submit(hold, NXL_ACTION_EXTEND, on_result);
    if (request) {
        request->duration_ms = nxl_lease_get_request_ms(hold);
        request->flags =
            (hold->held.is_downgrading || nxl_hold_is_relabeled(hold) ? NXL_LOCK_REWRITE : 0) |
            (hold->policy.is_ticket ? NXL_LOCK_TICKET : 0) |
            (hold->held.retention != NXL_RETENTION_OFF ? NXL_LOCK_RETAIN : 0);
    }
    return request;
}

void nxl_lease_renew(nxl_hold *hold)
{
    if (!nxl_lease_submit_extension(hold, on_renewal_result))
        handle_renewal_failure(hold, NXL_NO_RESOURCES, "out of memory");
    schedule_timer(hold);
}

void nxl_lease_maintain_idle(nxl_hold *hold)
{
    nxl_time now = nxl_hold_get_context(hold)->now;
    if (!hold->operation && now >= hold->lease.renew_at &&
        !nxl_lease_submit_extension(hold, on_renewal_result))
        hold->held.idle_until = now;
    schedule_timer(hold);
}

nxl_time nxl_lease_get_end(const nxl_hold *hold)
{
    nxl_owner owner = {};
    int64_t ticket_lease_ms =
        hold->policy.is_step && nxl_owner_id_parse(hold->owner_id, &owner) ? owner.lease_ms : 0;
    nxl_time lease = nxl_max(hold->policy.lease_ms, ticket_lease_ms) * NXL_MS;
    return nxl_min(hold->lease.confirmed_at + lease, get_max_hold_end(hold));
}

bool nxl_lease_may_have_expired(const nxl_hold *hold)
{
    nxl_time confirmed_at = hold->lease.confirmed_at;
    return nxl_hold_get_context(hold)->now - confirmed_at >=
           subtract_drift(nxl_lease_get_end(hold) - confirmed_at);
}

/* The duration of that request was at least the one that applied when it was sent. */
bool nxl_lease_can_resume(const nxl_hold *hold, nxl_time sent_at)
{
    nxl_time deadline = nxl_min(sent_at + get_validity_time(hold, get_request_ms_at(hold, sent_at)),
                                get_max_hold_end(hold));
    return nxl_hold_get_context(hold)->now < deadline - hold->policy.grace_ms * NXL_MS;
}

void nxl_lease_resume(nxl_hold *hold, nxl_time sent_at)
{
    hold->loss = NXL_LOSS_NONE;
    hold->held.is_renewal_failing = false;
    confirm_lease(hold, sent_at, get_request_ms_at(hold, sent_at));
    schedule_timer(hold);
}

void nxl_lease_take_renewal(nxl_hold *hold, nxl_hold *previous)
{
    if (!previous->operation)
        return;
    hold->operation = previous->operation;
    hold->operation->owner = hold;
    previous->operation = nullptr;
    schedule_timer(hold);
}

static void on_timer(nxl_timer *timer)
{
    nxl_hold *hold = NXL_CONTAINER_OF(timer, nxl_hold, timer);
    nxl_loss loss = nxl_lease_get_loss(hold);
    if (loss != NXL_LOSS_NONE)
        nxl_lease_mark_lost(hold, loss);
    else
        nxl_lease_renew(hold);
}

void nxl_lease_start(nxl_hold *hold, uint64_t fence, unsigned reserved_fence_count)
{
    nxl_hold_set_state(hold, NXL_HOLD_HELD, on_timer);
    hold->fence = fence;
    hold->held = (typeof(hold->held)){.reserved_fence_count = (uint16_t)reserved_fence_count};
    schedule_timer(hold);
}
