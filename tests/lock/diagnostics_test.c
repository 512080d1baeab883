/* Client diagnostics: counters, log lines and nxl_last_error(). */
#include "support/support.h"

#include <string.h>

constexpr int MAX_LOG_LINES = 200;

typedef struct log_buffer {
    atomic_int line_count;
    struct {
        nxl_log_level level;
        char text[1000];
    } lines[MAX_LOG_LINES];
} log_buffer;

static void record_log_line(nxl_log_level level, const char *line, void *user_data)
{
    log_buffer *log = user_data;
    require(log->line_count < MAX_LOG_LINES && !strchr(line, '\n'));
    log->lines[log->line_count].level = level;
    strncpy(log->lines[log->line_count].text, line, sizeof log->lines[0].text - 1);
    log->line_count++;
}

static bool has_log_line(const log_buffer *log, nxl_log_level level, const char *substring)
{
    for (int i = 0; i < log->line_count; i++)
        if (log->lines[i].level == level && strstr(log->lines[i].text, substring))
            return true;
    return false;
}

static nxl_client *open_client_with_log(const char *url, log_buffer *log)
{
    nxl_client_options options = NXL_CLIENT_OPTIONS_INIT;
    options.on_log = record_log_line;
    options.user_data = log;
    nxl_client *client;
    assert_ok(nxl_client_open_with(url, &options, &client));
    return defer_client_close(client);
}

static void test_log_reports_connections_and_losses_without_password()
{
    test_server *server = server_start_with_config("user worker on >hunter2 ~* &* +@all");
    log_buffer *log = allocate_for_test(sizeof *log);
    const char *url =
        append_url_query(format_string("redis://worker:hunter2@127.0.0.1:%d", server->port), "");
    nxl_lock *lock = acquire_lock(open_client_with_log(url, log), "job", OPTIONS(.lease_ms = 1000));
    wait_until(has_log_line(log, NXL_LOG_INFO, format_string("127.0.0.1:%d", server->port)));

    server_kill(server);
    wait_until(has_log_line(log, NXL_LOG_WARNING, "cannot renew \"job\""));
    wait_until(has_log_line(log, NXL_LOG_WARNING, "lost the lock \"job\""));
    for (int i = 0; i < log->line_count; i++)
        assert_not_contains(log->lines[i].text, "hunter2");
    assert_status(nxl_release(lock), NXL_LOST);
}

static void test_acquire_replaces_and_logs_dead_connection()
{
    fault_proxy *proxy = proxy_start(server_start()->port);
    log_buffer *log = allocate_for_test(sizeof *log);
    nxl_client *client = open_client_with_log(proxy_get_url(proxy, "timeout=1"), log);

    proxy_blackhole_connections(proxy);
    nxl_lock *lock = nullptr;
    assert_ok(nxl_acquire(client, "job", TEST_TIMEOUT_MS, nullptr, &lock));
    assert_ok(nxl_release(lock));
    wait_until(has_log_line(log, NXL_LOG_WARNING, format_string(":%d", proxy_get_port(proxy))));
}

static void test_counters_match_operations()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 1500));
    assert_ok(try_acquire_and_release(client, "other", nullptr));
    assert_status(try_acquire_and_release_within(client, "job", 50, nullptr), NXL_BUSY);
    server_execute(server, "DEL lock:job");
    wait_until(!nxl_is_held(lock));
    assert_status(nxl_release(lock), NXL_LOST);
    server_execute(server, "CLIENT KILL TYPE normal");
    assert_ok(try_acquire_and_release_within(client, "job", TEST_TIMEOUT_MS, nullptr));

    nxl_counters counters = get_counters(client);
    assert_int_equal(counters.acquired, 3);
    assert_int_equal(counters.busy, 1);
    assert_int_equal(counters.lost, 1);
    assert_int_equal(counters.renewals_failed, 0);
    assert_int_equal(counters.reconnects, 1);
    assert_in_range(counters.waited_us, 50000, TEST_TIMEOUT_MS * 1000);
}

static void test_last_error_is_thread_local()
{
    nxl_client *client = client_open_default(server_start());
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    assert_status(try_acquire_and_release(client, "", nullptr), NXL_INVALID);
    test_waiter *waiter = waiter_start(client, "job", 0, nullptr);

    assert_status(waiter_await_status(waiter), NXL_BUSY);
    assert_ok(nxl_release(lock));
    assert_contains(waiter->error, "held by");
    assert_contains(nxl_last_error(), "empty");
}

static void test_status_names_are_distinct()
{
    assert_string_equal(nxl_status_name(NXL_BUSY), "busy");
    for (nxl_status a = NXL_OK; a <= NXL_NO_RESOURCES; a++)
        for (nxl_status b = NXL_OK; b < a; b++)
            assert_string_not_equal(nxl_status_name(a), nxl_status_name(b));
    assert_string_equal(nxl_version(), NXL_VERSION);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_log_reports_connections_and_losses_without_password),
        TEST(test_acquire_replaces_and_logs_dead_connection),
        TEST(test_counters_match_operations),
        TEST(test_last_error_is_thread_local),
        TEST(test_status_names_are_distinct),
    };
    return run_all_tests(tests);
}
