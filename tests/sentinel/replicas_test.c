/* replicas=N: a grant or renewal succeeds only after N replicas acknowledge it. */
#include "support/replication.h"
#include "support/support.h"

constexpr char QUERY[] = "replicas=1&timeout=1s";

static void test_grant_is_replicated_or_rolled_back()
{
    test_server *primary = server_start();
    test_server *replica = replica_start(primary, primary->port);
    nxl_client *client = client_open(server_get_url(primary, QUERY));
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    assert_int_equal(server_query_integer(replica, "EXISTS lock:job"), 1);
    assert_fails(
        try_acquire_and_release(client_open(server_get_url(primary, "replicas=2&timeout=1s")),
                                "other", nullptr),
        NXL_UNAVAILABLE, "only 1 replicas");

    process_suspend(replica->process);
    assert_ok(nxl_release(lock));
    assert_fails(try_acquire_and_release(client, "job", OPTIONS(.lease_ms = 60000)),
                 NXL_UNAVAILABLE, "only 0 replicas");
    assert_no_leftover_keys(primary);

    test_waiter *waiter = waiter_start(client, "job", TEST_TIMEOUT_MS, nullptr);
    assert_remains_true(700, !waiter->done);
    process_resume(replica->process);
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_handoff_recipient_waits_for_replication()
{
    test_server *primary = server_start();
    test_server *replica = replica_start(primary, primary->port);
    nxl_lock *lock = acquire_lock(client_open(server_get_url(primary, "")), "job", nullptr);
    test_waiter *waiter =
        waiter_start(client_open(server_get_url(primary, QUERY)), "job", TEST_TIMEOUT_MS, nullptr);
    wait_until(server_count_subscribed_waiters(primary, "job") == 1);
    process_suspend(replica->process);
    assert_ok(nxl_release(lock));
    assert_remains_true(700, !waiter->done);
    process_resume(replica->process);
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_unreplicated_renewal_does_not_extend_lease()
{
    test_server *primary = server_start();
    test_server *replica = replica_start(primary, primary->port);
    nxl_client *client = client_open(server_get_url(primary, QUERY));
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 1000));
    assert_remains_true(1200, nxl_is_held(lock));
    process_suspend(replica->process);
    wait_until(!nxl_is_held(lock));
    assert_status(nxl_release(lock), NXL_LOST);
}

/* The extend does not change the TTL, so unless it makes a write of its own, WAIT returns
 * immediately. */
static void test_no_op_extend_waits_for_replication()
{
    test_server *primary = server_start();
    test_server *replica = replica_start(primary, primary->port);
    char id[NXL_ID_SIZE];
    assert_ok(
        nxl_ticket_acquire(client_open(server_get_url(primary, "")), "job", 0, 60000, nullptr, id));
    nxl_client *client = client_open(server_get_url(primary, QUERY));
    assert_ok(nxl_ticket_extend(client, "job", id, 1000));
    process_suspend(replica->process);
    assert_fails(nxl_ticket_extend(client, "job", id, 1000), NXL_UNAVAILABLE, "replicas");
}

static void test_repeated_extends_do_not_accumulate_ttl()
{
    test_server *primary = server_start();
    replica_start(primary, primary->port);
    nxl_client *client = client_open(server_get_url(primary, QUERY));
    char id[NXL_ID_SIZE];
    assert_ok(nxl_ticket_acquire(client, "job", 0, 60000, nullptr, id));
    for (int i = 0; i < 200; i++) {
        assert_ok(nxl_ticket_extend(client, "job", id, 60000));
        assert_in_range(server_query_integer(primary, "PTTL lock:job"), 1, 60001);
    }
}

static void test_missing_wait_command_fails_with_explicit_error()
{
    test_server *server = server_start_with_config("rename-command WAIT \"\"");
    nxl_client *client = client_open(server_get_url(server, QUERY));
    assert_fails(
        try_acquire_and_release_within(client, "job", NXL_FOREVER, OPTIONS(.lease_ms = 60000)),
        NXL_UNAVAILABLE, "replicas=1 needs WAIT");
    assert_no_leftover_keys(server);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_grant_is_replicated_or_rolled_back),
        TEST(test_handoff_recipient_waits_for_replication),
        TEST(test_unreplicated_renewal_does_not_extend_lease),
        TEST(test_no_op_extend_waits_for_replication),
        TEST(test_repeated_extends_do_not_accumulate_ttl),
        TEST(test_missing_wait_command_fails_with_explicit_error),
    };
    return run_all_tests(tests);
}
