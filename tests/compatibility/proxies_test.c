/* Every feature through twemproxy, which shards by a script's first key, and through HAProxy. */
#include "inspect/inspection.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

constexpr int NAME_COUNT = 16;

typedef struct test_proxy {
    test_server *servers[2];
    int port;
} test_proxy;

static bool is_listening(int port)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(fd >= 0);
    bool is_connected = connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
    close(fd);
    return is_connected;
}

/* Debian installs both proxies in /usr/sbin, which an ordinary user's PATH lacks. */
static void launch_proxy(const test_proxy *proxy, const char **argv)
{
    const char *path = format_string("/usr/sbin/%s", argv[0]);
    if (access(path, X_OK) == 0)
        argv[0] = path;
    process_start(argv, nullptr, create_temp_file(""));
    wait_until(is_listening(proxy->port));
}

/* `password` may be nullptr. */
static test_proxy start_twemproxy(const char *password)
{
    test_proxy proxy = {.port = reserve_port()};
    for (size_t i = 0; i < COUNT_OF(proxy.servers); i++) {
        test_server *server = proxy.servers[i] = server_create(SERVER_STANDALONE);
        server->password = password;
        if (password)
            server_configure(server, "requirepass %s", password);
        server_launch(server);
    }
    const char *configuration = create_temp_file(
        format_string("locks:\n  listen: 127.0.0.1:%d\n  redis: true\n  hash: murmur\n%s"
                      "  servers:\n   - 127.0.0.1:%d:1 first\n   - 127.0.0.1:%d:1 second\n",
                      proxy.port, password ? format_string("  redis_auth: %s\n", password) : "",
                      proxy.servers[0]->port, proxy.servers[1]->port));
    launch_proxy(&proxy, (const char *[]){"nutcracker", "-c", configuration, "-a", "127.0.0.1",
                                          "-s", format_string("%d", reserve_port()), nullptr});
    return proxy;
}

/* `second_server_options` is "backup" for a standby, or "" to balance over both servers. */
static test_proxy start_haproxy(const char *second_server_options, int idle_timeout_ms)
{
    test_proxy proxy = {{server_start(), server_start()}, reserve_port()};
    const char *configuration = create_temp_file(
        format_string("global\n maxconn 64\n nbthread 1\n"
                      "listen locks\n mode tcp\n bind 127.0.0.1:%d\n balance roundrobin\n"
                      " timeout connect 5s\n timeout client %d\n timeout server %d\n"
                      " server first 127.0.0.1:%d\n server second 127.0.0.1:%d %s\n",
                      proxy.port, idle_timeout_ms, idle_timeout_ms, proxy.servers[0]->port,
                      proxy.servers[1]->port, second_server_options));
    launch_proxy(&proxy, (const char *[]){"haproxy", "-db", "-f", configuration, nullptr});
    return proxy;
}

static const char *get_name(int index)
{
    return format_string("%d:job", index);
}

static void *acquire_ticket_for_next_name(void *client)
{
    static atomic_int next_index;
    const char *name = get_name(next_index++ % NAME_COUNT);
    for (int i = 0; i < 20; i++)
        assert_ok(try_acquire_and_release(client, name, nullptr));
    acquire_ticket(client, name);
    return nullptr;
}

static void test_concurrent_acquires_lock_each_name_on_its_shard()
{
    test_proxy proxy = start_twemproxy(nullptr);
    const char *url = format_loopback_url(proxy.port, "");
    run_on_threads(NAME_COUNT, acquire_ticket_for_next_name, client_open(url));
    nxl_client *contender = client_open(url);
    for (int i = 0; i < NAME_COUNT; i++) {
        assert_status(try_acquire_and_release(contender, get_name(i), nullptr), NXL_BUSY);
        assert_int_equal(inspect_lock(contender, get_name(i))->holder_count, 1);
    }
    assert_in_range(server_query(proxy.servers[0], "KEYS lock:*:job")->elements, 1, NAME_COUNT - 1);
}

static void test_waiter_polls_and_break_hands_off()
{
    const char *url = format_loopback_url(start_twemproxy(nullptr).port, "");
    for (int i = 0; i < 3; i++)
        assert_break_hands_off_to_waiter(url, get_name(i));
}

static bool load_value(nxl_draft *draft, [[maybe_unused]] const nxl_lock *lock, void *load_count)
{
    ++*(int *)load_count;
    return nxl_draft_set(draft, "value", 5) == NXL_OK;
}

static void assert_cached_value(nxl_client *client, const char *name, int expected_load_count)
{
    int load_count = 0;
    const nxl_value *value = nullptr;
    assert_ok(nxl_cached(client, name, 0, 600000, nullptr, load_value, &load_count, &value));
    bool is_expected = value->size == 5 && !value->stale;
    nxl_value_free(value);
    require(is_expected);
    assert_int_equal(load_count, expected_load_count);
}

static void test_cached_value_is_stored_with_its_lock()
{
    const char *url = format_loopback_url(start_twemproxy(nullptr).port, "");
    nxl_client *client = client_open(url);
    nxl_client *other_client = client_open(url);
    for (int i = 0; i < NAME_COUNT; i++) {
        assert_cached_value(client, get_name(i), 1);
        assert_cached_value(other_client, get_name(i), 0);
        assert_ok(nxl_cached_invalidate(other_client, get_name(i), nullptr, 0));
        assert_cached_value(client, get_name(i), 1);
    }
}

