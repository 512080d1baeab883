/* Allocation failures in each way of acquiring, holding and releasing a lock. */
#include "sweep.h"

static void ignore_log_line([[maybe_unused]] nxl_log_level level, [[maybe_unused]] const char *line,
                            [[maybe_unused]] void *user_data)
{
}

static void open_and_close(sweep_fixture *fixture)
{
    nxl_client_options options = NXL_CLIENT_OPTIONS_INIT;
    options.on_log = ignore_log_line;
    options.skip_restart_pause = true;
    nxl_client *client = nullptr;
    bool opened = expect_ok(nxl_client_open_with(fixture->url, &options, &client));
    require(opened == (client != nullptr));
    nxl_client_close(client);
}

static void acquire_each_kind(sweep_fixture *fixture)
{
    acquire_and_release(fixture, "exclusive", OPTIONS(.label = "report", .heal = true));
    acquire_and_release(fixture, "shared", OPTIONS(.shared = true));
    acquire_and_release(fixture, "permit", OPTIONS(.permits = 2));
    acquire_and_release(fixture, "fixed", OPTIONS(.no_renewal = true));
}

static void reenter_and_downgrade(sweep_fixture *fixture)
{
    nxl_lock *outer = nullptr;
    nxl_lock *inner = nullptr;
    if (!expect_ok(nxl_acquire(fixture->client, "job", 0, OPTIONS(.reentrant = true), &outer)))
        return;
    if (expect_ok(nxl_acquire(fixture->client, "job", 0, OPTIONS(.reentrant = true), &inner)))
        assert_ok(nxl_release(inner));
    if (expect_ok(nxl_downgrade(outer)))
        require(sum_integer_replies(fixture, "ZCARD lock:%s", "job") == 1);
    check_record_and_release(fixture, "job", outer);
}

static void acquire_multi_lock(sweep_fixture *fixture)
{
    const char *names[] = {"c", "a", "b"};
    nxl_lock *lock = nullptr;
    if (!expect_ok(nxl_acquire_all(fixture->client, names, COUNT_OF(names), 0, nullptr, &lock)))
        return;
    require(has_lock_record(fixture, "a") && has_lock_record(fixture, "b"));
    check_record_and_release(fixture, "c", lock);
}

static void exercise_ticket(sweep_fixture *fixture)
{
    char id[NXL_ID_SIZE];
    nxl_lock *lock = nullptr;
    if (!expect_ok(nxl_ticket_acquire(fixture->client, "job", 0, 30000, nullptr, id)))
        return;
    if (expect_ok(nxl_ticket_extend(fixture->client, "job", id, 90000)))
        require(sum_integer_replies(fixture, "PTTL lock:%s", "job") > 30000);
    if (expect_ok(nxl_ticket_hold(fixture->client, "job", id, nullptr, &lock)))
        expect_ok(nxl_release(lock));
    require(has_lock_record(fixture, "job"));
    if (expect_ok(nxl_ticket_release(fixture->client, "job", id)))
        require(!has_lock_record(fixture, "job"));
}

static void wait_behind_holder(sweep_fixture *fixture, const nxl_options *options,
                               bool until_subscribed)
{
    nxl_lock *first = nullptr;
    nxl_request *request = nullptr;
    async_result second = {};
    if (!expect_ok(nxl_acquire(fixture->client, "job", 0, options, &first)))
        return;
    expect_status(try_acquire_and_release(fixture->client, "job", nullptr), NXL_BUSY);
    bool is_waiting = expect_ok(nxl_acquire_async(fixture->client, "job", TEST_TIMEOUT_MS, options,
                                                  record_lock, &second, &request));
    if (until_subscribed)
        wait_until(
            was_fault_injected() ||
            sum_integer_replies(fixture, "EVAL %s 0", "return #redis.call('PUBSUB','CHANNELS')"));
    nxl_client_dispatch(fixture->client);
    require(!second.lock);
    uint64_t fence = nxl_fence(first);
    expect_ok(nxl_release(first));
    if (is_waiting &&
        wait_for_result_or_cancel(fixture->client, &second, request) != NXL_CANCELLED &&
        expect_ok(second.status)) {
        require(nxl_fence(second.lock) > fence);
        check_record_and_release(fixture, "job", second.lock);
    }
    require(second.call_count == is_waiting);
}

static void wait_in_server_queue(sweep_fixture *fixture)
{
    wait_behind_holder(fixture, OPTIONS(.strict_order = true), true);
}

static void wait_in_local_queue(sweep_fixture *fixture)
{
    wait_behind_holder(fixture, nullptr, false);
}

