/* Reentrant locks: a thread acquires a lock that it already holds. */
#include "async_call.h"

static const nxl_options REENTRANT = {
    .size = sizeof(nxl_options), .lease_ms = 60000, .reentrant = true};

static void test_reentry_sends_no_request_and_last_release_unlocks()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *outer = acquire_lock(client, "job", &REENTRANT);

    long long initial_call_count = server_count_script_calls(server);
    nxl_lock *middle = acquire_lock(client, "job", &REENTRANT);
    nxl_lock *inner = acquire_lock(client, "job", &REENTRANT);
    assert_int_equal(nxl_fence(inner), nxl_fence(outer));
    assert_ok(nxl_release(inner));
    assert_ok(nxl_release(outer));
    assert_int_equal(server_count_script_calls(server), initial_call_count);

    assert_true(nxl_is_held(middle));
    assert_status(try_acquire_and_release(client_open_default(server), "job", &REENTRANT),
                  NXL_BUSY);
    assert_ok(nxl_release(middle));
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_other_threads_cannot_reenter()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *outer = acquire_lock(client, "job", &REENTRANT);
    assert_status(waiter_await_status(waiter_start(client, "job", 0, &REENTRANT)), NXL_BUSY);
    test_waiter *waiter = waiter_start(client, "job", NXL_FOREVER, &REENTRANT);
    wait_until(server_count_waiters(server, "job") == 1);

    assert_ok(try_acquire_and_release(client, "job", &REENTRANT));
    assert_false(waiter->done);
    assert_ok(nxl_release(outer));
    nxl_lock *other_lock = waiter_await_lock(waiter);
    assert_status(try_acquire_and_release(client, "job", &REENTRANT), NXL_BUSY);
    /* A new thread does not inherit ownership from a thread that has exited. */
    run_cleanup(waiter);
    assert_status(waiter_await_status(waiter_start(client, "job", 0, &REENTRANT)), NXL_BUSY);
    assert_ok(nxl_release(other_lock));
}

static void test_reentry_requires_option_on_both_acquires()
{
    nxl_client *client = client_open_default(server_start());
    nxl_lock *plain = acquire_lock(client, "plain", nullptr);
    nxl_lock *reentrant = acquire_lock(client, "reentrant", &REENTRANT);
    assert_status(try_acquire_and_release(client, "plain", &REENTRANT), NXL_BUSY);
    assert_status(try_acquire_and_release(client, "reentrant", nullptr), NXL_BUSY);
    assert_ok(nxl_release(plain));
    assert_ok(nxl_release(reentrant));
}

static void test_loss_is_reported_to_every_level_and_next_acquire_is_new()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_options *options = OPTIONS(.lease_ms = 900, .reentrant = true);
    loss_record *outer_loss = record_losses(options);
    nxl_lock *outer = acquire_lock(client, "job", options);
    loss_record *inner_loss = record_losses(options);
    nxl_lock *inner = acquire_lock(client, "job", options);

    server_execute(server, "DEL lock:job");
    wait_until(outer_loss->call_count == 1 && inner_loss->call_count == 1);
    nxl_lock *next = acquire_lock(client, "job", &REENTRANT);
    assert_true(nxl_fence(next) > nxl_fence(outer));
    assert_int_equal(nxl_reentry_count(next), 1);
    assert_int_equal(nxl_reentry_count(outer), 0);
    assert_ok(nxl_release(next));
    assert_status(nxl_release(inner), NXL_LOST);
    assert_status(nxl_release(outer), NXL_LOST);
    assert_ok(try_acquire_and_release(client, "job", &REENTRANT));
}

static void test_reader_reenters_despite_queued_writer()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    const nxl_options *reader_options = OPTIONS(.shared = true, .reentrant = true);
    nxl_lock *lock = acquire_lock(client, "job", reader_options);
    test_waiter *writer = waiter_start(client_open_default(server), "job", NXL_FOREVER, nullptr);
    wait_until(server_count_waiters(server, "job") == 1);

    assert_ok(try_acquire_and_release(client, "job", reader_options));
    assert_fails(try_acquire_and_release(client, "job", &REENTRANT), NXL_CONFLICT, "upgrade");
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(writer)));
}

static void test_reentered_lock_cannot_be_downgraded()
{
    nxl_client *client = client_open_default(server_start());
    nxl_lock *outer = acquire_lock(client, "job", &REENTRANT);
    nxl_lock *inner = acquire_lock(client, "job", &REENTRANT);
    assert_status(nxl_downgrade(inner), NXL_INVALID);
    assert_ok(nxl_release(inner));
    assert_ok(nxl_downgrade(outer));
    assert_ok(nxl_release(outer));
}

static void test_cancelled_reentry_preserves_min_hold()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    const nxl_options *options = OPTIONS(.reentrant = true, .min_hold_ms = 600000, .owner = 1);
    nxl_lock *outer = acquire_lock(client, "job", options);
    async_call *inner = start_async_acquire(client, "job", 0, options);
    assert_ok(nxl_release(outer));
    nxl_cancel(inner->request);
    assert_status(async_call_await_status(client, inner), NXL_CANCELLED);
    assert_status(try_acquire_and_release(client, "job", nullptr), NXL_BUSY);
}

