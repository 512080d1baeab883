/* Reaching a Cluster: several seed nodes, and announced addresses that the client cannot use. */
#include "support/cluster.h"
#include "support/support.h"

static const char *build_seed_url(int first_port, int second_port, const char *query)
{
    return append_url_query(
        format_string("redis://127.0.0.1:%d,127.0.0.1:%d", first_port, second_port), query);
}

static void check_every_shard_grants(test_cluster *cluster, const char *url)
{
    nxl_client *client = client_open(url);
    for (int shard = 0; shard < SHARD_COUNT; shard++) {
        const char *name = cluster_generate_name_on_shard(cluster, shard);
        nxl_lock *lock = acquire_lock(client, name, nullptr);
        assert_int_equal(server_query_integer(cluster->primaries[shard], "EXISTS lock:%s", name),
                         1);
        assert_ok(nxl_release(lock));
    }
    run_cleanup(client);
}

static void test_any_working_seed_reaches_the_cluster()
{
    test_cluster *cluster = cluster_start("user app on >pw ~* &* +@all -cluster");
    test_server *slotless_node = server_create(SERVER_CLUSTER_NODE);
    server_launch(slotless_node);
    int failing_ports[] = {reserve_port(), reserve_unresponsive_port(), slotless_node->port};
    for (size_t i = 0; i < COUNT_OF(failing_ports); i++)
        check_every_shard_grants(
            cluster, build_seed_url(failing_ports[i], cluster->replica->port, "timeout=1h"));
    check_every_shard_grants(
        cluster, format_string("redis://app:pw@127.0.0.1:%d,127.0.0.1:%d?restart_wait=0",
                               failing_ports[1], cluster->primaries[0]->port));

    fault_proxy *slow_seed = proxy_start(cluster->primaries[0]->port);
    proxy_delay_traffic(slow_seed, PROXY_REPLIES, 400);
    check_every_shard_grants(
        cluster, build_seed_url(proxy_get_port(slow_seed), failing_ports[1], "timeout=1h"));
    assert_fails(try_open_client(build_seed_url(failing_ports[0], reserve_port(), "")),
                 NXL_UNAVAILABLE, "refused");
}

static void test_standalone_servers_are_rejected_as_seeds()
{
    int ports[] = {server_start()->port,
                   server_start_with_config("rename-command HELLO \"\"")->port};
    for (size_t i = 0; i < COUNT_OF(ports); i++) {
        assert_fails(try_open_client(build_seed_url(ports[i], ports[1 - i], "")), NXL_INVALID,
                     "not a Cluster node");
        assert_fails(try_open_client(build_seed_url(reserve_port(), ports[i], "")), NXL_INVALID,
                     "not a Cluster node");
    }
}

static void test_address_map_applies_to_slot_map_and_redirects()
{
    test_cluster *cluster = cluster_start("user app on >pw ~* &* +@all -cluster");
    fault_proxy *proxy = proxy_start(cluster->primaries[1]->port);
    const char *query = format_string("address_map=127.0.0.1:%d=localhost:%d",
                                      cluster->primaries[1]->port, proxy_get_port(proxy));
    const char *url = server_get_url(cluster->primaries[0], query);
    check_every_shard_grants(cluster, url);
    assert_int_equal(proxy_get_counters(proxy).accepted_count, 1);
    check_every_shard_grants(cluster, append_url_query(format_string("redis://app:pw@127.0.0.1:%d",
                                                                     cluster->primaries[0]->port),
                                                       query));
    assert_int_equal(proxy_get_counters(proxy).accepted_count, 2);

    nxl_client *client = client_open(url);
    const char *name = cluster_generate_name_on_shard(cluster, 0);
    test_migration migration = migration_begin(cluster, name, 0, 1);
    migration_finish(&migration);
    proxy_refuse_connections(proxy);
    assert_status(try_acquire_and_release(client, name, nullptr), NXL_UNAVAILABLE);
    assert_not_contains(nxl_last_error(), "address_map");

    name = cluster_generate_name_on_shard(cluster, 2);
    server_kill(cluster->primaries[2]);
    assert_fails(try_acquire_and_release(client, name, nullptr), NXL_UNAVAILABLE, "address_map");
}

static void test_single_forwarded_node_needs_no_address_map()
{
    /* The announced address belongs to an unrelated server, as it may at the end of a tunnel. */
    test_server *unrelated_server = server_start();
    test_server *node = server_create(SERVER_CLUSTER_NODE);
    server_configure(node, "cluster-announce-ip 127.0.0.1\ncluster-announce-port %d",
                     unrelated_server->port);
    server_launch(node);
    server_execute(node, "CONFIG SET cluster-require-full-coverage no");
    server_execute(node, "CLUSTER ADDSLOTS %d",
                   (int)server_query_integer(node, "CLUSTER KEYSLOT lock:job"));
    cluster_wait_until_up(node);
    nxl_lock *lock = acquire_lock(client_open_default(node), "job", nullptr);
    assert_int_equal(server_query_integer(node, "EXISTS lock:job"), 1);
    assert_ok(nxl_release(lock));
}

static void test_unknown_endpoint_is_replaced_by_ip_address()
{
    skip_before_redis_7();
    test_cluster *cluster = cluster_start(
        "cluster-preferred-endpoint-type hostname\nuser app on >pw ~* &* +@all -cluster");
    const char *url = server_get_url(cluster->primaries[0], "");
    check_every_shard_grants(cluster, url);

    nxl_client *client = client_open(url);
    const char *name = cluster_generate_name_on_shard(cluster, 0);
    nxl_lock *lock = acquire_lock(client, name, nullptr);
    test_migration migration = migration_begin(cluster, name, 0, 1);
    migration_finish(&migration);
    assert_ok(nxl_release(lock));

    assert_fails(try_open_client(format_string("redis://app:pw@127.0.0.1:%d?restart_wait=0",
                                               cluster->primaries[2]->port)),
                 NXL_DENIED, "cluster-announce-hostname");
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_any_working_seed_reaches_the_cluster),
        TEST(test_standalone_servers_are_rejected_as_seeds),
        TEST(test_address_map_applies_to_slot_map_and_redirects),
        TEST(test_single_forwarded_node_needs_no_address_map),
        TEST(test_unknown_endpoint_is_replaced_by_ip_address),
    };
    return run_all_tests(tests);
}
