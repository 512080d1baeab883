/* The recipes on a Cluster, in Redisson's format, and with replicas=N. */
#include "recipes.h"

#include "support/cluster.h"
#include "support/replication.h"

static bool append_plus_sign(const nxl_value *old_value, nxl_draft *draft,
                             [[maybe_unused]] void *user_data)
{
    const char *text = format_string("%s+", old_value ? old_value->data : "");
    return nxl_draft_set(draft, text, old_value ? old_value->size + 1 : 1) == NXL_OK;
}

static void exercise_once(nxl_client *client, const char *name)
{
    nxl_lock *lock = nullptr;
    nxl_lock *duplicate = nullptr;
    assert_ok(nxl_once_begin(client, name, HOUR_MS, nullptr, &lock));
    assert_status(nxl_once_begin(client, name, HOUR_MS, nullptr, &duplicate), NXL_BUSY);
    assert_ok(nxl_once_commit(lock));
    assert_status(nxl_once_begin(client, name, HOUR_MS, nullptr, &duplicate), NXL_DONE);
    assert_in_range(nxl_last_busy_ms(), HOUR_MS - TEST_TIMEOUT_MS, HOUR_MS);
}

static void exercise_cached(nxl_client *client, const char *name)
{
    const nxl_value *value = nullptr;
    async_result *result = allocate_for_test(sizeof *result);
    nxl_lock *lock = acquire_loader_lock(client, name, nullptr);
    assert_ok(
        nxl_cached_get_async(client, name, NXL_FOREVER, nullptr, record_value, result, nullptr));
    assert_status(nxl_cached(client, name, 10, 1, nullptr, fail_if_loaded, nullptr, &value),
                  NXL_BUSY);
    assert_ok(nxl_cached_put(lock, "a", 1, HOUR_MS, nullptr));
    assert_ok(wait_for_result(client, result));
    assert_value_and_free(result->value, "a");
    assert_ok(nxl_cached_invalidate(client, name, "a", 1));
    assert_ok(nxl_release(acquire_loader_lock(client, name, nullptr)));
}

static void exercise_fenced_and_update(nxl_client *client, const char *key)
{
    const nxl_value *value = nullptr;
    assert_ok(nxl_fenced_set(client, key, 2, "a", 1, nullptr));
    assert_status(nxl_fenced_set(client, key, 1, "b", 1, nullptr), NXL_LOST);
    assert_ok(nxl_update(client, key, 0, append_plus_sign, nullptr));
    assert_ok(nxl_fenced_get(client, key, 2, nullptr, &value));
    assert_value_and_free(value, "a+");
}

static void test_recipes_on_cluster_accept_any_name_and_commit_during_migration()
{
    test_cluster *cluster = cluster_start("");
    nxl_client *client = client_open(server_get_url(cluster->primaries[0], ""));
    static const char *const names[] = {"plain", "{tag}x", "a}b", "{}a", "a{b", "优惠券 7"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        exercise_cached(client, names[i]);
        exercise_once(client, names[i]);
        exercise_fenced_and_update(client, names[i]);
    }

    const char *name = cluster_generate_name_on_shard(cluster, 0);
    nxl_lock *lock = nullptr;
    assert_ok(nxl_once_begin(client, name, HOUR_MS, nullptr, &lock));
    test_migration migration = migration_begin(cluster, name, 0, 1);
    assert_ok(nxl_once_commit(lock));
    migration_finish(&migration);
    assert_status(nxl_once_begin(client, name, HOUR_MS, nullptr, &lock), NXL_DONE);
}

static void test_recipes_work_in_redisson_format()
{
    nxl_client *client = client_open(server_get_url(server_start(), "format=redisson"));
    exercise_cached(client, "value");
    exercise_once(client, "job");
    exercise_fenced_and_update(client, "key");
}

static void test_once_commit_waits_for_required_replicas()
{
    test_server *primary = server_start_with_config("repl-diskless-sync-delay 0");
    test_server *replica = replica_start(primary, primary->port);
    nxl_client *client = client_open(server_get_url(primary, "replicas=1"));
    exercise_once(client, "first");
    nxl_lock *lock = nullptr;
    assert_ok(nxl_once_begin(client, "second", HOUR_MS, nullptr, &lock));
    process_suspend(replica->process);
    assert_fails(nxl_once_commit(lock), NXL_UNAVAILABLE, "replicas");
    process_resume(replica->process);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_recipes_on_cluster_accept_any_name_and_commit_during_migration),
        TEST(test_recipes_work_in_redisson_format),
        TEST(test_once_commit_waits_for_required_replicas),
    };
    return run_all_tests(tests);
}
