#include "lock/single_flight.h"

#include "engine/command_submission.h"
#include "lock/acquire.h"
#include "lock/reference.h"
#include "protocol/value_commands.h"
#include "util/list.h"

/* The shared lock is released as soon as it is granted. If its holder crashes first, the next
 * loader waits this long. */
constexpr uint32_t SHARED_LEASE_MS = 1000;

constexpr int64_t MAX_BACKOFF_MS = 1000;

constexpr nxl_time READ_RETRY_INTERVAL = 50 * NXL_MS;

typedef enum flight_state : uint8_t {
    FIRST_READ,
    READ,
    TRY_LOCK,
    WAIT_SHARED,
    WAIT_EXCLUSIVE
} flight_state;

/* One step is always pending, so a flight is freed only by the completion of a step. A read that
 * waits for its retry is a pending step too. */
struct nxl_single_flight {
    UT_hash_handle hh;
    nxl_single_flight_table *table;
    nxl_single_flight **index; /* the hash table that contains it, or nullptr */
    nxl_cache_waiter *waiters;
    nxl_cache_waiter *stale_waiters; /* the subset that accepts a stale value */
    nxl_timer_heap deadlines; /* of a refill's waiters; fired only by a step that times out */
    const nxl_value *value;   /* from the latest read, or nullptr */

    flight_state state;
    nxl_completion completion;
    nxl_command command;
    const nxl_operation *read_operation; /* while a read is submitted */
    nxl_timer retry_timer;
    bool is_retry_pending; /* It is in table->retries. */
    nxl_single_flight *retry_prev, *retry_next;
    nxl_hold_reference reference;
    nxl_cache_waiter *loader; /* whose parameters the lock has; nullptr once that waiter has left */
    nxl_time deadline;        /* of the wait for the lock */
    bool was_wait_cancelled;  /* The waiters changed, so the step must be repeated. */
    char name[];
};

static nxl_context *get_context(const nxl_single_flight *flight)
{
    return flight->table->lock_table->context;
}

static nxl_single_flight *find_flight(nxl_single_flight *index, const char *name)
{
    nxl_single_flight *flight = nullptr;
    HASH_FIND_STR(index, name, flight);
    return flight;
}

static void remove_from_index(nxl_single_flight *flight)
{
    if (flight->index)
        HASH_DELETE(hh, *flight->index, flight);
    flight->index = nullptr;
}

/* If out of memory the flight stays unindexed, and only the lock coordinates it with others. */
static void add_to_index(nxl_single_flight *flight, nxl_single_flight **index)
{
    HASH_ADD_STR(*index, name, flight);
    flight->index = flight->hh.tbl ? index : nullptr;
}

static void add_waiter(nxl_single_flight *flight, nxl_cache_waiter *waiter)
{
    waiter->flight = flight;
    DL_APPEND(flight->waiters, waiter);
    if (waiter->stale_ms)
        DL_APPEND2(flight->stale_waiters, waiter, stale_prev, stale_next);
}

/* Returns the waiter's completion. */
static nxl_completion *remove_waiter(nxl_single_flight *flight, nxl_cache_waiter *waiter)
{
    DL_DELETE(flight->waiters, waiter);
    if (waiter->stale_ms)
        DL_DELETE2(flight->stale_waiters, waiter, stale_prev, stale_next);
    nxl_timer_destroy(&flight->deadlines, &waiter->deadline_timer);
    waiter->flight = nullptr;
    if (flight->loader == waiter)
        flight->loader = nullptr;
    return waiter->completion;
}

/* Gives flight->value, if there is one, to each waiter that accepts it. */
static void deliver_value(nxl_single_flight *flight)
{
    const nxl_value *value = flight->value;
    if (!value)
        return;
    for (nxl_cache_waiter *waiter;
         (waiter = value->stale ? flight->stale_waiters : flight->waiters);) {
        waiter->value = nxl_value_retain(value);
        nxl_completion_succeed(get_context(flight), remove_waiter(flight, waiter));
    }
}

