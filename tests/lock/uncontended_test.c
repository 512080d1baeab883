/* Uniform batches, and the commands that only recent servers have: MSETEX, DELEX and DELIFEQ. */
#include "async_call.h"

constexpr char QUERY[] = "restart_wait=1s";

/* More than the releases after which a client stops using a script for them. */
constexpr int WARM_UP_COUNT = 300;
constexpr int BATCH_SIZE = 20;

static bool has_command(test_server *server, const char *command)
{
    return server_query(server, "COMMAND INFO %s", command)->element[0]->type == REDIS_REPLY_ARRAY;
}

static bool has_native_release(test_server *server)
{
    return has_command(server, "delex") || has_command(server, "delifeq");
}

static long long count_native_releases(test_server *server)
{
    return server_count_calls(server, "delex") + server_count_calls(server, "delifeq");
}

static nxl_client *open_warm_client(const char *url)
{
    nxl_client *client = client_open(url);
    for (int i = 0; i < WARM_UP_COUNT; i++)
        assert_ok(try_acquire_and_release_within(client, "warm-up", TEST_TIMEOUT_MS, nullptr));
    return client;
}

/* Returns the locks through `calls`. */
static void acquire_batch(nxl_client *client, async_call *calls[static BATCH_SIZE])
{
    for (int i = 0; i < BATCH_SIZE; i++)
        calls[i] = start_async_acquire(client, format_string("job:%d", i), 0, nullptr);
    for (int i = 0; i < BATCH_SIZE; i++)
        async_call_await_lock(client, calls[i]);
}

static void assert_batches_have_increasing_fences(test_server *server, nxl_client *client)
{
    uint64_t fences[BATCH_SIZE] = {};
    async_call *calls[BATCH_SIZE];
    for (int round = 0; round < 30; round++) {
        acquire_batch(client, calls);
        for (int i = 0; i < BATCH_SIZE; i++) {
            require(nxl_fence(calls[i]->lock) > fences[i]);
            fences[i] = nxl_fence(calls[i]->lock);
            assert_contains(server_query_string(server, "GET lock:job:%d", i),
                            format_string("nx1:%llu:", (unsigned long long)fences[i]));
            assert_in_range(server_query_integer(server, "PTTL lock:job:%d", i), 1, 10000);
        }
        for (int i = 0; i < BATCH_SIZE; i++)
            assert_ok(nxl_release_nowait(calls[i]->lock));
    }
    assert_no_leftover_keys(server);
}

static void test_recent_commands_are_used_where_they_exist()
{
    test_server *server = server_start();
    assert_batches_have_increasing_fences(server, open_warm_client(server_get_url(server, QUERY)));
    assert_int_equal(count_native_releases(server) > 0, has_native_release(server));
    assert_int_equal(server_count_calls(server, "msetex") > 0, has_command(server, "msetex"));
}

static const char *create_user_without_recent_commands(test_server *server)
{
    server_execute(server, "ACL SETUSER few on nopass ~* +@all");
    const char *commands[] = {"msetex", "delex", "delifeq"};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (has_command(server, commands[i]))
            server_execute(server, "ACL SETUSER few -%s", commands[i]);
    return append_url_query(format_string("redis://few:x@127.0.0.1:%d", server->port), QUERY);
}

static void test_denied_commands_are_tried_once()
{
    test_server *server = server_start();
    nxl_client *client = open_warm_client(create_user_without_recent_commands(server));
    assert_batches_have_increasing_fences(server, client);
    assert_in_range(server_get_info_field(server, "stats", "acl_access_denied_cmd:"), 0,
                    BATCH_SIZE / 2);
}

static void test_acquire_does_not_overtake_a_denied_release()
{
    test_server *server = server_start();
    nxl_client *client = client_open(create_user_without_recent_commands(server));
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    for (int i = 0; i < WARM_UP_COUNT; i++) {
        assert_ok(nxl_release_nowait(lock));
        assert_ok(nxl_acquire(client, "job", 0, nullptr, &lock));
    }
    assert_ok(nxl_release(lock));
}

/* A retry after NOSCRIPT shares its batch with a release and an acquire of another name. */
static void test_acquire_does_not_overtake_a_release_without_the_script()
{
    skip_before_redis_7();
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, "restart_wait=1s&timeout=60s"));
    async_call *calls[BATCH_SIZE];
    acquire_batch(client, calls); /* Starts the shard probe. */
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 60000));
    for (int i = 0; i < BATCH_SIZE; i++)
        assert_ok(nxl_release(calls[i]->lock));

    server_execute(server, "SCRIPT FLUSH");
    proxy_stall_traffic(proxy, PROXY_REPLIES);
    calls[0] = start_async_acquire(client, "rejected", 0, nullptr);
    wait_until(proxy_get_counters(proxy).delayed_chunk_count > 0);
    server_execute(server, "CLIENT PAUSE 60000 WRITE");
    calls[1] = start_async_acquire(client, "paused", 0, nullptr);
    wait_until(server_get_info_field(server, "clients", "blocked_clients:") == 1);
    proxy_clear_faults(proxy);
    assert_remains_true(100, run_loop_once(client) && !calls[0]->callback_count);

    assert_ok(nxl_release_nowait(lock));
    calls[2] = start_async_acquire(client, "job", 0, nullptr);
    server_execute(server, "CLIENT UNPAUSE");
    for (int i = 0; i < 3; i++)
        assert_ok(nxl_release(async_call_await_lock(client, calls[i])));
}

