#include "topology/quorum/vote.h"

#include "util/list.h"
#include "util/text.h"

#include <stdlib.h>

/* Once a majority has replied without agreeing, the other servers get this long plus the time that
 * the majority took. So a frozen server costs no timeout, and a slightly slower one still counts.
 */
constexpr nxl_time STRAGGLER_TIMEOUT = 20 * NXL_MS;

/* How much slower than the previous request an acquire may be, and still have its proposal taken.
 */
constexpr nxl_time PROPOSAL_MARGIN = 2 * NXL_MS;

/* Longer than lock.lua allows a proposal to be ahead, so that the servers' clocks catch up. */
constexpr nxl_time PROPOSAL_SUSPENSION = 100 * NXL_MS;

constexpr size_t RUN_ID_LENGTH = 40;

typedef struct vote_round {
    nxl_context *context;
    nxl_quorum_state *quorum;
    nxl_operation *operation; /* nullptr once it has completed or moved to the second round */
    nxl_timer straggler_timer;
    nxl_time started_at;
    bool is_second_round;
    bool has_timed_out;

    nxl_operation *copies[NXL_SERVERS_MAX]; /* those without a result yet */
    size_t pending_count;                   /* The round is freed when this reaches 0. */
    size_t confirmed_count;
    size_t rejected_count;
    size_t same_holder_count; /* rejections that name the holder in `rejection` */
    size_t denied_count;
    uint64_t proposal;
    bool has_other_fence; /* A server has granted with a fence other than `proposal`. */
    uint64_t highest_fence;
    uint64_t fences[NXL_SERVERS_MAX]; /* by server; 0 if it has not granted */
    unsigned reserved_fence_count;
    nxl_time delay_ends[NXL_SERVERS_MAX]; /* restart delays of the confirming servers, ascending */
    nxl_result rejection;                 /* the most significant one */
    nxl_result failure;                   /* the most significant one */
} vote_round;

static void start_round(nxl_quorum_state *quorum, nxl_operation *operation,
                        const vote_round *first_round);

static size_t get_server_count(const vote_round *round)
{
    return round->context->url->server_count;
}

static size_t get_majority(const vote_round *round)
{
    return get_server_count(round) / 2 + 1;
}

static bool is_acquire(const nxl_operation *operation)
{
    return nxl_operation_has_action(operation, NXL_ACTION_ACQUIRE);
}

/* An acquire that is resent after the decision, for example after NOSCRIPT, would follow its own
 * second round or rollback and leave an orphaned record. Other late copies are still useful. */
static void abandon_late_acquires(vote_round *round)
{
    for (size_t i = 0; i < get_server_count(round); i++) {
        if (round->copies[i] && is_acquire(round->copies[i])) {
            nxl_operation_abandon(round->copies[i]);
            round->copies[i] = nullptr;
            round->pending_count--;
        }
    }
}

static void free_round_if_finished(vote_round *round)
{
    if (round->operation)
        return;
    abandon_late_acquires(round);
    if (round->pending_count)
        return;
    nxl_timer_destroy(&round->context->timers, &round->straggler_timer);
    free(round->rejection.text);
    free(round->failure.text);
    free(round);
}

/* `request` is nullptr for NXL_OPERATION_CONNECT. */
static nxl_operation *submit_copy(nxl_context *context, const nxl_lock_request *request,
                                  size_t server_index, nxl_result_callback on_result, void *owner)
{
    nxl_operation *copy =
        request ? nxl_operation_create_for_lock(context, request, on_result, owner)
                : nxl_operation_create(context, NXL_OPERATION_CONNECT, on_result, owner);
    if (copy) {
        copy->routing.member = (uint8_t)(server_index + 1);
        nxl_operation_submit(copy);
    }
    return copy;
}

/* Returns a request with only the key and the owner id of `original`. */
static nxl_lock_request derive_request(const nxl_lock_request *original, nxl_lock_action action)
{
    return (nxl_lock_request){.action = action,
                              .slot = original->slot,
                              .key = original->key,
                              .owner_id = original->owner_id,
                              .key_length = original->key_length,
                              .owner_id_length = original->owner_id_length};
}

