/* Locks and waiters during slot migration. */
#include "support/cluster.h"
#include "support/contention_workload.h"
#include "support/support.h"

static nxl_client *open_cluster_client(test_cluster *cluster, const char *query)
{
    return client_open(server_get_url(cluster->primaries[0], query));
}

static void wait_for_renewal(nxl_lock *lock)
{
    int64_t expires_at_ms = now_ms() + nxl_remaining_ms(lock);
    wait_until(now_ms() + nxl_remaining_ms(lock) > expires_at_ms + 100 || !nxl_is_held(lock));
    require(nxl_is_held(lock));
}

static void check_renew_and_release_in_each_migration_phase(test_cluster *cluster)
{
    const char *name = cluster_generate_name_on_shard(cluster, 1);
    const char *names[] = {format_string("{lock:%s}a", name), format_string("{lock:%s}b", name),
                           format_string("{lock:%s}c", name)};
    nxl_client *client = open_cluster_client(cluster, "");
    nxl_lock *locks[] = {acquire_lock(client, names[0], OPTIONS(.lease_ms = 1000)),
                         acquire_lock(client, names[1], OPTIONS(.lease_ms = 1000, .shared = true)),
                         acquire_lock(client, names[2], OPTIONS(.lease_ms = 1000, .shared = true))};
    nxl_lock *unreleased_lock = acquire_lock(client, name, OPTIONS(.lease_ms = 1000));

    test_migration migration = migration_begin(cluster, name, 1, 2);
    server_execute(migration.to, "SCRIPT FLUSH");
    migration_move_lock(&migration, names[0]);
    migration_move_lock(&migration, names[1]);
    for (size_t i = 0; i < COUNT_OF(locks); i++)
        wait_for_renewal(locks[i]);
    for (size_t i = 0; i < COUNT_OF(locks); i++)
        assert_ok(nxl_release(locks[i]));
    migration_finish(&migration);

    wait_for_renewal(unreleased_lock);
    assert_status(try_acquire_and_release(open_cluster_client(cluster, ""), name, nullptr),
                  NXL_BUSY);
    assert_ok(nxl_release(unreleased_lock));
}

static void check_waiters_keep_order_and_resubscribe(test_cluster *cluster)
{
    const char *name = cluster_generate_name_on_shard(cluster, 1);
    nxl_lock *lock = acquire_lock(open_cluster_client(cluster, ""), name, nullptr);
    test_waiter *waiters[3];
    for (int i = 0; i < 3; i++) {
        waiters[i] = waiter_start(open_cluster_client(cluster, ""), name, TEST_TIMEOUT_MS, nullptr);
        wait_until(server_count_subscribed_waiters(cluster->primaries[1], name) == i + 1);
    }
    test_migration migration = migration_begin(cluster, name, 1, 2);
    long long subscribe_count = server_count_calls(migration.to, "subscribe") +
                                server_count_calls(migration.to, "ssubscribe");
    migration_finish(&migration);
    wait_until(server_count_calls(migration.to, "subscribe") +
                   server_count_calls(migration.to, "ssubscribe") >=
               subscribe_count + 3);
    wait_until(server_count_subscribed_waiters(migration.to, name) == 3);
    for (int i = 0; i < 3; i++) {
        uint64_t fence = nxl_fence(lock);
        assert_ok(nxl_release(lock));
        lock = waiter_await_lock(waiters[i]);
        require(nxl_fence(lock) > fence);
    }
    assert_ok(nxl_release(lock));
}

/* With a waiter queued, all keys of the request exist, so it runs on the migration's source
 * node. */
