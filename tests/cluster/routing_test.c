/* Routing of each lock to its node in a Cluster whose slot map does not change. */
#include "support/cluster.h"
#include "support/replication.h"
#include "support/support.h"

#include <string.h>

static void check_any_seed_node_reaches_every_shard(test_cluster *cluster)
{
    const char *urls[] = {
        server_get_url(cluster->primaries[1], ""),
        server_get_url(cluster->replica, ""),
        format_string("redis://localhost:%d?restart_wait=0", cluster->primaries[2]->port),
        append_url_query(format_string("unix://%s", cluster->primaries[0]->socket_path), ""),
    };
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        nxl_client *client = client_open(urls[i]);
        for (int shard = 0; shard < SHARD_COUNT; shard++) {
            const char *name = cluster_generate_name_on_shard(cluster, shard);
            nxl_lock *lock = acquire_lock(client, name, nullptr);
            assert_int_equal(
                server_query_integer(cluster->primaries[shard], "EXISTS lock:%s", name), 1);
            assert_ok(nxl_release(lock));
        }
        run_cleanup(client);
    }
    for (int shard = 0; shard < SHARD_COUNT; shard++)
        assert_int_equal(server_get_info_field(cluster->primaries[shard], "errorstats",
                                               "errorstat_MOVED:count="),
                         0);
}

static void check_handoff_of_names_with_braces(test_cluster *cluster, const char *query)
{
    const char *names[] = {"a", "{a}", "{a}b", "a{b", "a}b", "}", "{}a", "a{}{b}", "{{a}}", "锁"};
    nxl_client *client = client_open(server_get_url(cluster->primaries[0], query));
    nxl_client *contender = client_open(server_get_url(cluster->primaries[1], query));
    nxl_lock *multi_lock = nullptr;
    assert_ok(nxl_acquire_all(client, names, COUNT_OF(names), 0, nullptr, &multi_lock));
    test_waiter *waiters[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        waiters[i] = waiter_start(contender, names[i], TEST_TIMEOUT_MS, nullptr);
        assert_status(try_acquire_and_release(contender, names[i], nullptr), NXL_BUSY);
    }
    assert_ok(nxl_release(multi_lock));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_ok(nxl_release(waiter_await_lock(waiters[i])));
}

static void check_grant_notification_uses_sharded_pubsub(test_cluster *cluster)
{
    test_server *node = cluster->primaries[1];
    bool has_sharded_pubsub = server_query(node, "PUBSUB SHARDCHANNELS")->type == REDIS_REPLY_ARRAY;
    const char *name = cluster_generate_name_on_shard(cluster, 1);
    nxl_lock *lock =
        acquire_lock(client_open(server_get_url(cluster->primaries[0], "")), name, nullptr);
    test_waiter *waiter = waiter_start(client_open(server_get_url(cluster->primaries[2], "")), name,
                                       TEST_TIMEOUT_MS, nullptr);
    wait_until(server_count_subscribed_waiters(node, name) == 1);
    server_execute(node, "CONFIG RESETSTAT");
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
    assert_int_equal(server_count_calls(node, "spublish"), has_sharded_pubsub);
    assert_int_equal(server_count_calls(node, "publish"), !has_sharded_pubsub);
}

static void check_names_in_same_slot_share_one_request(test_cluster *cluster)
{
    const char *names[] = {"1{a}", "2{b}", "3{a}", "4{b}", "5{a}", "6{b}"};
    nxl_client *client = client_open(server_get_url(cluster->primaries[0], ""));
    nxl_lock *multi_lock = nullptr;
    assert_ok(nxl_acquire_all(client, names, COUNT_OF(names), 0, nullptr, &multi_lock));
    assert_ok(nxl_release(multi_lock));
    for (int shard = 0; shard < SHARD_COUNT; shard++)
        server_execute(cluster->primaries[shard], "CONFIG RESETSTAT");
    assert_ok(nxl_acquire_all(client, names, COUNT_OF(names), 0, OPTIONS(.lease_ms = 600000),
                              &multi_lock));
    long long script_call_count = 0;
    for (int shard = 0; shard < SHARD_COUNT; shard++)
        script_call_count += server_count_script_calls(cluster->primaries[shard]);
    assert_int_equal(script_call_count, 2);
    assert_ok(nxl_release(multi_lock));
}

