/* Allocation failures during server discovery and acquire, on each multi-server topology. */
#include "sweep.h"

#include "support/cluster.h"
#include "support/replication.h"

static void test_allocation_failures_on_quorum()
{
    sweep_fixture fixture = {.servers = {server_start(), server_start(), server_start()}};
    fixture.url =
        format_string("redis-quorum://127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d?restart_wait=0",
                      fixture.servers[0]->port, fixture.servers[1]->port, fixture.servers[2]->port);
    run_fault_sweep(fixture, RESOURCE_MEMORY, open_acquire_and_release);
}

static void test_allocation_failures_on_cluster()
{
    test_server **primaries = cluster_start("")->primaries;
    sweep_fixture fixture = {.url = server_get_url(primaries[0], ""),
                             .servers = {primaries[0], primaries[1], primaries[2]}};
    run_fault_sweep(fixture, RESOURCE_MEMORY, open_acquire_and_release);
}

static void test_allocation_failures_under_sentinel()
{
    test_sentinels *group = sentinels_start_with_new_servers("");
    sweep_fixture fixture = {.url = sentinels_get_url(group, 1, "replicas=1"),
                             .servers = {group->primary}};
    run_fault_sweep(fixture, RESOURCE_MEMORY, open_acquire_and_release);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_allocation_failures_on_quorum),
        TEST(test_allocation_failures_on_cluster),
        TEST(test_allocation_failures_under_sentinel),
    };
    return run_all_tests(tests);
}
