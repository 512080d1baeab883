/* Semaphores: at most `permits` concurrent holders. */
#include "worker_group.h"

static const nxl_options THREE_PERMITS = {.size = sizeof(nxl_options), .permits = 3};

static void test_each_release_grants_one_waiter_in_fifo_order()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    lock_worker *workers[5];
    for (int i = 0; i < 5; i++)
        workers[i] = i < 3 ? worker_group_start_holder(group, &THREE_PERMITS)
                           : worker_group_enqueue_waiter(group, &THREE_PERMITS, server, i - 2);
    assert_fails(try_acquire_and_release(client_open_default(server), "job", &THREE_PERMITS),
                 NXL_BUSY, "permits");

    worker_release_and_join(workers[0]);
    wait_until(workers[3]->hold_count == 1);
    assert_int_equal(server_count_waiters(server, "job"), 1);
    for (int i = 1; i < 5; i++)
        worker_release_and_join(workers[i]);
    assert_no_leftover_keys(server);
}

static void test_holder_count_reaches_but_never_exceeds_permits()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    lock_worker *workers[4];
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        workers[i] = worker_group_start_contender(group, &THREE_PERMITS, 3, 2000);
    wait_until(group->checker.max_holder_count >= 3);
    worker_group_run(group, workers, COUNT_OF(workers), 30);
    assert_int_equal(group->checker.max_holder_count, 3);
    assert_no_leftover_keys(server);
}

static void test_permit_of_killed_holder_expires()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    lock_worker *live_holder = worker_group_start_holder(group, &THREE_PERMITS);
    for (int i = 0; i < 2; i++)
        process_kill(
            worker_group_start_holder(group, OPTIONS(.permits = 3, .lease_ms = 800))->process);

    lock_worker *successors[] = {worker_group_start_holder(group, &THREE_PERMITS),
                                 worker_group_start_holder(group, &THREE_PERMITS)};
    assert_status(try_acquire_and_release(client_open_default(server), "job", &THREE_PERMITS),
                  NXL_BUSY);
    worker_release_and_join(live_holder);
    worker_release_and_join(successors[0]);
    worker_release_and_join(successors[1]);
    assert_no_leftover_keys(server);
}

static void test_weighted_waiter_takes_all_or_none_in_arrival_order()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *first = acquire_lock(client, "job", OPTIONS(.permits = 5, .weight = 2));
    nxl_lock *second = acquire_lock(client, "job", OPTIONS(.permits = 5, .weight = 2));
    test_waiter *waiters[3];
    for (int i = 0; i < 3; i++) {
        waiters[i] = waiter_start(client_open_default(server), "job", TEST_TIMEOUT_MS,
                                  OPTIONS(.permits = 5, .weight = i ? 1 : 4));
        wait_until(server_count_waiters(server, "job") == i + 1);
    }
    assert_ok(nxl_release(first));
    assert_int_equal(server_count_waiters(server, "job"), 3);
    assert_ok(nxl_release(second));
    assert_int_equal(server_count_waiters(server, "job"), 1);
    for (int i = 0; i < 3; i++)
        assert_ok(nxl_release(waiter_await_lock(waiters[i])));
    assert_no_leftover_keys(server);
}

static void test_weight_survives_renewal_relabeling_and_revocation()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    const int weights[] = {2, NXL_WEIGHT_MAX};
    for (size_t i = 0; i < COUNT_OF(weights); i++) {
        int weight = weights[i];
        nxl_lock *lock = acquire_lock(
            client, "job",
            OPTIONS(.permits = weight + 1, .weight = weight, .lease_ms = 1200, .label = "a+1#"));
        assert_ok(nxl_set_label(lock, "b+1#"));
        assert_remains_true(1400, server_query_integer(server, "ZCARD lock:job") == weight);
        const nxl_state *state = nullptr;
        assert_ok(nxl_break(client, "job", nullptr, &state));
        assert_int_equal(state->holder_count, 1);
        assert_int_equal(state->used_permits, weight);
        assert_int_equal(state->holders[0]->weight, weight);
        assert_string_equal(state->holders[0]->label, "b+1#");
        nxl_state_free(state);
        assert_status(
            try_acquire_and_release(client, "job", OPTIONS(.permits = weight + 1, .weight = 2)),
            NXL_BUSY);
        assert_ok(try_acquire_and_release(client, "job", OPTIONS(.permits = weight + 1)));
        (void)nxl_release(lock);
        wait_until_within(500, server_count_leftover_keys(server) == 0);
    }
}

