/* One restart, with every setting at its default. */
#include "support/replication.h"
#include "support/support.h"

static void test_restart_delays_grants_and_preserves_connected_holders()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    const char *url = format_string("redis://127.0.0.1:%d", server->port);
    atomic_int *restart_delay_count = nullptr;
    nxl_client *client = client_open_counting_restart_delays(url, &restart_delay_count);
    nxl_lock *connected_lock = nullptr;
    assert_ok(nxl_acquire(client, "connected", 0, nullptr, &connected_lock));
    wait_until(*restart_delay_count == 1);
    nxl_lock *partitioned_lock =
        acquire_lock(client_open(format_string("redis://127.0.0.1:%d", proxy_get_port(proxy))),
                     "partitioned", OPTIONS(.lease_ms = 3600000));

    proxy_drop_traffic(proxy, PROXY_BOTH_DIRECTIONS);
    server_restart(server);
    int64_t restarted_ms = now_ms();
    assert_fails(try_acquire_and_release(client, "other", nullptr), NXL_UNAVAILABLE,
                 "grants resume in");
    assert_in_range(nxl_last_busy_ms(), 1, 10100);

    assert_granted_after_loss(waiter_start(client, "partitioned", NXL_FOREVER, nullptr),
                              partitioned_lock);
    print_message("grants stopped for %lld ms\n", (long long)(now_ms() - restarted_ms));
    assert_status(try_acquire_and_release(client_open(url), "connected", nullptr), NXL_BUSY);
    assert_ok(nxl_release(connected_lock));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_restart_delays_grants_and_preserves_connected_holders)};
    return run_all_tests(tests);
}
