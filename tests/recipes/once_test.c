/* The once recipe (deduplication). */
#include "recipes.h"

#include <stdlib.h>

static nxl_lock *begin_once(nxl_client *client, int64_t window_ms, const nxl_options *options)
{
    nxl_lock *lock = nullptr;
    assert_ok(nxl_once_begin(client, "job", window_ms, options, &lock));
    return lock;
}

/* Returns the status of nxl_once_begin(). A granted lock is released without a commit. */
static nxl_status try_begin_once(nxl_client *client)
{
    nxl_lock *lock = nullptr;
    nxl_status status = nxl_once_begin(client, "job", HOUR_MS, nullptr, &lock);
    assert_ok(nxl_release(lock));
    return status;
}

static void test_duplicate_returns_busy_then_done()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    nxl_lock *lock = begin_once(client, HOUR_MS, OPTIONS(.label = "first"));
    assert_fails(try_begin_once(client), NXL_BUSY, "(first)");
    assert_in_range(nxl_last_busy_ms(), 1, NXL_LEASE_DEFAULT_MS);

    assert_ok(nxl_once_commit(lock));
    long long initial_call_count = server_count_script_calls(server);
    assert_fails(try_begin_once(client), NXL_DONE, "has been done");
    assert_in_range(nxl_last_busy_ms(), HOUR_MS - TEST_TIMEOUT_MS, HOUR_MS);
    assert_int_equal(server_count_script_calls(server), initial_call_count + 1);
    assert_int_equal(server_count_leftover_keys(server), 1);
}

static void test_retry_is_allowed_after_release_close_or_window_expiry()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    nxl_client *closed_client = client_open(server_get_url(server, ""));
    assert_ok(nxl_release(begin_once(client, HOUR_MS, nullptr)));

    nxl_lock *lock = begin_once(closed_client, HOUR_MS, nullptr);
    run_cleanup(closed_client);
    assert_status(nxl_once_commit(lock), NXL_LOST);

    assert_ok(nxl_once_commit(begin_once(client, 100, nullptr)));
    assert_no_leftover_keys(server);
    assert_ok(try_begin_once(client));
}

static void test_renewal_keeps_work_in_progress_past_lease_and_window()
{
    nxl_client *client = client_open(server_get_url(server_start(), ""));
    nxl_lock *lock = begin_once(client, 100, OPTIONS(.lease_ms = 1500));
    assert_remains_true(1800, try_begin_once(client) == NXL_BUSY);
    assert_ok(nxl_once_commit(lock));
}

static void test_begin_and_commit_are_idempotent_after_lost_replies()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    assert_ok(try_begin_once(client));
    proxy_drop_next_reply(proxy);
    nxl_lock *lock = begin_once(client, HOUR_MS, nullptr);
    proxy_drop_next_reply(proxy);
    assert_ok(nxl_once_commit(lock));
    assert_int_equal(proxy_get_counters(proxy).dropped_reply_count, 2);
    assert_status(try_begin_once(client), NXL_DONE);
}

static void test_late_commit_writes_done_marker_only_without_successor()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    nxl_lock *first = begin_once(client, HOUR_MS, nullptr);
    server_execute(server, "DEL lock:job");
    nxl_lock *second = begin_once(client, HOUR_MS, nullptr);
    assert_status(nxl_once_commit(first), NXL_LOST);
    assert_status(try_begin_once(client), NXL_BUSY);

    server_execute(server, "DEL lock:job");
    assert_status(nxl_once_commit(second), NXL_LOST);
    wait_until(server_query_integer(server, "EXISTS lock:job"));
    assert_status(try_begin_once(client), NXL_DONE);
}

static int64_t get_server_time_ms(test_server *server)
{
    const redisReply *time = server_query(server, "TIME");
    return strtoll(time->element[0]->str, nullptr, 10) * 1000 +
           strtoll(time->element[1]->str, nullptr, 10) / 1000;
}

/* Asserts that the done marker expires `early_ms` before the next multiple of `every_ms`. Retries
 * if that time passes during the measurement. */
static void assert_done_marker_expires_before_tick(test_server *server, nxl_client *client,
                                                   int64_t every_ms, int64_t early_ms)
{
    for (bool is_conclusive = false; !is_conclusive;) {
        server_execute(server, "DEL lock:job");
        int64_t before_ms = get_server_time_ms(server);
        int64_t expected_expiry_ms = ((before_ms + early_ms) / every_ms + 1) * every_ms - early_ms;
        nxl_lock *lock = nullptr;
        assert_ok(nxl_once_begin_tick(client, "job", every_ms, nullptr, &lock));
        assert_ok(nxl_once_commit(lock));
        int64_t ttl_ms = server_query_integer(server, "PTTL lock:job");
        int64_t after_ms = get_server_time_ms(server);
        is_conclusive = after_ms < expected_expiry_ms;
        if (is_conclusive)
            assert_in_range(expected_expiry_ms - ttl_ms, before_ms - (after_ms - before_ms) - 2,
                            after_ms + 2);
    }
}

static void test_ticks_are_aligned_to_server_clock()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    assert_done_marker_expires_before_tick(server, client, 60000, 15000);
    assert_done_marker_expires_before_tick(server, client, HOUR_MS, 30000);

    /* Simulates a backward clock step: the fence counter is ahead of the server's time. */
    const redisReply *counter = server_query(server, "KEYS *fence")->element[0];
    server_execute(server, "INCRBY %b 5000000000", counter->str, counter->len);
    assert_done_marker_expires_before_tick(server, client, 60000, 15000);
}

