/* Renewals while a value occupies the request connection. A connection that the proxy blackholes
 * stands for a transfer that outlasts the lease. */
#include "recipes.h"

static const nxl_options *const SHORT_LEASE = OPTIONS(.lease_ms = 1500);
constexpr int RENEWALS_PER_LEASE = 3;

typedef struct fixture {
    test_server *server;
    fault_proxy *proxy;
    nxl_client *client;
} fixture;

static fixture create_fixture()
{
    fixture test = {.server = server_start()};
    test.proxy = proxy_start(test.server->port);
    test.client = client_open(proxy_get_url(test.proxy, "timeout=60s"));
    return test;
}

/* The result must outlive the client, whose close delivers it. */
static void start_endless_transfer(const fixture *test)
{
    static async_result result;
    result = (async_result){};
    proxy_blackhole_connections(test->proxy);
    assert_ok(nxl_cached_get_async(test->client, "value", NXL_FOREVER, nullptr, record_value,
                                   &result, nullptr));
    nxl_client_dispatch(test->client);
}

/* Otherwise closing the client would wait for the timeout. */
static void end_transfer(const fixture *test)
{
    proxy_refuse_connections(test->proxy);
}

static void wait_for_one_lease_of_renewals(const fixture *test, const nxl_lock *lock)
{
    long long expected_count = server_count_script_calls(test->server) + RENEWALS_PER_LEASE + 1;
    wait_until(!nxl_is_held(lock) || server_count_script_calls(test->server) >= expected_count);
    assert_true(nxl_is_held(lock));
}

static void test_lock_is_renewed_during_a_transfer()
{
    fixture test = create_fixture();
    nxl_lock *lock = acquire_lock(test.client, "job", SHORT_LEASE);
    start_endless_transfer(&test);
    wait_for_one_lease_of_renewals(&test, lock);
    assert_int_equal(proxy_get_counters(test.proxy).accepted_count, 2);

    server_execute(test.server, "SCRIPT FLUSH");
    assert_ok(nxl_set_label(lock, "changed"));
    assert_contains(server_query_string(test.server, "GET lock:job"), "changed");
    end_transfer(&test);
    nxl_release(lock);
}

static void test_renewal_connection_is_reopened()
{
    fixture test = create_fixture();
    nxl_lock *lock = acquire_lock(test.client, "job", SHORT_LEASE);
    start_endless_transfer(&test);
    assert_ok(nxl_set_label(lock, "first"));
    server_execute(test.server, "CLIENT KILL TYPE normal"); /* The blackhole hides one close. */
    wait_for_one_lease_of_renewals(&test, lock);
    assert_int_equal(proxy_get_counters(test.proxy).accepted_count, 3);
    end_transfer(&test);
    nxl_release(lock);
}

static void test_downgrade_with_a_local_waiter_is_sent_during_a_transfer()
{
    static async_result waiter;
    fixture test = create_fixture();
    nxl_lock *lock = acquire_lock(test.client, "job", SHORT_LEASE);
    assert_ok(nxl_acquire_async(test.client, "job", NXL_FOREVER, SHORT_LEASE, record_lock, &waiter,
                                nullptr));
    start_endless_transfer(&test);
    assert_ok(nxl_downgrade(lock));
    end_transfer(&test);
    nxl_release(lock);
}

static void test_renewal_waits_for_the_transfer_if_no_connection_is_available()
{
    static async_result result;
    fixture test = create_fixture();
    nxl_lock *lock = acquire_lock(test.client, "job", OPTIONS(.lease_ms = 60000));
    server_execute(test.server, "CONFIG SET maxclients 2");
    proxy_stall_traffic(test.proxy, PROXY_REPLIES);
    assert_ok(nxl_fenced_set_async(test.client, "value", nxl_fence(lock), "1", 1, nullptr,
                                   record_status, &result));
    nxl_client_dispatch(test.client);
    async_result change = {};
    assert_ok(nxl_set_label_async(lock, "changed", record_status, &change));
    wait_until(
        (nxl_client_dispatch(test.client), proxy_get_counters(test.proxy).accepted_count >= 2));
    proxy_clear_faults(test.proxy);
    assert_ok(wait_for_result(test.client, &change));
    assert_ok(nxl_release(lock));
}

static void test_rejected_renewal_is_retried_during_a_transfer()
{
    static async_result transfer;
    static async_result change;
    fixture test = create_fixture();
    nxl_lock *lock = acquire_lock(test.client, "job", OPTIONS(.lease_ms = 60000));
    server_execute(test.server, "SCRIPT FLUSH");
    proxy_stall_traffic(test.proxy, PROXY_REPLIES);
    assert_ok(nxl_set_label_async(lock, "changed", record_status, &change));
    wait_until(proxy_get_counters(test.proxy).delayed_chunk_count == 1);

    /* The value is sent after the renewal, and before its NOSCRIPT reply arrives. */
    proxy_drop_traffic(test.proxy, PROXY_REQUESTS);
    assert_ok(nxl_fenced_set_async(test.client, "value", nxl_fence(lock), "1", 1, nullptr,
                                   record_status, &transfer));
    assert_remains_true(200, (nxl_client_dispatch(test.client), !transfer.call_count));
    proxy_clear_faults(test.proxy);
    assert_ok(wait_for_result(test.client, &change));
    end_transfer(&test);
    nxl_release(lock);
}

