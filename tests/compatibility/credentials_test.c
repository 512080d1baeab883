/* Passwords and tokens that change while a client is open. */
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static test_server *start_server()
{
    return server_start_with_config("user app on >token0 ~* allchannels +@all");
}

static const char *build_url(const test_server *server, const char *query)
{
    return append_url_query(format_string("redis://app@127.0.0.1:%d", server->port), query);
}

static const char *build_file_url(const test_server *server, const char *path)
{
    return build_url(server, format_string("password_file=%s", path));
}

static void replace_file(const char *path, const char *text)
{
    require(rename(create_temp_file(text), path) == 0);
}

static void revoke_old_password(test_server *server, int token_number)
{
    server_execute(server, "ACL SETUSER app resetpass >token%d", token_number);
    server_execute(server, "CLIENT KILL USER app");
}

static void test_password_file_is_read_again_after_disconnect()
{
    test_server *server = start_server();
    const char *path = create_temp_file("token0\n");
    nxl_client *client = client_open(build_file_url(server, path));
    nxl_lock *lock = acquire_lock(client, "held", nullptr);
    for (int i = 1; i <= 5; i++) {
        replace_file(path, format_string("token%d\n", i));
        revoke_old_password(server, i);
        assert_ok(try_acquire_and_release(client, "job", nullptr));
    }
    assert_ok(nxl_release(lock));
}

static void test_open_connections_authenticate_with_changed_password()
{
    test_server *server = start_server();
    const char *path = create_temp_file("token0");
    nxl_client *client = client_open(build_file_url(server, path));
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", nullptr);
    test_waiter *waiter = waiter_start(client, "job", NXL_FOREVER, nullptr);
    wait_until(server_count_subscribed_waiters(server, "job") == 1);

    server_execute(server, "ACL SETUSER app >token1");
    replace_file(path, "token1");
    wait_until(server_count_calls(server, "auth") == 4); /* twice for each connection */
    wait_until(server_count_channels(server) == 1);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
    assert_int_equal(get_counters(client).reconnects, 0);
}

static void test_password_that_server_does_not_have_yet_leaves_connection_usable()
{
    test_server *server = start_server();
    const char *path = create_temp_file("token0");
    nxl_client *client = client_open(build_file_url(server, path));
    replace_file(path, "token1");
    wait_until(server_count_calls(server, "auth") == 2);
    assert_ok(try_acquire_and_release(client, "job", nullptr));
    server_execute(server, "ACL SETUSER app >token1");
    wait_until(server_count_calls(server, "auth") == 3);
    assert_int_equal(get_counters(client).reconnects, 0);
}

static void test_removed_password_file_keeps_last_password()
{
    test_server *server = start_server();
    const char *path = create_temp_file("token0");
    nxl_client *client = client_open(build_file_url(server, path));
    require(unlink(path) == 0);
    server_execute(server, "CLIENT KILL USER app");
    assert_ok(try_acquire_and_release(client, "job", nullptr));
    revoke_old_password(server, 1);
    assert_fails(try_acquire_and_release(client, "job", nullptr), NXL_UNAVAILABLE, "password_file");
}

static void test_holder_retries_denied_renewal_until_deadline()
{
    test_server *server = start_server();
    const char *path = create_temp_file("token0");
    nxl_client *client = client_open(build_file_url(server, path));
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 4000));
    revoke_old_password(server, 1);
    wait_until(get_counters(client).renewals_failed > 0);
    replace_file(path, "token1");
    wait_until(nxl_remaining_ms(lock) > 3000);
    assert_ok(nxl_release(lock));
}

static void test_rejected_password_with_spaces_gets_hint()
{
    test_server *server = start_server();
    assert_fails(try_open_client(build_file_url(server, create_temp_file("token0 \n"))), NXL_DENIED,
                 "trailing spaces");
    assert_not_contains(nxl_last_error(), "token0");
    assert_int_equal(nxl_last_denial(), NXL_DENIAL_CREDENTIALS);
    assert_status(try_open_client(build_file_url(server, create_temp_file("wrong"))), NXL_DENIED);
    assert_not_contains(nxl_last_error(), "spaces");
}

static void test_denied_command_is_not_reported_as_wrong_credentials()
{
    test_server *server = start_server();
    server_execute(server, "ACL SETUSER app -select");
    assert_status(try_open_client(format_string("redis://app:token0@127.0.0.1:%d/1", server->port)),
                  NXL_DENIED);
    assert_int_equal(nxl_last_denial(), NXL_DENIAL_PERMISSION);
}

