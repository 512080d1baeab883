/* The event loop API: each call gets exactly one callback, on the dispatching thread. */
#include "async_call.h"
#include "lock_kinds.h"

#include <poll.h>

static bool has_pending_callbacks(const nxl_client *client)
{
    return poll(&(struct pollfd){.fd = nxl_client_fd(client), .events = POLLIN}, 1, 0) == 1;
}

static void test_callbacks_run_only_in_dispatch(lock_kind kind)
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    assert_false(has_pending_callbacks(client));
    async_call *acquire = start_async_acquire(client, "job", 0, &kind.holder);

    wait_until(has_pending_callbacks(client));
    assert_int_equal(acquire->callback_count, 0);
    assert_int_equal(nxl_client_dispatch(client), 1);
    assert_false(has_pending_callbacks(client));
    assert_int_equal(nxl_client_dispatch(client), 0);

    async_call *release = async_call_create();
    assert_ok(
        nxl_release_async(async_call_await_lock(client, acquire), record_completion, release));
    assert_ok(async_call_await_status(client, release));
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_wait_ends_with_timeout_or_handoff(lock_kind kind)
{
    test_server *server = server_start();
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", &kind.holder);
    nxl_client *client = client_open_default(server);
    async_call *unbounded_call = start_async_acquire(client, "job", NXL_FOREVER, &kind.contender);
    async_call *timed_call = start_async_acquire(client, "job", 50, &kind.contender);

    assert_status(async_call_await_status(client, timed_call), NXL_BUSY);
    assert_contains(timed_call->error, "held by");
    assert_int_equal(unbounded_call->callback_count, 0);
    uint64_t fence = nxl_fence(lock);
    assert_ok(nxl_release(lock));
    assert_true(nxl_fence(async_call_await_lock(client, unbounded_call)) > fence);
    assert_ok(nxl_release(unbounded_call->lock));
}

static void assert_cancel_succeeds(test_server *server, nxl_client *client, async_call *call)
{
    nxl_cancel(call->request);
    assert_status(async_call_await_status(client, call), NXL_CANCELLED);
    wait_until_within(2500, server_count_waiters(server, "job") == 0);
}

static void test_cancel_works_in_every_state(lock_kind kind)
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, "timeout=20"));
    kind.contender.lease_ms = 600000;
    assert_ok(try_acquire_and_release(client, "warm-up", nullptr));

    /* Request in flight; then granted, with the reply in flight. */
    for (int traffic = PROXY_REQUESTS; traffic <= PROXY_REPLIES; traffic++) {
        proxy_stall_traffic(proxy, traffic);
        async_call *call = start_async_acquire(client, "job", NXL_FOREVER, &kind.contender);
        wait_until(proxy_get_counters(proxy).delayed_chunk_count > 0);
        assert_cancel_succeeds(server, client, call);
        proxy_clear_faults(proxy);
        assert_ok(try_acquire_and_release_within(client, "job", TEST_TIMEOUT_MS, &kind.holder));
    }

    /* Queued. */
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", &kind.holder);
    async_call *call = start_async_acquire(client, "job", NXL_FOREVER, &kind.contender);
    wait_until(server_count_waiters(server, "job") == 1);
    assert_cancel_succeeds(server, client, call);

    /* Granted by a handoff, with the callback not yet dispatched. */
    call = start_async_acquire(client, "job", NXL_FOREVER, &kind.contender);
    wait_until(server_count_waiters(server, "job") == 1);
    assert_ok(nxl_release(lock));
    wait_until(has_pending_callbacks(client));
    assert_cancel_succeeds(server, client, call);
    assert_no_leftover_keys(server);
}

static void test_cancelled_acquire_is_never_renewed()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    proxy_delay_traffic(proxy, PROXY_REPLIES, 2);
    async_call *calls[1000];
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        calls[i] = start_async_acquire(client, format_string("job:%zu", i % 7), NXL_FOREVER,
                                       OPTIONS(.lease_ms = 600000));
        sleep_ms(i % 10 == 0 ? (int64_t)i % 7 : 0);
        nxl_cancel(calls[i]->request);
    }
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_status(async_call_await_status(client, calls[i]), NXL_CANCELLED);
    assert_no_leftover_keys(server);
}

static void test_renewal_continues_while_event_loop_is_blocked()
{
    nxl_client *client = client_open_default(server_start());
    const nxl_options *options = OPTIONS(.lease_ms = 1000);
    nxl_lock *delivered =
        async_call_await_lock(client, start_async_acquire(client, "delivered", 0, options));
    async_call *undelivered = start_async_acquire(client, "undelivered", 0, options);

    sleep_ms(1500);
    assert_ok(nxl_release(delivered));
    assert_ok(nxl_release(async_call_await_lock(client, undelivered)));
}

