/* Promotion and demotion behind a redis:// URL whose hostname resolves to the current primary. A
 * proxy simulates the DNS change. */
#include "support/replication.h"
#include "support/support.h"

constexpr char QUERY[] = "restart_wait=1s";

static void test_promoted_replica_has_restart_delay_regardless_of_uptime()
{
    test_server *primary = server_start();
    test_server *replica = replica_start(primary, primary->port);
    assert_fails(try_open_client(server_get_url(replica, QUERY)), NXL_UNAVAILABLE, "replica");
    wait_until(server_get_info_field(replica, "server", "uptime_in_seconds:") >= 3);

    nxl_client *holder = client_open(server_get_url(primary, QUERY));
    server_execute(replica, "REPLICAOF NO ONE");
    nxl_lock *lock = acquire_lock(holder, "job", OPTIONS(.lease_ms = 600000));
    server_kill(primary);
    assert_granted_after_loss(
        waiter_start(client_open(server_get_url(replica, QUERY)), "job", 0, nullptr), lock);
}

static void assert_client_follows_role_swap(const char *configuration)
{
    test_server *old_primary = server_start_with_config("%s", configuration);
    test_server *new_primary = replica_start(old_primary, old_primary->port);
    fault_proxy *proxy = proxy_start(old_primary->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    wait_until(server_query_integer(new_primary, "EXISTS lock:job"));

    server_execute(new_primary, "REPLICAOF NO ONE");
    server_execute(old_primary, "REPLICAOF 127.0.0.1 %d", new_primary->port);
    proxy_set_server_port(proxy, new_primary->port);
    assert_ok(try_acquire_and_release(client, "other", nullptr));
    assert_ok(nxl_release(lock));
    assert_no_leftover_keys(new_primary);
}

static void test_client_reconnects_after_primary_is_demoted()
{
    assert_client_follows_role_swap("");
    assert_client_follows_role_swap("rename-command HELLO \"\"");
}

static void test_demoted_primary_without_successor_returns_unavailable()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    server_execute(server, "REPLICAOF 127.0.0.1 %d", reserve_port());
    assert_fails(try_acquire_and_release(client, "job", nullptr), NXL_UNAVAILABLE, "replica");
    nxl_release(lock);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_promoted_replica_has_restart_delay_regardless_of_uptime),
        TEST(test_client_reconnects_after_primary_is_demoted),
        TEST(test_demoted_primary_without_successor_returns_unavailable),
    };
    return run_all_tests(tests);
}
