/* Addresses that Sentinels announce and the client cannot reach: behind NAT, or of replaced
 * Sentinels. */
#include "support/replication.h"
#include "support/support.h"

#include <string.h>

static void test_address_map_applies_to_primary_and_discovered_sentinels()
{
    test_sentinels *group = sentinels_start_with_new_servers("");
    fault_proxy *primary = proxy_start(group->primary->port);
    fault_proxy *peer = proxy_start(group->sentinels[1]->port);
    server_kill(group->sentinels[2]);
    const char *query = format_string(
        "address_map=127.0.0.1:%d=127.0.0.1:%d,127.0.0.1:%d=127.0.0.1:%d", group->primary->port,
        proxy_get_port(primary), group->sentinels[1]->port, proxy_get_port(peer));
    assert_ok(
        try_acquire_and_release(client_open(sentinels_get_url(group, 1, query)), "job", nullptr));
    assert_int_equal(proxy_get_counters(primary).accepted_count, 1);
    assert_int_equal(proxy_get_counters(peer).accepted_count, 1);

    server_kill(group->primary);
    assert_fails(try_open_client(sentinels_get_url(group, 2, "")), NXL_UNAVAILABLE, "address_map");
}

static int count_down_peers(test_server *sentinel)
{
    const redisReply *peers = server_query(sentinel, "SENTINEL SENTINELS locks");
    int count = 0;
    for (size_t i = 0; i < peers->elements; i++)
        for (size_t field = 0; field < peers->element[i]->elements; field++)
            count += strstr(peers->element[i]->element[field]->str, "s_down") != nullptr;
    return count;
}

static test_sentinels *start_with_replaced_sentinels(int replaced_count)
{
    const char *configuration = "sentinel down-after-milliseconds locks 1500";
    for (int i = 0; i < replaced_count; i++)
        configuration = format_string("%s\nsentinel known-sentinel locks 127.0.0.1 %d %040d",
                                      configuration, reserve_port(), 100 + i);
    test_sentinels *group = sentinels_start_with_new_servers(configuration);
    for (int i = 0; i < SENTINEL_COUNT; i++)
        wait_until(count_down_peers(group->sentinels[i]) == replaced_count);
    return group;
}

static void test_replaced_sentinels_count_unless_sentinel_count_is_set()
{
    test_sentinels *group = start_with_replaced_sentinels(3);
    assert_fails(try_open_client(sentinels_get_url(group, SENTINEL_COUNT, "")), NXL_UNAVAILABLE,
                 "SENTINEL RESET");
    assert_contains(nxl_last_error(), "3 of them are marked as down");
    assert_ok(try_open_client(sentinels_get_url(group, 1, "sentinel_count=3")));

    /* A value that is too low excludes no running Sentinel: here, those that the client cannot
     * reach. */
    const char *query = format_string(
        "sentinel_count=1&address_map=127.0.0.1:%d=127.0.0.1:%d,127.0.0.1:%d=127.0.0.1:%d",
        group->sentinels[1]->port, reserve_port(), group->sentinels[2]->port, reserve_port());
    assert_fails(try_open_client(sentinels_get_url(group, 1, query)), NXL_UNAVAILABLE,
                 "no majority of the 3 Sentinels");

    server_kill(group->sentinels[1]);
    server_kill(group->sentinels[2]);
    wait_until(count_down_peers(group->sentinels[0]) == 5);
    assert_fails(try_open_client(sentinels_get_url(group, 1, "sentinel_count=3")), NXL_UNAVAILABLE,
                 "no majority of the 3 Sentinels");
}

static void record_warning(nxl_log_level level, const char *line, void *user_data)
{
    if (level == NXL_LOG_WARNING && strstr(line, "2 of the 5 Sentinels"))
        *(atomic_bool *)user_data = true;
}

static void test_majority_without_margin_is_logged()
{
    test_sentinels *group = start_with_replaced_sentinels(2);
    atomic_bool *was_logged = allocate_for_test(sizeof *was_logged);
    nxl_client_options options = NXL_CLIENT_OPTIONS_INIT;
    options.on_log = record_warning;
    options.user_data = was_logged;
    nxl_client *client = nullptr;
    assert_ok(
        nxl_client_open_with(sentinels_get_url(group, SENTINEL_COUNT, ""), &options, &client));
    defer_client_close(client);
    wait_until(*was_logged);
}

static void test_epoch_query_is_optional()
{
    test_sentinels *group = sentinels_start_with_new_servers("");
    for (int i = 0; i < SENTINEL_COUNT; i++)
        server_execute(group->sentinels[i],
                       "ACL SETUSER watcher on >pw +hello +ping +sentinel|get-master-addr-by-name "
                       "+sentinel|sentinels +sentinel|myid");
    nxl_client *client =
        client_open(sentinels_get_url(group, 1, "sentinel_user=watcher&sentinel_password=pw"));
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 1000));
    assert_remains_true(2500, nxl_is_held(lock));
    assert_ok(nxl_release(lock));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_address_map_applies_to_primary_and_discovered_sentinels),
        TEST(test_replaced_sentinels_count_unless_sentinel_count_is_set),
        TEST(test_majority_without_margin_is_logged),
        TEST(test_epoch_query_is_optional),
    };
    return run_all_tests(tests);
}