static void ignore_result([[maybe_unused]] nxl_operation *operation)
{
}

/* On each connection the release follows the acquire, even if that has no reply yet. */
static void roll_back_acquire(const vote_round *round, const nxl_operation *operation)
{
    nxl_lock_request release = derive_request(&operation->lock, NXL_ACTION_RELEASE);
    release.flags = NXL_LOCK_MATCH_BY_NONCE;
    for (size_t i = 0; i < get_server_count(round); i++)
        submit_copy(round->context, &release, i, ignore_result, round->context);
}

static nxl_operation *detach_operation(vote_round *round)
{
    nxl_operation *operation = round->operation;
    round->operation = nullptr;
    nxl_timer_set(&round->context->timers, &round->straggler_timer, NXL_NEVER);
    return operation;
}

/* Adopts the highest fence of the first round. Returns false if a second round is needed. */
static bool adopt_fence(const vote_round *round, nxl_operation *operation)
{
    uint64_t fence = round->highest_fence;
    operation->result.fence = fence;
    operation->result.reserved_fence_count = round->reserved_fence_count;
    nxl_owner_id_set_fence(operation->lock.owner_id, fence);
    if (fence > round->proposal)
        round->quorum->fence_offset = (int64_t)fence - round->started_at + PROPOSAL_MARGIN;
    else if (fence < round->proposal)
        round->quorum->suspend_proposals_until = round->context->now + PROPOSAL_SUSPENSION;
    return !round->has_other_fence && !(operation->lock.flags & NXL_LOCK_REPAIR);
}

static void finish_with_success(vote_round *round)
{
    nxl_operation *operation = detach_operation(round);
    if (is_acquire(operation) && !round->is_second_round && !adopt_fence(round, operation)) {
        start_round(round->quorum, operation, round);
        return;
    }
    operation->result.effect = NXL_APPLIED;
    if (operation->type == NXL_OPERATION_CONNECT)
        operation->result.remaining_time =
            nxl_max(round->delay_ends[get_majority(round) - 1] - round->context->now, 0);
    nxl_operation_complete(operation);
}

/* Moves one server's result to the operation. */
static void finish_with_result(vote_round *round, nxl_result *result)
{
    nxl_operation *operation = detach_operation(round);
    operation->result = *result;
    result->text = nullptr;
    operation->result.effect = is_acquire(operation) ? NXL_NOT_APPLIED : NXL_MAYBE_APPLIED;
    if (is_acquire(operation) && (round->confirmed_count || round->pending_count ||
                                  round->failure.status || round->is_second_round))
        roll_back_acquire(round, operation);
    nxl_operation_complete(operation);
}

static void finish_without_majority(vote_round *round)
{
    nxl_result *failure = &round->failure;
    size_t server_count = get_server_count(round);
    bool is_denied = round->denied_count > server_count - get_majority(round);
    const char *cause = failure->text ? failure->text : "out of memory";
    nxl_error error;
    nxl_fail(&error, NXL_UNAVAILABLE,
             "quorum not reached: %zu of %zu servers confirmed (%zu required), %zu rejected, %zu "
             "did not reply%s%s",
             round->confirmed_count, server_count, get_majority(round), round->rejected_count,
             server_count - round->confirmed_count - round->rejected_count,
             failure->status ? ": " : "", failure->status ? cause : "");
    free(failure->text);
    failure->text = strdup(error.text);
    failure->status = is_denied ? NXL_DENIED : NXL_UNAVAILABLE;
    failure->is_permanent_failure = is_denied;
    finish_with_result(round, failure);
}

static void finish_unconfirmed(vote_round *round)
{
    bool has_majority_replied =
        round->confirmed_count + round->rejected_count >= get_majority(round);
    bool is_rejected = round->rejected_count > get_server_count(round) - get_majority(round);
    if (is_acquire(round->operation))
        is_rejected = !round->is_second_round && (has_majority_replied || is_rejected);
    round->rejection.is_vote_split = round->same_holder_count < get_majority(round);
    if (is_rejected)
        finish_with_result(round, &round->rejection);
    else if (nxl_operation_has_action(round->operation, NXL_ACTION_RELEASE) && has_majority_replied)
        finish_with_success(round); /* The record is absent from a majority. */
    else
        finish_without_majority(round);
}

