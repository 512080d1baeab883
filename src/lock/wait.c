#include "lock/wait.h"

#include "lock/foreign_clients.h"
#include "lock/lease.h"
#include "lock/local_handoff.h"
#include "lock/messages.h"
#include "lock/owner_index.h"
#include "lock/release.h"
#include "lock/wait_group.h"
#include "util/list.h"

#include <assert.h>

constexpr nxl_time HEARTBEAT_INTERVAL = NXL_SECOND;
constexpr nxl_time POLL_INTERVAL = 25 * NXL_MS;  /* if no notification would arrive */
constexpr nxl_time RETRY_INTERVAL = 50 * NXL_MS; /* after a failure, besides connection back-off */

/* A hold that is shorter than this ends before a parked thread could wake. */
constexpr uint32_t PREWAKE_THRESHOLD_US = 30;

static void send_acquire(nxl_hold *hold);

static bool is_on_quorum(const nxl_hold *hold)
{
    return nxl_hold_get_context(hold)->url->topology == NXL_TOPOLOGY_QUORUM;
}

/* Frees hold->wait. The caller must then add the hold to entry->holders, and change its state. */
static void end_wait(nxl_hold *hold)
{
    assert(hold->state == NXL_HOLD_WAITING);
    nxl_lock_entry *entry = hold->entry;
    nxl_wait *wait = hold->wait;
    nxl_owner_index_remove(hold);
    if (wait->is_local)
        DL_DELETE(entry->local_waiters, hold);
    else
        DL_DELETE(entry->remote_waiters, hold);
    if (wait->hh.tbl)
        HASH_DELETE(hh, entry->table->waits, wait);
    free(wait);
    hold->wait = nullptr;
    nxl_hold_abandon_operation(hold);
    entry->table->context->outstanding_count--;
}

static void enter_held(nxl_hold *hold, uint64_t fence, unsigned reserved_fence_count)
{
    end_wait(hold);
    DL_APPEND(hold->entry->holders, hold);
    nxl_lease_start(hold, fence, reserved_fence_count);
    nxl_owner_index_add(hold);
    nxl_completion_succeed(nxl_hold_get_context(hold), nxl_hold_detach_completion(hold));
}

void nxl_wait_succeed(nxl_hold *hold, uint64_t fence, unsigned reserved_fence_count)
{
    /* Foreign clients send no recall and do not queue, so retention would starve them. */
    bool should_retain =
        hold->policy.retain_ms && !(nxl_foreign_get_flags(hold) & NXL_LOCK_YIELD_WINDOWS);
    enter_held(hold, fence, reserved_fence_count);
    if (should_retain) {
        nxl_hold_set_retention(hold, NXL_RETENTION_REQUESTED);
        nxl_lease_renew(hold);
    }
    nxl_wait_advance_local_queue(hold->entry);
}

void nxl_wait_accept_grant(nxl_hold *hold, uint64_t fence, unsigned reserved_fence_count,
                           bool needs_extension)
{
    const nxl_wait_group *group = hold->wait->group;
    for (size_t i = 0; i < (group ? group->member_count : 1); i++) {
        nxl_hold *member = group ? group->members[i] : hold;
        if (member != hold) {
            member->lease = hold->lease;
            member->deadline_is_capped = hold->deadline_is_capped;
            member->epoch_id = hold->epoch_id;
            nxl_owner_id_set_fence(member->owner_id, fence + i);
        }
        nxl_wait_succeed(member, fence + i, reserved_fence_count);
        if (needs_extension && !member->operation)
            nxl_lease_renew(member);
    }
}