typedef struct race_state {
    const char *url;
    atomic_int run_counts[50];
} race_state;

static void *run_each_name_once(void *argument)
{
    race_state *state = argument;
    nxl_client *client = nullptr;
    assert_ok(nxl_client_open(state->url, &client));
    for (size_t i = 0; i < COUNT_OF(state->run_counts); i++) {
        char name[] = {(char)('A' + i), '\0'};
        nxl_lock *lock = nullptr;
        nxl_status status = nxl_once_begin(client, name, HOUR_MS, nullptr, &lock);
        if (status != NXL_BUSY && status != NXL_DONE)
            assert_ok(status);
        if (status == NXL_OK) {
            state->run_counts[i]++;
            assert_ok(nxl_once_commit(lock));
        }
    }
    nxl_client_close(client);
    return nullptr;
}

static void assert_each_name_runs_once(const char *url)
{
    race_state *state = allocate_for_test(sizeof *state);
    state->url = url;
    run_on_threads(6, run_each_name_once, state);
    for (size_t i = 0; i < COUNT_OF(state->run_counts); i++)
        assert_int_equal(state->run_counts[i], 1);
}

static void test_exactly_one_concurrent_caller_runs()
{
    assert_each_name_runs_once(server_get_url(server_start(), ""));
}

static void test_quorum_supports_once_but_rejects_value_recipes()
{
    test_server *servers[] = {server_start(), server_start(), server_start()};
    const char *url =
        format_string("redis-quorum://127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d?restart_wait=0",
                      servers[0]->port, servers[1]->port, servers[2]->port);
    assert_each_name_runs_once(url);
    nxl_client *client = client_open(url);
    assert_ok(nxl_once_commit(begin_once(client, HOUR_MS, nullptr)));
    server_kill(servers[0]);
    assert_status(try_begin_once(client), NXL_DONE);

    assert_fails(nxl_cached_invalidate(client, "x", nullptr, 0), NXL_INVALID, "quorum");
    assert_fails(nxl_fenced_set(client, "x", 1, "", 0, nullptr), NXL_INVALID, "quorum");
}

static void test_once_is_retried_after_split_vote()
{
    test_server *servers[] = {server_start(), server_start(), server_start()};
    /* The records of two callers that have each won one server, and have not rolled back yet. */
    for (int i = 0; i < 2; i++)
        server_execute(servers[i], "SET lock:job %s PX 60000",
                       format_string("nx1:1798907156123456:%032d:o:1:host", i));
    nxl_client *client = client_open(
        format_string("redis-quorum://127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d?restart_wait=0",
                      servers[0]->port, servers[1]->port, servers[2]->port));
    assert_status(try_begin_once(client), NXL_BUSY);
    assert_true(server_count_script_calls(servers[0]) > 16);
}

static void test_async_begin_and_commit()
{
    nxl_client *client = client_open(server_get_url(server_start(), ""));
    async_result *results = allocate_for_test(4 * sizeof *results);
    assert_ok(
        nxl_once_begin_async(client, "job", HOUR_MS, nullptr, record_lock, &results[0], nullptr));
    assert_ok(nxl_once_begin_tick_async(client, "job", HOUR_MS, nullptr, record_lock, &results[1],
                                        nullptr));
    assert_ok(wait_for_result(client, &results[0]));
    assert_status(wait_for_result(client, &results[1]), NXL_BUSY);
    assert_ok(nxl_once_commit_async(results[0].lock, record_status, &results[2]));
    assert_ok(wait_for_result(client, &results[2]));
    assert_ok(
        nxl_once_begin_async(client, "job", HOUR_MS, nullptr, record_lock, &results[3], nullptr));
    assert_status(wait_for_result(client, &results[3]), NXL_DONE);
    assert_in_range(results[3].busy_ms, HOUR_MS - TEST_TIMEOUT_MS, HOUR_MS);
}

static void test_conflicts_and_invalid_arguments_return_distinct_statuses()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    nxl_lock *lock = nullptr;
    assert_fails(nxl_once_begin(client, "job", 0, nullptr, &lock), NXL_INVALID, "window_ms");
    assert_fails(nxl_once_begin(client, "job", HOUR_MS, OPTIONS(.shared = true), &lock),
                 NXL_INVALID, "shared");
    assert_status(nxl_once_commit(nullptr), NXL_INVALID);

    lock = acquire_lock(client, "job", nullptr);
    assert_status(try_begin_once(client), NXL_CONFLICT);
    assert_status(nxl_once_commit(lock), NXL_INVALID);
    assert_ok(nxl_release(lock));

    server_execute(server, "HSET lock:job foreign 1");
    assert_fails(try_begin_once(client), NXL_BUSY, "other than nxlock");
    server_kill(server);
    assert_status(try_begin_once(client), NXL_UNAVAILABLE);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_duplicate_returns_busy_then_done),
        TEST(test_retry_is_allowed_after_release_close_or_window_expiry),
        TEST(test_renewal_keeps_work_in_progress_past_lease_and_window),
        TEST(test_begin_and_commit_are_idempotent_after_lost_replies),
        TEST(test_late_commit_writes_done_marker_only_without_successor),
        TEST(test_ticks_are_aligned_to_server_clock),
        TEST(test_exactly_one_concurrent_caller_runs),
        TEST(test_quorum_supports_once_but_rejects_value_recipes),
        TEST(test_once_is_retried_after_split_vote),
        TEST(test_async_begin_and_commit),
        TEST(test_conflicts_and_invalid_arguments_return_distinct_statuses),
    };
    return run_all_tests(tests);
}
