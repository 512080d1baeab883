/* Hold duration: renewal, no_renewal, max_hold_ms, min_hold_ms and grace_ms. */
#include "lock_kinds.h"
#include "worker_group.h"

static void test_lease_is_renewed_automatically(lock_kind kind)
{
    test_server *server = server_start();
    kind.holder.lease_ms = 1000;
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", &kind.holder);
    assert_remains_true(1500,
                        nxl_is_held(lock) && server_query_integer(server, "PTTL lock:job") <= 1001);
    assert_status(try_acquire_and_release(client_open_default(server), "job", &kind.contender),
                  NXL_BUSY);
    assert_ok(nxl_release(lock));
}

static void test_no_renewal_lease_expires()
{
    test_server *server = server_start();
    nxl_options *options = OPTIONS(.lease_ms = 900, .no_renewal = true);
    loss_record *loss_report = record_losses(options);
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", options);
    int64_t granted_ms = now_ms();

    sleep_ms(granted_ms + 900 - now_ms());
    assert_false(nxl_is_held(lock));
    wait_until(loss_report->call_count == 1);
    assert_int_equal(loss_report->loss, NXL_LOSS_TIME_UP);
    assert_no_leftover_keys(server);
    assert_status(nxl_release(lock), NXL_LOST);
}

static void test_max_hold_ends_renewed_lock(lock_kind kind)
{
    test_server *server = server_start();
    kind.holder.lease_ms = 1000;
    kind.holder.max_hold_ms = 1500;
    int64_t start_ms = now_ms();
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", &kind.holder);
    int64_t granted_ms = now_ms();

    wait_until(!nxl_is_held(lock) || now_ms() > granted_ms + 1500);
    assert_false(nxl_is_held(lock));
    assert_true(now_ms() > start_ms + 1400);
    assert_int_equal(nxl_lock_loss(lock), NXL_LOSS_TIME_UP);
    assert_ok(try_acquire_and_release_within(client_open_default(server), "job", TEST_TIMEOUT_MS,
                                             &kind.contender));
    assert_status(nxl_release(lock), NXL_LOST);
}

static void test_min_hold_delays_next_grant_after_release(lock_kind kind)
{
    test_server *server = server_start();
    kind.holder.lease_ms = 60000;
    kind.holder.min_hold_ms = 600;
    int64_t start_ms = now_ms();
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", &kind.holder);
    test_waiter *contender =
        waiter_start(client_open_default(server), "job", NXL_FOREVER, &kind.contender);
    wait_until(server_count_waiters(server, "job") == 1);

    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(contender)));
    assert_true(contender->done_us / 1000 >= start_ms + 600);
    assert_no_leftover_keys(server);
}

static void test_min_hold_outlasts_crash_and_lease()
{
    test_server *server = server_start();
    lock_worker *holder =
        worker_group_start_holder(worker_group_create(server_get_url(server, "")),
                                  OPTIONS(.lease_ms = 600, .min_hold_ms = 600000));
    long long initial_call_count = server_count_script_calls(server);
    wait_until(server_count_script_calls(server) >
               initial_call_count); /* A renewal must not shorten the TTL. */
    process_kill(holder->process);
    assert_in_range(server_query_integer(server, "PTTL lock:job"), 500000, 600000);
}

static void test_release_after_min_hold_unlocks_immediately()
{
    test_server *server = server_start();
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", OPTIONS(.min_hold_ms = 50));
    sleep_ms(70);
    assert_ok(nxl_release(lock));
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_on_lost_runs_during_grace_while_lock_is_held()
{
    test_server *server = server_start();
    nxl_options *options = OPTIONS(.max_hold_ms = 4300, .grace_ms = 4000);
    loss_record *loss_report = record_losses(options);
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", options);

    wait_until(loss_report->call_count == 1);
    assert_true(loss_report->held);
    assert_int_equal(loss_report->loss, NXL_LOSS_TIME_UP);
    assert_in_range(loss_report->remaining_ms, 1, 4000);
    assert_ok(nxl_release(lock));
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_handoff_grants_full_lease()
{
    test_server *server = server_start();
    nxl_lock *first = acquire_lock(client_open_default(server), "job", nullptr);
    test_waiter *renewed =
        waiter_start(client_open_default(server), "job", NXL_FOREVER, OPTIONS(.lease_ms = 60000));
    wait_until(server_count_waiters(server, "job") == 1);
    test_waiter *fixed = waiter_start(client_open_default(server), "job", NXL_FOREVER,
                                      OPTIONS(.lease_ms = 60000, .no_renewal = true));
    wait_until(server_count_waiters(server, "job") == 2);

    assert_ok(nxl_release(first));
    wait_until(nxl_remaining_ms(waiter_await_lock(renewed)) > 30000);
    assert_ok(nxl_release(renewed->lock));
    assert_true(nxl_remaining_ms(waiter_await_lock(fixed)) > 30000);
    assert_true(server_query_integer(server, "PTTL lock:job") > 30000);
    assert_ok(nxl_release(fixed->lock));
}

static void test_validity_time_is_lease_minus_drift()
{
    nxl_client *client = client_open_default(server_start());
    assert_in_range(nxl_client_trust_ms(client, 0), 9500, NXL_LEASE_DEFAULT_MS - 1);
    assert_in_range(nxl_client_trust_ms(client, 1000), 950, 999);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST_EACH_KIND(test_lease_is_renewed_automatically),
        TEST(test_no_renewal_lease_expires),
        TEST_EACH_KIND(test_max_hold_ends_renewed_lock),
        TEST_EACH_KIND(test_min_hold_delays_next_grant_after_release),
        TEST(test_min_hold_outlasts_crash_and_lease),
        TEST(test_release_after_min_hold_unlocks_immediately),
        TEST(test_on_lost_runs_during_grace_while_lock_is_held),
        TEST(test_handoff_grants_full_lease),
        TEST(test_validity_time_is_lease_minus_drift),
    };
    return run_all_tests(tests);
}
