/* The number of requests and connections that each workload uses. */
#include "async_call.h"
#include "worker_group.h"

static void test_uncontended_hold_uses_two_requests_and_one_connection()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    assert_ok(try_acquire_and_release(client, "warm-up", nullptr));

    long long initial_call_count = server_count_script_calls(server);
    for (int i = 0; i < 50; i++)
        assert_ok(try_acquire_and_release_within(client, "job", NXL_FOREVER, nullptr));
    assert_int_equal(server_count_script_calls(server) - initial_call_count, 100);
    assert_int_equal(proxy_get_counters(proxy).accepted_count, 1);
}

constexpr int THREAD_COUNT = 64;
constexpr int ITERATION_COUNT = 20;

static void *acquire_distinct_name_repeatedly(void *client)
{
    static atomic_int next_index;
    const char *name = format_string("job:%d", next_index++);
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++)
        assert_ok(try_acquire_and_release(client, name, nullptr));
    return nullptr;
}

static void test_concurrent_calls_are_batched()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    proxy_delay_traffic(proxy, PROXY_REPLIES, 10);
    run_on_threads(THREAD_COUNT, acquire_distinct_name_repeatedly,
                   client_open(proxy_get_url(proxy, "")));

    int call_count = THREAD_COUNT * ITERATION_COUNT * 2;
    assert_in_range(server_count_script_calls(server), 1, call_count / 2);
    assert_int_equal(proxy_get_counters(proxy).accepted_count, 1);
}

static void test_failure_in_batch_does_not_affect_other_calls()
{
    test_server *server =
        server_start_with_config("user few on nopass ~lock:ok* ~lock:?{* &* +@all");
    nxl_client *client = client_open(
        append_url_query(format_string("redis://few:x@127.0.0.1:%d", server->port), ""));
    const char *names[] = {"ok", "forbidden", "ok, but busy", "ok, but a list"};
    const nxl_status expected[] = {NXL_OK, NXL_DENIED, NXL_BUSY, NXL_BUSY};
    server_execute(server, "SET lock:%s theirs", names[2]);
    server_execute(server, "RPUSH lock:%s item", names[3]);

    async_call *calls[40];
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        calls[i] = start_async_acquire(client, names[i % 4], 0, OPTIONS(.shared = true));
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        assert_status(async_call_await_status(client, calls[i]), expected[i % 4]);
        assert_ok(nxl_release(calls[i]->lock));
    }
}

static void test_renewals_are_batched()
{
    constexpr int HOLD_COUNT = 1000;
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    async_call *calls[HOLD_COUNT];
    for (int i = 0; i < HOLD_COUNT; i++)
        calls[i] =
            start_async_acquire(client, format_string("job:%d", i), 0, OPTIONS(.lease_ms = 3000));
    for (int i = 0; i < HOLD_COUNT; i++)
        async_call_await_lock(client, calls[i]);

    long long initial_call_count = server_count_script_calls(server);
    sleep_ms(3000);
    assert_in_range(server_count_script_calls(server) - initial_call_count, 1, HOLD_COUNT / 2);
    for (int i = 0; i < HOLD_COUNT; i++)
        assert_ok(nxl_release_nowait(calls[i]->lock));
    assert_no_leftover_keys(server);
}

static void test_contending_processes_do_not_poll()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    lock_worker *workers[8];
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        workers[i] = worker_group_start_contender(group, nullptr, 1, 1000);
    worker_group_run(group, workers, COUNT_OF(workers), 20);
    /* A hold takes an acquire, the extension of its provisional lease, and a release. */
    assert_in_range(server_count_script_calls(server), 1, group->checker.entry_count * 7 / 2);
}

static void test_many_waits_use_two_connections_and_leak_no_keys()
{
    constexpr int NAME_COUNT = 2000;
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *holder = client_open(server_get_url(server, "timeout=20"));
    nxl_client *client = client_open(proxy_get_url(proxy, "timeout=20"));
    const nxl_options *options = OPTIONS(.lease_ms = 60000);
    nxl_lock *held[NAME_COUNT];
    async_call *calls[NAME_COUNT];
    for (int i = 0; i < NAME_COUNT; i++)
        held[i] = acquire_lock(holder, format_string("job:%d", i), options);
    for (int i = 0; i < NAME_COUNT; i++)
        calls[i] = start_async_acquire(client, format_string("job:%d", i), NXL_FOREVER, options);
    wait_until(server_query_integer(server, "DBSIZE") > 2 * NAME_COUNT &&
               server_count_channels(server) == 1);

    for (int i = 0; i < NAME_COUNT; i += 2)
        nxl_cancel(calls[i]->request);
    for (int i = 0; i < NAME_COUNT; i++)
        assert_ok(nxl_release_nowait(held[i]));
    for (int i = 0; i < NAME_COUNT; i++) {
        assert_status(async_call_await_status(client, calls[i]), i % 2 ? NXL_OK : NXL_CANCELLED);
        nxl_release_nowait(calls[i]->lock);
    }
    assert_no_leftover_keys(server);
    assert_int_equal(proxy_get_counters(proxy).accepted_count, 2);
    assert_in_range(server_count_channels(server), 0, 1);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_uncontended_hold_uses_two_requests_and_one_connection),
        TEST(test_concurrent_calls_are_batched),
        TEST(test_failure_in_batch_does_not_affect_other_calls),
        TEST(test_renewals_are_batched),
        TEST(test_contending_processes_do_not_poll),
        TEST(test_many_waits_use_two_connections_and_leak_no_keys),
    };
    return run_all_tests(tests);
}
