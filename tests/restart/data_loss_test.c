/* Restarts after SIGKILL, with no data or from a stale snapshot, with and without permission to run
 * INFO. */
#include "support/contention_workload.h"
#include "support/replication.h"
#include "support/support.h"

constexpr char QUERY[] = "restart_wait=1500ms";
constexpr char DENY_INFO_CONFIGURATION[] = "user default on nopass ~* &* +@all -info";

static void assert_all_lock_kinds_restore_records(const char *configuration)
{
    test_server *server = server_start_with_config("%s", configuration);
    nxl_client *client = client_open(server_get_url(server, QUERY));
    const char *names[] = {"writer", "readers", "readers", "permits", "permits"};
    const nxl_options *options[] = {nullptr, OPTIONS(.shared = true), OPTIONS(.shared = true),
                                    OPTIONS(.permits = 2), OPTIONS(.permits = 2)};

    /* The snapshot will contain a released hold and an outdated fence counter. */
    nxl_lock *released_lock = acquire_lock(client, "writer", OPTIONS(.lease_ms = 600000));
    server_execute(server, "SAVE");
    assert_ok(nxl_release(released_lock));
    nxl_lock *locks[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        locks[i] = acquire_lock(client, names[i], options[i]);
    nxl_lock *short_lived_lock = acquire_lock(client, "short-lived", nullptr);
    uint64_t fence = nxl_fence(short_lived_lock);

    server_restart(server);
    assert_ok(nxl_release(short_lived_lock));
    nxl_client *new_client = client_open(server_get_url(server, QUERY));
    assert_status(try_acquire_and_release(new_client, "writer", nullptr), NXL_BUSY);
    assert_status(try_acquire_and_release(new_client, "readers", nullptr), NXL_BUSY);
    assert_status(try_acquire_and_release(new_client, "permits", OPTIONS(.permits = 2)), NXL_BUSY);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_ok(nxl_release(locks[i]));

    nxl_lock *next_lock = acquire_lock(new_client, "writer", nullptr);
    require(nxl_fence(next_lock) > fence);
    assert_ok(nxl_release(next_lock));
    assert_no_leftover_keys(server);
}

static void test_holders_restore_records_after_restart()
{
    assert_all_lock_kinds_restore_records("");
}

static void test_holders_restore_records_after_restart_without_info()
{
    assert_all_lock_kinds_restore_records(DENY_INFO_CONFIGURATION);
}

typedef struct restart_fixture {
    test_server *server;
    nxl_lock *partitioned_lock;
} restart_fixture;

/* Saves a snapshot (including the epoch record), acquires a lock with a long lease,
 * partitions its holder, and restarts the server from the snapshot. */
static restart_fixture restart_with_partitioned_holder(const char *configuration)
{
    test_server *server = server_start_with_config("%s", configuration);
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, QUERY));
    server_execute(server, "SAVE");
    restart_fixture fixture = {server, acquire_lock(client, "job", OPTIONS(.lease_ms = 600000))};
    proxy_drop_traffic(proxy, PROXY_BOTH_DIRECTIONS);
    server_restart(server);
    return fixture;
}

static void assert_new_client_waits_for_holder(restart_fixture fixture)
{
    nxl_client *new_client = client_open(server_get_url(fixture.server, QUERY));
    assert_granted_after_loss(waiter_start(new_client, "job", 0, nullptr),
                              fixture.partitioned_lock);
}

static void test_partitioned_holder_loses_lock_before_next_grant()
{
    assert_new_client_waits_for_holder(restart_with_partitioned_holder(""));
}

static void test_without_info_only_first_new_client_waits_for_restart_delay()
{
    restart_fixture fixture = restart_with_partitioned_holder(DENY_INFO_CONFIGURATION);
    assert_new_client_waits_for_holder(fixture);
    atomic_int *restart_delay_count = nullptr;
    run_cleanup(client_open_counting_restart_delays(server_get_url(fixture.server, QUERY),
                                                    &restart_delay_count));
    assert_int_equal(*restart_delay_count, 0);
}

static void test_restart_delay_applies_when_first_client_cannot_write()
{
    restart_fixture fixture = restart_with_partitioned_holder(DENY_INFO_CONFIGURATION);
    nxl_client_options skip_delay_options = NXL_CLIENT_OPTIONS_INIT;
    skip_delay_options.skip_restart_pause = true;
    nxl_client *first_client = nullptr;
    server_execute(fixture.server, "CONFIG SET min-replicas-to-write 1");
    assert_ok(nxl_client_open_with(server_get_url(fixture.server, QUERY), &skip_delay_options,
                                   &first_client));
    nxl_client_close(first_client);
    server_execute(fixture.server, "CONFIG SET min-replicas-to-write 0");
    assert_new_client_waits_for_holder(fixture);
}

static void test_record_deleted_after_restore_is_not_restored_again()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, "restart_wait=2s"));
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 1000));
    server_restart(server);
    wait_until(server_query_integer(server, "DEL lock:job") == 1);
    wait_until(!nxl_is_held(lock));
    assert_int_equal(server_query_integer(server, "EXISTS lock:job"), 0);
    assert_status(nxl_release(lock), NXL_LOST);
}

static void test_mutual_exclusion_holds_across_restarts()
{
    test_server *server = server_start();
    contention_workload *workload =
        contention_workload_start(server_get_url(server, "restart_wait=500ms"), "job", 1000);
    for (int round = 0; round < 3; round++) {
        server_execute(server, "SAVE");
        contention_workload_wait_for_progress(workload);
        server_restart(server);
        contention_workload_wait_for_progress(workload);
    }
    contention_workload_finish(workload);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_holders_restore_records_after_restart),
        TEST(test_holders_restore_records_after_restart_without_info),
        TEST(test_partitioned_holder_loses_lock_before_next_grant),
        TEST(test_without_info_only_first_new_client_waits_for_restart_delay),
        TEST(test_restart_delay_applies_when_first_client_cannot_write),
        TEST(test_record_deleted_after_restore_is_not_restored_again),
        TEST(test_mutual_exclusion_holds_across_restarts),
    };
    return run_all_tests(tests);
}