static void evaluate_round(vote_round *round)
{
    size_t majority = get_majority(round);
    size_t reply_count = round->confirmed_count + round->rejected_count;
    bool can_wait = round->pending_count && !round->has_timed_out;
    bool can_succeed = round->confirmed_count + round->pending_count >= majority;
    /* Opening waits for stragglers too: one may be a duplicate, or have no restart delay. */
    bool awaits_all = round->operation->type == NXL_OPERATION_CONNECT && can_wait;
    if (!round->operation->owner) {
        /* The hold that abandons an acquire rolls it back. */
        nxl_operation_fail(detach_operation(round), NXL_CANCELLED, "abandoned");
    } else if (round->failure.status == NXL_INVALID) {
        finish_with_result(round, &round->failure);
    } else if (round->rejection.is_revoked && !is_acquire(round->operation)) {
        finish_with_result(round, &round->rejection);
    } else if (round->confirmed_count >= majority && !awaits_all) {
        finish_with_success(round);
    } else if (reply_count >= majority && can_wait && can_succeed) {
        nxl_time now = round->context->now;
        /* A majority has granted before a second round, so the straggler is usually one of it. */
        if (!round->is_second_round)
            nxl_timer_set_if_earlier(&round->context->timers, &round->straggler_timer,
                                     now + STRAGGLER_TIMEOUT + (now - round->started_at));
    } else if (!can_wait || reply_count + round->pending_count < majority ||
               (reply_count >= majority && !can_succeed)) {
        finish_unconfirmed(round);
    }
}

static void on_straggler_timer(nxl_timer *timer)
{
    vote_round *round = NXL_CONTAINER_OF(timer, vote_round, straggler_timer);
    round->has_timed_out = true;
    evaluate_round(round);
    free_round_if_finished(round);
}

static void move_result(nxl_result *target, nxl_result *source)
{
    free(target->text);
    *target = *source;
    source->text = nullptr;
}

static void count_confirmation(vote_round *round, const nxl_result *result)
{
    nxl_time delay_end = round->context->now + result->remaining_time;
    size_t i = round->confirmed_count++;
    for (; i > 0 && round->delay_ends[i - 1] > delay_end; i--)
        round->delay_ends[i] = round->delay_ends[i - 1];
    round->delay_ends[i] = delay_end;
    if (round->confirmed_count == 1 || result->reserved_fence_count < round->reserved_fence_count)
        round->reserved_fence_count = result->reserved_fence_count;
    if (result->fence > round->highest_fence)
        round->highest_fence = result->fence;
    round->has_other_fence |= result->fence != round->proposal;
}

static bool has_holder_with_nonce(const nxl_result *result, const char *owner_id)
{
    const char *holder = result->status == NXL_BUSY ? result->text : nullptr;
    return holder && strlen(holder) > NXL_MODE_OFFSET && owner_id &&
           strlen(owner_id) > NXL_MODE_OFFSET &&
           memcmp(holder + NXL_NONCE_OFFSET, owner_id + NXL_NONCE_OFFSET, NXL_NONCE_LENGTH) == 0;
}

/* One server under two addresses would have two votes. If it hides its run_id, it is still detected
 * when it reports that the holder of an exclusive lock has the nonce of the request itself. */
static bool is_duplicate_server(const vote_round *round, const nxl_operation *copy)
{
    size_t index = copy->routing.member - 1U;
    const char *run_id = round->quorum->run_ids[index];
    for (size_t i = 0; *run_id && i < get_server_count(round); i++)
        if (i != index && strncmp(run_id, round->quorum->run_ids[i], RUN_ID_LENGTH) == 0)
            return true;
    return has_holder_with_nonce(&copy->result, copy->lock.owner_id);
}