static void test_async_reentry_requires_owner()
{
    nxl_client *client = client_open_default(server_start());
    assert_fails(
        nxl_acquire_async(client, "job", 0, &REENTRANT, record_acquire_result, nullptr, nullptr),
        NXL_INVALID, "owner");
    const nxl_options *first_owner = OPTIONS(.reentrant = true, .owner = 1);
    nxl_lock *outer =
        async_call_await_lock(client, start_async_acquire(client, "job", 0, first_owner));
    assert_status(try_acquire_and_release(client, "job", OPTIONS(.reentrant = true, .owner = 2)),
                  NXL_BUSY);
    assert_status(try_acquire_and_release(client, "job", &REENTRANT), NXL_BUSY);
    nxl_lock *inner = waiter_await_lock(waiter_start(client, "job", 0, first_owner));
    assert_int_equal(nxl_reentry_count(outer), 2);
    assert_ok(nxl_release(outer));
    assert_int_equal(nxl_reentry_count(inner), 1);
    assert_ok(nxl_release(inner));
}

static void test_waits_of_one_owner_share_the_grant()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *blocker = acquire_lock(client_open_default(server), "job", nullptr);
    const nxl_options *options = OPTIONS(.reentrant = true, .owner = 7, .strict_order = true);
    async_call *first = start_async_acquire(client, "job", NXL_FOREVER, options);
    async_call *second = start_async_acquire(client, "job", NXL_FOREVER, options);
    wait_until(server_count_waiters(server, "job") == 2);
    assert_ok(nxl_release(blocker));
    assert_int_equal(nxl_fence(async_call_await_lock(client, first)),
                     nxl_fence(async_call_await_lock(client, second)));
    assert_ok(nxl_release(first->lock));
    assert_ok(nxl_release(second->lock));
    assert_no_leftover_keys(server);
}

static void test_each_of_many_readers_reenters_its_own_hold()
{
    constexpr size_t READER_COUNT = 300;
    nxl_client *client = client_open_default(server_start());
    nxl_lock *locks[READER_COUNT];
    for (size_t i = 0; i < READER_COUNT; i++)
        locks[i] =
            acquire_lock(client, "job", OPTIONS(.shared = true, .reentrant = true, .owner = i + 1));
    for (size_t i = 0; i < READER_COUNT; i++) {
        nxl_lock *inner =
            acquire_lock(client, "job", OPTIONS(.shared = true, .reentrant = true, .owner = i + 1));
        assert_int_equal(nxl_fence(inner), nxl_fence(locks[i]));
        assert_status(try_acquire_and_release(client, "job", OPTIONS(.owner = i + 1)),
                      NXL_CONFLICT);
        assert_ok(nxl_release(inner));
        assert_ok(nxl_release(locks[i]));
    }
}

static void test_reentry_applies_or_rejects_lease_options()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *outer = acquire_lock(client, "job", OPTIONS(.reentrant = true, .lease_ms = 30000));
    assert_fails(
        try_acquire_and_release(client, "job", OPTIONS(.reentrant = true, .no_renewal = true)),
        NXL_CONFLICT, "no_renewal");
    assert_fails(
        try_acquire_and_release(client, "job", OPTIONS(.reentrant = true, .max_hold_ms = 500)),
        NXL_CONFLICT, "max_hold_ms");
    assert_fails(
        try_acquire_and_release(client, "job", OPTIONS(.reentrant = true, .min_hold_ms = 500)),
        NXL_CONFLICT, "min_hold_ms");
    assert_fails(
        try_acquire_and_release(client, "job", OPTIONS(.reentrant = true, .grace_ms = 500)),
        NXL_CONFLICT, "grace_ms");
    nxl_lock *inner = acquire_lock(client, "job", OPTIONS(.reentrant = true, .lease_ms = 600000));
    wait_until_within(5000, server_query_integer(server, "PTTL lock:job") > 30000);
    assert_ok(nxl_release(inner));
    assert_ok(nxl_release(outer));
}

static void test_releasing_last_exclusive_handle_admits_readers()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_client *contender = client_open_default(server);
    const nxl_options *reader_options = OPTIONS(.shared = true, .reentrant = true);
    nxl_lock *outer = acquire_lock(client, "job", &REENTRANT);
    nxl_lock *reader = acquire_lock(client, "job", reader_options);
    nxl_lock *inner = acquire_lock(client, "job", &REENTRANT);
    assert_ok(nxl_release(outer));
    assert_status(try_acquire_and_release(contender, "job", reader_options), NXL_BUSY);
    assert_ok(nxl_release(inner));
    assert_ok(try_acquire_and_release(contender, "job", reader_options));
    assert_status(try_acquire_and_release(contender, "job", nullptr), NXL_BUSY);
    assert_ok(nxl_release(reader));
    assert_no_leftover_keys(server);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_reentry_sends_no_request_and_last_release_unlocks),
        TEST(test_other_threads_cannot_reenter),
        TEST(test_reentry_requires_option_on_both_acquires),
        TEST(test_loss_is_reported_to_every_level_and_next_acquire_is_new),
        TEST(test_reader_reenters_despite_queued_writer),
        TEST(test_reentered_lock_cannot_be_downgraded),
        TEST(test_cancelled_reentry_preserves_min_hold),
        TEST(test_async_reentry_requires_owner),
        TEST(test_waits_of_one_owner_share_the_grant),
        TEST(test_each_of_many_readers_reenters_its_own_hold),
        TEST(test_reentry_applies_or_rejects_lease_options),
        TEST(test_releasing_last_exclusive_handle_admits_readers),
    };
    return run_all_tests(tests);
}
