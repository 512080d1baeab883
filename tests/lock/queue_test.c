/* The wait queue: waiters acquire in FIFO order, and dead waiters do not block it. */
#include "lock_kinds.h"
#include "worker_group.h"

#include <unistd.h>

static void test_processes_acquire_in_fifo_order(lock_kind kind)
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    lock_worker *holder = worker_group_start_holder(group, &kind.holder);
    lock_worker *waiters[5];
    for (int i = 0; i < 5; i++) {
        waiters[i] = worker_group_enqueue_waiter(group, &kind.contender, server, i + 1);
        waiters[i]->should_release = true;
    }

    worker_release_and_join(holder);
    for (int i = 0; i < 5; i++) {
        worker_release_and_join(waiters[i]);
        assert_int_equal(waiters[i]->entry_number, i + 2);
    }
    assert_no_leftover_keys(server);
}

static void test_release_hands_lock_to_first_waiter()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    lock_worker *waiter = worker_group_enqueue_waiter(
        worker_group_create(server_get_url(server, "")), OPTIONS(.label = "next"), server, 1);

    assert_ok(nxl_release(lock));
    assert_contains(server_query_string(server, "GET lock:job"), ":next");
    assert_status(try_acquire_and_release(client, "job", nullptr), NXL_BUSY);
    worker_release_and_join(waiter);
}

static void test_killed_waiters_are_skipped()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", nullptr);
    lock_worker *killed_waiters[] = {worker_group_enqueue_waiter(group, nullptr, server, 1),
                                     worker_group_enqueue_waiter(group, nullptr, server, 2)};
    lock_worker *live_waiter =
        worker_group_enqueue_waiter(group, OPTIONS(.label = "alive"), server, 3);
    wait_until(server_count_channels(server) == 3 &&
               server_count_subscribed_waiters(server, "job") == 3);

    process_kill(killed_waiters[0]->process);
    process_kill(killed_waiters[1]->process);
    wait_until(server_count_channels(server) == 1);
    assert_ok(nxl_release(lock));
    assert_contains(server_query_string(server, "GET lock:job"), ":alive");
    worker_release_and_join(live_waiter);
    assert_no_leftover_keys(server);
}

static void test_suspended_waiter_loses_grant_after_provisional_lease()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", nullptr);
    lock_worker *suspended_waiter =
        worker_group_enqueue_waiter(group, OPTIONS(.lease_ms = 60000), server, 1);
    lock_worker *next_waiter = worker_group_enqueue_waiter(group, nullptr, server, 2);
    wait_until(server_count_subscribed_waiters(server, "job") == 2);

    process_suspend(suspended_waiter->process);
    assert_ok(nxl_release(lock));
    assert_true(server_query_integer(server, "PTTL lock:job") <= 1000);
    wait_until(next_waiter->hold_count == 1);

    process_resume(suspended_waiter->process);
    wait_until(server_count_waiters(server, "job") == 1);
    assert_int_equal(suspended_waiter->hold_count, 0);
    worker_release_and_join(next_waiter);
    worker_release_and_join(suspended_waiter);
}

static void test_timed_out_waiter_leaves_queue(lock_kind kind)
{
    test_server *server = server_start();
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", &kind.holder);
    nxl_client *client = client_open_default(server);

    int64_t start_ms = now_ms();
    assert_status(try_acquire_and_release_within(client, "job", 200, &kind.contender), NXL_BUSY);
    assert_true(now_ms() >= start_ms + 200);
    assert_int_equal(server_count_waiters(server, "job"), 0);
    assert_ok(nxl_release(lock));
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_timeout_racing_with_grant_leaks_no_keys()
{
    test_server *server = server_start();
    nxl_client *holder = client_open_default(server);
    nxl_client *other_client = client_open_default(server);
    for (int iteration = 0; iteration < 100; iteration++) {
        nxl_lock *lock = acquire_lock(holder, "job", nullptr);
        test_waiter *waiter = waiter_start(other_client, "job", 3, OPTIONS(.lease_ms = 60000));
        usleep((useconds_t)(2500 + 10 * iteration));
        assert_ok(nxl_release(lock));
        if (waiter_await_status(waiter) != NXL_BUSY)
            assert_ok(nxl_release(waiter_await_lock(waiter)));
        assert_int_equal(server_count_leftover_keys(server), 0);
    }
}

static void test_delayed_subscription_does_not_lose_wakeup()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", OPTIONS(.lease_ms = 600000));
    proxy_stall_traffic(proxy, PROXY_BOTH_DIRECTIONS | PROXY_SUBSCRIBERS_ONLY);
    test_waiter *waiter =
        waiter_start(client_open(proxy_get_url(proxy, "")), "job", NXL_FOREVER, nullptr);
    wait_until(proxy_get_counters(proxy).delayed_chunk_count > 0 &&
               server_count_waiters(server, "job") == 1);

    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_waiter_recovers_from_lost_grant_notification()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", OPTIONS(.lease_ms = 600000));
    test_waiter *waiter =
        waiter_start(client_open(proxy_get_url(proxy, "")), "job", NXL_FOREVER, nullptr);
    wait_until(server_count_subscribed_waiters(server, "job") == 1);

    proxy_drop_traffic(proxy, PROXY_REPLIES | PROXY_SUBSCRIBERS_ONLY);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
    assert_no_leftover_keys(server);
}

