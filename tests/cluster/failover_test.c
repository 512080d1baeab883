/* Locks and waiters during the failover of a shard. */
#include "support/cluster.h"
#include "support/contention_workload.h"
#include "support/replication.h"
#include "support/support.h"

#include <string.h>

#define SHORT_NODE_TIMEOUT "cluster-node-timeout 1000\n"
#define RESTRICTED_USER "user app on >pw ~lock:* resetchannels &lock:* +@all -@dangerous -cluster\n"

static const char *build_restricted_url(const test_server *node, const char *query)
{
    return append_url_query(format_string("redis://app:pw@127.0.0.1:%d", node->port), query);
}

static void test_hold_and_queue_survive_planned_failover()
{
    test_cluster *cluster = cluster_start("");
    const char *name = cluster_generate_name_on_shard(cluster, 0);
    const char *url = server_get_url(cluster->primaries[1], "restart_wait=2s");
    nxl_client *client = client_open(url);
    nxl_lock *lock = acquire_lock(client, name, nullptr);
    test_waiter *waiters[2];
    for (int i = 0; i < 2; i++) {
        waiters[i] = waiter_start(client_open(url), name, TEST_TIMEOUT_MS, nullptr);
        wait_until(server_count_subscribed_waiters(cluster->primaries[0], name) == i + 1);
    }
    cluster_fail_over(cluster, cluster->replica, cluster->primaries[0]);
    assert_fails(
        try_acquire_and_release(client, cluster_generate_name_on_shard(cluster, 0), nullptr),
        NXL_UNAVAILABLE, "grants resume");
    assert_ok(try_acquire_and_release(client, cluster_generate_name_on_shard(cluster, 1), nullptr));

    assert_remains_true(2300, nxl_is_held(lock) && !waiters[0]->done && !waiters[1]->done);
    wait_until(server_count_subscribed_waiters(cluster->replica, name) == 2);
    assert_ok(nxl_release(lock));
    lock = waiter_await_lock(waiters[0]);
    require(!waiters[1]->done);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(waiters[1])));

    /* Only the test's connection and the new primary's remain on the old primary. */
    wait_until(server_get_info_field(cluster->primaries[0], "clients", "connected_clients:") <= 2);
}

/* The URLs list only the node that is killed. */
static void test_contenders_resume_after_primary_crash()
{
    test_cluster *cluster = cluster_start(SHORT_NODE_TIMEOUT RESTRICTED_USER);
    test_server *primary = cluster->primaries[0];
    const char *other_name = cluster_generate_name_on_shard(cluster, 0);
    nxl_client *idle_clients[] = {client_open(server_get_url(primary, "")),
                                  client_open(build_restricted_url(primary, ""))};
    const char *long_delay_query = "restart_wait=100s&timeout=1s&prefix=%7Bb%7D";
    nxl_client *failed_primary_client = client_open(server_get_url(primary, long_delay_query));
    nxl_client *other_shard_client =
        client_open(server_get_url(cluster->primaries[1], long_delay_query));
    for (size_t i = 0; i < COUNT_OF(idle_clients); i++)
        assert_ok(try_acquire_and_release(idle_clients[i], other_name, nullptr));
    contention_workload *workloads[] = {
        contention_workload_start(server_get_url(primary, "restart_wait=1s"),
                                  cluster_generate_name_on_shard(cluster, 0), 1000),
        contention_workload_start(build_restricted_url(primary, "restart_wait=1s"),
                                  cluster_generate_name_on_shard(cluster, 0), 1000)};
    server_kill(primary);
    for (size_t i = 0; i < COUNT_OF(workloads); i++) {
        contention_workload_finish(workloads[i]);
        assert_ok(try_acquire_and_release(idle_clients[i], other_name, nullptr));
    }

    /* The other nodes cannot distinguish a crashed primary from a partitioned one, so the longer
     * restart delay applies. */
    assert_fails(try_acquire_and_release(failed_primary_client, "job", nullptr), NXL_UNAVAILABLE,
                 "grants resume");
    assert_in_range(nxl_last_busy_ms(), 150000, 175101);

    /* A whole restart_wait remains when the old primary rejoins, because leases that it confirmed
     * may still be valid. */
    server_launch(primary);
    wait_until(!strstr(server_query_string(cluster->replica, "CLUSTER NODES"), "fail"));
    wait_until(try_acquire_and_release(other_shard_client, "job", nullptr) == NXL_UNAVAILABLE &&
               strstr(nxl_last_error(), "grants resume"));
    assert_in_range(nxl_last_busy_ms(), 100000, 175101);
}

static void test_unreplicated_hold_is_restored_before_next_grant()
{
    test_cluster *cluster = cluster_start(SHORT_NODE_TIMEOUT);
    const char *name = cluster_generate_name_on_shard(cluster, 0);
    const char *url = server_get_url(cluster->primaries[1], "restart_wait=4s&timeout=500ms");
    nxl_client *client = client_open(url);
    assert_ok(try_acquire_and_release(client, name, nullptr));
    server_execute(cluster->replica, "CONFIG SET masterauth wrong");
    server_execute(cluster->replica, "CONFIG SET masteruser nobody");
    server_execute(cluster->primaries[0], "CLIENT KILL TYPE replica");

    /* The holder does not renew, and the old primary stops responding. */
    nxl_lock *lock = acquire_lock(client, name, OPTIONS(.lease_ms = 60000, .no_renewal = true));
    test_waiter *waiter = waiter_start(client_open(url), name, TEST_TIMEOUT_MS, nullptr);
    process_suspend(cluster->primaries[0]->process);
    server_execute(cluster->replica, "CLUSTER FAILOVER TAKEOVER");

    /* The holder discovers the new primary within the restart delay and restores its record. */
    wait_until(server_query(cluster->replica, "EXISTS lock:%s", name)->integer == 1);
    assert_remains_true(500, nxl_is_held(lock) && !waiter->done);
    uint64_t fence = nxl_fence(lock);
    assert_ok(nxl_release(lock));
    lock = waiter_await_lock(waiter);
    require(nxl_fence(lock) > fence);
    assert_ok(nxl_release(lock));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_hold_and_queue_survive_planned_failover),
        TEST(test_contenders_resume_after_primary_crash),
        TEST(test_unreplicated_hold_is_restored_before_next_grant),
    };
    return run_all_tests(tests);
}