static void count_result(vote_round *round, nxl_operation *copy)
{
    nxl_result *result = &copy->result;
    bool is_rejection = result->status == NXL_BUSY || result->status == NXL_CONFLICT ||
                        result->status == NXL_LOST || result->status == NXL_DONE;
    if (is_duplicate_server(round, copy)) {
        nxl_error error;
        nxl_fail(&error, NXL_INVALID, "the same server is named twice in the quorum, once as %s",
                 nxl_address_format(&round->context->url->servers[copy->routing.member - 1]).text);
        move_result(&round->failure,
                    &(nxl_result){.status = NXL_INVALID, .text = strdup(error.text)});
    } else if (result->status == NXL_OK || nxl_operation_is_idempotent_release(copy)) {
        round->fences[copy->routing.member - 1] = result->fence;
        count_confirmation(round, result);
    } else if (is_rejection) {
        round->same_holder_count +=
            !round->rejected_count || has_holder_with_nonce(result, round->rejection.text);
        if (!round->rejected_count++ || result->is_revoked || result->status == NXL_CONFLICT ||
            result->status == NXL_DONE)
            move_result(&round->rejection, result);
    } else {
        round->denied_count += result->status == NXL_DENIED;
        if (!round->failure.status || result->status != NXL_UNAVAILABLE || result->remaining_time)
            move_result(&round->failure, result);
    }
}

static void on_copy_result(nxl_operation *copy)
{
    vote_round *round = copy->owner;
    size_t index = copy->routing.member - 1U;
    if (copy->result.epoch_id && copy->result.epoch_id != round->quorum->epoch_ids[index]) {
        /* The first epoch that the client sees has lost none of its holds. */
        round->quorum->epoch_seen_at[index] =
            round->quorum->epoch_ids[index] ? round->context->now : 0;
        round->quorum->epoch_ids[index] = copy->result.epoch_id;
    }
    copy->result.epoch_id = 0;
    round->copies[index] = nullptr;
    round->pending_count--;
    if (round->operation) {
        count_result(round, copy);
        evaluate_round(round);
    }
    free_round_if_finished(round);
}

/* A renewal also repairs servers that lack the record, so that the hold survives the failure of a
 * server that granted it. A repaired server counts from the next vote on. */
static nxl_lock_request build_server_request(const nxl_operation *operation, bool is_second_round)
{
    const nxl_lock_request *original = &operation->lock;
    nxl_lock_request request =
        derive_request(original, is_second_round ? NXL_ACTION_EXTEND : original->action);
    request.duration_ms = original->duration_ms;
    request.argument = is_second_round ? 0 : original->argument;
    if (is_second_round) {
        request.flags = NXL_LOCK_REWRITE | NXL_LOCK_REPAIR |
                        (original->flags & (NXL_LOCK_TICKET | NXL_LOCK_DURABLE)) |
                        (operation->result.reserved_fence_count ? NXL_LOCK_RESERVE_FENCES : 0);
    } else if (original->action == NXL_ACTION_ACQUIRE) {
        request.flags = original->flags & (NXL_LOCK_SET_MISSING_TTL | NXL_LOCK_RESERVE_FENCES |
                                           NXL_LOCK_TICKET | NXL_LOCK_DURABLE);
    } else {
        request.flags = original->flags & ~NXL_LOCK_DEQUEUE;
        request.held_us = original->held_us;
        request.confirmed_at = original->confirmed_at;
        if (original->confirmed_at && !(original->flags & NXL_LOCK_RECOVER))
            request.flags |=
                original->action == NXL_ACTION_RELEASE ? NXL_LOCK_MATCH_BY_NONCE : NXL_LOCK_REPAIR;
    }
    return request;
}

/* Fences are timestamps in microseconds, so they advance at the rate of the client's clock. */
static void propose_fence(vote_round *round)
{
    nxl_quorum_state *quorum = round->quorum;
    nxl_time now = round->started_at;
    bool can_propose = quorum->fence_offset && now >= quorum->suspend_proposals_until;
    quorum->last_proposal =
        can_propose ? nxl_max(now + quorum->fence_offset, quorum->last_proposal + 1) : 0;
    round->proposal = (uint64_t)quorum->last_proposal;
    nxl_owner_id_set_fence(round->operation->lock.owner_id, round->proposal);
}