/* A fence is derived from the server's clock in microseconds, so it gives the time of its grant. */
static int64_t measure_grant_delay_after_expiry_ms(nxl_client *owner, nxl_client *waiter)
{
    constexpr int LEASE_MS = 400;
    char id[NXL_ID_SIZE];
    assert_ok(nxl_ticket_acquire(owner, "job", 0, LEASE_MS, nullptr, id));
    nxl_lock *lock = acquire_lock(waiter, "job", nullptr);
    int64_t waited_ms = (int64_t)(nxl_fence(lock) - nxl_ticket_fence(id)) / 1000;
    assert_ok(nxl_release(lock));
    return waited_ms - LEASE_MS;
}

static void test_lease_expiry_wakes_waiter()
{
    test_server *server = server_start();
    nxl_client *owner = client_open_default(server);
    nxl_client *waiter = client_open_default(server);
    /* Retried, because load can delay any one attempt. A waiter that woke only for its periodic
     * recheck would be late every time. */
    wait_until(measure_grant_delay_after_expiry_ms(owner, waiter) < 50);
}

static void test_all_keys_expire_after_last_process_dies()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    lock_worker *holder = worker_group_start_holder(group, OPTIONS(.lease_ms = 1500));
    process_kill(worker_group_enqueue_waiter(group, nullptr, server, 1)->process);
    process_kill(holder->process);

    assert_int_equal(server_get_info_field(server, "keyspace", "db0:keys="), 3);
    assert_contains(server_query_string(server, "INFO keyspace"), "expires=3");
    assert_no_leftover_keys(server);
}

/* The address leads to another server by the time that the waiter subscribes. */
static void test_waiter_that_subscribes_on_another_server_keeps_its_position()
{
    test_server *server = server_start();
    test_server *other_server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", OPTIONS(.lease_ms = 600000));
    proxy_set_server_port(proxy, other_server->port);
    test_waiter *first = waiter_start(client, "job", TEST_TIMEOUT_MS, nullptr);
    wait_until(server_count_channels(other_server) > 0);
    long long script_count = server_count_script_calls(server);
    wait_until(server_count_script_calls(server) >= script_count + 2);
    test_waiter *second =
        waiter_start(client_open_default(server), "job", TEST_TIMEOUT_MS, nullptr);
    wait_until(server_count_waiters(server, "job") == 2);

    assert_ok(nxl_release(lock));
    wait_until(first->done || second->done);
    assert_false(second->done);
    assert_ok(nxl_release(waiter_await_lock(first)));
    assert_ok(nxl_release(waiter_await_lock(second)));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST_EACH_KIND(test_processes_acquire_in_fifo_order),
        TEST(test_release_hands_lock_to_first_waiter),
        TEST(test_killed_waiters_are_skipped),
        TEST(test_suspended_waiter_loses_grant_after_provisional_lease),
        TEST_EACH_KIND(test_timed_out_waiter_leaves_queue),
        TEST(test_timeout_racing_with_grant_leaks_no_keys),
        TEST(test_delayed_subscription_does_not_lose_wakeup),
        TEST(test_waiter_recovers_from_lost_grant_notification),
        TEST(test_waiter_that_subscribes_on_another_server_keeps_its_position),
        TEST(test_lease_expiry_wakes_waiter),
        TEST(test_all_keys_expire_after_last_process_dies),
    };
    return run_all_tests(tests);
}