static void test_invalid_weight_is_rejected()
{
    nxl_client *client = client_open_default(server_start());
    const nxl_options *invalid_options[] = {
        OPTIONS(.weight = 2), OPTIONS(.permits = 3, .weight = 4),
        OPTIONS(.permits = 3, .weight = -1),
        OPTIONS(.permits = NXL_PERMITS_MAX, .weight = NXL_WEIGHT_MAX + 1)};
    for (size_t i = 0; i < COUNT_OF(invalid_options); i++)
        assert_fails(try_acquire_and_release(client, "job", invalid_options[i]), NXL_INVALID,
                     "weight");
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.permits = 3, .reentrant = true));
    assert_fails(try_acquire_and_release(client, "job",
                                         OPTIONS(.permits = 3, .weight = 2, .reentrant = true)),
                 NXL_CONFLICT, "weight");
    assert_ok(nxl_release(lock));
}

static void test_waiter_with_other_permits_waits_for_every_holder()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *first = acquire_lock(client, "job", &THREE_PERMITS);
    nxl_lock *second = acquire_lock(client, "job", &THREE_PERMITS);
    assert_fails(try_acquire_and_release(client, "job", OPTIONS(.permits = 30)), NXL_BUSY,
                 "permits=3");
    test_waiter *waiter = waiter_start(client, "job", TEST_TIMEOUT_MS, OPTIONS(.permits = 30));
    wait_until(server_count_waiters(server, "job") == 1);
    assert_status(try_acquire_and_release(client, "job", &THREE_PERMITS), NXL_BUSY);
    assert_ok(nxl_release(first));
    assert_int_equal(server_count_waiters(server, "job"), 1);
    assert_ok(nxl_release(second));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_other_kind_of_lock_returns_conflict()
{
    test_server *server = server_start();
    nxl_client *other_client = client_open_default(server);
    const nxl_options *conflicting_options[] = {OPTIONS(.shared = true), nullptr};
    for (size_t i = 0; i < COUNT_OF(conflicting_options); i++) {
        nxl_lock *lock = acquire_lock(client_open_default(server), "job", &THREE_PERMITS);
        assert_fails(try_acquire_and_release_within(other_client, "job", TEST_TIMEOUT_MS,
                                                    conflicting_options[i]),
                     NXL_CONFLICT, "3 permits");
        assert_ok(nxl_release(lock));

        lock = acquire_lock(client_open_default(server), "job", conflicting_options[i]);
        assert_fails(
            try_acquire_and_release_within(other_client, "job", TEST_TIMEOUT_MS, &THREE_PERMITS),
            NXL_CONFLICT, "3 permits");
        assert_ok(nxl_release(lock));
        assert_int_equal(server_count_leftover_keys(server), 0);
    }
}

static void test_thread_can_hold_several_permits_but_not_downgrade()
{
    nxl_client *client = client_open_default(server_start());
    nxl_lock *permits[3];
    for (int i = 0; i < 3; i++)
        permits[i] = acquire_lock(client, "job", &THREE_PERMITS);
    assert_status(try_acquire_and_release(client, "job", &THREE_PERMITS), NXL_BUSY);
    assert_true(nxl_fence(permits[0]) < nxl_fence(permits[1]));
    assert_status(nxl_downgrade(permits[0]), NXL_INVALID);
    for (int i = 0; i < 3; i++)
        assert_ok(nxl_release(permits[i]));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_each_release_grants_one_waiter_in_fifo_order),
        TEST(test_holder_count_reaches_but_never_exceeds_permits),
        TEST(test_permit_of_killed_holder_expires),
        TEST(test_weighted_waiter_takes_all_or_none_in_arrival_order),
        TEST(test_weight_survives_renewal_relabeling_and_revocation),
        TEST(test_invalid_weight_is_rejected),
        TEST(test_waiter_with_other_permits_waits_for_every_holder),
        TEST(test_other_kind_of_lock_returns_conflict),
        TEST(test_thread_can_hold_several_permits_but_not_downgrade),
    };
    return run_all_tests(tests);
}
