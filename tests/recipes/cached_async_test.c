/* The asynchronous cache API, which lets a test control the order of the single-flight steps. */
#include "recipes.h"

static async_result *start_cached_get(nxl_client *client, int64_t wait_ms,
                                      const nxl_cached_options *options, nxl_request **request)
{
    async_result *result = allocate_for_test(sizeof *result);
    assert_ok(nxl_cached_get_async(client, "x", wait_ms, options, record_value, result, request));
    return result;
}

static nxl_status put_and_wait(nxl_client *client, nxl_lock *lock, const char *letter)
{
    async_result *result = allocate_for_test(sizeof *result);
    assert_ok(nxl_cached_put_async(lock, letter, 1, HOUR_MS, nullptr, record_status, result));
    return wait_for_result(client, result);
}

static void test_first_caller_loads_and_other_callers_share_value()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    async_result *results[100];
    for (size_t i = 0; i < COUNT_OF(results); i++)
        results[i] = start_cached_get(client, NXL_FOREVER, nullptr, nullptr);
    assert_ok(wait_for_result(client, results[0]));
    assert_null(results[0]->value);
    assert_ok(put_and_wait(client, results[0]->lock, "a"));
    for (size_t i = 1; i < COUNT_OF(results); i++) {
        assert_ok(wait_for_result(client, results[i]));
        assert_null(results[i]->lock);
        assert_value_and_free(results[i]->value, "a");
    }

    async_result *invalidation = allocate_for_test(sizeof *invalidation);
    assert_ok(nxl_cached_invalidate_async(client, "x", "a", 1, record_status, invalidation));
    assert_ok(wait_for_result(client, invalidation));
    assert_no_leftover_keys(server);
}

static void test_caller_does_not_join_read_already_sent()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, "timeout=20"));
    nxl_client *other_client = client_open(server_get_url(server, ""));
    assert_ok(nxl_cached_put(acquire_lock(other_client, "x", nullptr), "a", 1, HOUR_MS, nullptr));

    proxy_stall_traffic(proxy, PROXY_REPLIES);
    long long initial_call_count = server_count_calls(server, "mget");
    const async_result *early = start_cached_get(client, 0, nullptr, nullptr);
    wait_until(server_count_calls(server, "mget") > initial_call_count);
    assert_ok(nxl_cached_put(acquire_lock(other_client, "x", nullptr), "b", 1, HOUR_MS, nullptr));
    const async_result *late = start_cached_get(client, 0, nullptr, nullptr);
    proxy_clear_faults(proxy);
    assert_ok(wait_for_result(client, late));
    assert_value_and_free(early->value, "a");
    assert_value_and_free(late->value, "b");
}

static void test_coalesced_callers_keep_their_own_timeouts_and_options()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    const nxl_cached_options *stale_options = CACHED_OPTIONS(.stale_ms = HOUR_MS);
    assert_ok(nxl_cached_put(acquire_lock(client, "x", nullptr), "a", 1, 1, stale_options));
    wait_until(server_count_leftover_keys(server) == 1);
    nxl_lock *lock = acquire_loader_lock(client, "x", nullptr);
    const async_result *unlimited_wait = start_cached_get(client, NXL_FOREVER, nullptr, nullptr);
    wait_until(server_count_waiters(server, "x") == 1);

    assert_status(wait_for_result(client, start_cached_get(client, 0, nullptr, nullptr)), NXL_BUSY);
    assert_status(wait_for_result(client, start_cached_get(client, 50, nullptr, nullptr)),
                  NXL_BUSY);
    const async_result *stale_read = start_cached_get(client, NXL_FOREVER, stale_options, nullptr);
    assert_ok(wait_for_result(client, stale_read));
    assert_value_and_free(stale_read->value, "a");

    assert_int_equal(unlimited_wait->call_count, 0);
    assert_ok(put_and_wait(client, lock, "b"));
    assert_ok(wait_for_result(client, unlimited_wait));
    assert_value_and_free(unlimited_wait->value, "b");
}

static void test_cancelled_loader_passes_lock_to_next_caller()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    for (int64_t delay_us = 0; delay_us < 1500; delay_us += 15) {
        nxl_request *request = nullptr;
        const async_result *first = start_cached_get(client, NXL_FOREVER, nullptr, &request);
        const async_result *second = start_cached_get(client, NXL_FOREVER, nullptr, nullptr);
        for (int64_t end_us = now_us() + delay_us; now_us() < end_us;)
            continue;
        nxl_cancel(request);
        assert_status(wait_for_result(client, first), NXL_CANCELLED);
        require(!first->lock && !first->value);
        assert_ok(wait_for_result(client, second));
        assert_true(nxl_is_held(second->lock));
        assert_ok(nxl_release(second->lock));
    }
    assert_no_leftover_keys(server);
}

