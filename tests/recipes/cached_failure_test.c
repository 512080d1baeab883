/* The cache when the origin fails, the server is unreachable, or the caller cancels. */
#include "recipes.h"

static bool fail_load([[maybe_unused]] nxl_draft *draft, [[maybe_unused]] const nxl_lock *lock,
                      void *call_count)
{
    ++*(int *)call_count;
    return false;
}

static void test_failing_origin_gets_backoff_and_callers_get_stale_value()
{
    constexpr int CALL_COUNT = 40;
    test_server *server = server_start();
    nxl_client *clients[] = {client_open_default(server), client_open_default(server)};
    const nxl_cached_options *options = CACHED_OPTIONS(.stale_ms = HOUR_MS);
    assert_ok(
        nxl_cached_put(acquire_loader_lock(clients[0], "page", options), "old", 3, 1, options));
    int load_count = 0;
    int64_t started_ms = now_ms();
    for (int i = 0; i < CALL_COUNT || !load_count; i++) {
        const nxl_value *value = nullptr;
        assert_ok(nxl_cached(clients[i % 2], "page", 1000, HOUR_MS, options, fail_load, &load_count,
                             &value));
        assert_value_and_free(value, "old");
    }
    assert_true(load_count <= 1 + (now_ms() - started_ms) / 1000);

    for (bool is_stale = true; is_stale; sleep_ms(10)) {
        const nxl_value *value = nullptr;
        assert_ok(nxl_cached(clients[0], "page", 1000, HOUR_MS, options, load_text, "new", &value));
        is_stale = value->stale;
        nxl_value_free(value);
        require(now_ms() - started_ms < TEST_TIMEOUT_MS);
    }
    assert_cached(clients[1], "page", "new");
    assert_ok(try_acquire_and_release(clients[0], "page", nullptr));
}

/* Returns the client on which the put is pending. */
static nxl_client *start_put_during_outage(fault_proxy *proxy, async_result *result)
{
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    nxl_lock *lock = acquire_loader_lock(client, "page", nullptr);
    proxy_refuse_connections(proxy);
    assert_ok(nxl_cached_put_async(lock, "new", 3, HOUR_MS, nullptr, record_status, result));
    return client;
}

static void test_put_is_retried_through_outage()
{
    fault_proxy *proxy = proxy_start(server_start()->port);
    async_result result = {};
    nxl_client *client = start_put_during_outage(proxy, &result);
    assert_remains_true(500, nxl_client_dispatch(client) == 0);
    proxy_clear_faults(proxy);
    assert_ok(wait_for_result(client, &result));
    assert_cached(client, "page", "new");
}

static void test_close_ends_put_retries()
{
    fault_proxy *proxy = proxy_start(server_start()->port);
    async_result result = {};
    nxl_client *client = start_put_during_outage(proxy, &result);
    assert_remains_true(150, nxl_client_dispatch(client) == 0);
    run_cleanup(client);
    assert_int_equal(result.call_count, 1);
    assert_int_not_equal(result.status, NXL_OK);
}

static void test_read_is_retried_on_dead_idle_connection()
{
    fault_proxy *proxy = proxy_start(server_start()->port);
    nxl_client *client = client_open(proxy_get_url(proxy, "timeout=300ms"));
    assert_ok(
        nxl_cached_put(acquire_loader_lock(client, "page", nullptr), "new", 3, HOUR_MS, nullptr));
    proxy_blackhole_connections(proxy);
    const nxl_value *value = nullptr;
    assert_ok(
        nxl_cached(client, "page", NXL_FOREVER, HOUR_MS, nullptr, load_text, "reloaded", &value));
    assert_value_and_free(value, "new");
}

static void test_close_ends_read_retries()
{
    fault_proxy *proxy = proxy_start(server_start()->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    proxy_refuse_connections(proxy);
    async_result result = {};
    assert_ok(
        nxl_cached_get_async(client, "page", NXL_FOREVER, nullptr, record_value, &result, nullptr));
    assert_remains_true(300, nxl_client_dispatch(client) == 0);
    run_cleanup(client);
    assert_int_equal(result.call_count, 1);
    assert_status(result.status, NXL_CANCELLED);
}

static void test_token_ends_one_wait_for_a_refill()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *lock = acquire_loader_lock(client_open_default(server), "page", nullptr);
    nxl_cancel_token *token = nullptr;
    assert_ok(nxl_cancel_token_create(&token));
    async_result cancelled = {};
    async_result unrelated = {};
    assert_ok(nxl_cached_get_async(client, "page", NXL_FOREVER,
                                   CACHED_OPTIONS(.lock = OPTIONS(.cancel_token = token)),
                                   record_value, &cancelled, nullptr));
    assert_ok(nxl_cached_get_async(client, "page", NXL_FOREVER, nullptr, record_value, &unrelated,
                                   nullptr));
    wait_until(server_count_waiters(server, "page") == 1);
    nxl_cancel_token_cancel(token);
    nxl_cancel_token_destroy(token);
    assert_status(wait_for_result(client, &cancelled), NXL_CANCELLED);
    assert_ok(nxl_cached_put(lock, "new", 3, HOUR_MS, nullptr));
    assert_ok(wait_for_result(client, &unrelated));
    assert_value_and_free(unrelated.value, "new");
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_failing_origin_gets_backoff_and_callers_get_stale_value),
        TEST(test_put_is_retried_through_outage),
        TEST(test_close_ends_put_retries),
        TEST(test_read_is_retried_on_dead_idle_connection),
        TEST(test_close_ends_read_retries),
        TEST(test_token_ends_one_wait_for_a_refill),
    };
    return run_all_tests(tests);
}
