/* URL settings: socket, user, password, database and prefix. */
#include "support/support.h"

#include <stdlib.h>

static const char *format_url(const test_server *server, const char *userinfo, const char *path)
{
    return append_url_query(format_string("redis://%s127.0.0.1:%d%s", userinfo, server->port, path),
                            "");
}

static test_server *start_server_with_auth()
{
    test_server *server = server_create(SERVER_STANDALONE);
    server->password = "s3cr:t@/";
    server_configure(server, "requirepass %s\nuser worker on >w0rker ~lock:* &* +@all",
                     server->password);
    server_launch(server);
    return server;
}

/* A handoff uses both the command connection and the subscriber connection. */
static void assert_handoff_works(test_server *server, const char *url)
{
    nxl_lock *lock = acquire_lock(client_open(url), "job", nullptr);
    test_waiter *waiter = waiter_start(client_open(url), "job", NXL_FOREVER, nullptr);
    wait_until(server_count_subscribed_waiters(server, "job") == 1);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_unix_socket_url_selects_database()
{
    test_server *server = server_start();
    server_execute(server, "SELECT 3");
    assert_handoff_works(server,
                         append_url_query(format_string("unix://%s", server->socket_path), "db=3"));
}

static void test_password_and_acl_user_authenticate()
{
    test_server *server = start_server_with_auth();
    assert_handoff_works(server, format_url(server, ":s3cr%3At%40%2F@", ""));
    assert_handoff_works(server, format_url(server, "worker:w0rker@", ""));
    const char *password_path = create_temp_file(format_string("%s\r\n", server->password));
    assert_handoff_works(server,
                         server_get_url(server, format_string("password_file=%s", password_path)));
}

static void test_wrong_or_missing_password_is_denied_and_redacted()
{
    test_server *server = start_server_with_auth();
    const char *userinfos[] = {"", ":hunter2@", "worker:hunter2@", "nobody:hunter2@"};
    for (size_t i = 0; i < COUNT_OF(userinfos); i++) {
        assert_fails(try_open_client(format_url(server, userinfos[i], "")), NXL_DENIED,
                     format_string("127.0.0.1:%d", server->port));
        assert_not_contains(nxl_last_error(), "hunter2");
    }
    assert_int_equal(server_query_integer(server, "DBSIZE"), 0);
}

static void test_password_echoed_by_server_is_redacted()
{
    /* Redis quotes the arguments of an unknown command in its error reply. */
    test_server *server =
        server_start_with_config("rename-command AUTH \"\"\nrename-command HELLO \"\"");
    assert_int_not_equal(try_open_client(format_url(server, "worker:hunter2@", "")), NXL_OK);
    assert_not_contains(nxl_last_error(), "hunter2");
}

static void test_malformed_url_is_rejected_with_password_redacted()
{
    int port = reserve_port();
    const char *urls[] = {
        format_string("http://:hunter2@127.0.0.1:%d", port),
        format_string("redis://:hunter2@127.0.0.1:%d/first", port),
        format_string("redis://:hunter2@127.0.0.1:%d?colour=red", port),
        format_string("redis://:hunter2@127.0.0.1:%d?timeout=soon", port),
        "redis://:hunter2@127.0.0.1:99999",
        "redis://:hunter2@",
    };
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        assert_status(try_open_client(urls[i]), NXL_INVALID);
        assert_not_contains(nxl_last_error(), "hunter2");
    }
}

static void test_password_change_ends_wait_with_denied()
{
    test_server *server = start_server_with_auth();
    nxl_client *client = client_open(format_url(server, "worker:w0rker@", ""));
    server_execute(server, "ACL SETUSER worker resetpass >other");
    server_execute(server, "CLIENT KILL USER worker");
    assert_status(try_acquire_and_release_within(client, "job", TEST_TIMEOUT_MS, nullptr),
                  NXL_DENIED);
    assert_not_contains(nxl_last_error(), "w0rker");
}

static void test_database_selection_survives_reconnect()
{
    test_server *server = server_start();
    nxl_client *client = client_open(format_url(server, "", "/5"));
    server_execute(server, "CLIENT KILL TYPE normal");
    nxl_lock *lock = acquire_lock(client, "job", nullptr);

    assert_ok(try_acquire_and_release(client_open_default(server), "job", nullptr));
    server_execute(server, "SELECT 5");
    assert_int_equal(server_query_integer(server, "EXISTS lock:job"), 1);
    assert_ok(nxl_release(lock));
    assert_fails(try_open_client(format_url(server, "", "/99")), NXL_INVALID, "database");
}

static void test_all_keys_use_prefix()
{
    test_server *server = server_start();
    const char *url = server_get_url(server, "prefix=app:");
    nxl_lock *lock = acquire_lock(client_open(url), "job", nullptr);
    test_waiter *waiter = waiter_start(client_open(url), "job", NXL_FOREVER, nullptr);
    wait_until(server_count_leftover_keys(server) == 2);
    assert_int_equal(server_query_integer(server, "EXISTS app:job"), 1);
    assert_int_equal(server_query(server, "KEYS app:*")->elements,
                     server_query_integer(server, "DBSIZE"));

    nxl_lock *unprefixed_lock =
        acquire_lock(client_open(server_get_url(server, "prefix=")), "job", nullptr);
    assert_int_equal(server_query_integer(server, "EXISTS job"), 1);
    assert_ok(nxl_release(unprefixed_lock));
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_null_url_is_read_from_environment()
{
    test_server *server = server_start();
    unsetenv("NXLOCK_URL");
    unsetenv("REDIS_URL");
    assert_fails(try_open_client(nullptr), NXL_INVALID, "NXLOCK_URL");
    setenv("REDIS_URL", format_loopback_url(reserve_port(), ""), true);
    assert_status(try_open_client(nullptr), NXL_UNAVAILABLE);
    setenv("NXLOCK_URL", server_get_url(server, ""), true);
    assert_ok(try_open_client(nullptr));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_unix_socket_url_selects_database),
        TEST(test_password_and_acl_user_authenticate),
        TEST(test_wrong_or_missing_password_is_denied_and_redacted),
        TEST(test_password_echoed_by_server_is_redacted),
        TEST(test_malformed_url_is_rejected_with_password_redacted),
        TEST(test_password_change_ends_wait_with_denied),
        TEST(test_database_selection_survives_reconnect),
        TEST(test_all_keys_use_prefix),
        TEST(test_null_url_is_read_from_environment),
    };
    return run_all_tests(tests);
}