static void check_contended_downgrade_and_release_during_migration(test_cluster *cluster)
{
    const char *name = cluster_generate_name_on_shard(cluster, 1);
    nxl_lock *lock = acquire_lock(open_cluster_client(cluster, ""), name, nullptr);
    nxl_options *shared = OPTIONS(.shared = true);
    test_waiter *reader =
        waiter_start(open_cluster_client(cluster, ""), name, TEST_TIMEOUT_MS, shared);
    wait_until(server_count_subscribed_waiters(cluster->primaries[1], name) == 1);
    test_migration migration = migration_begin(cluster, name, 1, 2);
    assert_ok(nxl_downgrade(lock));
    assert_int_equal(server_query_integer(migration.from, "EXISTS lock:%s", name), 1);
    migration_finish(&migration);
    assert_ok(nxl_release(waiter_await_lock(reader)));
    require(nxl_is_held(lock));

    test_waiter *writer =
        waiter_start(open_cluster_client(cluster, ""), name, TEST_TIMEOUT_MS, nullptr);
    wait_until(server_count_subscribed_waiters(cluster->primaries[2], name) == 1);
    migration = migration_begin(cluster, name, 2, 1);
    assert_ok(nxl_release(lock));
    migration_finish(&migration);
    assert_ok(nxl_release(waiter_await_lock(writer)));
}

static void check_try_acquire_retries_during_migration_until_timeout(test_cluster *cluster)
{
    const char *name = cluster_generate_name_on_shard(cluster, 1);
    test_migration migration = migration_begin(cluster, name, 1, 2);
    test_waiter *long_timeout_waiter =
        waiter_start(open_cluster_client(cluster, "timeout=20s"), name, 0, nullptr);
    assert_fails(
        try_acquire_and_release(open_cluster_client(cluster, "timeout=500ms"), name, nullptr),
        NXL_UNAVAILABLE, "migrating");
    migration_finish(&migration);
    assert_ok(nxl_release(waiter_await_lock(long_timeout_waiter)));
}

