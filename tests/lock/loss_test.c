/* Lock loss: a holder detects it before the next grant, and the lock of a dead holder expires. */
#include "lock_kinds.h"
#include "worker_group.h"

static void test_partitioned_holder_detects_loss_before_next_grant(lock_kind kind)
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    kind.holder.lease_ms = 1500;
    kind.holder.grace_ms = 700;
    loss_record *loss_report = record_losses(&kind.holder);
    nxl_lock *lock = acquire_lock(client_open(proxy_get_url(proxy, "")), "job", &kind.holder);
    lock_worker *contender = worker_group_enqueue_waiter(
        worker_group_create(server_get_url(server, "")), &kind.contender, server, 1);

    proxy_drop_traffic(proxy, PROXY_BOTH_DIRECTIONS);
    wait_until(contender->hold_count == 1);
    assert_false(nxl_is_held(lock));
    assert_int_equal(loss_report->call_count, 1);
    assert_int_equal(loss_report->loss, NXL_LOSS_UNCONFIRMED);

    proxy_clear_faults(proxy);
    assert_fails(nxl_release(lock), NXL_LOST, "no renewal");
    worker_release_and_join(contender);
}

static int64_t get_latest_expiry_ms(test_server *server)
{
    int64_t ttl_ms = server_query_integer(server, "PTTL lock:job");
    return now_ms() + ttl_ms;
}

static void test_slow_reply_does_not_extend_deadline()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    proxy_delay_traffic(proxy, PROXY_REPLIES, 300);

    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 60000));
    int64_t start_ms = now_ms();
    int64_t deadline_ms = start_ms + nxl_remaining_ms(lock);
    assert_true(deadline_ms < get_latest_expiry_ms(server));
    assert_true(nxl_remaining_ms(lock) <= nxl_client_trust_ms(client, 60000) - 300);
    assert_ok(nxl_release(lock));
}

static void test_late_renewal_does_not_restore_expired_lease()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, "timeout=20"));
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 900));

    proxy_stall_traffic(proxy, PROXY_REPLIES);
    wait_until(!nxl_is_held(lock));
    proxy_clear_faults(proxy);
    assert_remains_true(300, !nxl_is_held(lock) && nxl_remaining_ms(lock) == 0);
    assert_no_leftover_keys(server);
    assert_status(nxl_release(lock), NXL_LOST);
}

static void test_flushed_lock_is_lost_and_not_recreated(lock_kind kind)
{
    test_server *server = server_start();
    kind.holder.lease_ms = 1500;
    loss_record *loss_report = record_losses(&kind.holder);
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", &kind.holder);

    server_execute(server, "FLUSHDB");
    wait_until(loss_report->call_count == 1);
    assert_int_equal(loss_report->loss, NXL_LOSS_GONE);
    assert_false(loss_report->held);
    assert_int_equal(server_query_integer(server, "EXISTS lock:job"), 0);
    assert_fails(nxl_release(lock), NXL_LOST, "gone");
}

static void test_failed_renewal_is_retried_on_previously_lost_name()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 600));
    server_execute(server, "DEL lock:job");
    wait_until(!nxl_is_held(lock));
    assert_status(nxl_release(lock), NXL_LOST);

    lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 2400));
    uint64_t initial_failure_count = get_counters(client).renewals_failed;
    server_execute(server, "ACL SETUSER default -pexpire");
    wait_until(get_counters(client).renewals_failed >= initial_failure_count + 2);
    server_execute(server, "ACL SETUSER default +pexpire");
    assert_remains_true(1800, nxl_is_held(lock));
    assert_ok(nxl_release(lock));
}

static void test_killed_holder_blocks_for_at_most_one_lease(lock_kind kind)
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    kind.holder.lease_ms = 1000;
    lock_worker *holder = worker_group_start_holder(group, &kind.holder);
    lock_worker *contender = worker_group_enqueue_waiter(group, &kind.contender, server, 1);

    process_suspend(contender->process);
    process_kill(holder->process);
    assert_in_range(server_query_integer(server, "PTTL lock:job"), 0, 1001);
    process_resume(contender->process);
    worker_release_and_join(contender);
    assert_no_leftover_keys(server);
}

static void test_client_recovers_from_blackholed_connections()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, "timeout=500ms"));
    nxl_lock *own_lock = acquire_lock(client, "own", OPTIONS(.lease_ms = 4000));
    nxl_lock *other_lock = acquire_lock(client_open_default(server), "job", nullptr);
    test_waiter *waiter = waiter_start(client, "job", NXL_FOREVER, nullptr);
    wait_until(server_count_calls(server, "subscribe") == 1 &&
               server_count_waiters(server, "job") == 1);

    proxy_blackhole_connections(proxy);
    wait_until(server_count_calls(server, "subscribe") >= 2 &&
               get_counters(client).reconnects >= 1);
    assert_ok(nxl_release(other_lock));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
    assert_ok(nxl_release(own_lock));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST_EACH_KIND(test_partitioned_holder_detects_loss_before_next_grant),
        TEST(test_slow_reply_does_not_extend_deadline),
        TEST(test_late_renewal_does_not_restore_expired_lease),
        TEST_EACH_KIND(test_flushed_lock_is_lost_and_not_recreated),
        TEST(test_failed_renewal_is_retried_on_previously_lost_name),
        TEST_EACH_KIND(test_killed_holder_blocks_for_at_most_one_lease),
        TEST(test_client_recovers_from_blackholed_connections),
    };
    return run_all_tests(tests);
}
