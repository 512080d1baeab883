/* Quorum locks: a client holds the lock while it has records on a majority of independent
 * servers. */
#include "support/support.h"

#include <stdio.h>

constexpr int MAX_SERVER_COUNT = 5;

typedef struct test_quorum {
    size_t server_count;
    test_server *servers[MAX_SERVER_COUNT];
    const char *base_url;
} test_quorum;

static test_quorum start_quorum(size_t server_count)
{
    test_quorum quorum = {.server_count = server_count, .base_url = "redis-quorum://"};
    for (size_t i = 0; i < server_count; i++) {
        quorum.servers[i] = server_start();
        quorum.base_url = format_string("%s%s127.0.0.1:%d", quorum.base_url, i ? "," : "",
                                        quorum.servers[i]->port);
    }
    return quorum;
}

static nxl_client *open_quorum_client(const test_quorum *quorum, const char *query)
{
    return client_open(append_url_query(quorum->base_url, query));
}

/* Counts the servers from `first_index` on that have a record of the lock "job". */
static size_t count_records(const test_quorum *quorum, size_t first_index)
{
    size_t count = 0;
    for (size_t i = first_index; i < quorum->server_count; i++)
        count += (size_t)server_query_integer(quorum->servers[i], "EXISTS lock:job");
    return count;
}

static uint64_t acquire_and_get_fence(nxl_client *client)
{
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    uint64_t fence = nxl_fence(lock);
    assert_ok(nxl_release(lock));
    return fence;
}

static void test_hold_has_same_owner_id_on_all_servers_and_renews()
{
    test_quorum quorum = start_quorum(3);
    nxl_lock *lock = acquire_lock(open_quorum_client(&quorum, ""), "job", OPTIONS(.lease_ms = 900));
    assert_remains_true(1200, nxl_is_held(lock));
    for (size_t i = 0; i < quorum.server_count; i++)
        assert_int_equal(nxl_ticket_fence(server_query_string(quorum.servers[i], "GET lock:job")),
                         nxl_fence(lock));
    assert_fails(try_acquire_and_release(open_quorum_client(&quorum, ""), "job", nullptr), NXL_BUSY,
                 "quorum");
    assert_ok(nxl_release(lock));
    wait_until(count_records(&quorum, 0) == 0);
}

typedef struct worker_context {
    char url[256];
    exclusion_checker checker;
} worker_context;

static nxl_client *worker_client;

static void *run_contender_thread(void *argument)
{
    worker_context *context = argument;
    thread_slot *slot = checker_allocate_slot(&context->checker);
    for (int i = 0; i < 30; i++)
        checker_hold_lock(&context->checker, slot, worker_client, "job",
                          OPTIONS(.shared = i % 3 == 0), 200);
    return nullptr;
}

static void run_contender_process(void *context)
{
    worker_client = client_open(((worker_context *)context)->url);
    run_on_threads(3, run_contender_thread, context);
}

static void test_mutual_exclusion_holds_while_minority_fails()
{
    test_quorum quorum = start_quorum(5);
    worker_context *context = allocate_shared(sizeof *context);
    (void)snprintf(context->url, sizeof context->url, "%s", append_url_query(quorum.base_url, ""));
    test_process *workers[3];
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        workers[i] = worker_start(run_contender_process, context);
    wait_until(context->checker.entry_count > 30);
    server_kill(quorum.servers[0]);
    process_suspend(quorum.servers[1]->process);
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        worker_join(workers[i]);
    wait_until(count_records(&quorum, 2) == 0);
}

/* Waiting for the suspended server would take the URL's 60 s timeout, which exceeds the test
 * timeout. */
