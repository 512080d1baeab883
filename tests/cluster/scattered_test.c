/* Acquires in different slots of one node, which share a script while the node sees no contention.
 */
#include "support/cluster.h"
#include "support/support.h"

constexpr size_t NAME_COUNT = 8;
constexpr int UNCONTENDED_RELEASE_COUNT = 300;

typedef struct test_fixture {
    test_cluster *cluster;
    test_server *node;
    nxl_client *client;
    nxl_client *other_client;
    const char *names[NAME_COUNT];
} test_fixture;

/* Makes the next acquires of the client use a scattered batch. */
static void release_without_contention(const test_fixture *fixture)
{
    for (int i = 0; i < UNCONTENDED_RELEASE_COUNT; i++)
        assert_ok(nxl_release(acquire_lock(fixture->client, fixture->names[0], nullptr)));
    server_execute(fixture->node, "CONFIG RESETSTAT");
}

static nxl_status try_acquire_names(const test_fixture *fixture, nxl_lock **lock)
{
    return nxl_acquire_all(fixture->client, fixture->names, NAME_COUNT, 0,
                           OPTIONS(.lease_ms = 600000), lock);
}

static void check_names_share_one_script_and_are_replicated(const test_fixture *fixture)
{
    nxl_lock *lock = nullptr;
    release_without_contention(fixture);
    assert_ok(try_acquire_names(fixture, &lock));
    assert_int_equal(server_count_script_calls(fixture->node), 1);
    server_execute(fixture->cluster->replica, "READONLY");
    for (size_t i = 0; i < NAME_COUNT; i++) {
        const char *name = fixture->names[i];
        assert_status(try_acquire_and_release(fixture->other_client, name, nullptr), NXL_BUSY);
        wait_until(server_query_integer(fixture->cluster->replica, "EXISTS lock:%s", name) == 1);
    }
    assert_ok(nxl_release(lock));
}

static void check_held_name_is_busy(const test_fixture *fixture)
{
    nxl_lock *lock = nullptr;
    release_without_contention(fixture);
    nxl_lock *other_lock = acquire_lock(fixture->other_client, fixture->names[3], nullptr);
    assert_status(try_acquire_names(fixture, &lock), NXL_BUSY);
    assert_ok(nxl_release(other_lock));
}

static void check_fence_exceeds_counter_that_is_ahead(const test_fixture *fixture)
{
    constexpr long long COUNTER = 4'000'000'000'000'000;
    nxl_lock *lock = nullptr;
    release_without_contention(fixture);
    const char *name = fixture->names[4];
    redisReply *keys = server_query(fixture->node, "CLUSTER GETKEYSINSLOT %d 1",
                                    cluster_get_slot(fixture->cluster, name));
    require(keys->elements == 1);
    const redisReply *counter_key = keys->element[0];
    server_execute(fixture->node, "SET %b %lld KEEPTTL", counter_key->str, counter_key->len,
                   COUNTER);
    assert_ok(try_acquire_names(fixture, &lock));
    require(nxl_fence_of(lock, name) > COUNTER);
    assert_ok(nxl_release(lock));
}

static void check_name_that_has_migrated_is_not_granted(const test_fixture *fixture)
{
    nxl_lock *lock = nullptr;
    const char *name = fixture->names[5];
    release_without_contention(fixture);
    nxl_lock *other_lock = acquire_lock(fixture->other_client, name, OPTIONS(.lease_ms = 600000));
    test_migration migration = migration_begin(fixture->cluster, name, 0, 1);
    migration_move_lock(&migration, name);
    assert_status(try_acquire_names(fixture, &lock), NXL_UNAVAILABLE);
    migration_finish(&migration);
    assert_ok(nxl_release(other_lock));
}

static void test_scattered_batch()
{
    if (is_redis_6_0())
        skip();
    test_fixture fixture = {.cluster = cluster_start("")};
    fixture.node = fixture.cluster->primaries[0];
    const char *url = server_get_url(fixture.node, "restart_wait=3s&timeout=1s");
    fixture.client = client_open(url);
    fixture.other_client = client_open(url);
    for (size_t i = 0; i < NAME_COUNT; i++)
        fixture.names[i] = cluster_generate_name_on_shard(fixture.cluster, 0);
    check_names_share_one_script_and_are_replicated(&fixture);
    check_held_name_is_busy(&fixture);
    check_fence_exceeds_counter_that_is_ahead(&fixture);
    check_name_that_has_migrated_is_not_granted(&fixture);
}

int main()
{
    const struct CMUnitTest tests[] = {TEST(test_scattered_batch)};
    return run_all_tests(tests);
}