/* Gives the waiter the failure of the last step. */
static void fail_waiter(nxl_single_flight *flight, nxl_cache_waiter *waiter)
{
    waiter->completion->remaining_ms = flight->completion.remaining_ms;
    nxl_completion_fail_with_message(get_context(flight), remove_waiter(flight, waiter),
                                     flight->completion.status,
                                     nxl_completion_get_message(&flight->completion));
}

static void fail_all_waiters(nxl_single_flight *flight)
{
    while (flight->waiters)
        fail_waiter(flight, flight->waiters);
}

static void on_waiter_deadline(nxl_timer *timer)
{
    nxl_cache_waiter *waiter = NXL_CONTAINER_OF(timer, nxl_cache_waiter, deadline_timer);
    fail_waiter(waiter->flight, waiter);
}

/* If out of memory, the waiter fails. */
static void track_deadline(nxl_single_flight *flight, nxl_cache_waiter *waiter)
{
    if (nxl_timer_init(&flight->deadlines, &waiter->deadline_timer, on_waiter_deadline))
        nxl_timer_set(&flight->deadlines, &waiter->deadline_timer, waiter->deadline);
    else
        nxl_completion_fail_out_of_memory(get_context(flight), remove_waiter(flight, waiter));
}

static nxl_time get_earliest_deadline(const nxl_single_flight *flight)
{
    return nxl_timer_heap_get_next_deadline(&flight->deadlines);
}

static void destroy_flight(nxl_single_flight *flight)
{
    remove_from_index(flight);
    nxl_reference_roll_back(&flight->reference);
    nxl_completion_clear_result(&flight->completion);
    nxl_value_free(flight->value);
    nxl_timer_heap_free(&flight->deadlines);
    nxl_timer_destroy(&get_context(flight)->timers, &flight->retry_timer);
    free(flight);
}

/* Acquires with the earliest waiter deadline, so that NXL_BUSY comes from a server reply and not
 * from a local timeout. */
static void acquire_lock(nxl_single_flight *flight)
{
    nxl_context *context = get_context(flight);
    const nxl_acquire_parameters *parameters = flight->waiters->parameters;
    char shared_id[NXL_ID_SIZE];
    nxl_acquire_parameters shared = {.policy.lease_ms = SHARED_LEASE_MS, .owner_id = shared_id};
    if (flight->state == WAIT_SHARED) {
        nxl_owner_id_format(shared_id, NXL_MODE_SHARED, 0, &context->origin, nullptr);
        parameters = &shared;
    } else {
        flight->loader = flight->waiters;
    }
    flight->deadline = flight->state == TRY_LOCK ? context->now : get_earliest_deadline(flight);
    nxl_hold_acquire(flight->table->lock_table, flight->name, parameters, context->now,
                     flight->deadline, &flight->reference, &flight->completion);
}

static void start_step(nxl_single_flight *flight, flight_state state)
{
    if (!flight->waiters) {
        destroy_flight(flight);
        return;
    }
    nxl_context *context = get_context(flight);
    flight->state = state;
    flight->was_wait_cancelled = false;
    nxl_completion_reset(&flight->completion, 1);
    if (state == FIRST_READ || state == READ) {
        flight->command = nxl_build_cache_read_command(&context->keyspace, flight->name);
        flight->read_operation = nxl_submit_command(context, &flight->command, &flight->completion);
    } else {
        nxl_reference_roll_back(&flight->reference);
        acquire_lock(flight);
    }
}

static bool is_waiting_for_lock(const nxl_single_flight *flight)
{
    return flight->state == WAIT_SHARED || flight->state == WAIT_EXCLUSIVE;
}

/* The step completes with its result or as cancelled, and is then repeated. */
static void cancel_wait(nxl_single_flight *flight)
{
    flight->was_wait_cancelled = true;
    nxl_reference_roll_back(&flight->reference);
}

