/* Server failures: down, unresponsive, rejecting writes, or missing a command. */
#include "lock_kinds.h"

#include <string.h>
#include <sys/stat.h>

static void test_unreachable_server_is_unavailable_and_named_in_error()
{
    int port = reserve_port();
    assert_fails(try_open_client(format_loopback_url(port, "")), NXL_UNAVAILABLE,
                 format_string("127.0.0.1:%d", port));
    assert_contains(nxl_last_error(), "refused");
    assert_fails(try_open_client(format_string("unix://%s/none", create_temp_directory())),
                 NXL_UNAVAILABLE, "/none");
}

static void test_outage_is_never_reported_as_busy()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    server_execute(server, "SET lock:job theirs");
    test_waiter *waiter = waiter_start(client, "job", 1500, nullptr);
    wait_until(server_count_waiters(server, "job") == 1);

    server_kill(server);
    assert_fails(try_acquire_and_release(client, "job", nullptr), NXL_UNAVAILABLE,
                 format_string(":%d", server->port));
    assert_status(waiter_await_status(waiter), NXL_UNAVAILABLE);
}

static void test_unresponsive_server_times_out_and_late_grant_is_released()
{
    test_server *server = server_start();
    const char *url = server_get_url(server, "timeout=500ms");
    nxl_client *client = client_open(url);
    assert_ok(try_acquire_and_release(client, "warm-up", nullptr));

    process_suspend(server->process);
    assert_status(try_acquire_and_release(client, "job", OPTIONS(.lease_ms = 600000)),
                  NXL_UNAVAILABLE);
    assert_fails(try_open_client(url), NXL_UNAVAILABLE, format_string(":%d", server->port));
    process_resume(server->process);
    assert_ok(try_acquire_and_release_within(client, "job", TEST_TIMEOUT_MS, nullptr));
    assert_no_leftover_keys(server);
}

static void test_wait_continues_through_outage(lock_kind kind)
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    proxy_refuse_connections(proxy);
    test_waiter *waiter = waiter_start(client, "job", NXL_FOREVER, &kind.holder);

    wait_until(proxy_get_counters(proxy).accepted_count >= 3);
    assert_false(waiter->done);
    proxy_clear_faults(proxy);
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_unconfirmed_release_is_retried(lock_kind kind)
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    kind.holder.lease_ms = 600000;
    nxl_lock *lock =
        acquire_lock(client_open(proxy_get_url(proxy, "timeout=500ms")), "job", &kind.holder);

    proxy_refuse_connections(proxy);
    assert_status(nxl_release(lock), NXL_UNAVAILABLE);
    assert_int_equal(server_count_leftover_keys(server), 1);
    proxy_clear_faults(proxy);
    assert_no_leftover_keys(server);
}

static void test_retry_after_lost_reply_is_idempotent(lock_kind kind)
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    assert_ok(try_acquire_and_release(client, "warm-up", nullptr));
    kind.holder.lease_ms = 600000;

    proxy_drop_next_reply(proxy);
    nxl_lock *lock = acquire_lock(client, "job", &kind.holder);
    proxy_drop_next_reply(proxy);
    assert_ok(nxl_release(lock));
    assert_int_equal(proxy_get_counters(proxy).dropped_reply_count, 2);
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_oom_server_rejects_acquire_but_allows_renewal_and_release(lock_kind kind)
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    kind.holder.lease_ms = 1000;
    nxl_lock *lock = acquire_lock(client, "job", &kind.holder);

    server_execute(server, "CONFIG SET maxmemory 1");
    assert_fails(try_acquire_and_release_within(client, "more", NXL_FOREVER, &kind.holder),
                 NXL_UNAVAILABLE, "OOM");
    assert_remains_true(1200, nxl_is_held(lock));
    assert_ok(nxl_release(lock));
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void assert_acquires_unavailable(nxl_client *client, const char *expected_message)
{
    char id[NXL_ID_SIZE];
    assert_fails(try_acquire_and_release(client, "job", nullptr), NXL_UNAVAILABLE,
                 expected_message);
    assert_fails(try_acquire_and_release(client, "job", OPTIONS(.shared = true)), NXL_UNAVAILABLE,
                 expected_message);
    assert_fails(nxl_ticket_acquire(client, "job", 0, 1000, nullptr, id), NXL_UNAVAILABLE,
                 expected_message);
}

static void test_noreplicas_error_is_reported()
{
    skip_before_redis_7(); /* Redis 6.2 does not apply this limit to scripts. */
    test_server *server = server_start_with_config("min-replicas-to-write 1");
    assert_acquires_unavailable(client_open_default(server), "NOREPLICAS");
    assert_int_equal(server_query_integer(server, "DBSIZE"), 0);
}