static void test_cancel_interrupt_and_close_end_wait_and_dequeue()
{
    test_server *server = server_start();
    nxl_lock *lock = acquire_loader_lock(client_open(server_get_url(server, "")), "x", nullptr);
    enum { BY_CANCEL, BY_INTERRUPT, BY_CLOSE, METHOD_COUNT };
    for (int method = 0; method < METHOD_COUNT; method++) {
        nxl_client *client = client_open(server_get_url(server, ""));
        nxl_request *request = nullptr;
        const async_result *result = start_cached_get(client, NXL_FOREVER, nullptr, &request);
        wait_until(server_count_waiters(server, "x") == 1);
        if (method == BY_CANCEL)
            nxl_cancel(request);
        if (method == BY_INTERRUPT)
            nxl_client_interrupt(client);
        if (method == BY_CLOSE)
            run_cleanup(client);
        else
            wait_for_result(client, result);
        assert_status(result->status, NXL_CANCELLED);
        wait_until(server_count_waiters(server, "x") == 0);
    }
    assert_ok(nxl_release(lock));
}

static void test_outage_during_wait_returns_unavailable()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    server_execute(server, "SET lock:x foreign");
    const async_result *limited_wait = start_cached_get(client, 1500, nullptr, nullptr);
    const async_result *unlimited_wait = start_cached_get(client, NXL_FOREVER, nullptr, nullptr);
    /* Replies arrive in order, so after this call both reads have received their cache miss. */
    assert_ok(nxl_cached_invalidate(client, "x", nullptr, 0));
    wait_until(server_count_waiters(server, "x") == 1);
    server_kill(server);
    assert_status(wait_for_result(client, limited_wait), NXL_UNAVAILABLE);
    server_launch(server);
    assert_ok(wait_for_result(client, unlimited_wait));
    assert_ok(put_and_wait(client, unlimited_wait->lock, "a"));
}

static void test_close_waits_for_pending_invalidate()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    async_result *invalidation = allocate_for_test(sizeof *invalidation);
    nxl_client *other_client = client_open_default(server);
    nxl_client *client = client_open(proxy_get_url(proxy, "timeout=20"));
    assert_ok(nxl_cached_put(acquire_lock(other_client, "x", nullptr), "a", 1, HOUR_MS, nullptr));
    server_execute(server, "SCRIPT FLUSH"); /* forces a resend after NOSCRIPT */
    proxy_delay_traffic(proxy, PROXY_REPLIES, 100);

    assert_ok(nxl_cached_invalidate_async(client, "x", "a", 1, record_status, invalidation));
    run_cleanup(client);
    assert_int_equal(invalidation->call_count, 1);
    assert_ok(invalidation->status);
    assert_no_leftover_keys(server);
}

typedef struct on_lost_state {
    atomic_bool entered;
    atomic_int put_status;
} on_lost_state;

static void put_after_delay(nxl_lock *lock, void *user_data)
{
    on_lost_state *state = user_data;
    state->entered = true;
    sleep_ms(500); /* lets the owner start waiting for this callback */
    state->put_status = nxl_cached_put(lock, "b", 1, HOUR_MS, nullptr);
}

/* Returns a loader's lock that is in its grace period and whose on_lost callback is running. */
static nxl_lock *acquire_and_wait_for_on_lost(nxl_client *client, on_lost_state *state)
{
    const nxl_options *options = OPTIONS(.max_hold_ms = 4200, .grace_ms = 4000,
                                         .on_lost = put_after_delay, .user_data = state);
    nxl_lock *lock = acquire_loader_lock(client, "x", CACHED_OPTIONS(.lock = options));
    wait_until(state->entered);
    return lock;
}

static void test_put_in_on_lost_fails_while_owner_is_releasing()
{
    on_lost_state *state = allocate_for_test(sizeof *state);
    nxl_client *client = client_open_default(server_start());
    assert_ok(put_and_wait(client, acquire_and_wait_for_on_lost(client, state), "a"));
    assert_int_equal(state->put_status, NXL_LOST);
    assert_cached(client, "x", "a");
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_first_caller_loads_and_other_callers_share_value),
        TEST(test_caller_does_not_join_read_already_sent),
        TEST(test_coalesced_callers_keep_their_own_timeouts_and_options),
        TEST(test_cancelled_loader_passes_lock_to_next_caller),
        TEST(test_cancel_interrupt_and_close_end_wait_and_dequeue),
        TEST(test_outage_during_wait_returns_unavailable),
        TEST(test_close_waits_for_pending_invalidate),
        TEST(test_put_in_on_lost_fails_while_owner_is_releasing),
    };
    return run_all_tests(tests);
}