static void test_loss_is_reported_through_dispatch()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_options *options = OPTIONS(.lease_ms = 900);
    loss_record *loss_report = record_losses(options);
    nxl_lock *lock = async_call_await_lock(client, start_async_acquire(client, "job", 0, options));

    server_execute(server, "DEL lock:job");
    wait_until(has_pending_callbacks(client));
    assert_false(nxl_is_held(lock));
    assert_int_equal(loss_report->call_count, 0);
    nxl_client_dispatch(client);
    assert_int_equal(loss_report->call_count, 1);

    async_call *release = async_call_create();
    assert_ok(nxl_release_async(lock, record_completion, release));
    assert_status(async_call_await_status(client, release), NXL_LOST);
}

static void test_loss_before_dispatch_is_not_reported_to_cancelled_acquire()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_options *options = OPTIONS(.lease_ms = 900);
    loss_record *kept_loss = record_losses(options);
    async_call *kept = start_async_acquire(client, "kept", 0, options);
    loss_record *cancelled_loss = record_losses(options);
    async_call *cancelled = start_async_acquire(client, "cancelled", 0, options);
    wait_until(get_counters(client).acquired == 2);
    server_execute(server, "FLUSHDB");
    wait_until(get_counters(client).lost == 2);

    nxl_cancel(cancelled->request);
    assert_status(async_call_await_status(client, cancelled), NXL_CANCELLED);
    wait_until(run_loop_once(client) && kept_loss->call_count == 1);
    assert_int_equal(cancelled_loss->call_count, 0);
    assert_status(nxl_release(kept->lock), NXL_LOST);
}

constexpr int BATCH_SIZE = 50;

typedef struct acquire_batch {
    nxl_client *client;
    async_call *calls[BATCH_SIZE];
} acquire_batch;

static void start_batch(nxl_status status, void *user_data)
{
    acquire_batch *batch = user_data;
    assert_ok(status);
    for (int i = 0; i < BATCH_SIZE; i++)
        batch->calls[i] =
            start_async_acquire(batch->client, format_string("job:%d", i), 0, nullptr);
}

static void test_calls_from_callback_are_batched()
{
    test_server *server = server_start();
    acquire_batch *batch = allocate_for_test(sizeof *batch);
    batch->client = client_open_default(server);

    /* Names share a script only after concurrent calls have made the client probe for shards. */
    start_batch(NXL_OK, batch);
    for (int i = 0; i < BATCH_SIZE; i++)
        assert_ok(nxl_release(async_call_await_lock(batch->client, batch->calls[i])));

    assert_ok(nxl_release_async(acquire_lock(batch->client, "first", nullptr), start_batch, batch));
    wait_until(has_pending_callbacks(batch->client));

    long long initial_call_count = server_count_script_calls(server);
    nxl_client_dispatch(batch->client);
    for (int i = 0; i < BATCH_SIZE; i++)
        async_call_await_lock(batch->client, batch->calls[i]);
    assert_in_range(server_count_script_calls(server) - initial_call_count, 1, 2);
    for (int i = 0; i < BATCH_SIZE; i++)
        assert_ok(nxl_release(batch->calls[i]->lock));
}

static void test_close_runs_all_pending_callbacks()
{
    test_server *server = server_start();
    server_execute(server, "SET lock:theirs x");
    nxl_client *client = client_open_default(server);
    async_call *granted = start_async_acquire(client, "job", 0, nullptr);
    async_call *waiting = start_async_acquire(client, "theirs", NXL_FOREVER, nullptr);
    async_call *release = async_call_create();
    assert_ok(nxl_release_async(acquire_lock(client, "held", nullptr), record_completion, release));
    async_call *just_started = start_async_acquire(client, "fresh", 0, nullptr);

    run_cleanup(client);
    async_call *calls[] = {granted, waiting, release, just_started};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        assert_int_equal(calls[i]->callback_count, 1);
        assert_true(!calls[i]->lock || !nxl_is_held(calls[i]->lock));
        nxl_release(calls[i]->lock);
    }
    assert_status(waiting->status, NXL_CANCELLED);
    assert_ok(release->status);
    assert_int_equal(server_count_leftover_keys(server), 1);
}

static void test_interrupt_and_outage_are_reported_to_callback()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    server_kill(server);
    async_call *unbounded_call = start_async_acquire(client, "job", NXL_FOREVER, nullptr);
    assert_status(async_call_await_status(client, start_async_acquire(client, "job", 0, nullptr)),
                  NXL_UNAVAILABLE);
    nxl_client_interrupt(client);
    assert_status(async_call_await_status(client, unbounded_call), NXL_CANCELLED);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST_EACH_KIND(test_callbacks_run_only_in_dispatch),
        TEST_EACH_KIND(test_wait_ends_with_timeout_or_handoff),
        TEST_EACH_KIND(test_cancel_works_in_every_state),
        TEST(test_cancelled_acquire_is_never_renewed),
        TEST(test_renewal_continues_while_event_loop_is_blocked),
        TEST(test_loss_is_reported_through_dispatch),
        TEST(test_loss_before_dispatch_is_not_reported_to_cancelled_acquire),
        TEST(test_calls_from_callback_are_batched),
        TEST(test_close_runs_all_pending_callbacks),
        TEST(test_interrupt_and_outage_are_reported_to_callback),
    };
    return run_all_tests(tests);
}
