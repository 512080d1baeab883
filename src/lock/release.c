#include "lock/release.h"

#include "lock/messages.h"
#include "util/list.h"

#include <assert.h>

constexpr nxl_time RETRY_INTERVAL = 100 * NXL_MS;

static void finish_release(nxl_hold *hold)
{
    nxl_lock_table *table = hold->entry->table;
    assert(table->releasing_count > 0);
    nxl_hold_finish(hold);
    if (--table->releasing_count == 0 && table->close_completion) {
        nxl_completion_succeed(table->context, table->close_completion);
        table->close_completion = nullptr;
    }
}

static void handle_failure(nxl_hold *hold, nxl_status status, const char *message)
{
    nxl_context *context = nxl_hold_get_context(hold);
    nxl_completion_fail_with_message(context, nxl_hold_detach_completion(hold), status, message);
    hold->releasing.flags |= NXL_LOCK_RETRY;
    if (context->is_closing || status == NXL_DENIED ||
        context->now >= hold->releasing.retry_until) {
        hold->entry->table->has_failed_release = true;
        finish_release(hold);
    } else {
        nxl_hold_set_timer(hold, context->now + RETRY_INTERVAL);
    }
}

static void on_release_result(nxl_operation *operation)
{
    nxl_hold *hold = operation->owner;
    nxl_context *context = operation->context;
    const nxl_result *result = &operation->result;
    assert(hold->state == NXL_HOLD_RELEASING && hold->operation == operation);
    hold->operation = nullptr;
    if (result->status != NXL_OK && result->status != NXL_LOST) {
        handle_failure(hold, result->status, nxl_operation_get_message(operation));
        return;
    }
    nxl_completion *completion = nxl_hold_detach_completion(hold);
    if (result->status == NXL_OK || nxl_operation_is_idempotent_release(operation)) {
        nxl_completion_succeed(context, completion);
    } else if (completion) {
        nxl_error message;
        if (hold->policy.attached_to_ticket) {
            nxl_describe_lost_ticket(hold, result->is_revoked, &message);
        } else {
            nxl_describe_loss(hold, result->is_revoked ? NXL_LOSS_BROKEN : NXL_LOSS_GONE, &message);
            context->counters.lost++;
        }
        nxl_completion_fail_with_message(context, completion, NXL_LOST, message.text);
    } else if (hold->releasing.kind == NXL_RELEASE_COMMIT) {
        hold->entry->table->has_failed_release = true;
    }
    finish_release(hold);
}

/* The window starts at the commit call, even if only a late retry reaches the server. */
static void set_commit_arguments(const nxl_hold *hold, nxl_lock_request *request)
{
    nxl_time now = nxl_hold_get_context(hold)->now;
    request->flags |= NXL_LOCK_COMMIT;
    request->duration_ms = nxl_max((hold->releasing.retry_until - now) / NXL_MS, 0);
    if (hold->policy.is_tick) {
        request->flags |= NXL_LOCK_TICK;
        request->duration_ms = (int64_t)hold->policy.window_ms;
        request->held_us = now - hold->lease.granted_at;
    }
}

/* Returns false if out of memory. */
static bool send_release(nxl_hold *hold)
{
    nxl_lock_request *request = nxl_hold_submit(hold, NXL_ACTION_RELEASE, on_release_result);
    if (!request)
        return false;
    request->flags =
        hold->releasing.flags | (hold->policy.attached_to_ticket ? NXL_LOCK_TICKET : 0);
    if (hold->policy.retain_ms)
        request->flags |= NXL_LOCK_RETAIN;
    request->queue_score = hold->releasing.queue_score;
    nxl_time min_hold_remaining = hold->lease.granted_at + hold->policy.min_hold_ms * NXL_MS -
                                  nxl_hold_get_context(hold)->now;
    if (hold->releasing.kind == NXL_RELEASE_COMMIT)
        set_commit_arguments(hold, request);
    else if (hold->releasing.kind == NXL_RELEASE_NORMAL && min_hold_remaining > 0)
        request->duration_ms = min_hold_remaining / NXL_MS + 1;
    return true;
}

static void on_timer(nxl_timer *timer)
{
    nxl_hold *hold = NXL_CONTAINER_OF(timer, nxl_hold, timer);
    if (!send_release(hold))
        handle_failure(hold, NXL_NO_RESOURCES, "out of memory");
}

static void enter_releasing(nxl_hold *hold, nxl_release_kind kind, unsigned flags,
                            int64_t queue_score)
{
    const nxl_hold_policy *policy = &hold->policy;
    nxl_time now = nxl_hold_get_context(hold)->now;
    int64_t retry_ms = kind == NXL_RELEASE_COMMIT ? (int64_t)policy->window_ms
                                                  : nxl_max(policy->lease_ms, policy->min_hold_ms);
    nxl_hold_set_state(hold, NXL_HOLD_RELEASING, on_timer);
    hold->entry->table->releasing_count++;
    hold->releasing = (typeof(hold->releasing)){.queue_score = queue_score,
                                                .retry_until = now + retry_ms * NXL_MS,
                                                .flags = flags,
                                                .kind = kind};
    nxl_hold_set_timer(hold, send_release(hold) ? NXL_NEVER : now);
}

void nxl_release_start(nxl_hold *hold, nxl_release_kind kind, nxl_completion *completion)
{
    assert(hold->state == NXL_HOLD_HELD && !hold->completion);
    nxl_hold_abandon_operation(hold);
    hold->completion = completion;
    bool may_differ = hold->held.is_downgrading || nxl_hold_is_relabeled(hold);
    enter_releasing(hold, kind, may_differ ? NXL_LOCK_MATCH_BY_NONCE : 0, 0);
}

void nxl_release_start_rollback(nxl_hold *hold, int64_t queue_score, bool is_group_member)
{
    enter_releasing(hold, NXL_RELEASE_ROLLBACK,
                    NXL_LOCK_MATCH_BY_NONCE | NXL_LOCK_DEQUEUE |
                        (is_group_member ? NXL_LOCK_GROUP : 0),
                    queue_score);
}

void nxl_release_ticket(nxl_lock_table *table, const char *name, const char *owner_id,
                        nxl_completion *completion)
{
    /* With lease_ms 0 there is no retry: the caller has the id, and can retry itself. */
    const nxl_hold_policy policy = {.attached_to_ticket = true};
    nxl_lock_entry *entry = nxl_lock_table_get_entry(table, name);
    nxl_hold *hold = entry ? nxl_hold_create(entry, owner_id, &policy, on_timer) : nullptr;
    if (!hold) {
        nxl_completion_fail_out_of_memory(table->context, completion);
        if (entry)
            nxl_lock_entry_free_if_empty(entry);
        return;
    }
    DL_PREPEND(entry->holders, hold);
    hold->completion = completion;
    enter_releasing(hold, NXL_RELEASE_ROLLBACK, 0, 0);
}
