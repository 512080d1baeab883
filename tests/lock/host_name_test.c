/* Host names: changing records, resolver outages and unresponsive addresses. This program replaces
 * getaddrinfo(), and a record is a list of loopback ports. */
#include "support/support.h"

#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

static constexpr char URL[] = "redis://locks.test?restart_wait=0";

static struct {
    atomic_int ports[2]; /* 0 if absent; with none, a lookup fails */
    atomic_bool is_rotating;
    atomic_bool is_stalled;
    atomic_int delay_ms;
    atomic_int lookup_count;
} record;

static int resolve_with_libc(const char *host, const char *port, const struct addrinfo *hints,
                             struct addrinfo **addresses)
{
    typeof(getaddrinfo) *libc_getaddrinfo = nullptr;
    *(void **)&libc_getaddrinfo = dlsym(RTLD_NEXT, "getaddrinfo");
    return libc_getaddrinfo(host, port, hints, addresses);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
[[gnu::visibility("default")]] int getaddrinfo(const char *host, const char *port,
                                               const struct addrinfo *hints,
                                               struct addrinfo **addresses)
{
    if (strcmp(host, "locks.test") != 0 || hints->ai_flags & AI_NUMERICHOST)
        return resolve_with_libc(host, port, hints, addresses);
    size_t lookup_index = (size_t)record.lookup_count++;
    sleep_ms(record.delay_ms);
    while (record.is_stalled)
        sleep_ms(5);
    *addresses = nullptr;
    struct addrinfo **tail = addresses;
    for (size_t i = 0; i < COUNT_OF(record.ports); i++) {
        char digits[16];
        (void)snprintf(digits, sizeof digits, "%d", record.ports[i]);
        if (*digits != '0' && (!record.is_rotating || lookup_index % 2 == i) &&
            resolve_with_libc("127.0.0.1", digits, hints, tail) == 0)
            tail = &(*tail)->ai_next;
    }
    return *addresses ? 0 : EAI_AGAIN;
}

static void reset_record([[maybe_unused]] void *object)
{
    record.ports[1] = 0;
    record.is_rotating = false;
    record.is_stalled = false;
    record.delay_ms = 0;
    record.lookup_count = 0;
}

static test_server *start_named_server()
{
    test_server *server = server_start();
    defer_cleanup(reset_record, &record);
    record.ports[0] = server->port;
    return server;
}

static void test_old_primary_confirms_no_renewal_after_record_changes()
{
    start_named_server();
    test_server *new_primary = server_start();
    nxl_lock *lock = acquire_lock(client_open(URL), "job", OPTIONS(.lease_ms = 600));
    record.ports[0] = new_primary->port;
    sleep_ms(1000 + 600); /* the documented bound, plus the lease */
    assert_false(nxl_is_held(lock));
    assert_status(nxl_release(lock), NXL_LOST);
}

static void test_idle_client_does_no_lookup_until_its_next_request()
{
    test_server *old_primary = start_named_server();
    test_server *new_primary = server_start();
    nxl_client *client = client_open(URL);
    assert_ok(try_acquire_and_release(client, "job", nullptr));
    sleep_ms(100); /* for a lookup that the release has started */
    int lookup_count = record.lookup_count;
    record.ports[0] = new_primary->port;
    assert_remains_true(2000, record.lookup_count == lookup_count);

    record.delay_ms = 50;
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    assert_int_equal(server_query_integer(new_primary, "EXISTS lock:job"), 1);
    assert_int_equal(server_query_integer(old_primary, "EXISTS lock:job"), 0);
    assert_ok(nxl_release(lock));
}

static void test_waiter_moves_to_new_primary()
{
    test_server *old_primary = start_named_server();
    test_server *new_primary = server_start();
    nxl_lock *old_lock = acquire_lock(client_open_default(old_primary), "job", nullptr);
    nxl_lock *new_lock = acquire_lock(client_open_default(new_primary), "job", nullptr);
    test_waiter *waiter = waiter_start(client_open(URL), "job", TEST_TIMEOUT_MS, nullptr);
    wait_until(server_count_subscribed_waiters(old_primary, "job") == 1);
    record.ports[0] = new_primary->port;
    record.delay_ms = 200; /* The notification arrives while the next acquire awaits a lookup. */
    sleep_ms(1000);        /* the documented bound */
    assert_ok(nxl_release(old_lock));
    wait_until(server_count_channels(new_primary) > 0);
    assert_false(waiter->done);
    assert_ok(nxl_release(new_lock));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_hold_survives_resolver_outage_and_reconnect()
{
    test_server *server = start_named_server();
    nxl_lock *lock = acquire_lock(client_open(URL), "job", OPTIONS(.lease_ms = 1200));
    record.ports[0] = 0;
    server_execute(server, "CLIENT KILL TYPE normal");
    assert_remains_true(2000, nxl_is_held(lock));
    record.is_stalled = true;
    assert_remains_true(1500, nxl_is_held(lock));
    int lookup_count = record.lookup_count;
    server_execute(server, "CLIENT KILL TYPE normal");
    assert_remains_true(1500, nxl_is_held(lock));
    assert_int_equal(record.lookup_count, lookup_count);
    assert_ok(nxl_release(lock));
}

static void test_rotating_record_fails_no_request()
{
    test_server *server = start_named_server();
    fault_proxy *proxies[] = {proxy_start(server->port), proxy_start(server->port)};
    for (size_t i = 0; i < COUNT_OF(proxies); i++) {
        proxy_delay_traffic(proxies[i], PROXY_REPLIES, 5);
        record.ports[i] = proxy_get_port(proxies[i]);
    }
    nxl_client *client = client_open(URL);
    nxl_lock *lock = acquire_lock(client, "held", OPTIONS(.lease_ms = 1500));
    record.is_rotating = true;
    while (get_counters(client).reconnects < 2) {
        assert_ok(try_acquire_and_release(client, "job", nullptr));
        require(record.lookup_count < 30);
        sleep_ms(1100); /* Each request then depends on a lookup of its own. */
    }
    assert_ok(nxl_release(lock));
}

static void test_first_lookup_may_outlast_timeout()
{
    start_named_server();
    record.delay_ms = 1200;
    nxl_client *client = client_open(format_string("%s&timeout=500ms", URL));
    require(record.lookup_count <= 2);
    assert_ok(try_acquire_and_release(client, "job", nullptr));

    record.is_stalled = true;
    assert_fails(try_open_client(format_string("%s&timeout=100ms", URL)), NXL_UNAVAILABLE,
                 "host name resolution has not finished");
}

static void test_failed_first_lookup_names_the_cause()
{
    start_named_server();
    record.ports[0] = 0;
    assert_fails(try_open_client(URL), NXL_UNAVAILABLE, "cannot resolve the host name");
}

static void test_unresponsive_first_address_is_skipped()
{
    test_server *server = start_named_server();
    record.ports[0] = reserve_unresponsive_port();
    record.ports[1] = server->port;
    nxl_client *client = client_open(format_string("%s&timeout=1h", URL));
    assert_ok(try_acquire_and_release(client, "job", nullptr));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_old_primary_confirms_no_renewal_after_record_changes),
        TEST(test_idle_client_does_no_lookup_until_its_next_request),
        TEST(test_waiter_moves_to_new_primary),
        TEST(test_hold_survives_resolver_outage_and_reconnect),
        TEST(test_rotating_record_fails_no_request),
        TEST(test_first_lookup_may_outlast_timeout),
        TEST(test_failed_first_lookup_names_the_cause),
        TEST(test_unresponsive_first_address_is_skipped),
    };
    return run_all_tests(tests);
}