static void test_release_hands_off_to_a_waiter()
{
    test_server *server = server_start();
    nxl_client *client = open_warm_client(server_get_url(server, QUERY));
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    nxl_client *other_client = client_open(server_get_url(server, QUERY));
    test_waiter *waiter = waiter_start(other_client, "job", TEST_TIMEOUT_MS, nullptr);
    wait_until(server_count_subscribed_waiters(server, "job") == 1);

    long long initial_count = count_native_releases(server);
    assert_ok(nxl_release(lock));
    assert_int_equal(server_query_integer(server, "EXISTS lock:job"), 1);
    assert_int_equal(count_native_releases(server) - initial_count, has_native_release(server));
    assert_ok(nxl_release(waiter_await_lock(waiter)));

    assert_ok(try_acquire_and_release(client, "job", nullptr));
    assert_int_equal(count_native_releases(server) - initial_count, has_native_release(server));
}

/* A native release would grant the lock to the waiter one round trip later. */
static void test_recalled_record_is_released_by_script()
{
    test_server *server = server_start();
    nxl_client *client = open_warm_client(server_get_url(server, QUERY));
    nxl_client *other_client = client_open(server_get_url(server, QUERY));
    long long initial_count = count_native_releases(server);
    assert_ok(try_acquire_and_release(client, "job", OPTIONS(.retain_ms = 60000)));
    nxl_lock *lock = acquire_lock(other_client, "job", nullptr);
    assert_int_equal(count_native_releases(server), initial_count);
    assert_ok(nxl_release(lock));
}

static void test_late_release_leaves_the_next_holder()
{
    test_server *server = server_start();
    nxl_lock *lock = acquire_lock(open_warm_client(server_get_url(server, QUERY)), "job", nullptr);
    server_execute(server, "SET lock:job theirs");
    assert_status(nxl_release(lock), NXL_LOST);
    assert_string_equal(server_query_string(server, "GET lock:job"), "theirs");
}

static void test_one_name_twice_in_a_batch_has_one_holder()
{
    test_server *server = server_start();
    nxl_client *client = open_warm_client(server_get_url(server, QUERY));
    for (int round = 0; round < 10; round++) {
        async_call *calls[BATCH_SIZE];
        for (int i = 0; i < BATCH_SIZE; i++)
            calls[i] = start_async_acquire(client, format_string("job:%d", i / 2), 0,
                                           OPTIONS(.strict_order = true));
        for (int i = 0; i < BATCH_SIZE; i++)
            assert_status(async_call_await_status(client, calls[i]), i % 2 ? NXL_BUSY : NXL_OK);
        for (int i = 0; i < BATCH_SIZE; i += 2)
            assert_ok(nxl_release(calls[i]->lock));
    }
}

static void test_counter_ahead_of_the_clock_is_kept()
{
    constexpr uint64_t COUNTER = 8'000'000'000'000'000;
    constexpr char KEY[] = "lock:\0{242353}fence";
    test_server *server = server_start();
    nxl_client *client = open_warm_client(server_get_url(server, QUERY));
    server_execute(server, "SET %b %llu EX 100", KEY, sizeof KEY - 1, (unsigned long long)COUNTER);
    for (uint64_t previous = COUNTER, i = 0; i < 10; i++) {
        nxl_lock *lock = acquire_lock(client, "job", nullptr);
        require(nxl_fence(lock) > previous);
        previous = nxl_fence(lock);
        assert_ok(nxl_release(lock));
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_recent_commands_are_used_where_they_exist),
        TEST(test_denied_commands_are_tried_once),
        TEST(test_acquire_does_not_overtake_a_denied_release),
        TEST(test_acquire_does_not_overtake_a_release_without_the_script),
        TEST(test_release_hands_off_to_a_waiter),
        TEST(test_recalled_record_is_released_by_script),
        TEST(test_late_release_leaves_the_next_holder),
        TEST(test_one_name_twice_in_a_batch_has_one_holder),
        TEST(test_counter_ahead_of_the_clock_is_kept),
    };
    return run_all_tests(tests);
}
