/* SENTINEL FAILOVER: the old primary keeps accepting writes and does not notify its clients. */
#include "support/contention_workload.h"
#include "support/replication.h"
#include "support/support.h"

#define QUERY "restart_wait=2500ms"
constexpr int CONFIRMATION_WINDOW_MS = 500;

static void test_contenders_never_use_both_primaries()
{
    test_sentinels *group = sentinels_start_with_new_servers("");
    const char *url = sentinels_get_url(group, SENTINEL_COUNT, QUERY);
    contention_workload *workload = contention_workload_start(url, "job", 1000);
    sentinels_force_failover(group);
    wait_until(server_count_calls(group->replica, "evalsha") > 10);
    contention_workload_finish(workload);
}

static void test_holder_and_waiter_move_to_new_primary()
{
    test_sentinels *group = sentinels_start_with_new_servers("");
    const char *url = sentinels_get_url(group, SENTINEL_COUNT, QUERY);
    nxl_client *client = client_open(url);
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    test_waiter *waiter = waiter_start(client_open(url), "job", NXL_FOREVER, nullptr);
    sentinels_force_failover(group);
    server_execute(group->replica, "DEL lock:job");

    wait_until(server_query_integer(group->replica, "EXISTS lock:job") &&
               server_count_channels(group->replica) > 1);
    require(nxl_is_held(lock) && !waiter->done);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

/* The lock must not move to the new primary: its record on the old primary would expire while other
 * clients can still acquire there. */
static void test_lease_shorter_than_confirmation_window_is_lost()
{
    test_sentinels *group = sentinels_start_with_new_servers("");
    nxl_client *client = client_open(sentinels_get_url(group, SENTINEL_COUNT, QUERY));
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 450));
    sentinels_force_failover(group);
    wait_until(!nxl_is_held(lock));
    assert_status(nxl_release(lock), NXL_LOST);
}

/* Opens a client that reaches the Sentinels only through `proxies`. Its ACL user cannot discover
 * their real addresses. */
static nxl_client *open_client_through_proxies(fault_proxy **proxies, const test_sentinels *group)
{
    const char *hosts = "";
    for (int i = 0; i < SENTINEL_COUNT; i++) {
        server_execute(group->sentinels[i], "ACL SETUSER no-discovery on >pw -@all +hello +ping "
                                            "+sentinel|get-master-addr-by-name");
        proxies[i] = proxy_start(group->sentinels[i]->port);
        hosts = format_string("%s%s127.0.0.1:%d", hosts, i ? "," : "", proxy_get_port(proxies[i]));
    }
    return client_open(format_string("redis-sentinel://%s?" QUERY
                                     "&sentinel_user=no-discovery&sentinel_password=pw#locks",
                                     hosts));
}

static void partition_from_sentinels(fault_proxy **proxies)
{
    for (int i = 0; i < SENTINEL_COUNT; i++)
        proxy_drop_traffic(proxies[i], PROXY_BOTH_DIRECTIONS);
}

/* A holder that can reach the old primary but not the Sentinels could otherwise renew there
 * indefinitely. */
static void test_holder_partitioned_from_sentinels_loses_lock_before_next_grant()
{
    test_sentinels *group = sentinels_start_with_new_servers("");
    fault_proxy *proxies[SENTINEL_COUNT];
    nxl_client *holder = open_client_through_proxies(proxies, group);
    nxl_client *contender = client_open(sentinels_get_url(group, SENTINEL_COUNT, QUERY));
    nxl_lock *lock = acquire_lock(holder, "job", nullptr);
    test_waiter *waiter = waiter_start(contender, "job", NXL_FOREVER, nullptr);
    partition_from_sentinels(proxies);
    sentinels_force_failover(group);
    server_execute(group->replica, "DEL lock:job");
    assert_granted_after_loss(waiter, lock);
}

static void test_waiter_partitioned_from_sentinels_does_not_accept_handoff()
{
    test_sentinels *group = sentinels_start_with_new_servers("");
    fault_proxy *proxies[SENTINEL_COUNT];
    nxl_client *client = open_client_through_proxies(proxies, group);
    nxl_lock *lock = acquire_lock(client_open(server_get_url(group->primary, "")), "job", nullptr);
    test_waiter *waiter = waiter_start(client, "job", NXL_FOREVER, nullptr);
    wait_until(server_count_subscribed_waiters(group->primary, "job"));
    partition_from_sentinels(proxies);
    assert_remains_true(CONFIRMATION_WINDOW_MS + 100, !waiter->done);
    assert_ok(nxl_release(lock));
    assert_remains_true(300, !waiter->done);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_contenders_never_use_both_primaries),
        TEST(test_holder_and_waiter_move_to_new_primary),
        TEST(test_lease_shorter_than_confirmation_window_is_lost),
        TEST(test_holder_partitioned_from_sentinels_loses_lock_before_next_grant),
        TEST(test_waiter_partitioned_from_sentinels_does_not_accept_handoff),
    };
    return run_all_tests(tests);
}