static void test_dead_or_suspended_minority_does_not_delay_requests()
{
    test_quorum quorum = start_quorum(5);
    server_kill(quorum.servers[0]);
    process_suspend(quorum.servers[1]->process);
    int64_t start_ms = now_ms();
    nxl_client *client = open_quorum_client(&quorum, "timeout=60s");
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    assert_status(
        try_acquire_and_release(open_quorum_client(&quorum, "timeout=60s"), "job", nullptr),
        NXL_BUSY);
    assert_ok(nxl_release(lock));

    server_execute(quorum.servers[2], "SET lock:job foreign");
    assert_status(try_acquire_and_release(client, "job", nullptr), NXL_BUSY);
    run_cleanup(client);
    assert_true(now_ms() - start_ms < TEST_TIMEOUT_MS);
}

static void test_acquire_without_majority_is_unavailable_and_rolled_back()
{
    test_quorum quorum = start_quorum(3);
    nxl_client *client = open_quorum_client(&quorum, "");
    server_kill(quorum.servers[0]);
    server_kill(quorum.servers[1]);
    assert_fails(try_acquire_and_release(client, "job", OPTIONS(.lease_ms = 600000)),
                 NXL_UNAVAILABLE, "quorum not reached");
    wait_until(count_records(&quorum, 2) == 0);
    assert_fails(try_open_client(append_url_query(quorum.base_url, "")), NXL_UNAVAILABLE,
                 "quorum not reached");

    test_waiter *waiter = waiter_start(client, "job", NXL_FOREVER, nullptr);
    server_launch(quorum.servers[0]);
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_foreign_records_block_acquire_only_on_majority()
{
    test_quorum quorum = start_quorum(3);
    nxl_client *client = open_quorum_client(&quorum, "");
    server_execute(quorum.servers[0], "SET lock:job foreign");
    assert_ok(nxl_release(acquire_lock(client, "job", nullptr)));
    wait_until(count_records(&quorum, 1) == 0);

    server_execute(quorum.servers[1], "SET lock:job foreign");
    assert_status(try_acquire_and_release(client, "job", OPTIONS(.lease_ms = 600000)), NXL_BUSY);
    wait_until(count_records(&quorum, 2) == 0);
    assert_string_equal(server_query_string(quorum.servers[0], "GET lock:job"), "foreign");
}

static void test_fences_increase_after_server_with_highest_counter_fails()
{
    test_quorum quorum = start_quorum(3);
    nxl_client *client = open_quorum_client(&quorum, "");
    static constexpr char FENCE_COUNTER_KEY[] = "lock:\0{242353}fence";
    uint64_t advanced_fence = acquire_and_get_fence(client) + UINT64_C(3600000000);
    server_execute(quorum.servers[0], "SET %b %llu", FENCE_COUNTER_KEY,
                   sizeof FENCE_COUNTER_KEY - 1, (unsigned long long)advanced_fence);

    server_kill(quorum.servers[2]);
    uint64_t first = acquire_and_get_fence(client);
    assert_true(first > advanced_fence);
    server_launch(quorum.servers[2]);
    server_kill(quorum.servers[0]);
    assert_true(acquire_and_get_fence(client) > first);
}

static long long count_script_calls_per_hold(const test_quorum *quorum, nxl_client *client)
{
    long long initial_count = server_count_script_calls(quorum->servers[0]);
    acquire_and_get_fence(client);
    return server_count_script_calls(quorum->servers[0]) - initial_count;
}

static void test_proposed_fence_saves_round_trip_and_fences_still_increase()
{
    test_quorum quorum = start_quorum(3);
    server_kill(quorum.servers[2]);
    nxl_client *clients[] = {open_quorum_client(&quorum, ""), open_quorum_client(&quorum, "")};
    wait_until(count_script_calls_per_hold(&quorum, clients[0]) == 2);

    uint64_t previous_fence = 0;
    for (int i = 0; i < 300; i++) {
        uint64_t fence = acquire_and_get_fence(clients[i % 3 == 0]);
        assert_true(fence > previous_fence);
        previous_fence = fence;
    }
}

static void test_repaired_hold_survives_failure_of_original_server()
{
    test_quorum quorum = start_quorum(3);
    server_kill(quorum.servers[2]);
    nxl_lock *lock =
        acquire_lock(open_quorum_client(&quorum, ""), "job", OPTIONS(.lease_ms = 1500));
    server_launch(quorum.servers[2]);
    wait_until(count_records(&quorum, 2) == 1);
    server_kill(quorum.servers[0]);
    assert_remains_true(2000, nxl_is_held(lock));

    server_kill(quorum.servers[1]);
    wait_until(!nxl_is_held(lock));
    assert_status(nxl_release(lock), NXL_LOST);
}

static void test_hold_is_lost_when_majority_of_records_is_overwritten()
{
    test_quorum quorum = start_quorum(3);
    nxl_lock *lock =
        acquire_lock(open_quorum_client(&quorum, ""), "job", OPTIONS(.lease_ms = 3000));
    server_execute(quorum.servers[0], "SET lock:job foreign");
    server_execute(quorum.servers[1], "SET lock:job foreign");
    wait_until(!nxl_is_held(lock));
    assert_int_equal(nxl_lock_loss(lock), NXL_LOSS_GONE);
    assert_status(nxl_release(lock), NXL_LOST);
}

/* The known Redlock failure: client A holds servers 0 and 1, server 1 restarts without its data,
 * and client B acquires servers 1 and 2. */
static void test_restarted_server_does_not_vote_until_old_holder_loses_lock()
{
    test_quorum quorum = start_quorum(3);
    fault_proxy *proxies[] = {proxy_start(quorum.servers[0]->port),
                              proxy_start(quorum.servers[1]->port)};
    nxl_client *partitioned_client = client_open(
        format_string("redis-quorum://127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d?restart_wait=2s",
                      proxy_get_port(proxies[0]), proxy_get_port(proxies[1]), reserve_port()));
    nxl_client *contender = open_quorum_client(&quorum, "restart_wait=2s");
    nxl_lock *first = acquire_lock(partitioned_client, "job", OPTIONS(.lease_ms = 600000));
    proxy_drop_traffic(proxies[0], PROXY_BOTH_DIRECTIONS);
    proxy_drop_traffic(proxies[1], PROXY_BOTH_DIRECTIONS);
    server_restart(quorum.servers[1]);

    nxl_lock *second = acquire_lock(contender, "job", nullptr);
    assert_false(nxl_is_held(first));
    assert_true(nxl_fence(second) > nxl_fence(first));
    assert_ok(nxl_release(second));
    proxy_refuse_connections(proxies[0]);
    proxy_refuse_connections(proxies[1]);
    assert_status(nxl_release(first), NXL_LOST);
}

static void test_tickets_downgrades_and_multi_locks_work_on_quorum()
{
    test_quorum quorum = start_quorum(3);
    nxl_client *client = open_quorum_client(&quorum, "");
    nxl_client *contender = open_quorum_client(&quorum, "");
    char id[NXL_ID_SIZE];
    assert_ok(nxl_ticket_acquire(client, "job", 0, 60000, nullptr, id));
    assert_ok(nxl_ticket_extend(contender, "job", id, 600000));
    nxl_lock *lock = nullptr;
    const char *names[] = {"job", "another"};
    assert_status(nxl_acquire_all(contender, names, 2, 0, nullptr, &lock), NXL_BUSY);
    assert_ok(nxl_ticket_release(contender, "job", id));
    assert_status(nxl_ticket_release(contender, "job", id), NXL_LOST);

    assert_ok(nxl_acquire_all(contender, names, 2, TEST_TIMEOUT_MS, nullptr, &lock));
    assert_ok(nxl_downgrade(lock));
    assert_ok(
        try_acquire_and_release_within(client, "job", TEST_TIMEOUT_MS, OPTIONS(.shared = true)));
    assert_status(try_acquire_and_release(client, "job", nullptr), NXL_BUSY);
    assert_ok(nxl_release(lock));
    assert_fails(try_acquire_and_release(client, "job", OPTIONS(.permits = 3)), NXL_INVALID,
                 "semaphore");
}

static void test_duplicate_server_under_two_addresses_is_rejected()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    assert_fails(
        try_open_client(format_string("redis-quorum://127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d",
                                      server->port, proxy_get_port(proxy), reserve_port())),
        NXL_INVALID, "named twice");
}

