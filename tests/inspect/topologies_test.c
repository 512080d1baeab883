/* Inspection on Cluster, under Sentinel, and on a quorum. */
#include "inspection.h"
#include "support/cluster.h"
#include "support/replication.h"

#include <string.h>

static bool ignore_lock([[maybe_unused]] const nxl_state *state, [[maybe_unused]] void *user_data)
{
    return true;
}

static void test_inspection_covers_every_cluster_shard()
{
    test_cluster *cluster = cluster_start("");
    const char *url = server_get_url(cluster->primaries[0], "");
    nxl_client *client = client_open(url);
    for (int i = 0; i < SHARD_COUNT; i++) {
        const char *name = cluster_generate_name_on_shard(cluster, i);
        assert_string_equal(inspect_lock(client, name)->server,
                            format_string("127.0.0.1:%d", cluster->primaries[i]->port));
    }
    const char *expected_names = "";
    for (int letter = 'a'; letter <= 'z'; letter++) {
        acquire_ticket(client, format_string("%c", letter));
        expected_names = format_string("%s%c ", expected_names, letter);
    }
    assert_string_equal(list_lock_names(client, nullptr), expected_names);
    assert_break_hands_off_to_waiter(url, cluster_generate_name_on_shard(cluster, 2));
    test_waiter *waiter = enqueue_waiter(url, "a", nullptr);
    break_lock(client, "a", BREAK_OPTIONS(.now = true));
    assert_ok(nxl_release(waiter_await_lock(waiter)));

    server_execute(cluster->primaries[2], "CONFIG SET maxmemory-policy allkeys-lru");
    const nxl_report *report = run_doctor(client);
    assert_string_equal(report->topology, "cluster");
    assert_ok(report->lock_status);
    for (int i = 0; i < SHARD_COUNT; i++) {
        const nxl_server_report *server = report->servers[i];
        bool evicts = strcmp(server->address,
                             format_string("127.0.0.1:%d", cluster->primaries[2]->port)) == 0;
        assert_string_equal(server->eviction_policy, evicts ? "allkeys-lru" : "noeviction");
        assert_string_equal(server->missing_rights, "");
    }
    assert_null(report->servers[SHARD_COUNT]);

    server_kill(cluster->primaries[1]);
    assert_status(nxl_list(client, nullptr, ignore_lock, nullptr), NXL_UNAVAILABLE);
    assert_status(run_doctor(client)->lock_status, NXL_UNAVAILABLE);
}

static void test_inspection_finds_lock_during_slot_migration()
{
    test_cluster *cluster = cluster_start("");
    nxl_client *client = client_open_default(cluster->primaries[0]);
    const char *name = cluster_generate_name_on_shard(cluster, 1);
    const char *id = acquire_ticket(client, name);
    test_migration migration = migration_begin(cluster, name, 1, 2);
    assert_string_equal(inspect_lock(client, name)->holders[0]->owner, id);
    migration_move_lock(&migration, name);
    assert_string_equal(list_lock_names(client, nullptr), format_string("%s ", name));
    assert_int_equal(break_lock(client, name, nullptr)->holder_count, 1);
    migration_finish(&migration);
    assert_true(inspect_lock(client, name)->holders[0]->broken);
}

static bool append_name_and_waiter_count(const nxl_state *state, void *text)
{
    const char **output = (const char **)text;
    *output = format_string("%s%s:%zu ", *output, state->name, state->waiter_count);
    return true;
}

static void assert_list_output(nxl_client *client, const char *pattern, const char *expected)
{
    const char *text = "";
    assert_ok(nxl_list(client, pattern, append_name_and_waiter_count, (void *)&text));
    assert_string_equal(text, expected);
}

static void test_list_reports_unavailable_shard_and_lists_others()
{
    test_cluster *cluster = cluster_start("cluster-require-full-coverage no");
    nxl_client *client = client_open_default(cluster->primaries[0]);
    const char *names[SHARD_COUNT];
    for (int shard = 0; shard < SHARD_COUNT; shard++)
        acquire_ticket(client, names[shard] = cluster_generate_name_on_shard(cluster, shard));
    server_kill(cluster->primaries[1]);
    const char *text = "";
    assert_fails(nxl_list(client, nullptr, append_name_and_waiter_count, (void *)&text),
                 NXL_UNAVAILABLE,
                 format_string("at 127.0.0.1:%d, which", cluster->primaries[1]->port));
    for (int shard = 0; shard < SHARD_COUNT; shard++)
        assert_int_equal(strstr(text, format_string("%s:0 ", names[shard])) != nullptr, shard != 1);
}

/* A shard's locks are read by one script call that declares only the first key. The migrated lock
 * is not that key. */
