/* What a client sends while it has nothing to do. */
#include "support/support.h"

#include <netinet/in.h>
#include <sys/socket.h>

static long long count_commands(test_server *server)
{
    return server_get_info_field(server, "stats", "total_commands_processed:");
}

static void test_idle_client_sends_no_commands()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", nullptr);
    test_waiter *waiter = waiter_start(client, "job", NXL_FOREVER, nullptr);
    wait_until(server_count_subscribed_waiters(server, "job") == 1);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(waiter)));

    /* Each count is itself one command. */
    long long expected_count = count_commands(server);
    assert_remains_true(5000, count_commands(server) == ++expected_count);
    assert_ok(try_acquire_and_release(client, "job", nullptr));
    assert_int_equal(get_counters(client).reconnects, 0);
}

static void test_waiter_replaces_unresponsive_subscriber_connection()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", nullptr);
    test_waiter *waiter =
        waiter_start(client_open(proxy_get_url(proxy, "timeout=1")), "job", NXL_FOREVER, nullptr);
    wait_until(server_count_subscribed_waiters(server, "job") == 1);
    proxy_drop_traffic(proxy, PROXY_REPLIES | PROXY_SUBSCRIBERS_ONLY);
    wait_until(proxy_get_counters(proxy).accepted_count > 2);
    proxy_clear_faults(proxy);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_connection_has_tcp_keepalive()
{
    test_server *server = server_start();
    client_open_default(server);
    int keepalive_count = 0;
    for (int fd = 0; fd < 256; fd++) {
        struct sockaddr_in peer = {};
        int is_enabled = 0;
        if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0 &&
            peer.sin_family == AF_INET && ntohs(peer.sin_port) == server->port &&
            getsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &is_enabled,
                       &(socklen_t){sizeof is_enabled}) == 0)
            keepalive_count += is_enabled;
    }
    assert_int_equal(keepalive_count, 1);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_idle_client_sends_no_commands),
        TEST(test_waiter_replaces_unresponsive_subscriber_connection),
        TEST(test_connection_has_tcp_keepalive),
    };
    return run_all_tests(tests);
}
