/* Measures how long no lock is granted in each kind of failover, with nxlock's default settings. It
 * takes minutes and is not registered with CTest; see docs/deployment.md. */
#include "support/cluster.h"
#include "support/contention_workload.h"
#include "support/replication.h"
#include "support/support.h"

constexpr char DEFAULT_RESTART_WAIT_QUERY[] = "restart_wait=10s";

static void measure_restart()
{
    test_server *server = server_start();
    contention_workload *workload =
        contention_workload_start(server_get_url(server, DEFAULT_RESTART_WAIT_QUERY), "job", 0);
    server_restart(server);
    contention_workload_finish(workload);
}

static void measure_sentinel_failover(bool kill_primary)
{
    test_sentinels *group =
        sentinels_start_with_new_servers("sentinel down-after-milliseconds locks 5000");
    contention_workload *workload = contention_workload_start(
        sentinels_get_url(group, SENTINEL_COUNT, DEFAULT_RESTART_WAIT_QUERY), "job", 0);
    if (kill_primary)
        server_kill(group->primary);
    else
        sentinels_force_failover(group);
    wait_until(server_count_script_calls(group->replica) > 0);
    wait_until(server_count_script_calls(group->replica) > 20);
    contention_workload_finish(workload);
}

static void measure_sentinel_crash()
{
    measure_sentinel_failover(true);
}

static void measure_sentinel_forced_failover()
{
    measure_sentinel_failover(false);
}

static void measure_cluster_failover(bool kill_primary)
{
    test_cluster *cluster = cluster_start("");
    test_server *primary = cluster->primaries[0];
    contention_workload *workload =
        contention_workload_start(server_get_url(primary, DEFAULT_RESTART_WAIT_QUERY),
                                  cluster_generate_name_on_shard(cluster, 0), 0);
    if (kill_primary)
        server_kill(primary);
    else
        cluster_fail_over(cluster, cluster->replica, primary);
    contention_workload_finish(workload);
}

static void measure_cluster_crash()
{
    measure_cluster_failover(true);
}

static void measure_cluster_planned_failover()
{
    measure_cluster_failover(false);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(measure_restart), TEST(measure_sentinel_crash), TEST(measure_sentinel_forced_failover),
        TEST(measure_cluster_crash), TEST(measure_cluster_planned_failover)};
    return run_all_tests(tests);
}
