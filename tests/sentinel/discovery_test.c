/* Discovery of the primary, which a majority of the Sentinels must confirm. */
#include "support/replication.h"
#include "support/support.h"

static const char *build_sentinel_url(const char *hosts, const char *query)
{
    return format_string("%s#locks",
                         append_url_query(format_string("redis-sentinel://%s", hosts), query));
}

static void test_locks_require_only_a_majority_of_sentinels()
{
    test_sentinels *group = sentinels_start_with_new_servers("");
    const char *url = sentinels_get_url(group, SENTINEL_COUNT, "timeout=1m&restart_wait=0");
    nxl_client *client = client_open(url);
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 1000));
    assert_int_equal(server_query_integer(group->primary, "EXISTS lock:job"), 1);

    process_suspend(group->sentinels[0]->process);
    assert_status(try_acquire_and_release(client_open(url), "job", nullptr), NXL_BUSY);
    server_kill(group->sentinels[0]);
    assert_status(try_acquire_and_release(client_open(url), "job", nullptr), NXL_BUSY);
    assert_remains_true(2500, nxl_is_held(lock));

    server_kill(group->sentinels[1]);
    assert_fails(try_open_client(url), NXL_UNAVAILABLE, "no majority of the 3 Sentinels");
    wait_until(!nxl_is_held(lock));
    assert_status(nxl_release(lock), NXL_LOST);
    assert_status(try_acquire_and_release(client, "other", nullptr), NXL_UNAVAILABLE);

    test_waiter *waiter = waiter_start(client, "other", TEST_TIMEOUT_MS, nullptr);
    server_launch(group->sentinels[0]);
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_majority_includes_sentinels_missing_from_url()
{
    test_sentinels *group = sentinels_start_with_new_servers("");
    nxl_client *client = client_open(sentinels_get_url(group, 1, ""));
    assert_ok(try_acquire_and_release(client, "job", nullptr));
    wait_until(server_get_info_field(group->sentinels[2], "stats", "total_connections_received:") >=
               4);

    server_kill(group->sentinels[0]);
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 1000));
    assert_remains_true(2500, nxl_is_held(lock));
    assert_ok(nxl_release(lock));

    server_kill(group->sentinels[1]);
    int port = group->sentinels[2]->port;
    assert_fails(try_open_client(build_sentinel_url(format_string("127.0.0.1:%d", port), "")),
                 NXL_UNAVAILABLE, "majority");
    assert_fails(try_open_client(build_sentinel_url(
                     format_string("127.0.0.1:%d,localhost:%d", port, port), "")),
                 NXL_UNAVAILABLE, "majority");
}

static void test_sentinels_and_data_nodes_use_separate_credentials()
{
    test_sentinels *group = sentinels_start_with_new_servers("");
    server_execute(group->primary, "ACL SETUSER app on >data ~* &* +@all");
    for (int i = 0; i < SENTINEL_COUNT; i++) {
        server_execute(group->sentinels[i], "ACL SETUSER watcher on >watcher-pw +@all");
        server_execute(group->sentinels[i], "ACL SETUSER default resetpass >secret");
    }
    const char *hosts = format_string("app:data@127.0.0.1:%d", group->sentinels[0]->port);
    assert_fails(try_open_client(build_sentinel_url(hosts, "")), NXL_DENIED, "sentinel_password");
    assert_fails(try_open_client(build_sentinel_url(hosts, "sentinel_password=guess")), NXL_DENIED,
                 "WRONGPASS");
    assert_not_contains(nxl_last_error(), "guess");
    assert_ok(try_open_client(build_sentinel_url(hosts, "sentinel_password=secret")));
    nxl_client *client = client_open(
        build_sentinel_url(hosts, "sentinel_user=watcher&sentinel_password=watcher-pw"));
    assert_ok(try_acquire_and_release(client, "job", nullptr));
    assert_contains(server_query_string(group->primary, "CLIENT LIST"), "user=app");
}

static void test_invalid_url_error_names_the_cause()
{
    test_sentinels *group = sentinels_start_with_new_servers("");
    int port = group->sentinels[0]->port;
    assert_fails(try_open_client(format_string("redis-sentinel://127.0.0.1:%d#typo", port)),
                 NXL_INVALID, "no primary of that name");
    assert_fails(try_open_client(format_loopback_url(port, "")), NXL_INVALID, "redis-sentinel://");
    assert_fails(try_open_client(
                     build_sentinel_url(format_string("127.0.0.1:%d", group->primary->port), "")),
                 NXL_INVALID, "not a Sentinel");
    int unused_port = reserve_port();
    assert_fails(
        try_open_client(build_sentinel_url(format_string("127.0.0.1:%d", unused_port), "")),
        NXL_UNAVAILABLE, "refused");
    assert_ok(try_open_client(
        build_sentinel_url(format_string("127.0.0.1:%d,127.0.0.1:%d", unused_port, port), "")));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_locks_require_only_a_majority_of_sentinels),
        TEST(test_majority_includes_sentinels_missing_from_url),
        TEST(test_sentinels_and_data_nodes_use_separate_credentials),
        TEST(test_invalid_url_error_names_the_cause),
    };
    return run_all_tests(tests);
}