static void test_renewal_is_sent_while_a_value_is_resent()
{
    static async_result transfer;
    static async_result change;
    skip_before_redis_7();
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, "timeout=60s"));
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 600000));
    server_execute(server, "CLIENT PAUSE 60000 WRITE");
    assert_ok(nxl_fenced_set_async(client, "value", nxl_fence(lock), "1", 1, nullptr, record_status,
                                   &transfer));
    assert_ok(nxl_set_label_async(lock, "changed", record_status, &change));
    wait_until(server_get_info_field(server, "clients", "blocked_clients:") == 2);

    server_execute(server, "CLIENT KILL TYPE normal");
    wait_until(server_get_info_field(server, "clients", "blocked_clients:") == 2);
    server_execute(server, "CLIENT UNPAUSE");
    assert_ok(wait_for_result(client, &change));
    assert_ok(nxl_release(lock));
}

/* The holds of the first client stay valid for its restart_wait, which the server forgets. */
static void test_renewal_connection_restores_the_longer_restart_wait()
{
    constexpr char EPOCH_KEY[] = "lock:\0{242353}epoch:0";
    fixture test = {.server = server_start()};
    test.proxy = proxy_start(test.server->port);
    client_open(server_get_url(test.server, "restart_wait=3s"));
    test.client = client_open(proxy_get_url(test.proxy, "timeout=60s&restart_wait=2s"));
    nxl_lock *lock = acquire_lock(test.client, "job", nullptr);
    start_endless_transfer(&test);
    server_execute(test.server, "FLUSHALL");
    assert_ok(nxl_set_label(lock, "changed"));

    const redisReply *record =
        server_query(test.server, "ZRANGE %b -1 -1", EPOCH_KEY, sizeof EPOCH_KEY - 1);
    end_transfer(&test);
    assert_int_equal(record->elements, 1);
    assert_contains(record->element[0]->str, " delay_us=3100000 ");
    nxl_release(lock);
}

static void test_label_moves_no_acquire_ahead_of_a_release()
{
    static async_result changes[2];
    static async_result acquire;
    const nxl_options *options = OPTIONS(.lease_ms = 60000, .permits = 2);
    fixture test = create_fixture();
    nxl_lock *other_lock = acquire_lock(test.client, "other", options);
    nxl_lock *kept_permit = acquire_lock(test.client, "job", options);
    nxl_lock *released_permit = acquire_lock(test.client, "job", options);
    start_endless_transfer(&test);

    /* Until the renewal connection is ready, the first change blocks the requests behind it. */
    proxy_stall_traffic(test.proxy, PROXY_REPLIES);
    assert_ok(nxl_set_label_async(other_lock, "changed", record_status, &changes[0]));
    assert_ok(nxl_release_nowait(released_permit));
    assert_ok(nxl_acquire_async(test.client, "job", 0, options, record_lock, &acquire, nullptr));
    assert_ok(nxl_set_label_async(kept_permit, "changed", record_status, &changes[1]));
    proxy_clear_faults(test.proxy);
    assert_ok(wait_for_result(test.client, &changes[1]));

    proxy_close_connections(test.proxy);
    assert_ok(wait_for_result(test.client, &acquire));
    assert_ok(nxl_release(acquire.lock));
    assert_ok(nxl_release(kept_permit));
    assert_ok(nxl_release(other_lock));
}

static void test_values_alone_open_no_second_connection()
{
    fixture test = create_fixture();
    nxl_lock *lock = acquire_lock(test.client, "job", OPTIONS(.lease_ms = 60000));
    assert_ok(nxl_fenced_set(test.client, "value", nxl_fence(lock), "1", 1, nullptr));
    assert_ok(nxl_set_label(lock, "changed"));
    assert_ok(nxl_release(lock));
    assert_int_equal(proxy_get_counters(test.proxy).accepted_count, 1);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_lock_is_renewed_during_a_transfer),
        TEST(test_renewal_connection_is_reopened),
        TEST(test_downgrade_with_a_local_waiter_is_sent_during_a_transfer),
        TEST(test_renewal_waits_for_the_transfer_if_no_connection_is_available),
        TEST(test_rejected_renewal_is_retried_during_a_transfer),
        TEST(test_renewal_is_sent_while_a_value_is_resent),
        TEST(test_renewal_connection_restores_the_longer_restart_wait),
        TEST(test_label_moves_no_acquire_ahead_of_a_release),
        TEST(test_values_alone_open_no_second_connection),
    };
    return run_all_tests(tests);
}
