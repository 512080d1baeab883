#include "workload.h"

#include "history.h"
#include "support/locks.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

/* A lock name is the number group * GROUP_SIZE + index. Lock kinds that would conflict on one name
 * use separate groups. */
typedef enum name_group {
    GROUP_LOCK,
    GROUP_SEMAPHORE,
    GROUP_ONCE,
    GROUP_CACHED,
    GROUP_UNCONTENDED
} name_group;

constexpr int GROUP_SIZE = 100'000'000;
constexpr int FAST_NAME_COUNT = 48;
constexpr int SLOW_NAME_COUNT = 2;
constexpr int PERMIT_COUNT = 2;
constexpr size_t MAX_NAME_COUNT = 3;
constexpr int SLOW_POLL_INTERVAL_MS = 20;

typedef struct name_text {
    char text[16];
} name_text;

typedef struct iteration_state {
    worker_thread *thread;
    int32_t names[MAX_NAME_COUNT];
    size_t name_count;
    int64_t requested_us;
    int64_t wait_ms;
    nxl_options options;
    nxl_lock *lock;
    history_entry *entries[MAX_NAME_COUNT];
    bool is_complete;
} iteration_state;

/* Returns a number in [0, bound). */
static int random_below(worker_thread *thread, int bound)
{
    return rand_r(&thread->seed) % bound;
}

static int get_validity_ms(const worker_thread *thread)
{
    return (int)nxl_client_trust_ms(thread->client, 0);
}

static name_text format_name(int32_t name)
{
    name_text result;
    snprintf(result.text, sizeof result.text, "%" PRId32, name);
    return result;
}

/* Appends a random name. Low indexes are more likely, so contention varies between names. */
static name_text pick_name(iteration_state *state, name_group group)
{
    require(state->name_count < MAX_NAME_COUNT);
    worker_thread *thread = state->thread;
    int index =
        group == GROUP_UNCONTENDED ? random_below(thread, GROUP_SIZE)
        : thread->is_slow
            ? random_below(thread, SLOW_NAME_COUNT)
            : SLOW_NAME_COUNT + random_below(thread, 1 + random_below(thread, FAST_NAME_COUNT));
    state->names[state->name_count++] = (int)group * GROUP_SIZE + index;
    return format_name(state->names[state->name_count - 1]);
}

/* Returns true for NXL_OK. A status that no fault can cause aborts the worker. */
static bool is_success(nxl_status status)
{
    if (status == NXL_DENIED || status == NXL_INVALID || status == NXL_CONFLICT ||
        status == NXL_NO_RESOURCES)
        fail_with("%s: %s", nxl_status_name(status), nxl_last_error());
    return status == NXL_OK;
}

static void record_grant(iteration_state *state, char mode)
{
    for (size_t i = 0; i < state->name_count; i++) {
        history_entry fields = {.requested_us = state->requested_us, .name = state->names[i]};
        fields.permits = (int16_t)state->options.permits;
        fields.fence = state->name_count > 1
                           ? nxl_fence_of(state->lock, format_name(fields.name).text)
                           : nxl_fence(state->lock);
        state->entries[i] = history_add_entry(&fields, mode, state->lock);
    }
}

static bool update_expiries(iteration_state *state)
{
    bool held = true;
    for (size_t i = 0; i < state->name_count; i++)
        held &= history_update_expiry(state->entries[i], state->lock);
    return held;
}

static void hold_for_random_duration(iteration_state *state)
{
    worker_thread *thread = state->thread;
    int max_duration_ms = get_validity_ms(thread) * 3 / 2;
    int64_t duration_ms = thread->is_slow
                              ? random_below(thread, 1 + random_below(thread, max_duration_ms))
                              : random_below(thread, 16) == 0;
    int64_t end_ms = now_ms() + duration_ms;
    while (update_expiries(state) && now_ms() < end_ms && !*thread->stop_requested)
        sleep_ms(thread->is_slow ? SLOW_POLL_INTERVAL_MS : 1);
}