static void join_refill(nxl_single_flight *flight)
{
    nxl_single_flight *refill = find_flight(flight->table->refills, flight->name);
    if (!refill) {
        nxl_cache_waiter *waiter = nullptr;
        nxl_cache_waiter *next = nullptr;
        DL_FOREACH_SAFE (flight->waiters, waiter, next)
            track_deadline(flight, waiter);
        add_to_index(flight, &flight->table->refills);
        start_step(flight, TRY_LOCK);
        return;
    }
    if (is_waiting_for_lock(refill))
        deliver_value(flight);
    while (flight->waiters) {
        nxl_cache_waiter *waiter = flight->waiters;
        remove_waiter(flight, waiter);
        add_waiter(refill, waiter);
        track_deadline(refill, waiter);
    }
    if (is_waiting_for_lock(refill) && get_earliest_deadline(refill) < refill->deadline)
        cancel_wait(refill);
    const nxl_value *older_value = refill->value;
    refill->value = flight->value;
    flight->value = older_value;
    destroy_flight(flight);
}

static void handle_miss(nxl_single_flight *flight)
{
    nxl_cache_waiter *loader = flight->loader;
    nxl_error message;
    if (flight->state == FIRST_READ) {
        join_refill(flight);
    } else if (flight->reference.hold && loader &&
               nxl_reference_get_loss(&flight->reference, &message) == NXL_LOSS_NONE) {
        if (flight->value)
            nxl_reference_set_backoff(&flight->reference,
                                      (uint16_t)nxl_min(loader->stale_ms, MAX_BACKOFF_MS));
        nxl_reference_move(&loader->reference, &flight->reference);
        nxl_completion_succeed(get_context(flight), remove_waiter(flight, loader));
        deliver_value(flight);
        start_step(flight, WAIT_SHARED);
    } else {
        deliver_value(flight);
        start_step(flight, WAIT_EXCLUSIVE);
    }
}

/* Takes ownership of `reply`. Returns nullptr if it has no value, or if out of memory. */
static const nxl_value *extract_value(nxl_reply *reply)
{
    const nxl_reply *string = nxl_reply_get_element(reply, 1);
    bool is_stale = !nxl_reply_get_text(nxl_reply_get_element(reply, 0));
    if (nxl_reply_get_text(string))
        return nxl_value_wrap_reply(reply, string, is_stale);
    nxl_reply_free(reply);
    return nullptr;
}

static void retry_read(nxl_single_flight *flight)
{
    nxl_timer_set(&get_context(flight)->timers, &flight->retry_timer, NXL_NEVER);
    flight->is_retry_pending = false;
    DL_DELETE2(flight->table->retries, flight, retry_prev, retry_next);
    start_step(flight, flight->state);
}

static void on_retry_timer(nxl_timer *timer)
{
    retry_read(NXL_CONTAINER_OF(timer, nxl_single_flight, retry_timer));
}

/* A read is repeated through an outage for the waiters whose deadline has not passed. The lock is
 * released meanwhile, and requested again after a miss. */
static void handle_read_failure(nxl_single_flight *flight)
{
    nxl_context *context = get_context(flight);
    bool can_retry =
        flight->completion.status == NXL_UNAVAILABLE && !flight->command.is_permanent_failure;
    bool is_interrupted = flight->table->lock_table->is_interrupted;
    nxl_time retry_at = context->now + READ_RETRY_INTERVAL;
    nxl_cache_waiter *waiter = nullptr;
    nxl_cache_waiter *next = nullptr;
    DL_FOREACH_SAFE (flight->waiters, waiter, next) {
        if (!can_retry || context->now >= waiter->deadline)
            fail_waiter(flight, waiter);
        else if (is_interrupted)
            nxl_completion_fail(context, remove_waiter(flight, waiter), NXL_CANCELLED,
                                "the wait was cancelled: the client was interrupted or closed");
        else
            retry_at = nxl_min(retry_at, waiter->deadline);
    }
    if (!flight->waiters) {
        destroy_flight(flight);
        return;
    }
    nxl_reference_roll_back(&flight->reference);
    flight->is_retry_pending = true;
    DL_APPEND2(flight->table->retries, flight, retry_prev, retry_next);
    nxl_timer_set(&context->timers, &flight->retry_timer, retry_at);
}

