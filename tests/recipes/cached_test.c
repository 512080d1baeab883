/* The blocking cache API. */
#include "recipes.h"

#include <string.h>

static nxl_status try_cached(nxl_client *client, int64_t wait_ms, nxl_fill_fn loader,
                             void *user_data)
{
    const nxl_value *value = nullptr;
    nxl_status status =
        nxl_cached(client, "x", wait_ms, HOUR_MS, nullptr, loader, user_data, &value);
    require(!value == (status != NXL_OK));
    nxl_value_free(value);
    return status;
}

static void test_cache_hit_uses_one_command_and_no_lock()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    const nxl_value *value = nullptr;
    assert_ok(nxl_cached(client, "x", 0, HOUR_MS, nullptr, load_text, "one", &value));
    assert_value_and_free(value, "one");
    wait_until(!server_query_integer(server, "EXISTS lock:x"));
    /* The first reads are scripts, until a probe has shown that the server is not a proxy. */
    for (int i = 0; i < 4; i++)
        assert_cached(client, "x", "one");

    server_execute(server, "CONFIG RESETSTAT");
    assert_cached(client, "x", "one");
    assert_int_equal(server_count_calls(server, "mget"), 1);
    assert_int_equal(server_count_script_calls(server), 0);
}

static bool load_with_short_ttl(nxl_draft *draft, const nxl_lock *lock, void *text)
{
    return nxl_draft_set_ttl(draft, 50) == NXL_OK && load_text(draft, lock, text);
}

static void test_loader_sets_ttl_and_all_keys_expire()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    const nxl_value *value = nullptr;
    assert_ok(nxl_cached(client, "x", 0, HOUR_MS, CACHED_OPTIONS(.stale_ms = 50),
                         load_with_short_ttl, "one", &value));
    assert_value_and_free(value, "one");
    assert_no_leftover_keys(server);
}

static void test_binary_values_up_to_max_size_round_trip()
{
    nxl_client *client = client_open(server_get_url(server_start(), "timeout=20"));
    char *bytes = allocate_for_test(NXL_VALUE_MAX + 1);
    for (size_t i = 0; i < NXL_VALUE_MAX; i++)
        bytes[i] = (char)(i % 251);
    assert_fails(nxl_cached_put(acquire_loader_lock(client, "x", nullptr), bytes, NXL_VALUE_MAX + 1,
                                HOUR_MS, nullptr),
                 NXL_INVALID, "16 MiB");

    const size_t sizes[] = {0, 300, NXL_VALUE_MAX};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const nxl_value *value = nullptr;
        assert_ok(nxl_cached_put(acquire_loader_lock(client, "x", nullptr), bytes, sizes[i],
                                 HOUR_MS, nullptr));
        assert_ok(nxl_cached(client, "x", 0, HOUR_MS, nullptr, fail_if_loaded, nullptr, &value));
        require(value->size == sizes[i] && memcmp(value->data, bytes, sizes[i]) == 0);
        nxl_value_free(value);
        assert_ok(nxl_cached_invalidate(client, "x", bytes, sizes[i]));
    }
}

static bool load_then_abort(nxl_draft *draft, const nxl_lock *lock, void *text)
{
    return !load_text(draft, lock, text);
}

static bool load_with_invalid_ttl(nxl_draft *draft, const nxl_lock *lock, void *text)
{
    nxl_draft_set_ttl(draft, -1);
    return load_text(draft, lock, text);
}

static void test_failed_loader_stores_nothing()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    assert_fails(try_cached(client, 0, load_then_abort, "half"), NXL_ABORTED, "returned false");
    assert_fails(try_cached(client, 0, load_with_invalid_ttl, "half"), NXL_INVALID, "ttl_ms");
    assert_no_leftover_keys(server);
}

static void test_loader_with_lost_lock_cannot_overwrite_value()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    nxl_lock *lost_lock =
        acquire_loader_lock(client, "x", CACHED_OPTIONS(.lock = OPTIONS(.lease_ms = HOUR_MS)));
    server_execute(server, "DEL lock:x");
    assert_ok(try_cached(client, 0, load_text, "newer"));
    assert_fails(nxl_cached_put(lost_lock, "older", 5, HOUR_MS, nullptr), NXL_LOST, "not stored");
    assert_cached(client, "x", "newer");
}

