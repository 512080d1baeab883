/* Concurrent reads of one cached value by many threads in several processes. */
#include "recipes.h"

#include <stdio.h>
#include <string.h>

constexpr int PROCESS_COUNT = 4;
constexpr int THREAD_COUNT = 16;

typedef struct shared_state {
    char url[200];
    int failing_load_count; /* this many loads fail before one succeeds */
    atomic_bool loader_may_finish;
    atomic_int active_loader_count, load_count, success_count, aborted_count;
} shared_state;

/* Shared by the threads of one process. */
typedef struct process_context {
    shared_state *state;
    nxl_client *client;
} process_context;

static bool load_when_allowed(nxl_draft *draft, const nxl_lock *lock, void *argument)
{
    shared_state *state = argument;
    require(state->active_loader_count++ == 0);
    bool should_fail = state->load_count++ < state->failing_load_count;
    wait_until(state->loader_may_finish);
    state->active_loader_count--;
    return !should_fail && load_text(draft, lock, "loaded");
}

static void *get_cached_value(void *argument)
{
    const process_context *context = argument;
    const nxl_value *value = nullptr;
    nxl_status status = nxl_cached(context->client, "x", NXL_FOREVER, HOUR_MS, nullptr,
                                   load_when_allowed, context->state, &value);
    if (status == NXL_ABORTED) {
        context->state->aborted_count++;
    } else {
        assert_ok(status);
        assert_value_and_free(value, "loaded");
        context->state->success_count++;
    }
    return nullptr;
}

static void run_reader_threads(void *shared)
{
    shared_state *state = shared;
    run_on_threads(THREAD_COUNT, get_cached_value,
                   &(process_context){state, client_open(state->url)});
}

static shared_state *create_shared_state(const test_server *server)
{
    shared_state *state = allocate_shared(sizeof *state);
    snprintf(state->url, sizeof state->url, "%s", server_get_url(server, ""));
    return state;
}

/* Runs the readers to completion and checks the counters. `initial_loader`, if not null, is killed
 * once all readers are waiting for it. */
static void run_reader_processes(test_server *server, shared_state *state,
                                 test_process *initial_loader)
{
    test_process *workers[PROCESS_COUNT];
    for (int i = 0; i < PROCESS_COUNT; i++)
        workers[i] = worker_start(run_reader_threads, state);
    /* Each process has one queue entry, regardless of its thread count. */
    wait_until(server_count_waiters(server, "x") == PROCESS_COUNT);
    if (initial_loader)
        process_kill(initial_loader);
    state->loader_may_finish = true;
    for (int i = 0; i < PROCESS_COUNT; i++)
        worker_join(workers[i]);
    assert_int_equal(state->load_count, state->failing_load_count + 1);
    assert_int_equal(state->aborted_count, state->failing_load_count);
    assert_int_equal(state->success_count,
                     PROCESS_COUNT * THREAD_COUNT - state->failing_load_count);
    wait_until(server_count_leftover_keys(server) == 2);
}

static void test_one_caller_loads_value_for_all_callers()
{
    test_server *server = server_start();
    run_reader_processes(server, create_shared_state(server), nullptr);
}

static void test_one_waiter_takes_over_after_each_failed_loader()
{
    test_server *server = server_start();
    shared_state *state = create_shared_state(server);
    state->failing_load_count = 2 * THREAD_COUNT;
    run_reader_processes(server, state, nullptr);
}

static void hold_loader_lock_forever(void *shared)
{
    const shared_state *state = shared;
    acquire_loader_lock(client_open(state->url), "x",
                        CACHED_OPTIONS(.lock = OPTIONS(.lease_ms = 2000)));
    for (;;)
        sleep_ms(TEST_TIMEOUT_MS);
}

static void test_one_waiter_takes_over_after_loader_is_killed()
{
    test_server *server = server_start();
    shared_state *state = create_shared_state(server);
    test_process *initial_loader = worker_start(hold_loader_lock_forever, state);
    wait_until(server_query_integer(server, "EXISTS lock:x"));
    run_reader_processes(server, state, initial_loader);
}

typedef struct token_state {
    nxl_client *clients[2];
    atomic_uint next_iteration;
    atomic_int issued_count, active_loader_count;
} token_state;

static bool issue_token(nxl_draft *draft, [[maybe_unused]] const nxl_lock *lock, void *argument)
{
    token_state *state = argument;
    require(state->active_loader_count++ == 0);
    int token = ++state->issued_count;
    state->active_loader_count--;
    return nxl_draft_set(draft, &token, sizeof token) == NXL_OK;
}

static void *get_and_invalidate_tokens(void *argument)
{
    token_state *state = argument;
    for (int last_invalidated = 0; last_invalidated < 100;) {
        unsigned iteration = state->next_iteration++;
        nxl_client *client = state->clients[iteration % 2];
        const nxl_value *value = nullptr;
        nxl_status status = nxl_cached(client, "x", iteration % 3 ? NXL_FOREVER : iteration % 5,
                                       HOUR_MS, nullptr, issue_token, state, &value);
        if (status == NXL_BUSY)
            continue;
        assert_ok(status);
        int token = 0;
        memcpy(&token, value->data, sizeof token);
        nxl_value_free(value);
        require(token > last_invalidated);
        last_invalidated = token;
        assert_ok(
            nxl_cached_invalidate(state->clients[iteration / 2 % 2], "x", &token, sizeof token));
    }
    return nullptr;
}

static void test_invalidated_token_is_never_returned_again()
{
    test_server *server = server_start();
    token_state *state = allocate_for_test(sizeof *state);
    for (size_t i = 0; i < COUNT_OF(state->clients); i++)
        state->clients[i] = client_open(server_get_url(server, ""));
    run_on_threads(THREAD_COUNT, get_and_invalidate_tokens, state);
    assert_no_leftover_keys(server);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_one_caller_loads_value_for_all_callers),
        TEST(test_one_waiter_takes_over_after_each_failed_loader),
        TEST(test_one_waiter_takes_over_after_loader_is_killed),
        TEST(test_invalidated_token_is_never_returned_again),
    };
    return run_all_tests(tests);
}
