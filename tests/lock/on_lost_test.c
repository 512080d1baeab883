/* The on_lost callback: when it runs and what it may call. */
#include "support/support.h"

typedef struct callback_state {
    atomic_bool entered, may_return, returned;
    atomic_int release_status;
} callback_state;

static void release_own_lock(nxl_lock *lock, void *user_data)
{
    callback_state *state = user_data;
    state->release_status = nxl_release(lock);
    state->returned = true;
}

static void block_in_callback(nxl_lock *lock, void *user_data)
{
    callback_state *state = user_data;
    state->entered = true;
    wait_until(state->may_return);
    sleep_ms(100);
    require(nxl_lock_loss(lock) != NXL_LOSS_NONE);
    state->returned = true;
}

/* Returns options that make `on_lost` run 200 ms after the acquire, at the start of the grace
 * period. */
static nxl_options make_expiring_options(void (*on_lost)(nxl_lock *, void *), callback_state *state)
{
    return *OPTIONS(.max_hold_ms = 4200, .grace_ms = 4000, .on_lost = on_lost, .user_data = state);
}

static void test_on_lost_may_release_lock()
{
    test_server *server = server_start();
    callback_state *state = allocate_for_test(sizeof *state);
    nxl_options options = make_expiring_options(release_own_lock, state);
    acquire_lock(client_open_default(server), "job", &options);

    wait_until(state->returned);
    assert_int_equal(state->release_status, NXL_OK);
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_release_waits_for_on_lost_to_return()
{
    callback_state *state = allocate_for_test(sizeof *state);
    nxl_options options = make_expiring_options(block_in_callback, state);
    nxl_lock *lock = acquire_lock(client_open_default(server_start()), "job", &options);

    wait_until(state->entered);
    state->may_return = true;
    nxl_release(lock);
    assert_true(state->returned);
}

static void test_slow_on_lost_does_not_delay_renewal_and_release_cancels_queued_call()
{
    callback_state *state = allocate_for_test(sizeof *state);
    nxl_client *client = client_open_default(server_start());
    nxl_lock *renewed = acquire_lock(client, "renewed", OPTIONS(.lease_ms = 1000));
    nxl_options options = make_expiring_options(block_in_callback, state);
    nxl_lock *slow = acquire_lock(client, "slow", &options);
    wait_until(state->entered);
    loss_record *loss_report = record_losses(&options);
    nxl_lock *queued = acquire_lock(client, "behind", &options);

    assert_remains_true(1300, nxl_is_held(renewed));
    assert_int_equal(nxl_lock_loss(queued), NXL_LOSS_TIME_UP);
    nxl_release(queued);
    state->may_return = true;
    nxl_release(slow);
    assert_ok(nxl_release(renewed));
    run_cleanup(client);
    assert_int_equal(loss_report->call_count, 0);
}

static void test_on_lost_runs_once_across_grace_and_deadline()
{
    nxl_client *client = client_open_default(server_start());
    nxl_options *options = OPTIONS(.max_hold_ms = 800, .grace_ms = 300);
    loss_record *loss_report = record_losses(options);
    nxl_lock *lock = acquire_lock(client, "job", options);

    wait_until(loss_report->call_count > 0 && !nxl_is_held(lock));
    assert_remains_true(200, loss_report->call_count == 1);
    assert_status(nxl_release(lock), NXL_LOST);
}

static void test_on_lost_does_not_run_on_release_or_close()
{
    nxl_client *client = client_open_default(server_start());
    nxl_options options = NXL_OPTIONS_INIT;
    loss_record *loss_report = record_losses(&options);
    assert_ok(try_acquire_and_release(client, "released", &options));
    nxl_lock *lock = acquire_lock(client, "closed", &options);
    run_cleanup(client);
    assert_status(nxl_release(lock), NXL_LOST);
    assert_int_equal(loss_report->call_count, 0);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_on_lost_may_release_lock),
        TEST(test_release_waits_for_on_lost_to_return),
        TEST(test_slow_on_lost_does_not_delay_renewal_and_release_cancels_queued_call),
        TEST(test_on_lost_runs_once_across_grace_and_deadline),
        TEST(test_on_lost_does_not_run_on_release_or_close),
    };
    return run_all_tests(tests);
}
