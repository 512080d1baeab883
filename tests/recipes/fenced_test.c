/* Fenced reads and writes. */
#include "recipes.h"

#include <stdio.h>

typedef struct shared_state {
    char url[200];
    atomic_bool is_holding, has_successor_written;
} shared_state;

static void acquire_then_write_late(void *shared)
{
    shared_state *state = shared;
    nxl_client *client = client_open(state->url);
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 1000));
    state->is_holding = true;
    wait_until(state->has_successor_written);
    assert_fails(nxl_fenced_set(client, "k", nxl_fence(lock), "stale", 5, nullptr), NXL_LOST,
                 "stale");
    assert_status(nxl_release(lock), NXL_LOST);
}

static void test_holder_paused_past_lease_cannot_write()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    shared_state *state = allocate_shared(sizeof *state);
    snprintf(state->url, sizeof state->url, "%s", server_get_url(server, ""));
    test_process *paused_holder = worker_start(acquire_then_write_late, state);
    wait_until(state->is_holding);
    process_suspend(paused_holder);

    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    assert_ok(nxl_fenced_set(client, "k", nxl_fence(lock), "new", 3, nullptr));
    assert_ok(nxl_release(lock));
    state->has_successor_written = true;
    process_resume(paused_holder);
    worker_join(paused_holder);
    assert_string_equal(server_query_string(server, "GET k"), "new");
}

static void test_fenced_get_rejects_later_writes_with_lower_fence()
{
    nxl_client *client = client_open(server_get_url(server_start(), ""));
    const nxl_value *value = nullptr;
    assert_ok(nxl_fenced_get(client, "k", 10, nullptr, &value));
    assert_null(value);
    assert_status(nxl_fenced_set(client, "k", 9, "a", 1, nullptr), NXL_LOST);
    assert_ok(nxl_fenced_set(client, "k", 10, "b", 1, nullptr));
    assert_ok(nxl_fenced_set(client, "k", 10, nullptr, 0, nullptr));

    /* UINT64_MAX and UINT64_MAX - 1 are equal as doubles, so this checks exact comparison. */
    assert_ok(nxl_fenced_get(client, "k", UINT64_MAX, nullptr, &value));
    assert_value_and_free(value, "");
    assert_status(nxl_fenced_get(client, "k", UINT64_MAX - 1, nullptr, &value), NXL_LOST);
    assert_null(value);
    assert_status(nxl_fenced_delete(client, "k", UINT64_MAX - 1, nullptr), NXL_LOST);
}

static long long get_highest_fence_ttl_ms(test_server *server)
{
    const redisReply *keys = server_query(server, "KEYS *mark:k");
    require(keys->elements == 1);
    return server_query_integer(server, "PTTL %b", keys->element[0]->str, keys->element[0]->len);
}

static void test_highest_fence_is_kept_for_value_ttl_and_retention_time()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    const nxl_fenced_options *short_retention = FENCED_OPTIONS(.memory_ms = 100);
    assert_ok(nxl_fenced_set(client, "k", 2, "a", 1, short_retention));
    assert_int_equal(get_highest_fence_ttl_ms(server), -1);
    assert_ok(nxl_fenced_delete(client, "k", 2, short_retention));
    assert_no_leftover_keys(server);

    assert_ok(nxl_fenced_set(client, "k", 2, "a", 1,
                             FENCED_OPTIONS(.ttl_ms = HOUR_MS, .memory_ms = 100)));
    assert_in_range(get_highest_fence_ttl_ms(server), HOUR_MS - TEST_TIMEOUT_MS, HOUR_MS);

    assert_ok(nxl_fenced_set(client, "k", 2, "a", 1, FENCED_OPTIONS(.ttl_ms = 1)));
    wait_until(!server_query_integer(server, "EXISTS k"));
    assert_status(nxl_fenced_set(client, "k", 1, "stale", 5, nullptr), NXL_LOST);
    assert_ok(nxl_fenced_delete(client, "k", 3, short_retention));
    assert_in_range(get_highest_fence_ttl_ms(server), 23 * HOUR_MS, 24 * HOUR_MS);
}

static void test_fenced_failures_return_distinct_statuses()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, "timeout=1"));
    const nxl_value *value = nullptr;
    server_execute(server, "HSET hash a b");
    assert_status(nxl_fenced_set(client, "hash", 1, "a", 1, nullptr), NXL_CONFLICT);
    assert_status(nxl_fenced_get(client, "hash", 1, nullptr, &value), NXL_CONFLICT);
    assert_fails(nxl_fenced_set(client, "k", 0, "a", 1, nullptr), NXL_INVALID, "fence");
    assert_int_equal(server_count_leftover_keys(server), 1);

    proxy_drop_traffic(proxy, PROXY_REPLIES);
    assert_status(nxl_fenced_set(client, "k", 1, "a", 1, nullptr), NXL_UNKNOWN);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_holder_paused_past_lease_cannot_write),
        TEST(test_fenced_get_rejects_later_writes_with_lower_fence),
        TEST(test_highest_fence_is_kept_for_value_ttl_and_retention_time),
        TEST(test_fenced_failures_return_distinct_statuses),
    };
    return run_all_tests(tests);
}
