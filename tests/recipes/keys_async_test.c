/* Optimistic updates and fenced access: their asynchronous forms, and cancellation. */
#include "recipes.h"

#include <stdio.h>
#include <stdlib.h>

static bool increment_value(const nxl_value *old_value, nxl_draft *draft,
                            [[maybe_unused]] void *user_data)
{
    char text[24];
    int length = snprintf(text, sizeof text, "%ld",
                          (old_value ? strtol(old_value->data, nullptr, 10) : 0) + 1);
    return nxl_draft_set(draft, text, (size_t)length) == NXL_OK;
}

static void test_concurrent_async_updates_are_each_applied_once()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    async_result results[20] = {};
    for (size_t i = 0; i < COUNT_OF(results); i++)
        assert_ok(nxl_update_async(client, "count", NXL_FOREVER, nullptr, increment_value,
                                   record_status, &results[i], nullptr));
    for (size_t i = 0; i < COUNT_OF(results); i++)
        assert_ok(wait_for_result(client, &results[i]));
    assert_string_equal(server_query_string(server, "GET count"), "20");
}

static void test_close_delivers_every_async_update()
{
    nxl_client *client = client_open_default(server_start());
    async_result results[50] = {};
    for (size_t i = 0; i < COUNT_OF(results); i++)
        assert_ok(nxl_update_async(client, "count", NXL_FOREVER, nullptr, increment_value,
                                   record_status, &results[i], nullptr));
    assert_ok(wait_for_result(client, &results[0]));
    run_cleanup(client);
    for (size_t i = 0; i < COUNT_OF(results); i++)
        assert_int_equal(results[i].call_count, 1);
}

static void test_cancel_ends_read_but_not_sent_write()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, "timeout=10m"));
    assert_ok(nxl_update(client, "count", 0, increment_value, nullptr));
    async_result reading = {};
    nxl_request *request = nullptr;
    proxy_stall_traffic(proxy, PROXY_REPLIES);
    assert_ok(nxl_update_async(client, "count", 0, nullptr, increment_value, record_status,
                               &reading, &request));
    nxl_cancel(request);
    assert_status(wait_for_result(client, &reading), NXL_CANCELLED);
    proxy_clear_faults(proxy);

    async_result writing = {};
    assert_ok(nxl_update_async(client, "count", 0, nullptr, increment_value, record_status,
                               &writing, &request));
    wait_until(nxl_client_dispatch(client) > 0);
    wait_until(*server_query_string(server, "GET count") == '2');
    nxl_cancel(request);
    assert_ok(wait_for_result(client, &writing));
}

static bool cancel_and_increment(const nxl_value *old_value, nxl_draft *draft, void *token)
{
    nxl_cancel_token_cancel(token);
    return increment_value(old_value, draft, nullptr);
}

static void test_token_prevents_write()
{
    test_server *server = server_start();
    nxl_cancel_token *token = nullptr;
    assert_ok(nxl_cancel_token_create(&token));
    assert_status(nxl_update_with(client_open_default(server), "count", NXL_FOREVER,
                                  OPTIONS(.cancel_token = token), cancel_and_increment, token),
                  NXL_CANCELLED);
    nxl_cancel_token_destroy(token);
    assert_null(server_query_string(server, "GET count"));
}

static bool increment_after_conflict(const nxl_value *old_value, nxl_draft *draft, void *server)
{
    server_execute(server, "INCR count");
    return increment_value(old_value, draft, nullptr);
}

static void test_busy_update_resets_busy_time()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    assert_status(try_acquire_and_release(client, "job", nullptr), NXL_BUSY);
    assert_status(nxl_update(client, "count", 0, increment_after_conflict, server), NXL_BUSY);
    assert_int_equal(nxl_last_busy_ms(), 0);
    assert_ok(nxl_release(lock));
}

static void record_fenced_value(nxl_status status, const nxl_value *value, void *user_data)
{
    record_value(status, value, nullptr, user_data);
}

static void test_fenced_calls_have_async_forms()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    async_result results[4] = {};
    assert_ok(
        nxl_fenced_set_async(client, "report", 5, "new", 3, nullptr, record_status, &results[0]));
    assert_ok(wait_for_result(client, &results[0]));
    assert_ok(nxl_fenced_delete_async(client, "report", 4, nullptr, record_status, &results[1]));
    assert_fails(wait_for_result(client, &results[1]), NXL_LOST, "fence 4 is stale");
    assert_ok(nxl_fenced_get_async(client, "report", 6, nullptr, record_fenced_value, &results[2]));
    assert_ok(wait_for_result(client, &results[2]));
    assert_value_and_free(results[2].value, "new");
    assert_ok(nxl_fenced_delete_async(client, "report", 6, nullptr, record_status, &results[3]));
    assert_ok(wait_for_result(client, &results[3]));
    assert_null(server_query_string(server, "GET report"));
    assert_fails(nxl_fenced_get_async(client, "report", 6, nullptr, nullptr, nullptr), NXL_INVALID,
                 "callback");
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_concurrent_async_updates_are_each_applied_once),
        TEST(test_close_delivers_every_async_update),
        TEST(test_cancel_ends_read_but_not_sent_write),
        TEST(test_token_prevents_write),
        TEST(test_busy_update_resets_busy_time),
        TEST(test_fenced_calls_have_async_forms),
    };
    return run_all_tests(tests);
}