static void fail_wait(nxl_hold *hold, nxl_status status, const char *message)
{
    assert(hold->references && !hold->references->next);
    nxl_wait_group *group = hold->wait->group;
    if (group)
        nxl_wait_group_dissolve(group);
    bool needs_rollback =
        !hold->policy.attached_to_ticket && (hold->wait->may_have_server_state || hold->operation);
    int64_t queue_score = hold->wait->queue_score;
    nxl_completion_fail_with_message(nxl_hold_get_context(hold), nxl_hold_detach_completion(hold),
                                     status, message);
    hold->references->hold = nullptr;
    hold->references = nullptr;
    end_wait(hold);
    DL_PREPEND(hold->entry->holders, hold);
    /* First, since finishing the hold may free the entry. */
    nxl_wait_advance_local_queue(hold->entry);
    if (needs_rollback)
        nxl_release_start_rollback(hold, queue_score, group != nullptr);
    else
        nxl_hold_finish(hold);
}

void nxl_wait_cancel(nxl_hold *hold, const char *cause)
{
    nxl_error message;
    nxl_fail(&message, NXL_CANCELLED, "the wait for \"%s\" was cancelled: %s",
             nxl_hold_escape_name(hold).text, cause);
    fail_wait(hold, NXL_CANCELLED, message.text);
}

static void fall_back_from_group(nxl_hold *leader)
{
    leader->wait->group->needs_fallback = true;
    fail_wait(leader, NXL_CANCELLED, "the names must be acquired separately");
}

static void schedule_acquire(nxl_hold *hold, nxl_time delay)
{
    nxl_time now = nxl_hold_get_context(hold)->now;
    nxl_hold_set_timer(hold, nxl_min(now + delay, hold->wait->deadline));
}

static void handle_failure(nxl_hold *hold, nxl_status status, bool is_permanent,
                           const char *message)
{
    nxl_wait *wait = hold->wait;
    /* A permanent error on the first request is reported at once. Later it counts as an outage. */
    bool is_fatal =
        status != NXL_UNAVAILABLE || (is_permanent && wait->phase == NXL_WAIT_FIRST_REQUEST);
    wait->phase = NXL_WAIT_RETRYING;
    /* Only separate acquires show which name an error belongs to. */
    if (wait->group && (is_fatal || is_permanent))
        fall_back_from_group(hold);
    else if (is_fatal || nxl_hold_get_context(hold)->now >= wait->deadline)
        fail_wait(hold, status, message);
    else
        schedule_acquire(hold, RETRY_INTERVAL);
}

static void handle_grant(nxl_hold *hold, const nxl_operation *operation)
{
    const nxl_result *result = &operation->result;
    uint64_t fence = hold->policy.attached_to_ticket
                         ? strtoull(hold->owner_id + NXL_FENCE_OFFSET, nullptr, 10)
                         : result->fence;
    int64_t lease_ms = nxl_min(operation->lock.duration_ms, hold->policy.lease_ms);
    nxl_owner_id_set_fence(hold->owner_id, fence);
    hold->wait->may_have_server_state = true;
    if (nxl_lease_init(hold, operation->routing.sent_at, lease_ms)) {
        nxl_wait_accept_grant(hold, fence, result->reserved_fence_count, false);
        return;
    }
    nxl_error message;
    nxl_fail(&message, NXL_UNAVAILABLE,
             "%s granted \"%s\" too slowly: the reply took %lld ms, and lease_ms is %lld",
             operation->context->server.text, nxl_hold_escape_name(hold).text,
             (long long)((operation->context->now - operation->routing.sent_at) / NXL_MS),
             (long long)lease_ms);
    handle_failure(hold, NXL_UNAVAILABLE, false, message.text);
}

/* Derives a pseudo-random delay below POLL_INTERVAL from the last three digits of the nonce. */
static nxl_time get_jitter(const nxl_hold *hold)
{
    const char *digits = hold->owner_id + NXL_NONCE_OFFSET + NXL_NONCE_LENGTH - 3;
    return strtol(digits, nullptr, 16) * POLL_INTERVAL / 0x1000;
}

/* Concurrent callers can split the vote of a quorum. If each reported the lock as busy, none would
 * do the work. */