static void test_open_quorum_accepts_and_validates_per_server_urls()
{
    test_server *servers[3];
    const char *urls[COUNT_OF(servers)];
    for (int i = 0; i < 3; i++) {
        servers[i] = server_start();
        server_execute(servers[i], "SELECT %d", i);
        server_execute(servers[i], "CONFIG SET requirepass secret-%d", i);
        urls[i] = format_string("redis://:secret-%d@127.0.0.1:%d/%d?restart_wait=0", i,
                                servers[i]->port, i);
    }
    nxl_client *client = nullptr;
    assert_ok(nxl_client_open_quorum(urls, 3, nullptr, &client));
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    for (int i = 0; i < 3; i++)
        wait_until(server_query_integer(servers[i], "EXISTS lock:job") == 1);
    assert_ok(nxl_release(lock));
    nxl_client_close(client);

    assert_fails(nxl_client_open_quorum(urls, 2, nullptr, &client), NXL_INVALID, "3 to 15");
    urls[2] = format_string("%s&prefix=other:", urls[2]);
    assert_fails(nxl_client_open_quorum(urls, 3, nullptr, &client), NXL_INVALID,
                 "URL 3: its prefix");
    urls[2] = urls[0];
    assert_fails(nxl_client_open_quorum(urls, 3, nullptr, &client), NXL_INVALID, "named twice");
    for (int i = 1; i < 3; i++)
        urls[i] =
            format_string("redis://:bad-password@127.0.0.1:%d?restart_wait=0", servers[i]->port);
    assert_fails(nxl_client_open_quorum(urls, 3, nullptr, &client), NXL_DENIED, "WRONGPASS");
    assert_not_contains(nxl_last_error(), "bad-password");
}

