/* The calls and guarantees that language bindings depend on. */
#include "async_call.h"

static nxl_status try_acquire_job(void *client)
{
    return try_acquire_and_release(client, "job", nullptr);
}

static void test_failure_is_captured_with_its_call()
{
    nxl_client *client = client_open_default(server_start());
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    nxl_failure failure;
    assert_status(nxl_capture_failure(try_acquire_job, client, &failure), NXL_BUSY);
    assert_contains(failure.message, "is held by");
    assert_true(failure.busy_ms > 0);
    assert_status(nxl_capture_failure(try_acquire_job, nullptr, &failure), NXL_INVALID);
    assert_int_equal(failure.busy_ms, 0);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_capture_failure(try_acquire_job, client, &failure));
    assert_string_equal(failure.message, "");
}

static void *check_until_released(void *lock)
{
    uint64_t fence = nxl_fence(lock);
    while (nxl_is_held(lock))
        require(nxl_fence_of(lock, "job") == fence);
    require(nxl_fence(lock) == fence && nxl_lock_loss(lock) == NXL_LOSS_CLOSED);
    assert_status(nxl_set_label(lock, "late"), NXL_LOST);
    assert_status(nxl_release(lock), NXL_LOST);
    nxl_lock_unref(lock);
    return nullptr;
}

static void test_referenced_handle_is_usable_during_release()
{
    nxl_client *client = client_open_default(server_start());
    for (int i = 0; i < 50; i++) {
        nxl_lock *lock = acquire_lock(client, "job", nullptr);
        pthread_t thread;
        assert_ok(nxl_lock_ref(lock));
        require(pthread_create(&thread, nullptr, check_until_released, lock) == 0);
        assert_ok(nxl_release(lock));
        pthread_join(thread, nullptr);
    }
}

static nxl_lock *create_released_handle()
{
    nxl_lock *lock = nullptr;
    assert_ok(nxl_once_begin(client_open_default(server_start()), "job", 60000, nullptr, &lock));
    assert_ok(nxl_lock_ref(lock));
    assert_ok(nxl_release(lock));
    return lock;
}

static void test_commit_of_released_handle_fails()
{
    nxl_lock *lock = create_released_handle();
    assert_status(nxl_once_commit(lock), NXL_LOST);
    assert_status(nxl_once_commit_async(lock, nullptr, nullptr), NXL_LOST);
    nxl_lock_unref(lock);
}

static void test_recorder_rejects_released_handle()
{
    nxl_lock *lock = create_released_handle();
    nxl_recorder *recorder = nullptr;
    assert_fails(nxl_recorder_create(lock, nullptr, &recorder), NXL_LOST, "released");
    assert_null(recorder);
    nxl_lock_unref(lock);
}

static void test_change_during_put_fails()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, "timeout=10m"));
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    async_call *put = async_call_create();
    async_call *change = async_call_create();
    assert_ok(nxl_lock_ref(lock));
    proxy_stall_traffic(proxy, PROXY_REPLIES);
    assert_ok(nxl_cached_put_async(lock, "v", 1, 60000, nullptr, record_completion, put));
    assert_ok(nxl_set_label_async(lock, "late", record_completion, change));
    proxy_clear_faults(proxy);
    assert_ok(async_call_await_status(client, put));
    assert_status(async_call_await_status(client, change), NXL_LOST);
    nxl_lock_unref(lock);
}

typedef struct blocked_callback {
    atomic_bool has_started;
    atomic_bool may_return;
    nxl_client *client;
    nxl_status close_status;
} blocked_callback;

static void block_in_on_lost(nxl_lock *lock, void *user_data)
{
    blocked_callback *callback = user_data;
    callback->close_status = nxl_client_try_close(callback->client);
    callback->has_started = true;
    wait_until(callback->may_return);
    require(nxl_fence(lock) > 0);
}

static void check_release_follows_on_lost(bool is_put)
{
    nxl_client *client = client_open_default(server_start());
    blocked_callback *callback = allocate_for_test(sizeof *callback);
    callback->client = client;
    nxl_lock *lock =
        acquire_lock(client, "job",
                     OPTIONS(.lease_ms = 60000, .max_hold_ms = 20000, .grace_ms = 19900,
                             .on_lost = block_in_on_lost, .user_data = callback));
    wait_until(callback->has_started);
    assert_status(callback->close_status, NXL_INVALID);
    async_call *call = async_call_create();
    assert_ok(is_put ? nxl_cached_put_async(lock, "v", 1, 1000, nullptr, record_completion, call)
                     : nxl_release_async(lock, record_completion, call));
    assert_remains_true(100, run_loop_once(client) && call->callback_count == 0);
    callback->may_return = true;
    assert_ok(async_call_await_status(client, call));
    assert_ok(try_acquire_and_release_within(client, "job", 5000, nullptr));
}

static void test_async_release_does_not_wait_for_on_lost()
{
    check_release_follows_on_lost(false);
    check_release_follows_on_lost(true);
}

static void close_in_callback([[maybe_unused]] nxl_status status, void *user_data)
{
    blocked_callback *callback = user_data;
    nxl_client_close(callback->client);
    callback->close_status = nxl_client_try_close(callback->client);
    callback->has_started = true;
}