static void check_invalid_configurations_are_rejected(test_cluster *cluster)
{
    test_server **nodes = cluster->primaries;
    assert_fails(try_open_client(server_get_url(nodes[0], "prefix=a%7B")), NXL_INVALID, "prefix");
    assert_fails(try_open_client(format_string("redis://127.0.0.1:%d/3", nodes[0]->port)),
                 NXL_INVALID, "database");
    require(try_open_client(format_string("redis-quorum://127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d",
                                          nodes[0]->port, nodes[1]->port, nodes[2]->port)) !=
            NXL_OK);
    assert_contains(nxl_last_error(), "Cluster");
    test_server *slotless_node = server_create(SERVER_CLUSTER_NODE);
    server_launch(slotless_node);
    assert_fails(try_open_client(server_get_url(slotless_node, "")), NXL_UNAVAILABLE, "no slots");
}

static void test_requests_are_routed_to_slot_owner()
{
    test_cluster *cluster = cluster_start("");
    check_any_seed_node_reaches_every_shard(cluster);
    check_handoff_of_names_with_braces(cluster, "");
    check_handoff_of_names_with_braces(cluster, "prefix=");
    check_handoff_of_names_with_braces(cluster, "prefix=%7Bapp%7D:");
    check_grant_notification_uses_sharded_pubsub(cluster);
    check_names_in_same_slot_share_one_request(cluster);
    check_invalid_configurations_are_rejected(cluster);
    for (int shard = 0; shard < SHARD_COUNT; shard++)
        assert_no_leftover_keys(cluster->primaries[shard]);
}

static void test_cluster_is_detected_from_redirects_without_discovery_commands()
{
    test_cluster *cluster = cluster_start("user app on >pw ~* &* +@all -info -cluster\n"
                                          "rename-command HELLO \"\"");
    const char *queries[] = {"", "restart_wait=200ms"};
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        const char *base_url =
            format_string("redis://app:pw@127.0.0.1:%d", cluster->primaries[1]->port);
        nxl_client *client = client_open(append_url_query(base_url, queries[i]));
        for (int shard = 0; shard < SHARD_COUNT; shard++)
            assert_ok(try_acquire_and_release(
                client, cluster_generate_name_on_shard(cluster, shard), nullptr));
    }
}

static void test_unresponsive_shard_does_not_block_other_shards()
{
    test_cluster *cluster = cluster_start("");
    const char *suspended_shard_name = cluster_generate_name_on_shard(cluster, 1);
    const char *name = cluster_generate_name_on_shard(cluster, 0);
    const char *url = server_get_url(cluster->primaries[2], "timeout=1m");
    nxl_client *client = client_open(url);
    assert_ok(try_acquire_and_release(client, suspended_shard_name, nullptr));
    process_suspend(cluster->primaries[1]->process);

    test_waiter *waiter = waiter_start(client, suspended_shard_name, 0, nullptr);
    nxl_lock *lock = acquire_lock(client, name, OPTIONS(.lease_ms = 1000));
    assert_status(try_acquire_and_release(client_open(url), name, nullptr), NXL_BUSY);
    assert_remains_true(1200, nxl_is_held(lock) && !waiter->done);
    assert_ok(nxl_release(lock));

    server_kill(cluster->primaries[1]);
    assert_status(waiter_await_status(waiter), NXL_UNAVAILABLE);
    assert_contains(waiter->error, format_string(":%d", cluster->primaries[1]->port));
    assert_ok(try_acquire_and_release(client, name, nullptr));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_requests_are_routed_to_slot_owner),
        TEST(test_cluster_is_detected_from_redirects_without_discovery_commands),
        TEST(test_unresponsive_shard_does_not_block_other_shards),
    };
    return run_all_tests(tests);
}