static void test_acquire_without_wait_is_retried_after_split_vote()
{
    test_quorum quorum = start_quorum(3);
    /* The records of two callers that have each won one server, and have not rolled back yet. */
    for (int i = 0; i < 2; i++)
        server_execute(quorum.servers[i], "SET lock:job %s PX 60000",
                       format_string("nx1:1798907156123456:%032d:x:1:host", i));
    nxl_client *client = open_quorum_client(&quorum, "");
    assert_status(try_acquire_and_release(client, "job", nullptr), NXL_BUSY);
    assert_true(server_count_script_calls(quorum.servers[0]) > 16);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_hold_has_same_owner_id_on_all_servers_and_renews),
        TEST(test_mutual_exclusion_holds_while_minority_fails),
        TEST(test_dead_or_suspended_minority_does_not_delay_requests),
        TEST(test_acquire_without_majority_is_unavailable_and_rolled_back),
        TEST(test_foreign_records_block_acquire_only_on_majority),
        TEST(test_fences_increase_after_server_with_highest_counter_fails),
        TEST(test_proposed_fence_saves_round_trip_and_fences_still_increase),
        TEST(test_acquire_without_wait_is_retried_after_split_vote),
        TEST(test_repaired_hold_survives_failure_of_original_server),
        TEST(test_hold_is_lost_when_majority_of_records_is_overwritten),
        TEST(test_restarted_server_does_not_vote_until_old_holder_loses_lock),
        TEST(test_tickets_downgrades_and_multi_locks_work_on_quorum),
        TEST(test_duplicate_server_under_two_addresses_is_rejected),
        TEST(test_open_quorum_accepts_and_validates_per_server_urls),
    };
    return run_all_tests(tests);
}
