/* Cancel tokens, which end some waits and leave the client usable. */
#include "async_call.h"

#include <signal.h>

static void destroy_token(void *token)
{
    nxl_cancel_token_destroy(token);
}

static nxl_cancel_token *create_token()
{
    nxl_cancel_token *token = nullptr;
    assert_ok(nxl_cancel_token_create(&token));
    return defer_cleanup(destroy_token, token);
}

static void test_token_ends_only_its_own_waits()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_client *other_client = client_open_default(server);
    nxl_cancel_token *token = create_token();
    const nxl_options *options = OPTIONS(.cancel_token = token, .strict_order = true);
    nxl_lock *lock = acquire_lock(client, "job", options);
    test_waiter *blocking = waiter_start(client, "job", NXL_FOREVER, options);
    async_call *call = start_async_acquire(other_client, "job", NXL_FOREVER, options);
    test_waiter *unrelated = waiter_start(client, "job", NXL_FOREVER, nullptr);
    wait_until(server_count_waiters(server, "job") == 3);

    nxl_cancel_token_cancel(token);
    assert_status(waiter_await_status(blocking), NXL_CANCELLED);
    assert_status(async_call_await_status(other_client, call), NXL_CANCELLED);
    wait_until(server_count_waiters(server, "job") == 1);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(unrelated)));
    assert_no_leftover_keys(server);
}

static void test_cancelled_token_sends_no_request()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_cancel_token *token = create_token();
    const nxl_options *options = OPTIONS(.cancel_token = token);
    nxl_cancel_token_cancel(token);
    long long initial_call_count = server_count_script_calls(server);
    char id[NXL_ID_SIZE];
    nxl_lock *lock = nullptr;
    assert_status(try_acquire_and_release(client, "job", options), NXL_CANCELLED);
    assert_status(nxl_ticket_acquire(client, "job", 0, 1000, options, id), NXL_CANCELLED);
    assert_status(nxl_once_begin(client, "job", 1000, options, &lock), NXL_CANCELLED);
    async_call *call = start_async_acquire(client, "job", 0, options);
    nxl_cancel(call->request);
    assert_status(async_call_await_status(client, call), NXL_CANCELLED);
    assert_int_equal(server_count_script_calls(server), initial_call_count);
    assert_fails(nxl_cancel_token_create(nullptr), NXL_INVALID, "token");
}

static void test_token_may_be_destroyed_during_async_wait()
{
    nxl_client *client = client_open_default(server_start());
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    nxl_cancel_token *token = create_token();
    async_call *call =
        start_async_acquire(client, "job", NXL_FOREVER, OPTIONS(.cancel_token = token));
    run_cleanup(token);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(async_call_await_lock(client, call)));
}

static _Atomic(nxl_cancel_token *) signal_token;

static void cancel_on_signal([[maybe_unused]] int signal_number)
{
    nxl_cancel_token_cancel(signal_token); /* NOLINT(bugprone-signal-handler) */
}

static void test_signal_handler_cancels_wait_of_its_own_thread()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    signal_token = create_token();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = cancel_on_signal}, nullptr);
    test_waiter *waiter =
        waiter_start(client, "job", NXL_FOREVER, OPTIONS(.cancel_token = signal_token));
    wait_until(server_count_waiters(server, "job") == 1);
    pthread_kill(waiter->thread, SIGUSR1);
    assert_status(waiter_await_status(waiter), NXL_CANCELLED);
    assert_ok(nxl_release(lock));
}

static void *cancel_token(void *token)
{
    nxl_cancel_token_cancel(token);
    return nullptr;
}

static void *race_acquire_with_cancel(void *client)
{
    for (int i = 0; i < 200; i++) {
        nxl_cancel_token *token = nullptr;
        pthread_t thread;
        assert_ok(nxl_cancel_token_create(&token));
        require(pthread_create(&thread, nullptr, cancel_token, token) == 0);
        nxl_status status = try_acquire_and_release_within(client, "job", NXL_FOREVER,
                                                           OPTIONS(.cancel_token = token));
        require(status == NXL_OK || status == NXL_CANCELLED);
        pthread_join(thread, nullptr);
        nxl_cancel_token_destroy(token);
    }
    return nullptr;
}

static void test_cancel_that_races_with_grant_leaks_no_lock()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    run_on_threads(4, race_acquire_with_cancel, client);
    wait_until_within(5000, try_acquire_and_release(client, "job", nullptr) == NXL_OK);
}

typedef struct delayed_cancel {
    nxl_cancel_token *token;
    fault_proxy *proxy;
} delayed_cancel;

static void *cancel_after_connect(void *argument)
{
    const delayed_cancel *cancel = argument;
    wait_until(proxy_get_counters(cancel->proxy).delayed_chunk_count > 0);
    return cancel_token(cancel->token);
}

static void test_token_ends_open_during_handshake()
{
    delayed_cancel cancel = {create_token(), proxy_start(server_start()->port)};
    proxy_stall_traffic(cancel.proxy, PROXY_REPLIES);
    nxl_client_options options = NXL_CLIENT_OPTIONS_INIT;
    options.cancel_token = cancel.token;
    pthread_t thread;
    require(pthread_create(&thread, nullptr, cancel_after_connect, &cancel) == 0);
    nxl_client *client = nullptr;
    nxl_status status =
        nxl_client_open_with(proxy_get_url(cancel.proxy, "timeout=10m"), &options, &client);
    pthread_join(thread, nullptr);
    assert_status(status, NXL_CANCELLED);
    assert_null(client);
}

static void cancel_on_notice(nxl_log_level level, [[maybe_unused]] const char *line, void *token)
{
    if (level == NXL_LOG_NOTICE)
        nxl_cancel_token_cancel(token);
}

static void test_token_ends_open_during_restart_delay()
{
    nxl_client_options options = NXL_CLIENT_OPTIONS_INIT;
    options.user_data = options.cancel_token = create_token();
    options.on_log = cancel_on_notice;
    nxl_client *client = nullptr;
    assert_fails(
        nxl_client_open_with(server_get_url(server_start(), "restart_wait=10m"), &options, &client),
        NXL_CANCELLED, "cancelled");
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_token_ends_only_its_own_waits),
        TEST(test_cancelled_token_sends_no_request),
        TEST(test_token_may_be_destroyed_during_async_wait),
        TEST(test_signal_handler_cancels_wait_of_its_own_thread),
        TEST(test_cancel_that_races_with_grant_leaks_no_lock),
        TEST(test_token_ends_open_during_handshake),
        TEST(test_token_ends_open_during_restart_delay),
    };
    return run_all_tests(tests);
}
