/* Mutual exclusion, increasing fences, and release and renewal by the owner only. */
#include "worker_group.h"

static void test_held_lock_is_busy_until_released()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_client *other_client = client_open_default(server);

    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.label = "nightly report"));
    assert_true(nxl_is_held(lock));
    assert_in_range(nxl_remaining_ms(lock), 1, NXL_LEASE_DEFAULT_MS);
    assert_in_range(server_query_integer(server, "PTTL lock:job"), 1, NXL_LEASE_DEFAULT_MS);
    assert_int_equal(nxl_ticket_fence(server_query_string(server, "GET lock:job")),
                     nxl_fence(lock));

    assert_fails(try_acquire_and_release(other_client, "job", nullptr), NXL_BUSY, "nightly report");
    assert_in_range(nxl_last_busy_ms(), 1, NXL_LEASE_DEFAULT_MS);
    assert_status(try_acquire_and_release(client, "job", nullptr), NXL_BUSY);
    assert_ok(try_acquire_and_release(other_client, "another job", nullptr));

    assert_ok(nxl_release(lock));
    assert_ok(try_acquire_and_release(other_client, "job", nullptr));
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_processes_exclude_each_other_and_fences_increase()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    lock_worker *workers[6];
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        workers[i] = worker_group_start_contender(group, nullptr, 1, 100);
    worker_group_run(group, workers, COUNT_OF(workers), 30);
    assert_no_leftover_keys(server);
}

static uint64_t acquire_next_fence(nxl_client *client)
{
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    uint64_t fence = nxl_fence(lock);
    assert_ok(nxl_release(lock));
    return fence;
}

static void test_fences_increase_across_expiry_and_data_loss()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    char id[NXL_ID_SIZE];
    assert_ok(nxl_ticket_acquire(client, "job", 0, 500, nullptr, id));

    uint64_t after_expiry = acquire_next_fence(client);
    assert_true(after_expiry > nxl_ticket_fence(id));
    server_execute(server, "FLUSHALL");
    assert_true(acquire_next_fence(client) > after_expiry);
}

static void hold_past_lease(void *argument)
{
    worker_group *group = argument;
    nxl_lock *lock = acquire_lock(client_open(group->url), "job", OPTIONS(.lease_ms = 500));
    group->checker.entry_count++;
    wait_until(group->should_stop);
    assert_false(nxl_is_held(lock));
    assert_int_equal(nxl_remaining_ms(lock), 0);
    assert_status(nxl_release(lock), NXL_LOST);
}

static void test_expired_holder_does_not_modify_successor_record()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    test_process *expired_holder = worker_start(hold_past_lease, group);
    wait_until(group->checker.entry_count == 1);
    process_suspend(expired_holder);

    char id[NXL_ID_SIZE];
    assert_ok(
        nxl_ticket_acquire(client_open(group->url), "job", TEST_TIMEOUT_MS, 600000, nullptr, id));
    group->should_stop = true;
    process_resume(expired_holder);
    worker_join(expired_holder);

    assert_string_equal(server_query_string(server, "GET lock:job"), id);
    assert_in_range(server_query_integer(server, "PTTL lock:job"), 500000, 600000);
}

static void test_release_does_not_modify_replaced_record()
{
    test_server *server = server_start();
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", nullptr);
    server_execute(server, "SET lock:job theirs");

    assert_status(nxl_release(lock), NXL_LOST);
    assert_string_equal(server_query_string(server, "GET lock:job"), "theirs");
    assert_int_equal(server_query_integer(server, "PTTL lock:job"), -1);
}

static void test_lost_replies_do_not_duplicate_acquire_or_release()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    assert_ok(try_acquire_and_release(client, "warm-up", nullptr));

    proxy_drop_next_reply(proxy);
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 1500));
    assert_int_equal(proxy_get_counters(proxy).dropped_reply_count, 1);
    assert_int_equal(nxl_ticket_fence(server_query_string(server, "GET lock:job")),
                     nxl_fence(lock));
    assert_int_equal(server_count_waiters(server, "job"), 0);

    proxy_drop_next_reply(proxy);
    assert_remains_true(1600, nxl_is_held(lock));
    assert_int_equal(proxy_get_counters(proxy).dropped_reply_count, 2);

    test_waiter *waiter = waiter_start(client_open_default(server), "job", NXL_FOREVER, nullptr);
    wait_until(server_count_waiters(server, "job") == 1);
    assert_ok(try_acquire_and_release(client, "warm-up", nullptr));
    proxy_drop_next_reply(proxy);
    assert_ok(nxl_release(lock));
    wait_until(proxy_get_counters(proxy).dropped_reply_count == 3);
    assert_ok(nxl_release(waiter_await_lock(waiter)));
    assert_no_leftover_keys(server);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_held_lock_is_busy_until_released),
        TEST(test_processes_exclude_each_other_and_fences_increase),
        TEST(test_fences_increase_across_expiry_and_data_loss),
        TEST(test_expired_holder_does_not_modify_successor_record),
        TEST(test_release_does_not_modify_replaced_record),
        TEST(test_lost_replies_do_not_duplicate_acquire_or_release),
    };
    return run_all_tests(tests);
}