static void test_password_is_accepted_by_server_that_needs_none()
{
    assert_ok(try_open_client(
        append_url_query(format_string("redis://:unused@127.0.0.1:%d", start_server()->port), "")));
}

/* ---- The callback ---- */

typedef struct token_provider {
    atomic_int token_number;
    atomic_int call_count;
    atomic_bool is_blocked;
    atomic_bool is_failing;
    int64_t refresh_ms;
} token_provider;

static bool get_token(nxl_credentials *credentials, [[maybe_unused]] size_t url_index,
                      void *user_data)
{
    token_provider *provider = user_data;
    provider->call_count++;
    while (provider->is_blocked)
        sleep_ms(2);
    char token[32];
    (void)snprintf(token, sizeof token, "token%d", provider->token_number);
    return !provider->is_failing &&
           nxl_credentials_set(credentials, nullptr, token, provider->refresh_ms) == NXL_OK;
}

static void unblock_provider(void *provider)
{
    ((token_provider *)provider)->is_blocked = false;
}

static nxl_status open_with_provider(const char *url, token_provider *provider, nxl_client **client)
{
    nxl_client_options options = NXL_CLIENT_OPTIONS_INIT;
    options.get_credentials = get_token;
    options.user_data = provider;
    nxl_status status = nxl_client_open_with(url, &options, client);
    if (status == NXL_OK)
        defer_client_close(*client);
    defer_cleanup(unblock_provider, provider);
    return status;
}

static void test_callback_runs_again_after_denial()
{
    test_server *server = start_server();
    token_provider *provider = allocate_for_test(sizeof *provider);
    nxl_client *client = nullptr;
    assert_ok(open_with_provider(build_url(server, ""), provider, &client));
    server_execute(server, "CLIENT KILL USER app");
    assert_ok(try_acquire_and_release(client, "job", nullptr));
    assert_int_equal(provider->call_count, 1);

    provider->token_number = 1;
    revoke_old_password(server, 1);
    assert_ok(try_acquire_and_release(client, "job", nullptr));
    revoke_old_password(server, 2);
    assert_status(try_acquire_and_release(client, "job", nullptr), NXL_DENIED);
    assert_not_contains(nxl_last_error(), "token1");
}

static void test_blocked_callback_delays_no_renewal()
{
    test_server *server = start_server();
    token_provider *provider = allocate_for_test(sizeof *provider);
    provider->refresh_ms = 100;
    nxl_client *client = nullptr;
    assert_ok(open_with_provider(build_url(server, ""), provider, &client));
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 1500));
    provider->is_blocked = true;
    server_execute(server, "CLIENT KILL USER app");
    assert_remains_true(2000, nxl_is_held(lock));

    long long auth_count = server_count_calls(server, "auth");
    server_execute(server, "ACL SETUSER app >token1");
    provider->token_number = 1;
    provider->is_blocked = false;
    wait_until(server_count_calls(server, "auth") == auth_count + 1);
    assert_ok(nxl_release(lock));
}

static void test_failing_callback_is_not_a_denial()
{
    test_server *server = start_server();
    token_provider *provider = allocate_for_test(sizeof *provider);
    nxl_client *client = nullptr;
    provider->is_failing = true;
    assert_fails(open_with_provider(build_url(server, ""), provider, &client), NXL_ABORTED,
                 "get_credentials");
    provider->is_failing = false;
    provider->refresh_ms = -1;
    assert_status(open_with_provider(build_url(server, ""), provider, &client), NXL_ABORTED);
    provider->refresh_ms = 0;
    assert_ok(open_with_provider(build_url(server, ""), provider, &client));

    provider->is_failing = true;
    revoke_old_password(server, 1);
    assert_fails(try_acquire_and_release(client, "job", nullptr), NXL_UNAVAILABLE,
                 "get_credentials");
    provider->token_number = 1;
    provider->is_failing = false;
    assert_ok(try_acquire_and_release_within(client, "job", TEST_TIMEOUT_MS, nullptr));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_password_file_is_read_again_after_disconnect),
        TEST(test_open_connections_authenticate_with_changed_password),
        TEST(test_password_that_server_does_not_have_yet_leaves_connection_usable),
        TEST(test_removed_password_file_keeps_last_password),
        TEST(test_holder_retries_denied_renewal_until_deadline),
        TEST(test_rejected_password_with_spaces_gets_hint),
        TEST(test_denied_command_is_not_reported_as_wrong_credentials),
        TEST(test_password_is_accepted_by_server_that_needs_none),
        TEST(test_callback_runs_again_after_denial),
        TEST(test_blocked_callback_delays_no_renewal),
        TEST(test_failing_callback_is_not_a_denial),
    };
    return run_all_tests(tests);
}