/* Adds the id that a server stored with `fence` as an earlier id. `ids` is the storage. */
static void add_granted_id(nxl_lock_request *request, uint64_t fence, char ids[2 * NXL_ID_SIZE])
{
    char *granted_id = stpcpy(ids, request->owner_id) + 1;
    request->owner_id_length = (uint16_t)(stpcpy(granted_id, request->owner_id) - ids);
    nxl_owner_id_set_fence(granted_id, fence);
    request->owner_id = ids;
}

/* `first_round` is nullptr unless this is the second round of an acquire. */
static void start_round(nxl_quorum_state *quorum, nxl_operation *operation,
                        const vote_round *first_round)
{
    bool is_second_round = first_round;
    nxl_context *context = operation->context;
    vote_round *round = calloc(1, sizeof *round);
    if (!round || !nxl_timer_init(&context->timers, &round->straggler_timer, on_straggler_timer)) {
        free(round);
        operation->result.effect = is_second_round ? NXL_MAYBE_APPLIED : NXL_NOT_APPLIED;
        nxl_operation_fail(operation, NXL_NO_RESOURCES, "out of memory");
        return;
    }
    round->context = context;
    round->quorum = quorum;
    round->operation = operation;
    round->started_at = context->now;
    round->is_second_round = is_second_round;
    if (is_acquire(operation) && !is_second_round)
        propose_fence(round);
    bool is_lock = operation->type == NXL_OPERATION_LOCK;
    nxl_lock_request request =
        is_lock ? build_server_request(operation, is_second_round) : (nxl_lock_request){};
    for (size_t i = 0; i < get_server_count(round); i++) {
        if (request.confirmed_at)
            request.epoch_id = request.confirmed_at < quorum->epoch_seen_at[i]
                                   ? NXL_UNKNOWN_EARLIER_EPOCH
                                   : quorum->epoch_ids[i];
        nxl_lock_request server_request = request;
        char ids[2 * NXL_ID_SIZE];
        if (is_lock && first_round && first_round->fences[i])
            add_granted_id(&server_request, first_round->fences[i], ids);
        round->copies[i] =
            submit_copy(context, is_lock ? &server_request : nullptr, i, on_copy_result, round);
        if (round->copies[i])
            round->pending_count++;
        else
            round->failure.status = NXL_NO_RESOURCES;
    }
    evaluate_round(round);
    free_round_if_finished(round);
}

/* There is no queue to pause, so waiters align their yield windows to the servers' clocks, which a
 * client can estimate once it has been granted a fence. */
static bool is_in_yield_window(const nxl_quorum_state *quorum, const nxl_operation *operation)
{
    nxl_time server_time = operation->context->now + quorum->fence_offset;
    unsigned flags = operation->lock.flags;
    return flags & NXL_LOCK_ENQUEUE && flags & NXL_LOCK_YIELD_WINDOWS && quorum->fence_offset &&
           server_time % (NXL_GRANT_WINDOW_US + NXL_YIELD_WINDOW_US) >= NXL_GRANT_WINDOW_US;
}

void nxl_vote_start(nxl_quorum_state *quorum, nxl_operation *operation)
{
    /* No copy is sent before now, so a deadline that counts from here is safe. */
    operation->routing.sent_at = operation->context->now;
    if (operation->type == NXL_OPERATION_COMMAND)
        nxl_operation_fail(operation, NXL_INVALID,
                           "this call needs one primary, and a quorum has none");
    else if (is_acquire(operation) && operation->lock.owner_id[NXL_MODE_OFFSET] == NXL_MODE_PERMIT)
        nxl_operation_fail(operation, NXL_INVALID,
                           "a quorum cannot bound a semaphore: more callers than there are permits "
                           "could each win a majority; use one primary");
    else if (operation->type == NXL_OPERATION_LOCK && is_in_yield_window(quorum, operation))
        nxl_operation_fail(operation, NXL_BUSY, "the lock is kept free for other clients");
    else
        start_round(quorum, operation, nullptr);
}