static void test_once_and_fenced_write_span_clients()
{
    const char *url = format_loopback_url(start_twemproxy(nullptr).port, "");
    nxl_client *client = client_open(url);
    nxl_client *other_client = client_open(url);
    for (int i = 0; i < NAME_COUNT; i++) {
        nxl_lock *lock = nullptr;
        assert_ok(nxl_once_begin(client, get_name(i), 600000, nullptr, &lock));
        assert_ok(nxl_once_commit(lock));
        assert_status(nxl_once_begin(other_client, get_name(i), 600000, nullptr, &lock), NXL_DONE);
        assert_ok(nxl_fenced_set(client, get_name(i), 2, "new", 3, nullptr));
        assert_status(nxl_fenced_set(other_client, get_name(i), 1, "old", 3, nullptr), NXL_LOST);
    }
}

static bool ignore_lock([[maybe_unused]] const nxl_state *state, [[maybe_unused]] void *user_data)
{
    return true;
}

static void test_unsupported_features_name_cause()
{
    test_proxy proxy = start_twemproxy(nullptr);
    assert_fails(
        nxl_list(client_open(format_loopback_url(proxy.port, "")), nullptr, ignore_lock, nullptr),
        NXL_UNAVAILABLE, "does not forward SCAN");
    assert_fails(try_open_client(format_loopback_url(proxy.port, "db=1")), NXL_INVALID, "SELECT");
    assert_fails(try_open_client(format_loopback_url(proxy.port, "replicas=1")), NXL_INVALID,
                 "WAIT");
}

static const char *build_login_url(const test_proxy *proxy, const char *userinfo)
{
    return append_url_query(format_string("redis://%s127.0.0.1:%d", userinfo, proxy->port), "");
}

static void test_password_authenticates_without_user()
{
    test_proxy proxy = start_twemproxy("hunter2");
    assert_ok(
        try_acquire_and_release(client_open(build_login_url(&proxy, ":hunter2@")), "job", nullptr));
    assert_ok(try_open_client(build_login_url(&proxy, "default:hunter2@")));
    assert_fails(try_open_client(build_login_url(&proxy, ":wrong@")), NXL_DENIED,
                 "wrong user name or password");
    assert_fails(try_open_client(build_login_url(&proxy, "")), NXL_DENIED, "password is required");
    assert_fails(try_open_client(build_login_url(&proxy, "app:hunter2@")), NXL_UNAVAILABLE,
                 "remove the user");
    assert_not_contains(nxl_last_error(), "hunter2");
}

static void test_doctor_examines_every_shard_behind_twemproxy()
{
    test_proxy proxy = start_twemproxy(nullptr);
    nxl_client *client = client_open(format_loopback_url(proxy.port, "restart_wait=100ms"));
    for (int i = 0; i < NAME_COUNT; i++)
        assert_ok(try_acquire_and_release_within(client, get_name(i), TEST_TIMEOUT_MS, nullptr));
    const nxl_report *report = run_doctor(client);
    assert_ok(report->lock_status);
    assert_true(report->healthy);
    assert_contains(report->notes[0], "auto_eject_hosts");
    for (size_t i = 0; i < COUNT_OF(proxy.servers); i++) {
        server_execute(proxy.servers[i], "CONFIG SET maxmemory-policy volatile-lru");
        assert_string_equal(run_doctor(client)->servers[0]->eviction_policy, "volatile-lru");
        server_execute(proxy.servers[i], "CONFIG SET maxmemory-policy noeviction");
    }
}

static void test_hold_and_wait_survive_idle_timeout_of_haproxy()
{
    test_proxy proxy = start_haproxy("backup", 500);
    const char *url = format_loopback_url(proxy.port, "");
    nxl_client *client = client_open(url);
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 3000));
    test_waiter *waiter = waiter_start(client_open(url), "job", NXL_FOREVER, nullptr);
    wait_until(get_counters(client).reconnects >= 2);
    require(!waiter->done);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_doctor_detects_balancing_over_independent_servers()
{
    const nxl_report *report =
        run_doctor(client_open(format_loopback_url(start_haproxy("", 60000).port, "")));
    assert_int_equal(report->promises[0]->verdict, NXL_VERDICT_BROKEN);
    assert_contains(report->promises[0]->reason, "several servers");

    report = run_doctor(client_open(
        format_loopback_url(start_haproxy("backup", 60000).port, "restart_wait=100ms")));
    assert_true(report->healthy);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_concurrent_acquires_lock_each_name_on_its_shard),
        TEST(test_waiter_polls_and_break_hands_off),
        TEST(test_cached_value_is_stored_with_its_lock),
        TEST(test_once_and_fenced_write_span_clients),
        TEST(test_unsupported_features_name_cause),
        TEST(test_password_authenticates_without_user),
        TEST(test_doctor_examines_every_shard_behind_twemproxy),
        TEST(test_hold_and_wait_survive_idle_timeout_of_haproxy),
        TEST(test_doctor_detects_balancing_over_independent_servers),
    };
    return run_all_tests(tests);
}