static bool should_retry_split_vote(const nxl_hold *hold, const nxl_operation *operation)
{
    constexpr unsigned MAX_SPLIT_VOTE_COUNT = 16;
    const nxl_result *result = &operation->result;
    return result->is_vote_split && result->status == NXL_BUSY && !result->has_foreign_holder &&
           !(operation->lock.flags & NXL_LOCK_ENQUEUE) &&
           hold->wait->split_vote_count < MAX_SPLIT_VOTE_COUNT;
}

static void handle_busy(nxl_hold *hold, const nxl_operation *operation)
{
    nxl_wait *wait = hold->wait;
    const nxl_result *result = &operation->result;
    unsigned flags = operation->lock.flags;
    if (wait->group && !result->queue_score) {
        wait->may_have_server_state |= flags & NXL_LOCK_RETRY || result->effect != NXL_NOT_APPLIED;
        fall_back_from_group(hold);
        return;
    }
    if (wait->group)
        wait->group->was_queued = true;
    wait->phase = NXL_WAIT_RETRYING;
    wait->may_have_server_state = result->queue_score != 0;
    wait->queue_score = result->queue_score;
    wait->is_subscribed = flags & NXL_LOCK_SUBSCRIBED;
    wait->is_reply_outdated |= nxl_foreign_record_result(hold, result);
    if (should_retry_split_vote(hold, operation)) {
        /* The jitter must exceed the duration of a vote, although the deadline has passed. */
        nxl_time now = operation->context->now;
        nxl_time scale = 1 + 4 * (now - operation->routing.sent_at) / POLL_INTERVAL;
        wait->split_vote_count++;
        nxl_hold_set_timer(hold, now + NXL_MS + get_jitter(hold) * scale);
    } else if (!(flags & NXL_LOCK_ENQUEUE) || result->status == NXL_DONE) {
        nxl_error message;
        nxl_describe_busy(hold, result, &message);
        hold->completion->remaining_ms =
            result->remaining_time == NXL_NEVER ? NXL_FOREVER : result->remaining_time / NXL_MS;
        fail_wait(hold, result->status, message.text);
    } else if (is_on_quorum(hold)) {
        /* Without jitter, callers that have split the vote would split it again. */
        schedule_acquire(hold, NXL_MS + get_jitter(hold));
    } else if (wait->is_reply_outdated || wait->is_subscribed != result->is_subscribed) {
        send_acquire(hold);
    } else {
        /* The expiry of a record causes no notification. */
        bool will_be_notified = wait->is_subscribed && !result->lacks_subscription &&
                                (!result->needs_polling || flags & NXL_LOCK_KEY_IS_TRACKED);
        nxl_time interval = will_be_notified ? HEARTBEAT_INTERVAL : POLL_INTERVAL;
        schedule_acquire(hold, nxl_min(interval, result->remaining_time) + NXL_MS);
    }
}

static void on_acquire_result(nxl_operation *operation)
{
    nxl_hold *hold = operation->owner;
    const nxl_result *result = &operation->result;
    assert(hold->state == NXL_HOLD_WAITING && hold->operation == operation);
    hold->operation = nullptr;
    hold->wait->last_request_at = nxl_max(hold->wait->last_request_at, operation->routing.sent_at);
    if (result->epoch_id)
        hold->epoch_id = result->epoch_id;
    nxl_error message;
    switch (result->status) {
    case NXL_OK:
        handle_grant(hold, operation);
        break;
    case NXL_BUSY:
    case NXL_DONE:
        handle_busy(hold, operation);
        break;
    case NXL_CONFLICT:
        nxl_describe_conflict(hold, result->text, &message);
        fail_wait(hold, NXL_CONFLICT, message.text);
        break;
    case NXL_LOST:
        nxl_describe_lost_ticket(hold, result->is_revoked, &message);
        fail_wait(hold, NXL_LOST, message.text);
        break;
    default:
        hold->wait->may_have_server_state |= result->effect != NXL_NOT_APPLIED;
        hold->completion->remaining_ms = result->remaining_time / NXL_MS;
        handle_failure(hold, result->status, result->is_permanent_failure,
                       nxl_operation_get_message(operation));
    }
}