static void handle_read_result(nxl_single_flight *flight)
{
    if (flight->state == FIRST_READ)
        remove_from_index(flight);
    flight->read_operation = nullptr;
    nxl_value_free(flight->value);
    flight->value = extract_value(flight->command.reply);
    if (flight->completion.status != NXL_OK) {
        handle_read_failure(flight);
    } else if (flight->value && !flight->value->stale) {
        deliver_value(flight);
        destroy_flight(flight);
    } else {
        handle_miss(flight);
    }
}

static void handle_acquire_failure(nxl_single_flight *flight)
{
    nxl_time now = get_context(flight)->now;
    nxl_status status = flight->completion.status;
    /* A wait that fails before its deadline has met an error that waiting does not resolve. */
    bool is_timeout = (status == NXL_BUSY || status == NXL_UNAVAILABLE) && now >= flight->deadline;
    if (is_timeout) {
        deliver_value(flight);
        while (nxl_timer_heap_fire_next(&flight->deadlines, now))
            continue;
    } else {
        fail_all_waiters(flight);
    }
    start_step(flight, flight->state == TRY_LOCK ? WAIT_SHARED : flight->state);
}

static void on_step_complete(nxl_completion *completion)
{
    nxl_single_flight *flight = NXL_CONTAINER_OF(completion, nxl_single_flight, completion);
    if (flight->state == FIRST_READ || flight->state == READ) {
        handle_read_result(flight);
    } else if (flight->was_wait_cancelled) {
        start_step(flight, flight->state);
    } else if (completion->status != NXL_OK) {
        handle_acquire_failure(flight);
    } else {
        if (flight->state == WAIT_SHARED)
            nxl_reference_roll_back(&flight->reference);
        start_step(flight, READ);
    }
}

void nxl_single_flight_join(nxl_single_flight_table *table, const char *name, int64_t wait_ms,
                            nxl_cache_waiter *waiter)
{
    nxl_context *context = table->lock_table->context;
    waiter->deadline = nxl_add_ms(context->now, wait_ms);
    nxl_single_flight *flight = find_flight(table->first_reads, name);
    if (flight && flight->completion.pending_count && !flight->read_operation->routing.sent_at) {
        add_waiter(flight, waiter);
        return;
    }
    if (flight)
        remove_from_index(flight);

    size_t name_size = strlen(name) + 1;
    flight = malloc(sizeof *flight + name_size);
    if (flight)
        *flight = (nxl_single_flight){.table = table, .completion.on_complete = on_step_complete};
    if (!flight || !nxl_timer_init(&context->timers, &flight->retry_timer, on_retry_timer)) {
        free(flight);
        nxl_completion_fail_out_of_memory(context, waiter->completion);
        return;
    }
    memcpy(flight->name, name, name_size);
    add_to_index(flight, &table->first_reads);
    add_waiter(flight, waiter);
    start_step(flight, FIRST_READ);
}

void nxl_single_flight_cancel(nxl_cache_waiter *waiter)
{
    nxl_single_flight *flight = waiter->flight;
    nxl_reference_roll_back(&waiter->reference);
    nxl_value_free(waiter->value);
    waiter->value = nullptr;
    if (!flight)
        return;
    nxl_completion_fail(get_context(flight), remove_waiter(flight, waiter), NXL_CANCELLED,
                        "the call was cancelled");
    if (!flight->waiters && is_waiting_for_lock(flight))
        cancel_wait(flight);
    else if (!flight->waiters && flight->is_retry_pending)
        retry_read(flight);
}

void nxl_single_flight_close(nxl_single_flight_table *table)
{
    nxl_single_flight *flight = nullptr;
    nxl_single_flight *next = nullptr;
    DL_FOREACH_SAFE2 (table->retries, flight, next, retry_next)
        retry_read(flight);
}