static void test_close_from_dispatch_is_rejected()
{
    nxl_client *client = client_open_default(server_start());
    blocked_callback *callback = allocate_for_test(sizeof *callback);
    callback->client = client;
    assert_ok(nxl_release_async(acquire_lock(client, "job", nullptr), close_in_callback, callback));
    wait_until(run_loop_once(client) && callback->has_started);
    assert_fails(callback->close_status, NXL_INVALID, "callbacks");
    assert_ok(try_acquire_and_release(client, "job", nullptr));
}

static const char *last_ticket_id;

static void record_ticket(nxl_status status, const char *id, void *user_data)
{
    last_ticket_id = format_string("%s", id);
    record_completion(status, user_data);
}

static void test_ticket_calls_have_async_forms()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    async_call *call = async_call_create();
    assert_ok(
        nxl_ticket_acquire_async(client, "job", 0, 30000, nullptr, record_ticket, call, nullptr));
    assert_ok(async_call_await_status(client, call));
    const char *id = last_ticket_id;

    call = async_call_create();
    assert_ok(nxl_ticket_acquire_async(client, "job", NXL_FOREVER, 30000, nullptr, record_ticket,
                                       call, &call->request));
    nxl_cancel(call->request);
    assert_status(async_call_await_status(client, call), NXL_CANCELLED);
    assert_string_equal(last_ticket_id, "");

    call = async_call_create();
    assert_ok(nxl_ticket_extend_async(client, "job", id, 600000, record_completion, call));
    assert_ok(async_call_await_status(client, call));
    assert_true(server_query_integer(server, "PTTL lock:job") > 30000);

    call = async_call_create();
    assert_ok(
        nxl_ticket_hold_async(client, "job", id, nullptr, record_acquire_result, call, nullptr));
    assert_int_equal(nxl_fence(async_call_await_lock(client, call)), nxl_ticket_fence(id));
    assert_ok(nxl_release_async(call->lock, nullptr, nullptr));

    call = async_call_create();
    assert_ok(nxl_ticket_release_async(client, "job", id, record_completion, call));
    assert_ok(async_call_await_status(client, call));
    assert_no_leftover_keys(server);
}

typedef struct interrupted_wait {
    nxl_client *client;
    nxl_options options;
    nxl_lock *holder; /* released by the callback, if it is not nullptr */
    bool should_close;
    int callback_count;
} interrupted_wait;

static nxl_status wait_for_job(void *argument)
{
    interrupted_wait *wait = argument;
    return try_acquire_and_release_within(wait->client, "job", NXL_FOREVER, &wait->options);
}

static void end_wait_on_third_call(void *argument)
{
    interrupted_wait *wait = argument;
    if (++wait->callback_count > 3)
        return;
    assert_ok(try_acquire_and_release(wait->client, "other", nullptr));
    if (wait->callback_count < 3)
        return;
    assert_ok(nxl_release(wait->holder));
    nxl_cancel_token_cancel(wait->options.cancel_token);
    if (wait->should_close)
        nxl_client_close(wait->client);
}

static nxl_status run_interrupted_wait(interrupted_wait wait)
{
    wait.options.size = sizeof wait.options;
    return nxl_call_with_wait_callback(wait_for_job, end_wait_on_third_call, &wait);
}

static void test_wait_callback_can_use_cancel_and_close()
{
    test_server *server = server_start();
    nxl_client *other = client_open_default(server);
    /* The caller parks behind a holder of its own client, and drives otherwise. */
    for (int is_local = 0; is_local <= 1; is_local++) {
        nxl_client *client = nullptr;
        assert_ok(nxl_client_open(server_get_url(server, ""), &client));
        nxl_lock *holder = acquire_lock(is_local ? client : other, "job", nullptr);
        assert_ok(run_interrupted_wait((interrupted_wait){.client = client, .holder = holder}));

        holder = acquire_lock(is_local ? client : other, "job", nullptr);
        nxl_cancel_token *token = nullptr;
        assert_ok(nxl_cancel_token_create(&token));
        assert_status(run_interrupted_wait(
                          (interrupted_wait){.client = client, .options.cancel_token = token}),
                      NXL_CANCELLED);
        nxl_cancel_token_destroy(token);
        assert_status(
            run_interrupted_wait((interrupted_wait){.client = client, .should_close = true}),
            NXL_CANCELLED);
        nxl_release(holder);
    }
    assert_fails(nxl_call_with_wait_callback(wait_for_job, nullptr, nullptr), NXL_INVALID,
                 "on_wait");
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_failure_is_captured_with_its_call),
        TEST(test_referenced_handle_is_usable_during_release),
        TEST(test_commit_of_released_handle_fails),
        TEST(test_recorder_rejects_released_handle),
        TEST(test_change_during_put_fails),
        TEST(test_async_release_does_not_wait_for_on_lost),
        TEST(test_close_from_dispatch_is_rejected),
        TEST(test_ticket_calls_have_async_forms),
        TEST(test_wait_callback_can_use_cancel_and_close),
    };
    return run_all_tests(tests);
}