static unsigned get_acquire_flags(const nxl_hold *hold, bool should_enqueue)
{
    const nxl_hold_policy *policy = &hold->policy;
    const nxl_wait_group *group = hold->wait->group;
    /* A ticket has no renewal to repair the servers that lag, and is released by its exact id. */
    bool needs_repair = policy->is_ticket && !policy->attached_to_ticket && is_on_quorum(hold);
    nxl_time restart_wait = nxl_hold_get_context(hold)->url->restart_wait;
    int64_t unattended_ms = nxl_max(nxl_max((int64_t)policy->window_ms, policy->min_hold_ms),
                                    policy->is_ticket && !policy->is_step ? policy->lease_ms : 0);
    return (policy->is_ticket ? NXL_LOCK_TICKET : 0) |
           (restart_wait && unattended_ms * NXL_MS > restart_wait ? NXL_LOCK_DURABLE : 0) |
           (should_enqueue ? NXL_LOCK_ENQUEUE : 0) |
           (hold->wait->may_have_server_state ? NXL_LOCK_RETRY : 0) |
           (policy->set_missing_ttl ? NXL_LOCK_SET_MISSING_TTL : 0) |
           (nxl_handoff_should_reserve_fences(hold) ? NXL_LOCK_RESERVE_FENCES : 0) |
           (group ? NXL_LOCK_GROUP : 0) | (group && group->spans_slots ? NXL_LOCK_SPANS_SLOTS : 0) |
           (needs_repair ? NXL_LOCK_REPAIR : 0) | nxl_foreign_get_flags(hold);
}

/* The last attempt, at the deadline, is made separately too, so that NXL_BUSY has a name. */
static bool must_leave_group(const nxl_hold *hold)
{
    const nxl_wait *wait = hold->wait;
    return wait->group &&
           (wait->group->needs_fallback || nxl_hold_get_context(hold)->now >= wait->deadline);
}

/* Must precede the acquire, since the notification uses another connection and can overtake the
 * reply. If this allocation fails, the next acquire finds the grant. */
static void register_for_notification(nxl_hold *hold)
{
    if (!hold->wait->hh.tbl)
        HASH_ADD_KEYPTR(hh, hold->entry->table->waits, hold->owner_id + NXL_NONCE_OFFSET,
                        NXL_NONCE_LENGTH, hold->wait);
}

static nxl_lock_request *submit_acquire(nxl_hold *hold)
{
    const nxl_wait_group *group = hold->wait->group;
    if (group)
        return nxl_hold_submit_group(hold, group->names, group->names_length, on_acquire_result);
    nxl_lock_action action =
        hold->policy.attached_to_ticket ? NXL_ACTION_EXTEND : NXL_ACTION_ACQUIRE;
    return nxl_hold_submit(hold, action, on_acquire_result);
}