static void test_put_succeeds_after_lost_reply()
{
    fault_proxy *proxy = proxy_start(server_start()->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    assert_ok(nxl_cached_put(acquire_lock(client, "x", nullptr), "one", 3, HOUR_MS, nullptr));
    nxl_lock *lock = acquire_lock(client, "x", nullptr);
    proxy_drop_next_reply(proxy);
    assert_ok(nxl_cached_put(lock, "two", 3, HOUR_MS, nullptr));
    assert_int_equal(proxy_get_counters(proxy).dropped_reply_count, 1);
    assert_cached(client, "x", "two");
}

static void test_stale_value_requires_stale_option_and_active_loader()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    const nxl_cached_options *options = CACHED_OPTIONS(.stale_ms = HOUR_MS);
    assert_ok(nxl_cached_put(acquire_loader_lock(client, "x", options), "old", 3, 1, options));
    wait_until(server_count_leftover_keys(server) == 1);

    nxl_lock *lock = acquire_loader_lock(client, "x", options);
    const nxl_value *value = nullptr;
    assert_ok(nxl_cached(client, "x", NXL_FOREVER, 1, options, fail_if_loaded, nullptr, &value));
    assert_true(value->stale);
    assert_value_and_free(value, "old");
    assert_status(try_cached(client, 0, fail_if_loaded, nullptr), NXL_BUSY);

    assert_ok(nxl_cached_invalidate(client, "x", "old", 3));
    assert_status(nxl_cached(client, "x", 0, 1, options, fail_if_loaded, nullptr, &value),
                  NXL_BUSY);
    assert_ok(nxl_release(lock));
}

static void test_invalidate_deletes_only_matching_value()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    assert_ok(try_cached(client, 0, load_text, "one"));
    assert_ok(nxl_cached_invalidate(client, "x", "one", 3));
    assert_ok(try_cached(client, 0, load_text, "two"));
    assert_ok(nxl_cached_invalidate(client, "x", "one", 3));
    assert_ok(nxl_cached_invalidate(client, "x", "", 0));
    assert_cached(client, "x", "two");
    assert_ok(nxl_cached_invalidate(client, "x", nullptr, 0));
    assert_no_leftover_keys(server);
}

static void test_wait_timeout_returns_busy_and_outage_returns_unavailable()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    nxl_lock *lock = acquire_loader_lock(client, "x", nullptr);
    int64_t start_ms = now_ms();
    assert_fails(try_cached(client, 100, fail_if_loaded, nullptr), NXL_BUSY, "is held by");
    assert_true(now_ms() - start_ms >= 100);
    assert_ok(nxl_release(lock));

    server_execute(server, "CONFIG SET maxmemory 1");
    assert_fails(try_cached(client, NXL_FOREVER, fail_if_loaded, nullptr), NXL_UNAVAILABLE, "OOM");
    server_kill(server);
    assert_status(try_cached(client, 100, fail_if_loaded, nullptr), NXL_UNAVAILABLE);
}

static void test_invalid_arguments_are_rejected()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    const nxl_value *value = nullptr;
    assert_fails(nxl_cached(client, "x", 0, 0, nullptr, fail_if_loaded, nullptr, &value),
                 NXL_INVALID, "ttl_ms");
    assert_fails(nxl_cached(client, "", 0, 1, nullptr, fail_if_loaded, nullptr, &value),
                 NXL_INVALID, "name");
    assert_status(try_cached(client, -1, fail_if_loaded, nullptr), NXL_INVALID);
    assert_status(try_cached(client, 0, nullptr, nullptr), NXL_INVALID);
    assert_status(nxl_cached_put(nullptr, "", 0, 1, nullptr), NXL_INVALID);
    assert_fails(
        nxl_cached_put(acquire_lock(client, "x", OPTIONS(.shared = true)), "", 0, HOUR_MS, nullptr),
        NXL_INVALID, "exclusive");
    assert_no_leftover_keys(server);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_cache_hit_uses_one_command_and_no_lock),
        TEST(test_loader_sets_ttl_and_all_keys_expire),
        TEST(test_binary_values_up_to_max_size_round_trip),
        TEST(test_failed_loader_stores_nothing),
        TEST(test_loader_with_lost_lock_cannot_overwrite_value),
        TEST(test_put_succeeds_after_lost_reply),
        TEST(test_stale_value_requires_stale_option_and_active_loader),
        TEST(test_invalidate_deletes_only_matching_value),
        TEST(test_wait_timeout_returns_busy_and_outage_returns_unavailable),
        TEST(test_invalid_arguments_are_rejected),
    };
    return run_all_tests(tests);
}