static void test_batched_list_includes_lock_in_migrating_slot()
{
    test_cluster *cluster = cluster_start("");
    const char *const queries[] = {"format=string", "format=redisson&prefix=lock:"};
    for (size_t query_index = 0; query_index < COUNT_OF(queries); query_index++) {
        const char *url = server_get_url(cluster->primaries[0], queries[query_index]);
        nxl_client *client = client_open(url);
        const char *expected = "";
        const char *name = nullptr;
        for (int letter = 'a'; letter <= 'z'; letter++) {
            name = format_string("job-%zu%c", query_index, letter);
            acquire_ticket(client, name);
            if (letter == 'y')
                enqueue_waiter(url, name, nullptr);
            expected = format_string("%s%s:%d ", expected, name, letter == 'y');
        }
        const char *pattern = format_string("job-%zu*", query_index);
        assert_list_output(client, pattern, expected);

        int source_shard = cluster_get_slot(cluster, name) * SHARD_COUNT / 16384;
        test_migration migration =
            migration_begin(cluster, name, source_shard, (source_shard + 1) % SHARD_COUNT);
        migration_move_lock(&migration, name);
        assert_list_output(client, pattern, expected);
        migration_finish(&migration);
        assert_list_output(client, pattern, expected);
    }
}

static void test_inspection_uses_primary_under_sentinel()
{
    test_sentinels *group = sentinels_start_with_new_servers("");
    const char *url = sentinels_get_url(group, SENTINEL_COUNT, "");
    nxl_client *client = client_open(url);
    const char *primary = format_string("127.0.0.1:%d", group->primary->port);
    acquire_ticket(client, "ticket");
    assert_string_equal(inspect_lock(client, "ticket")->server, primary);
    assert_string_equal(list_lock_names(client, nullptr), "ticket ");
    assert_break_hands_off_to_waiter(url, "job");

    const nxl_report *report = run_doctor(client);
    assert_string_equal(report->topology, "sentinel");
    assert_string_equal(report->servers[0]->address, primary);
    assert_int_equal(report->servers[0]->replicas, 1);
    assert_ok(report->lock_status);
    assert_contains(run_doctor(client_open_default(group->primary))->notes[1], "redis-sentinel://");
}

static const char *start_quorum_and_get_url(test_server *servers[3], const char *query)
{
    for (size_t i = 0; i < 3; i++)
        servers[i] = server_start();
    return append_url_query(format_string("redis-quorum://127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d",
                                          servers[0]->port, servers[1]->port, servers[2]->port),
                            query);
}

static void test_quorum_replies_are_merged()
{
    test_server *servers[3];
    nxl_client *client = client_open(start_quorum_and_get_url(servers, ""));
    const char *id = acquire_ticket(client, "job");
    wait_until(inspect_lock(client, "job")->holders[0]->servers == 3);
    assert_int_equal(inspect_lock(client, "job")->holder_count, 1);
    server_execute(servers[0], "SET lock:job foreign");
    server_execute(servers[2], "SET lock:other foreign");

    const nxl_state *state = inspect_lock(client, "job");
    assert_int_equal(state->kind, NXL_KIND_EXCLUSIVE);
    assert_string_equal(state->holders[0]->owner, id);
    assert_int_equal(state->holders[0]->servers, 2);
    assert_int_equal(state->holders[1]->servers, 1);
    assert_string_equal(list_lock_names(client, nullptr), "job other ");

    assert_status(nxl_break(client, "other", nullptr, nullptr), NXL_CONFLICT);
    break_lock(client, "job", nullptr);
    assert_true(inspect_lock(client, "job")->holders[0]->broken);
    break_lock(client, "job", BREAK_OPTIONS(.now = true));
    assert_int_equal(inspect_lock(client, "job")->kind, NXL_KIND_FREE);
}

static void test_quorum_inspection_requires_only_a_majority()
{
    test_server *servers[3];
    const char *url = start_quorum_and_get_url(servers, "");
    nxl_client *client = client_open(url);
    server_kill(servers[0]);
    acquire_ticket(client, "ticket");
    assert_int_equal(inspect_lock(client, "ticket")->answered, 2);
    assert_string_equal(list_lock_names(client, nullptr), "ticket ");
    assert_break_hands_off_to_waiter(url, "job");

    const nxl_report *report = run_doctor(client);
    assert_ok(report->lock_status);
    assert_string_equal(format_verdicts(report), "bbbhhnh");
    assert_non_null(report->servers[0]->error);

    server_kill(servers[1]);
    const nxl_state *state = nullptr;
    assert_fails(nxl_inspect(client, "ticket", &state), NXL_UNAVAILABLE, "majority");
    assert_status(run_doctor(client)->lock_status, NXL_UNAVAILABLE);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_inspection_covers_every_cluster_shard),
        TEST(test_inspection_finds_lock_during_slot_migration),
        TEST(test_list_reports_unavailable_shard_and_lists_others),
        TEST(test_batched_list_includes_lock_in_migrating_slot),
        TEST(test_inspection_uses_primary_under_sentinel),
        TEST(test_quorum_replies_are_merged),
        TEST(test_quorum_inspection_requires_only_a_majority),
    };
    return run_all_tests(tests);
}
