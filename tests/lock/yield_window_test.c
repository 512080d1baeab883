/* Yield windows (the `openings` URL option): a contended lock periodically stays free so that
 * foreign clients that poll can acquire it. The queue order is preserved. */
#include "support/support.h"

#include <stdio.h>

constexpr int POLL_INTERVAL_MS = 250;
constexpr int GRANT_WINDOW_MS = 700;
constexpr int CONTENDER_COUNT = 3;

typedef struct contender_group {
    char url[200];
    nxl_options options;
    exclusion_checker checker;
    atomic_bool should_stop;
    int process_count;
    test_process *workers[CONTENDER_COUNT];
} contender_group;

typedef struct thread_context {
    contender_group *group;
    nxl_client *client;
} thread_context;

static void *run_contender_thread(void *argument)
{
    const thread_context *context = argument;
    contender_group *group = context->group;
    thread_slot *slot = checker_allocate_slot(&group->checker);
    while (!group->should_stop)
        checker_hold_lock(&group->checker, slot, context->client, "job", &group->options, 20000);
    return nullptr;
}

static void run_contender_process(void *argument)
{
    contender_group *group = argument;
    thread_context context = {group, client_open(group->url)};
    pthread_t threads[CONTENDER_COUNT];
    int count = CONTENDER_COUNT / group->process_count;
    for (int i = 0; i < count; i++)
        require(pthread_create(&threads[i], nullptr, run_contender_thread, &context) == 0);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], nullptr);
}

static contender_group *start_contenders(const char *url, const nxl_options *options,
                                         int process_count)
{
    contender_group *group = allocate_shared(sizeof *group);
    group->process_count = process_count;
    snprintf(group->url, sizeof group->url, "%s", url);
    group->options = *options;
    for (int i = 0; i < group->process_count; i++)
        group->workers[i] = worker_start(run_contender_process, group);
    return group;
}

static void wait_for_progress(contender_group *group)
{
    long initial_entry_count = group->checker.entry_count;
    wait_until(group->checker.entry_count > initial_entry_count + 10);
}

/* Asserts that a polling client and the contenders both acquire the lock repeatedly, and never at
 * the same time. Then joins the contenders. */
static void assert_poller_alternates_with(test_server *server, contender_group *group)
{
    for (int iteration = 0; iteration < 3; iteration++) {
        wait_for_progress(group);
        int64_t deadline_ms = now_ms() + TEST_TIMEOUT_MS;
        while (!server_query_string(server, "SET lock:job poller NX PX 600000")) {
            assert_true(now_ms() < deadline_ms);
            sleep_ms(POLL_INTERVAL_MS);
        }
        long initial_entry_count = group->checker.entry_count;
        assert_remains_true(30, group->checker.entry_count == initial_entry_count);
        server_execute(server, "DEL lock:job");
    }
    group->should_stop = true;
    for (int i = 0; i < group->process_count; i++)
        worker_join(group->workers[i]);
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_detected_polling_client_is_not_starved()
{
    test_server *server = server_start();
    server_execute(server, "SET lock:job poller PX 600000");
    contender_group *group =
        start_contenders(server_get_url(server, ""), OPTIONS(), CONTENDER_COUNT);
    wait_until(server_count_waiters(server, "job") == CONTENDER_COUNT);
    server_execute(server, "DEL lock:job");
    assert_poller_alternates_with(server, group);
}

static void test_openings_option_yields_between_local_handoffs()
{
    test_server *server = server_start();
    assert_poller_alternates_with(
        server, start_contenders(server_get_url(server, "openings=true"), OPTIONS(), 1));
}

static void test_overlapping_readers_yield()
{
    test_server *server = server_start();
    assert_poller_alternates_with(server,
                                  start_contenders(server_get_url(server, "openings"),
                                                   OPTIONS(.shared = true), CONTENDER_COUNT));
}

static void test_long_reader_does_not_block_other_readers()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, "openings"));
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.shared = true));
    for (int64_t deadline_ms = now_ms() + 2LL * GRANT_WINDOW_MS; now_ms() < deadline_ms;
         sleep_ms(20))
        assert_ok(try_acquire_and_release_within(client, "job", TEST_TIMEOUT_MS,
                                                 OPTIONS(.shared = true)));
    assert_ok(nxl_release(lock));
    assert_int_equal(server_count_leftover_keys(server), 0);
}

/* Queues `count` waiters behind an nxlock holder, and releases the lock after the grant window. If
 * yield windows are active, that release starts one. */
static void enqueue_waiters_and_release(test_server *server, nxl_client *client,
                                        test_waiter **waiters, int count)
{
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    for (int i = 0; i < count; i++) {
        waiters[i] = waiter_start(client, "job", NXL_FOREVER, OPTIONS(.strict_order = true));
        wait_until(server_count_waiters(server, "job") == i + 1);
    }
    sleep_ms(GRANT_WINDOW_MS);
    assert_ok(nxl_release(lock));
}

static void test_yield_window_exceeds_poll_interval_and_preserves_order()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, "openings"));
    test_waiter *waiters[4];
    int64_t start_us = now_us();
    enqueue_waiters_and_release(server, client, waiters, COUNT_OF(waiters));
    assert_status(try_acquire_and_release(client, "job", nullptr), NXL_BUSY);

    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        assert_ok(nxl_release(waiter_await_lock(waiters[i])));
    assert_true(waiters[0]->done_us - start_us > (GRANT_WINDOW_MS + POLL_INTERVAL_MS) * 1000LL);
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_foreign_client_is_remembered_after_queue_empties()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    server_execute(server, "SET lock:job poller");
    assert_status(try_acquire_and_release(client, "job", nullptr), NXL_BUSY);
    server_execute(server, "DEL lock:job");

    test_waiter *waiter = nullptr;
    int64_t start_us = now_us();
    enqueue_waiters_and_release(server, client, &waiter, 1);
    assert_ok(nxl_release(waiter_await_lock(waiter)));
    assert_true(waiter->done_us - start_us > (GRANT_WINDOW_MS + POLL_INTERVAL_MS) * 1000LL);
}

static void test_handoff_is_immediate_without_foreign_client()
{
    test_server *server = server_start();
    test_waiter *waiter = nullptr;
    enqueue_waiters_and_release(server, client_open(server_get_url(server, "")), &waiter, 1);
    assert_null(server_query_string(server, "SET lock:job poller NX"));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_detected_polling_client_is_not_starved),
        TEST(test_openings_option_yields_between_local_handoffs),
        TEST(test_overlapping_readers_yield),
        TEST(test_long_reader_does_not_block_other_readers),
        TEST(test_yield_window_exceeds_poll_interval_and_preserves_order),
        TEST(test_foreign_client_is_remembered_after_queue_empties),
        TEST(test_handoff_is_immediate_without_foreign_client),
    };
    return run_all_tests(tests);
}