static void send_acquire(nxl_hold *hold)
{
    if (hold->wait->group && hold != nxl_wait_group_get_leader(hold->wait->group))
        return;
    if (must_leave_group(hold)) {
        /* The timer does that, so that callers can rely on the hold still existing. */
        nxl_hold_set_timer(hold, nxl_hold_get_context(hold)->now);
        return;
    }
    nxl_lock_table *table = hold->entry->table;
    nxl_wait *wait = hold->wait;
    nxl_time now = table->context->now;
    bool should_enqueue = now < wait->deadline;
    /* The next local waiter enqueues first, or later arrivals could be served ahead of it. */
    if (!should_enqueue && wait->is_local)
        nxl_wait_advance_local_queue(hold->entry);
    /* On a quorum, the rollback of the previous attempt may still arrive, so the nonce changes. */
    bool has_nonce = wait->phase == NXL_WAIT_UNSENT || !is_on_quorum(hold) ||
                     nxl_context_generate_nonce(table->context, hold->owner_id + NXL_NONCE_OFFSET);
    if (wait->phase == NXL_WAIT_UNSENT)
        wait->phase = NXL_WAIT_FIRST_REQUEST;
    wait->is_reply_outdated = false;
    nxl_hold_set_timer(hold, NXL_NEVER);
    if (should_enqueue && !is_on_quorum(hold))
        register_for_notification(hold);

    nxl_lock_request *request = has_nonce ? submit_acquire(hold) : nullptr;
    if (!request) {
        /* The timer fails the wait, so that callers can rely on the hold still existing. */
        wait->phase = NXL_WAIT_OUT_OF_MEMORY;
        nxl_hold_set_timer(hold, now);
        return;
    }
    request->duration_ms = nxl_max(nxl_lease_get_request_ms(hold), hold->policy.min_hold_ms);
    request->queue_score = wait->queue_score;
    request->waited_us = now - wait->started_at;
    request->flags = get_acquire_flags(hold, should_enqueue);
}

static void on_timer(nxl_timer *timer)
{
    nxl_hold *hold = NXL_CONTAINER_OF(timer, nxl_hold, timer);
    /* An idle record whose refill is still in flight would make the last attempt fail as busy. */
    nxl_hold *idle_hold = nxl_handoff_get_idle_hold(hold->entry);
    if (idle_hold && nxl_hold_get_context(hold)->now >= hold->wait->deadline)
        nxl_hold_end_retention(idle_hold);
    if (hold->wait->phase == NXL_WAIT_OUT_OF_MEMORY)
        fail_wait(hold, NXL_NO_RESOURCES, "out of memory");
    else if (must_leave_group(hold))
        fall_back_from_group(hold);
    else
        send_acquire(hold);
}

void nxl_wait_retry(nxl_hold *hold)
{
    if (hold->operation)
        hold->wait->is_reply_outdated = true;
    else
        send_acquire(hold);
}

void nxl_wait_advance_local_queue(nxl_lock_entry *entry)
{
    nxl_hold *waiter = entry->table->is_interrupted ? nullptr : nxl_handoff_get_next_waiter(entry);
    if (!waiter || waiter->wait->phase != NXL_WAIT_UNSENT)
        return;
    const nxl_hold *holder = nxl_handoff_get_current_holder(entry);
    nxl_time window_end = nxl_max(nxl_handoff_get_window_end(holder, waiter),
                                  nxl_handoff_get_refill_deadline(holder, waiter));
    if (entry->table->context->now < window_end)
        nxl_hold_set_timer(waiter, nxl_min(window_end, waiter->wait->deadline));
    else
        send_acquire(waiter);
}

/* The caller must then finish `holder`. */
static void transfer_record(nxl_hold *holder, nxl_hold *waiter)
{
    waiter->lease = holder->lease;
    waiter->epoch_id = holder->epoch_id;
    memcpy(waiter->owner_id, holder->owner_id, NXL_MODE_OFFSET);
    enter_held(waiter, holder->fence + holder->fence_gap + 1,
               holder->held.reserved_fence_count - 1U);
    nxl_lease_take_renewal(waiter, holder);
    if (holder->held.retention != NXL_RETENTION_OFF) {
        nxl_hold_set_retention(waiter, holder->held.retention);
        nxl_hold_set_retention(holder, NXL_RETENTION_OFF);
        waiter->refill_threshold = holder->refill_threshold;
        if (!waiter->operation && waiter->held.reserved_fence_count < waiter->refill_threshold)
            nxl_lease_renew(waiter);
    }
    nxl_wait_advance_local_queue(waiter->entry);
}

