/* Which acquires wait for the restart delay of a promoted Cluster node. */
#include "support/cluster.h"
#include "support/replication.h"
#include "support/support.h"

constexpr int RESTART_WAIT_MS = 1500;

constexpr char QUERY[] = "restart_wait=1500ms";

/* Acquires and releases `name` with a new client. Returns the number of restart delay messages that
 * the client logged. */
static int acquire_with_new_client(const char *url, const char *name)
{
    atomic_int *restart_delay_count = nullptr;
    nxl_client *client = client_open_counting_restart_delays(url, &restart_delay_count);
    assert_ok(try_acquire_and_release(client, name, nullptr));
    run_cleanup(client);
    return *restart_delay_count;
}

static void fail_over_and_back(const char *credentials)
{
    test_cluster *cluster =
        cluster_start("user app on >pw ~lock:* resetchannels &lock:* +@all -@dangerous");
    const char *base_url =
        format_string("redis://%s127.0.0.1:%d", credentials, cluster->primaries[1]->port);
    const char *url = append_url_query(base_url, QUERY);
    const char *name = cluster_generate_name_on_shard(cluster, 0);
    const char *other_shard_name = cluster_generate_name_on_shard(cluster, 2);
    acquire_with_new_client(url, name);
    acquire_with_new_client(url, other_shard_name);

    test_server *nodes[] = {cluster->replica, cluster->primaries[0]};
    /* If the user can read neither the node's run id nor its name, the node's second term as
     * primary is indistinguishable from its first. */
    bool can_detect_second_term =
        !*credentials || server_query(nodes[0], "PUBSUB SHARDCHANNELS")->type != REDIS_REPLY_ERROR;
    for (int round = 0; round < (can_detect_second_term ? 2 : 1); round++) {
        int64_t start_ms = now_ms();
        cluster_fail_over(cluster, nodes[round], nodes[!round]);
        assert_int_equal(acquire_with_new_client(url, other_shard_name), 0);
        assert_int_equal(acquire_with_new_client(url, name), 1);
        require(now_ms() - start_ms >= RESTART_WAIT_MS);
        assert_int_equal(acquire_with_new_client(url, name), 0);
    }
}

static void test_new_client_waits_only_for_restart_delay_of_target_shard()
{
    fail_over_and_back("");
}

static void test_new_client_without_info_waits_only_for_restart_delay_of_target_shard()
{
    fail_over_and_back("app:pw@");
}

/* The full epoch check reads CLUSTER NODES. One call sends all the acquires at once. */
static void test_first_use_of_served_slots_shares_epoch_check()
{
    test_cluster *cluster = cluster_start("");
    nxl_client *client = client_open(server_get_url(cluster->primaries[0], QUERY));
    for (int shard = 0; shard < SHARD_COUNT; shard++) {
        const char *name = cluster_generate_name_on_shard(cluster, shard);
        assert_ok(nxl_release(acquire_lock(client, name, nullptr)));
        server_execute(cluster->primaries[shard], "CONFIG RESETSTAT");
    }
    const char *names[NXL_NAMES_MAX];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        names[i] = format_string("scattered:%zu", i);
    nxl_lock *lock;
    assert_ok(nxl_acquire_all(client, names, COUNT_OF(names), TEST_TIMEOUT_MS, nullptr, &lock));

    long long check_count = 0;
    for (int shard = 0; shard < SHARD_COUNT; shard++)
        check_count += server_count_calls(cluster->primaries[shard], "cluster|nodes");
    assert_in_range(check_count, 0, COUNT_OF(names) / 2);
    nxl_release(lock);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_new_client_waits_only_for_restart_delay_of_target_shard),
        TEST(test_new_client_without_info_waits_only_for_restart_delay_of_target_shard),
        TEST(test_first_use_of_served_slots_shares_epoch_check),
    };
    return run_all_tests(tests);
}
