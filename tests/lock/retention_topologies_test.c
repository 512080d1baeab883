/* Lock retention (retain_ms) on Sentinel, a Cluster and a quorum, and across a restart. */
#include "support/cluster.h"
#include "support/replication.h"
#include "support/support.h"

#include <string.h>

static const nxl_options RETAINED = {
    .size = sizeof RETAINED, .lease_ms = 60000, .retain_ms = 60000};

static uint64_t run_one_hold(nxl_client *client, const char *name)
{
    nxl_lock *lock = acquire_lock(client, name, &RETAINED);
    uint64_t fence = nxl_fence(lock);
    assert_ok(nxl_release(lock));
    return fence;
}

/* More holds than a local handoff allows share one record, and a try then recalls it. */
static void check_retention_and_recall(test_server *primary, const char *url, const char *name)
{
    nxl_client *client = client_open(url);
    nxl_client *other_client = client_open(url);
    run_one_hold(client, name);
    wait_until(server_query_integer(primary, "EXISTS lock:%s", name));
    const char *id = "";
    uint64_t fence = 0;
    for (const char *previous_id = nullptr; !previous_id || strcmp(previous_id, id) != 0;) {
        previous_id = id;
        for (int i = 0; i < 1000; i++)
            fence = run_one_hold(client, name);
        id = server_query_string(primary, "GET lock:%s", name);
        require(id);
    }
    assert_status(try_acquire_and_release(other_client, name, nullptr), NXL_BUSY);
    wait_until(!server_query_integer(primary, "EXISTS lock:%s", name));
    assert_true(run_one_hold(other_client, name) > fence);
    run_cleanup(other_client);
}

static void test_sentinel_with_and_without_replica_acknowledgement()
{
    test_sentinels *group = sentinels_start_with_new_servers("");
    check_retention_and_recall(group->primary, sentinels_get_url(group, SENTINEL_COUNT, ""), "a");
    check_retention_and_recall(group->primary,
                               sentinels_get_url(group, SENTINEL_COUNT, "replicas=1"), "b");
}

static void test_cluster_and_slot_migration()
{
    test_cluster *cluster = cluster_start("");
    const char *url = server_get_url(cluster->primaries[0], "");
    const char *name = cluster_generate_name_on_shard(cluster, 1);
    check_retention_and_recall(cluster->primaries[1], url, name);

    nxl_client *client = client_open(url);
    uint64_t fence = run_one_hold(client, name);
    test_migration migration = migration_begin(cluster, name, 1, 2);
    migration_finish(&migration);
    assert_true(run_one_hold(client_open(url), name) > fence);
}

static void test_fences_increase_across_a_restart()
{
    test_server *server = server_start();
    const char *url = server_get_url(server, "restart_wait=500ms");
    nxl_client *client = client_open(url);
    uint64_t fence = 0;
    for (int i = 0; i < 100'000; i++)
        fence = run_one_hold(client, "job");
    server_restart(server);
    nxl_lock *lock = acquire_lock(client_open(url), "job", nullptr);
    assert_true(nxl_fence(lock) > fence);
    assert_true(try_acquire_and_release(client, "job", &RETAINED) != NXL_OK);
    assert_ok(nxl_release(lock));
    assert_int_equal(get_counters(client).lost, 0);
}

static void test_quorum_is_rejected()
{
    nxl_client *client = client_open(
        format_string("redis-quorum://127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d?restart_wait=0",
                      server_start()->port, server_start()->port, server_start()->port));
    assert_fails(try_acquire_and_release(client, "job", &RETAINED), NXL_INVALID,
                 "retain_ms (60000) cannot be used with a quorum");
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_sentinel_with_and_without_replica_acknowledgement),
        TEST(test_cluster_and_slot_migration),
        TEST(test_fences_increase_across_a_restart),
        TEST(test_quorum_is_rejected),
    };
    return run_all_tests(tests);
}