static void check_try_acquire_is_ordered_after_redirected_release(test_cluster *cluster)
{
    const char *name = cluster_generate_name_on_shard(cluster, 1);
    nxl_client *client = open_cluster_client(cluster, "timeout=20s");
    nxl_lock *lock = acquire_lock(client, name, OPTIONS(.lease_ms = 600000));
    const char *other_name = cluster_generate_name_on_shard(cluster, 0);
    test_migration migrations[] = {migration_begin(cluster, name, 1, 2),
                                   migration_begin(cluster, other_name, 0, 2)};
    migration_finish(&migrations[0]);
    migration_finish(&migrations[1]);

    /* The release is pending on the suspended source node while a MOVED reply for another lock
     * triggers a slot map refresh. */
    process_suspend(migrations[0].from->process);
    assert_ok(nxl_release_nowait(lock));
    long long slot_map_refresh_count = server_count_calls(migrations[0].to, "cluster|slots") +
                                       server_count_calls(migrations[0].to, "cluster");
    assert_ok(try_acquire_and_release(client, other_name, nullptr));
    wait_until(server_count_calls(migrations[0].to, "cluster|slots") +
                   server_count_calls(migrations[0].to, "cluster") >
               slot_map_refresh_count);
    assert_ok(try_acquire_and_release(client, other_name, nullptr));
    test_waiter *waiter = waiter_start(client, name, 0, nullptr);
    assert_remains_true(200, !waiter->done);
    process_resume(migrations[0].from->process);
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void check_fenced_writes_follow_migrated_keys(test_cluster *cluster)
{
    const char *name = cluster_generate_name_on_shard(cluster, 1);
    const char *key = format_string("lock:%s", name);
    nxl_client *client = open_cluster_client(cluster, "timeout=20s");
    assert_ok(nxl_fenced_set(client, key, 7, "one", 3, nullptr));
    test_migration migration = migration_begin(cluster, name, 1, 2);
    migration_move_keys(&migration);
    server_execute(migration.to, "SCRIPT FLUSH");
    assert_ok(nxl_fenced_set(client, key, 8, "two", 3, nullptr));
    migration_finish(&migration);
    assert_string_equal(server_query_string(migration.to, "GET %s", key), "two");
    require(nxl_fenced_set(client, key, 7, "old", 3, nullptr) != NXL_OK);
    assert_string_equal(server_query_string(migration.to, "GET %s", key), "two");
}

static void check_once_commit_during_migration(test_cluster *cluster)
{
    const char *name = cluster_generate_name_on_shard(cluster, 1);
    nxl_client *client = open_cluster_client(cluster, "");
    nxl_lock *lock = nullptr;
    assert_ok(nxl_once_begin(client, name, 60000, nullptr, &lock));
    test_migration migration = migration_begin(cluster, name, 1, 2);
    assert_ok(nxl_once_commit(lock));
    migration_finish(&migration);
    assert_status(nxl_once_begin(client, name, 60000, nullptr, &lock), NXL_DONE);
}

static void check_ticket_release_waits_for_migration_and_steps(test_cluster *cluster)
{
    const char *name = cluster_generate_name_on_shard(cluster, 1);
    nxl_client *client = open_cluster_client(cluster, "");
    char id[NXL_ID_SIZE];
    nxl_lock *step = nullptr;
    assert_ok(nxl_ticket_acquire(client, name, 0, 60000, nullptr, id));
    assert_ok(nxl_ticket_hold(client, name, id, OPTIONS(.lease_ms = 60000), &step));
    test_migration migration = migration_begin(cluster, name, 1, 2);
    assert_fails(nxl_ticket_release(client, name, id), NXL_UNAVAILABLE, "migrating");
    migration_finish(&migration);
    assert_ok(nxl_ticket_release(client, name, id));
    assert_status(try_acquire_and_release(open_cluster_client(cluster, ""), name, nullptr),
                  NXL_BUSY);
    (void)nxl_release(step);
}

/* A script cannot recreate a key of a migrating slot, so marking a holder must not delete it. */
static void check_break_keeps_record_during_migration(test_cluster *cluster, const char *query,
                                                      bool is_shared)
{
    const char *name = cluster_generate_name_on_shard(cluster, 1);
    nxl_client *client = open_cluster_client(cluster, query);
    nxl_lock *lock = acquire_lock(client, name, OPTIONS(.lease_ms = 60000, .shared = is_shared));
    test_migration migration = migration_begin(cluster, name, 1, 2);
    nxl_status status = nxl_break(client, name, nullptr, nullptr);
    migration_finish(&migration);
    /* In Redisson's format, marking a reader needs a new key. */
    if (!(*query && is_shared))
        assert_ok(status);
    assert_status(try_acquire_and_release(open_cluster_client(cluster, query), name, nullptr),
                  NXL_BUSY);
    assert_status(nxl_release(lock), status == NXL_OK ? NXL_LOST : NXL_OK);
}

static void test_operations_follow_migrating_slots()
{
    test_cluster *cluster = cluster_start("");
    check_renew_and_release_in_each_migration_phase(cluster);
    check_waiters_keep_order_and_resubscribe(cluster);
    check_contended_downgrade_and_release_during_migration(cluster);
    check_try_acquire_retries_during_migration_until_timeout(cluster);
    check_try_acquire_is_ordered_after_redirected_release(cluster);
    for (int shard = 0; shard < SHARD_COUNT; shard++)
        assert_no_leftover_keys(cluster->primaries[shard]);
    check_fenced_writes_follow_migrated_keys(cluster);
    check_once_commit_during_migration(cluster);
    check_ticket_release_waits_for_migration_and_steps(cluster);
    for (int is_shared = 0; is_shared < 2; is_shared++) {
        check_break_keeps_record_during_migration(cluster, "", is_shared);
        check_break_keeps_record_during_migration(cluster,
                                                  "format=redisson&prefix=lock:", is_shared);
    }
}

static void test_mutual_exclusion_holds_during_repeated_migrations()
{
    test_cluster *cluster = cluster_start("");
    const char *name = cluster_generate_name_on_shard(cluster, 0);
    contention_workload *workload =
        contention_workload_start(server_get_url(cluster->primaries[0], ""), name, 0);
    for (int round = 0; round < 6; round++) {
        contention_workload_wait_for_progress(workload);
        test_migration migration =
            migration_begin(cluster, name, round % SHARD_COUNT, (round + 1) % SHARD_COUNT);
        sleep_ms(20);
        migration_finish(&migration);
    }
    contention_workload_finish(workload);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_operations_follow_migrating_slots),
        TEST(test_mutual_exclusion_holds_during_repeated_migrations),
    };
    return run_all_tests(tests);
}