static void count_loss([[maybe_unused]] nxl_lock *lock, void *loss_count)
{
    ++*(atomic_int *)loss_count;
}

/* Whichever allocation fails, either the lease is renewed or on_lost is called. */
static void hold_until_renewed_or_lost(sweep_fixture *fixture)
{
    atomic_int loss_count = 0;
    nxl_lock *lock = nullptr;
    nxl_options *options =
        OPTIONS(.lease_ms = 200, .on_lost = count_loss, .user_data = &loss_count);
    if (nxl_acquire(fixture->client, "job", 0, options, &lock) != NXL_OK)
        return;
    int64_t initial_expiry_ms = now_ms() + nxl_remaining_ms(lock);
    wait_until(loss_count || (nxl_is_held(lock) && now_ms() > initial_expiry_ms + 1));
    require(has_lock_record(fixture, "job") || !nxl_is_held(lock));
    nxl_release(lock);
}

static void release_and_cancel_asynchronously(sweep_fixture *fixture)
{
    async_result acquired = {};
    async_result downgraded = {};
    async_result released = {};
    async_result cancelled = {};
    nxl_request *request = nullptr;
    nxl_client *client = fixture->client;
    if (!expect_ok(nxl_acquire_async(client, "job", 0, nullptr, record_lock, &acquired, nullptr)) ||
        !expect_ok(wait_for_result(client, &acquired)))
        return;
    if (expect_ok(nxl_downgrade_async(acquired.lock, record_status, &downgraded)))
        expect_ok(wait_for_result(client, &downgraded));
    if (expect_ok(nxl_release_async(acquired.lock, record_status, &released)) &&
        expect_ok(wait_for_result(client, &released)))
        require(!has_lock_record(fixture, "job"));
    if (expect_ok(nxl_acquire_async(client, "other", NXL_FOREVER, nullptr, record_lock, &cancelled,
                                    &request))) {
        nxl_cancel(request);
        assert_status(wait_for_result(client, &cancelled), NXL_CANCELLED);
    }
}

static void close_while_holding_and_waiting(sweep_fixture *fixture)
{
    nxl_lock *lock = nullptr;
    async_result waiter = {};
    expect_ok(nxl_acquire(fixture->client, "job", 0, OPTIONS(.strict_order = true), &lock));
    bool is_waiting = expect_ok(nxl_acquire_async(fixture->client, "job", NXL_FOREVER, nullptr,
                                                  record_lock, &waiter, nullptr));
    nxl_client_close(fixture->client);
    fixture->client = nullptr;
    require(waiter.call_count == is_waiting && !waiter.lock);
    if (lock)
        assert_status(nxl_release(lock), NXL_LOST);
}

static void test_open_and_close()
{
    test_server *server = server_start();
    server_execute(server, "CONFIG SET requirepass secret");
    server->password = "secret";
    const char *url = format_string("redis://localhost:%d/1?restart_wait=100ms&password_file=%s",
                                    server->port, create_temp_file("secret\n"));
    run_fault_sweep((sweep_fixture){.url = url, .servers = {server}}, RESOURCE_MEMORY,
                    open_and_close);
}

DEFINE_ALLOCATION_SWEEP(test_each_lock_kind, "", acquire_each_kind)
DEFINE_ALLOCATION_SWEEP(test_redisson_format,
                        "format=redisson&prefix=lock:", open_acquire_and_release)
DEFINE_ALLOCATION_SWEEP(test_reentry_and_downgrade, "", reenter_and_downgrade)
DEFINE_ALLOCATION_SWEEP(test_multi_lock, "", acquire_multi_lock)
DEFINE_ALLOCATION_SWEEP(test_tickets, "", exercise_ticket)
DEFINE_ALLOCATION_SWEEP(test_server_handoff, "", wait_in_server_queue)
DEFINE_ALLOCATION_SWEEP(test_local_handoff, "", wait_in_local_queue)
DEFINE_ALLOCATION_SWEEP(test_renewal, "", hold_until_renewed_or_lost)
DEFINE_ALLOCATION_SWEEP(test_async_release_and_cancel, "", release_and_cancel_asynchronously)
DEFINE_ALLOCATION_SWEEP(test_close_with_holder_and_waiter, "", close_while_holding_and_waiting)

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_open_and_close),
        TEST(test_each_lock_kind),
        TEST(test_redisson_format),
        TEST(test_reentry_and_downgrade),
        TEST(test_multi_lock),
        TEST(test_tickets),
        TEST(test_server_handoff),
        TEST(test_local_handoff),
        TEST(test_renewal),
        TEST(test_async_release_and_cancel),
        TEST(test_close_with_holder_and_waiter),
    };
    return run_all_tests(tests);
}
