/* Shared locks: many readers or one writer. */
#include "async_call.h"
#include "worker_group.h"

static const nxl_options READER = {.size = sizeof(nxl_options), .shared = true};

static void test_writer_waits_for_last_reader()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    lock_worker *first = worker_group_start_holder(group, &READER);
    lock_worker *second = worker_group_start_holder(group, &READER);
    assert_fails(try_acquire_and_release(client_open_default(server), "job", nullptr), NXL_BUSY,
                 "readers");
    lock_worker *writer = worker_group_enqueue_waiter(group, nullptr, server, 1);

    worker_release_and_join(first);
    assert_int_equal(server_count_waiters(server, "job"), 1);
    worker_release_and_join(second);
    assert_status(try_acquire_and_release(client_open_default(server), "job", &READER), NXL_BUSY);
    worker_release_and_join(writer);
    assert_no_leftover_keys(server);
}

static void test_adjacent_readers_are_granted_together_without_passing_writer()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    lock_worker *holder = worker_group_start_holder(group, nullptr);
    const nxl_options *queue_options[] = {&READER, &READER, nullptr, &READER, &READER};
    lock_worker *workers[5];
    for (int i = 0; i < 5; i++)
        workers[i] = worker_group_enqueue_waiter(group, queue_options[i], server, i + 1);

    worker_release_and_join(holder);
    assert_int_equal(server_query_integer(server, "ZCARD lock:job"), 2);
    wait_until(workers[0]->hold_count && workers[1]->hold_count);
    assert_status(try_acquire_and_release(client_open_default(server), "job", &READER), NXL_BUSY);
    for (int i = 0; i < 5; i++)
        worker_release_and_join(workers[i]);
    assert_int_equal(workers[2]->entry_number, 4);
}

static void test_readers_are_granted_when_preceding_writer_cancels()
{
    test_server *server = server_start();
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", &READER);
    nxl_client *client = client_open_default(server);
    async_call *writer = start_async_acquire(client, "job", NXL_FOREVER, nullptr);
    wait_until(server_count_waiters(server, "job") == 1);
    lock_worker *reader = worker_group_enqueue_waiter(
        worker_group_create(server_get_url(server, "")), &READER, server, 2);

    nxl_cancel(writer->request);
    worker_release_and_join(reader);
    assert_ok(nxl_release(lock));
}

static void test_continuous_readers_do_not_starve_writer()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    lock_worker *readers = worker_group_start_contender(group, &READER, 4, 3000);
    wait_until(group->checker.max_holder_count > 1);
    lock_worker *workers[] = {readers, worker_group_start_contender(group, &READER, 4, 3000),
                              worker_group_start_contender(group, nullptr, 1, 500),
                              worker_group_start_contender(group, nullptr, 2, 500)};
    worker_group_run(group, workers, COUNT_OF(workers), 20);
    assert_no_leftover_keys(server);
}

static void test_each_reader_has_own_expiry()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    const nxl_options *short_lease = OPTIONS(.shared = true, .lease_ms = 1000);
    lock_worker *live_reader = worker_group_start_holder(group, short_lease);
    process_kill(worker_group_start_holder(group, short_lease)->process);

    sleep_ms(1100);
    worker_release_and_join(live_reader);
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_short_reader_lease_does_not_shorten_longer_one()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *long_lease = acquire_lock(client, "job", OPTIONS(.shared = true, .lease_ms = 600000));
    nxl_lock *short_lease = acquire_lock(client, "job", &READER);
    assert_true(server_query_integer(server, "PTTL lock:job") > 500000);
    assert_ok(nxl_release(long_lease));
    assert_in_range(server_query_integer(server, "PTTL lock:job"), 1, NXL_LEASE_DEFAULT_MS + 1);
    assert_ok(nxl_release(short_lease));
}

static void test_downgrade_atomically_admits_readers_at_queue_head()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", OPTIONS(.lease_ms = 1500));
    uint64_t fence = nxl_fence(lock);
    lock_worker *reader = worker_group_enqueue_waiter(group, &READER, server, 1);
    lock_worker *writer = worker_group_enqueue_waiter(group, nullptr, server, 2);

    assert_ok(nxl_downgrade(lock));
    assert_int_equal(nxl_fence(lock), fence);
    worker_release_and_join(reader);
    assert_remains_true(1600, nxl_is_held(lock) && writer->hold_count == 0);
    assert_ok(nxl_release(lock));
    worker_release_and_join(writer);
    assert_no_leftover_keys(server);
}

static void test_downgrade_survives_lost_reply_and_outage()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    nxl_lock *first = acquire_lock(client, "first", nullptr);
    nxl_lock *second = acquire_lock(client, "second", nullptr);

    proxy_drop_next_reply(proxy);
    async_call *downgrade = async_call_create();
    assert_ok(nxl_downgrade_async(first, record_completion, downgrade));
    assert_ok(async_call_await_status(client, downgrade));
    assert_int_equal(server_query_integer(server, "ZCARD lock:first"), 1);

    proxy_refuse_connections(proxy);
    assert_status(nxl_downgrade(second), NXL_UNAVAILABLE);
    proxy_clear_faults(proxy);
    assert_ok(try_acquire_and_release_within(client_open_default(server), "second", TEST_TIMEOUT_MS,
                                             &READER));
    assert_ok(nxl_release(first));
    assert_ok(nxl_release(second));
    assert_no_leftover_keys(server);
}

static void test_lost_lock_cannot_be_downgraded()
{
    test_server *server = server_start();
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", nullptr);
    server_execute(server, "DEL lock:job");
    assert_status(nxl_downgrade(lock), NXL_LOST);
    assert_false(nxl_is_held(lock));
    assert_int_equal(server_count_leftover_keys(server), 0);
    assert_status(nxl_release(lock), NXL_LOST);
}

static void test_upgrade_fails_immediately()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *lock = acquire_lock(client, "job", &READER);
    assert_fails(try_acquire_and_release_within(client, "job", TEST_TIMEOUT_MS, nullptr),
                 NXL_CONFLICT, "upgrade");
    assert_status(waiter_await_status(waiter_start(client, "job", 0, nullptr)), NXL_BUSY);
    assert_ok(nxl_release(lock));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_writer_waits_for_last_reader),
        TEST(test_adjacent_readers_are_granted_together_without_passing_writer),
        TEST(test_readers_are_granted_when_preceding_writer_cancels),
        TEST(test_continuous_readers_do_not_starve_writer),
        TEST(test_each_reader_has_own_expiry),
        TEST(test_short_reader_lease_does_not_shorten_longer_one),
        TEST(test_downgrade_atomically_admits_readers_at_queue_head),
        TEST(test_downgrade_survives_lost_reply_and_outage),
        TEST(test_lost_lock_cannot_be_downgraded),
        TEST(test_upgrade_fails_immediately),
    };
    return run_all_tests(tests);
}
