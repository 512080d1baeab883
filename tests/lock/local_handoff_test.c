/* Local handoff: passing a lock between the threads of one client without a server request. */
#include "async_call.h"
#include "worker_group.h"

/* Starts another acquire from each callback, so that the client's local queue is never empty. */
typedef struct acquire_chain {
    nxl_client *client;
    nxl_options options;
    int started_count, finished_count, max_count;
    uint64_t fence;
} acquire_chain;

static void on_acquired(nxl_status status, nxl_lock *lock, void *user_data);

static void enqueue_acquire(acquire_chain *chain)
{
    chain->started_count++;
    assert_ok(nxl_acquire_async(chain->client, "job", NXL_FOREVER, &chain->options, on_acquired,
                                chain, nullptr));
}

static void on_acquired(nxl_status status, nxl_lock *lock, void *user_data)
{
    acquire_chain *chain = user_data;
    chain->finished_count++;
    if (status != NXL_OK)
        return;
    require(nxl_fence(lock) > chain->fence);
    chain->fence = nxl_fence(lock);
    if (chain->started_count < chain->max_count)
        enqueue_acquire(chain);
    nxl_release_nowait(lock);
}

/* Runs `hold_count` holds on one client, and returns how many of them the server granted. */
static long long count_server_grants(int hold_count, bool strict_order)
{
    test_server *server = server_start();
    acquire_chain *chain = allocate_for_test(sizeof *chain);
    *chain = (acquire_chain){client_open_default(server), *OPTIONS(.strict_order = strict_order),
                             .max_count = hold_count};
    for (int i = 0; i < 8; i++)
        enqueue_acquire(chain);
    while (chain->finished_count < hold_count)
        run_loop_once(chain->client);
    assert_int_equal(get_counters(chain->client).acquired, hold_count);
    assert_no_leftover_keys(server);
    return server_count_calls(server, "del");
}

static void test_most_handoffs_are_local_and_fences_increase()
{
    assert_in_range(count_server_grants(5000, false), 1, 5000 / 4);
}

static void test_strict_order_disables_local_handoff()
{
    assert_int_equal(count_server_grants(300, true), 300);
}

static void test_strict_order_is_fifo_across_clients()
{
    test_server *server = server_start();
    nxl_client *clients[] = {client_open_default(server), client_open_default(server)};
    const nxl_options *strict = OPTIONS(.strict_order = true);
    nxl_lock *lock = acquire_lock(clients[0], "job", strict);
    test_waiter *waiters[6];
    for (int i = 0; i < 6; i++) {
        waiters[i] = waiter_start(clients[i % 2], "job", NXL_FOREVER, strict);
        wait_until(server_count_waiters(server, "job") == i + 1);
    }
    for (int i = 0; i < 6; i++) {
        assert_ok(nxl_release(lock));
        lock = waiter_await_lock(waiters[i]);
    }
    assert_ok(nxl_release(lock));
}

static void test_local_waiters_share_queue_entry_in_fifo_order()
{
    test_server *server = server_start();
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", nullptr);
    nxl_client *client = client_open_default(server);
    async_call *calls[6];
    for (int i = 0; i < 6; i++)
        calls[i] = start_async_acquire(client, "job", i == 3 ? 50 : NXL_FOREVER, nullptr);
    nxl_cancel(calls[0]->request);
    assert_status(async_call_await_status(client, calls[3]), NXL_BUSY);
    wait_until(server_count_waiters(server, "job") == 1);

    const int expected_order[] = {1, 2, 4, 5};
    for (size_t i = 0; i < COUNT_OF(expected_order); i++) {
        assert_ok(nxl_release(lock));
        lock = async_call_await_lock(client, calls[expected_order[i]]);
    }
    assert_ok(nxl_release(lock));
    assert_no_leftover_keys(server);
}

static void test_local_waiter_keeps_queue_position_when_first_times_out()
{
    test_server *server = server_start();
    const nxl_options *shared = OPTIONS(.shared = true);
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", shared);
    nxl_client *client = client_open_default(server);
    nxl_client *other_client = client_open_default(server);
    async_call *timed_call = start_async_acquire(client, "job", 500, nullptr);
    async_call *unbounded_call = start_async_acquire(client, "job", NXL_FOREVER, nullptr);
    wait_until(server_count_waiters(server, "job") > 0);
    test_waiter *reader = waiter_start(other_client, "job", NXL_FOREVER, shared);

    assert_status(async_call_await_status(client, timed_call), NXL_BUSY);
    wait_until(server_count_waiters(server, "job") == 2);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(async_call_await_lock(client, unbounded_call)));
    assert_ok(nxl_release(waiter_await_lock(reader)));
}

static void test_waiter_with_different_options_gets_own_record()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    const nxl_options *options[] = {OPTIONS(.label = "a"), OPTIONS(.label = "a"),
                                    OPTIONS(.label = "b")};
    async_call *calls[3];
    for (int i = 0; i < 3; i++)
        calls[i] = start_async_acquire(client, "job", NXL_FOREVER, options[i]);
    for (int released_count = 0; released_count < 3; released_count++) {
        int index = 0;
        wait_until(run_loop_once(client) && calls[index = (index + 1) % 3]->lock);
        assert_contains(server_query_string(server, "GET lock:job"),
                        format_string(":%s", options[index]->label));
        assert_ok(nxl_release(calls[index]->lock));
        calls[index]->lock = nullptr;
    }
}

static void test_saturated_process_does_not_starve_others()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    lock_worker *saturated_worker = worker_group_start_contender(group, nullptr, 8, 0);
    wait_until(saturated_worker->hold_count > 100);
    lock_worker *workers[] = {saturated_worker, worker_group_start_contender(group, nullptr, 1, 0),
                              worker_group_start_contender(group, nullptr, 8, 0)};
    worker_group_run(group, workers, COUNT_OF(workers), 30);
    assert_no_leftover_keys(server);
}

static void test_local_handoff_fences_stay_below_server_clock()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    lock_worker *saturated_worker = worker_group_start_contender(group, nullptr, 8, 0);
    worker_group_run(group, &saturated_worker, 1, 20000);

    /* Simulates a restart with a minimal restart delay: the server then derives fences from its
     * clock alone. */
    sleep_ms(150);
    server_execute(server, "FLUSHALL");
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", nullptr);
    assert_true(nxl_fence(lock) > group->checker.highest_fence);
    assert_ok(nxl_release(lock));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_most_handoffs_are_local_and_fences_increase),
        TEST(test_strict_order_disables_local_handoff),
        TEST(test_strict_order_is_fifo_across_clients),
        TEST(test_local_waiters_share_queue_entry_in_fifo_order),
        TEST(test_local_waiter_keeps_queue_position_when_first_times_out),
        TEST(test_waiter_with_different_options_gets_own_record),
        TEST(test_saturated_process_does_not_starve_others),
        TEST(test_local_handoff_fences_stay_below_server_clock),
    };
    return run_all_tests(tests);
}