static void test_misconf_error_is_reported()
{
    test_server *server = server_start_with_config("save 3600 1000");
    nxl_client *client = client_open_default(server);
    require(mkdir(format_string("%s/dump.rdb", server->directory), 0700) == 0);
    server_execute(server, "BGSAVE");
    wait_until(strstr(server_query_string(server, "INFO persistence"), "bgsave_status:err"));
    assert_acquires_unavailable(client, "MISCONF");
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_replica_role_is_reported()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    server_execute(server, "REPLICAOF 127.0.0.1 %d", reserve_port());
    assert_fails(try_acquire_and_release(client, "job", nullptr), NXL_UNAVAILABLE, "replica");
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static bool is_replying_with_error(test_server *server)
{
    return server_query(server, "DBSIZE")->type == REDIS_REPLY_ERROR;
}

static void test_busy_script_error_is_reported()
{
    test_server *server = server_start_with_config("lua-time-limit 50");
    nxl_client *client = client_open_default(server);
    const char *argv[] = {"redis-cli", "-s",   server->socket_path, "EVAL", "while true do end",
                          "0",         nullptr};
    process_start(argv, nullptr, create_temp_file(""));
    wait_until(is_replying_with_error(server));

    assert_acquires_unavailable(client, "BUSY");
    server_execute(server, "SCRIPT KILL");
    wait_until(!is_replying_with_error(server));
    assert_ok(try_acquire_and_release_within(client, "job", TEST_TIMEOUT_MS, nullptr));
}

static void test_loading_error_is_reported()
{
    skip_before_redis_7(); /* Redis 6.2 cannot reply this often while loading. */
    test_server *server = server_start_with_config(
        "rdbcompression no\nkey-load-delay 50000\nloading-process-events-interval-bytes 1024");
    nxl_client *client = client_open_default(server);
    for (int i = 0; i < 600; i++)
        server_execute(server, "SET filler:%d %s", i, repeat_char('x', 2000));
    server_execute(server, "SAVE");
    server_restart(server);

    assert_true(is_replying_with_error(server));
    wait_until(try_acquire_and_release(client, "job", nullptr) != NXL_UNAVAILABLE ||
               strstr(nxl_last_error(), "LOADING"));
    assert_acquires_unavailable(client, "LOADING");
}

static void test_script_flush_is_transparent(lock_kind kind)
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    assert_ok(try_acquire_and_release(client, "warm-up", nullptr));
    kind.holder.lease_ms = 1500;

    server_execute(server, "SCRIPT FLUSH");
    nxl_lock *lock;
    assert_ok(nxl_acquire(client, "job", 0, &kind.holder, &lock));
    server_execute(server, "SCRIPT FLUSH");
    long long initial_call_count = server_count_script_calls(server);
    wait_until(server_count_script_calls(server) >= initial_call_count + 2);
    server_execute(server, "SCRIPT FLUSH");
    assert_ok(nxl_release(lock));
    assert_int_equal(get_counters(client).renewals_failed, 0);
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_lock_works_without_optional_commands()
{
    const char *disabled_commands[] = {"WAIT",      "INFO",    "CLIENT", "HELLO",
                                       "SUBSCRIBE", "PUBLISH", "PUBSUB"};
    for (size_t i = 0; i < COUNT_OF(disabled_commands); i++) {
        test_server *server =
            server_start_with_config("rename-command %s \"\"", disabled_commands[i]);
        nxl_lock *lock = acquire_lock(client_open_default(server), "job", nullptr);
        test_waiter *waiter =
            waiter_start(client_open_default(server), "job", NXL_FOREVER, nullptr);
        wait_until(server_count_waiters(server, "job") == 1);
        assert_ok(nxl_release(lock));
        assert_ok(nxl_release(waiter_await_lock(waiter)));
        assert_no_leftover_keys(server);
        run_all_cleanups();
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_unreachable_server_is_unavailable_and_named_in_error),
        TEST(test_outage_is_never_reported_as_busy),
        TEST(test_unresponsive_server_times_out_and_late_grant_is_released),
        TEST_EACH_KIND(test_wait_continues_through_outage),
        TEST_EACH_KIND(test_unconfirmed_release_is_retried),
        TEST_EACH_KIND(test_retry_after_lost_reply_is_idempotent),
        TEST_EACH_KIND(test_oom_server_rejects_acquire_but_allows_renewal_and_release),
        TEST(test_noreplicas_error_is_reported),
        TEST(test_misconf_error_is_reported),
        TEST(test_replica_role_is_reported),
        TEST(test_busy_script_error_is_reported),
        TEST(test_loading_error_is_reported),
        TEST_EACH_KIND(test_script_flush_is_transparent),
        TEST(test_lock_works_without_optional_commands),
    };
    return run_all_tests(tests);
}