/* Increments the fenced counter even if the lock was lost, as a suspended holder would. */
static void hold_and_increment_counter(iteration_state *state)
{
    nxl_client *counter_client = state->thread->counter_client;
    history_entry *entry = state->entries[0];
    name_text key = format_name(entry->name);
    const nxl_value *old_value = nullptr;
    bool has_read =
        is_success(nxl_fenced_get(counter_client, key.text, entry->fence, nullptr, &old_value));
    int64_t count = 1 + (old_value ? strtoll(old_value->data, nullptr, 10) : 0);
    nxl_value_free(old_value);
    hold_for_random_duration(state);
    if (!has_read)
        return;
    char text[24];
    int length = snprintf(text, sizeof text, "%" PRId64, count);
    entry->written_value = WRITE_UNKNOWN;
    nxl_status status =
        nxl_fenced_set(counter_client, key.text, entry->fence, text, (size_t)length, nullptr);
    if (is_success(status) || status == NXL_LOST)
        entry->written_value = status == NXL_OK ? count : WRITE_REJECTED;
}

/* Holds the lock and records it, up to the release. Returns false if it was not acquired. */
static bool hold_lock(iteration_state *state, nxl_status status)
{
    if (!is_success(status) || !state->lock)
        return false;
    bool is_exclusive = !state->options.shared && !state->options.permits;
    record_grant(state, (char)(is_exclusive ? 'x' : state->options.shared ? 's' : 'p'));
    if (is_exclusive && state->names[0] < GROUP_SIZE &&
        (state->thread->is_slow || !random_below(state->thread, 8)))
        hold_and_increment_counter(state);
    else
        hold_for_random_duration(state);
    for (size_t i = 0; i < state->name_count; i++)
        history_end_hold(state->entries[i]);
    return true;
}

static void release_held_lock(iteration_state *state)
{
    is_success(random_below(state->thread, 4) ? nxl_release(state->lock)
                                              : nxl_release_nowait(state->lock));
}

static nxl_status acquire_random_name(iteration_state *state, name_group group)
{
    return nxl_acquire(state->thread->client, pick_name(state, group).text, state->wait_ms,
                       &state->options, &state->lock);
}

/* ---- Workloads ---- */

static void run_basic_lock(iteration_state *state)
{
    if (hold_lock(state, acquire_random_name(state, GROUP_LOCK)))
        release_held_lock(state);
}

static void run_uncontended_lock(iteration_state *state)
{
    if (hold_lock(state, acquire_random_name(state, state->thread->is_slow ? GROUP_LOCK
                                                                           : GROUP_UNCONTENDED)))
        release_held_lock(state);
}

static void run_shared_lock(iteration_state *state)
{
    state->options.shared = true;
    run_basic_lock(state);
}

static void run_lock_with_options(iteration_state *state)
{
    worker_thread *thread = state->thread;
    state->options.no_renewal = !random_below(thread, 3);
    state->options.strict_order = !random_below(thread, 3);
    state->options.max_hold_ms = state->options.no_renewal ? 0 : 4000 * random_below(thread, 2);
    state->options.min_hold_ms = 2 * random_below(thread, 2);
    state->options.grace_ms = get_validity_ms(thread) / 10 * (int64_t)random_below(thread, 2);
    run_basic_lock(state);
}

static void run_semaphore(iteration_state *state)
{
    state->options.permits = PERMIT_COUNT;
    if (hold_lock(state, acquire_random_name(state, GROUP_SEMAPHORE)))
        release_held_lock(state);
}

static void run_reentrant_lock(iteration_state *state)
{
    state->options.reentrant = true;
    if (!is_success(acquire_random_name(state, GROUP_LOCK)))
        return;
    nxl_lock *outer = state->lock;
    nxl_status status = nxl_acquire(state->thread->client, format_name(state->names[0]).text, 0,
                                    &state->options, &state->lock);
    if (status == NXL_OK)
        require(nxl_fence(state->lock) == nxl_fence(outer));
    else if (!*state->thread->stop_requested)
        assert_status(status, NXL_LOST);
    is_success(nxl_release(outer));
    if (hold_lock(state, status))
        release_held_lock(state);
}

static void run_downgrade(iteration_state *state)
{
    if (!hold_lock(state, acquire_random_name(state, GROUP_LOCK)))
        return;
    record_grant(state, 'd');
    is_success(nxl_downgrade(state->lock));
    hold_for_random_duration(state);
    history_end_hold(state->entries[0]);
    release_held_lock(state);
}