bool nxl_wait_try_local_handoff(nxl_hold *holder)
{
    nxl_lock_entry *entry = holder->entry;
    nxl_time now = entry->table->context->now;
    nxl_hold *waiter = nxl_handoff_get_next_waiter(entry);
    if (!waiter)
        return false;
    if (now >= nxl_handoff_get_window_end(holder, waiter)) {
        /* Sent before the release, or a later arrival from another client would be served first. */
        if (waiter->wait->phase == NXL_WAIT_UNSENT &&
            now >= nxl_handoff_get_refill_deadline(holder, waiter))
            send_acquire(waiter);
        return false;
    }
    transfer_record(holder, waiter);
    if (entry->local_waiters && waiter->held.reserved_fence_count &&
        (uint32_t)now - entry->last_handoff_at < PREWAKE_THRESHOLD_US)
        nxl_completion_prewake_waiter(entry->local_waiters->completion);
    entry->last_handoff_at = (uint32_t)now;
    return true;
}

/* Hands off the record of an idle hold to `hold`, which is on no list yet, and returns true.
 * Otherwise releases that record ahead of the acquire, unless `hold` can await its refill. */
static bool try_take_idle_record(nxl_hold *hold)
{
    nxl_lock_entry *entry = hold->entry;
    nxl_time now = entry->table->context->now;
    nxl_hold *holder = nxl_handoff_get_idle_hold(entry);
    if (!holder || entry->local_waiters)
        return false;
    if (now < nxl_handoff_get_window_end(holder, hold)) {
        DL_APPEND(entry->remote_waiters, hold);
        transfer_record(holder, hold);
        nxl_hold_finish(holder);
        return true;
    }
    if (!nxl_handoff_is_eligible(hold) || now >= nxl_handoff_get_refill_deadline(holder, hold)) {
        hold->wait->reserves_fences = hold->policy.retain_ms != 0;
        nxl_hold_end_retention(holder);
    }
    return false;
}

bool nxl_wait_start(nxl_lock_entry *entry, const nxl_acquire_parameters *parameters,
                    nxl_time started_at, nxl_time deadline, nxl_hold_reference *reference,
                    nxl_completion *completion)
{
    nxl_context *context = entry->table->context;
    char nonce[NXL_NONCE_LENGTH];
    nxl_wait *wait = nxl_context_generate_nonce(context, nonce) ? malloc(sizeof *wait) : nullptr;
    nxl_hold *hold =
        wait ? nxl_hold_create(entry, parameters->owner_id, &parameters->policy, on_timer)
             : nullptr;
    if (!hold) {
        free(wait);
        return false;
    }
    if (!hold->policy.attached_to_ticket)
        memcpy(hold->owner_id + NXL_NONCE_OFFSET, nonce, sizeof nonce);
    if (hold->policy.is_step) {
        char digits[2 * sizeof hold->step_id + 1] = {};
        memcpy(digits, nonce, sizeof digits - 1);
        hold->step_id = (uint32_t)strtoul(digits, nullptr, 16) | 1;
    }
    *wait = (nxl_wait){
        .hold = hold, .group = parameters->group, .started_at = started_at, .deadline = deadline};
    hold->wait = wait;
    hold->completion = completion;
    nxl_hold_add_reference(hold, reference);
    nxl_owner_index_add(hold);
    context->outstanding_count++;

    if (context->retained_count && try_take_idle_record(hold))
        return true;
    if (wait->group) {
        DL_APPEND(entry->remote_waiters, hold);
        nxl_wait_group_add_member(wait->group, hold);
        register_for_notification(hold);
        send_acquire(wait->group->members[0]);
        return true;
    }
    wait->is_local = nxl_handoff_is_eligible(hold);
    if (!wait->is_local) {
        DL_APPEND(entry->remote_waiters, hold);
        send_acquire(hold);
        return true;
    }
    DL_APPEND(entry->local_waiters, hold);
    if (entry->local_waiters == hold)
        nxl_wait_advance_local_queue(entry);
    else
        nxl_hold_set_timer(hold, deadline);
    return true;
}