static void run_multi_lock(iteration_state *state)
{
    name_text texts[MAX_NAME_COUNT];
    const char *names[MAX_NAME_COUNT];
    for (size_t attempt = 0; attempt < MAX_NAME_COUNT; attempt++) {
        size_t last = state->name_count;
        texts[last] = pick_name(state, GROUP_LOCK);
        names[last] = texts[last].text;
        for (size_t i = 0; i < last; i++)
            if (state->names[i] == state->names[last])
                state->name_count = last;
    }
    nxl_client *client = state->thread->client;
    if (hold_lock(state, nxl_acquire_all(client, names, state->name_count, state->wait_ms, nullptr,
                                         &state->lock)))
        release_held_lock(state);
}

static void run_ticket(iteration_state *state)
{
    nxl_client *client = state->thread->client;
    name_text name = pick_name(state, GROUP_LOCK);
    char id[NXL_ID_SIZE];
    if (!is_success(nxl_ticket_acquire(client, name.text, state->wait_ms, NXL_LEASE_DEFAULT_MS,
                                       nullptr, id)))
        return;
    if (hold_lock(state, nxl_ticket_hold(client, name.text, id, nullptr, &state->lock)))
        release_held_lock(state);
    is_success(nxl_ticket_release(client, name.text, id));
}

static void run_once(iteration_state *state)
{
    if (hold_lock(state, nxl_once_begin(state->thread->client, pick_name(state, GROUP_ONCE).text,
                                        100, nullptr, &state->lock)))
        is_success(nxl_once_commit(state->lock));
}

static void run_cached(iteration_state *state)
{
    const nxl_value *value = nullptr;
    if (hold_lock(state, nxl_cached_get(state->thread->client, pick_name(state, GROUP_CACHED).text,
                                        state->wait_ms, nullptr, &value, &state->lock)))
        is_success(nxl_cached_put(state->lock, "value", sizeof "value", 20, nullptr));
    nxl_value_free(value);
}

static void on_acquired(nxl_status status, nxl_lock *lock, void *user_data)
{
    iteration_state *state = user_data;
    require(!state->is_complete && is_success(status) == (lock != nullptr));
    state->is_complete = true;
    state->lock = lock;
}

static void run_async_lock(iteration_state *state)
{
    nxl_client *client = state->thread->client;
    nxl_request *request = nullptr;
    if (!is_success(nxl_acquire_async(client, pick_name(state, GROUP_LOCK).text, state->wait_ms,
                                      nullptr, on_acquired, state, &request)))
        return;
    if (!random_below(state->thread, 4))
        nxl_cancel(request);
    struct pollfd descriptor = {.fd = nxl_client_fd(client), .events = POLLIN};
    while (!state->is_complete && poll(&descriptor, 1, -1) >= 0)
        nxl_client_dispatch(client);
    if (hold_lock(state, NXL_OK))
        release_held_lock(state);
}

void run_iteration(worker_thread *thread)
{
    /* A quorum supports neither semaphores nor cached values, which are the last three. */
    static void (*const WORKLOADS[])(iteration_state *) = {
        run_basic_lock,
        run_basic_lock,
        run_basic_lock,
        run_uncontended_lock,
        run_uncontended_lock,
        run_shared_lock,
        run_shared_lock,
        run_lock_with_options,
        run_reentrant_lock,
        run_downgrade,
        run_multi_lock,
        run_ticket,
        run_once,
        run_semaphore,
        run_semaphore,
        run_cached,
    };
    static const int64_t WAIT_TIMES_MS[] = {0, 5, 20, 50};
    iteration_state state = {
        .thread = thread, .requested_us = now_us(), .options = NXL_OPTIONS_INIT};
    state.wait_ms = thread->is_slow ? random_below(thread, 20000)
                                    : WAIT_TIMES_MS[random_below(thread, COUNT_OF(WAIT_TIMES_MS))];
    if (thread->is_async)
        run_async_lock(&state);
    else
        WORKLOADS[random_below(thread, (int)COUNT_OF(WORKLOADS) - (thread->is_quorum ? 3 : 0))](
            &state);
}
