/* The Redisson record format, with Redisson simulated by plain commands; scripts/interop tests
 * against Redisson itself. Unless a test sets another, the prefix is "lock:", which the support
 * functions inspect. */
#include "support/cluster.h"
#include "support/support.h"

#define SHARED OPTIONS(.shared = true)

static nxl_client *open_redisson_client(const test_server *server)
{
    return client_open(server_get_url(server, "format=redisson&prefix=lock:"));
}

static void add_foreign_reader(test_server *server)
{
    server_execute(server, "HSET lock:job mode read uuid:1 2");
    server_execute(server, "SET {lock:job}:uuid:1:rwlock_timeout:2 1 PX 60000");
    server_execute(server, "PEXPIRE lock:job 60000");
}

static void close_connection(void *connection)
{
    redisFree(connection);
}

static redisContext *subscribe_to_channel(const test_server *server, const char *channel)
{
    redisContext *connection =
        defer_cleanup(close_connection, redisConnect("127.0.0.1", server->port));
    redisSetTimeout(connection, (struct timeval){.tv_sec = TEST_TIMEOUT_MS / 1000});
    assert_non_null(
        defer_cleanup(freeReplyObject, redisCommand(connection, "SUBSCRIBE %s", channel)));
    return connection;
}

static const char *read_next_message(redisContext *connection)
{
    void *reply = nullptr;
    assert_int_equal(redisGetReply(connection, &reply), REDIS_OK);
    return ((redisReply *)defer_cleanup(freeReplyObject, reply))->element[2]->str;
}

static void test_exclusive_hold_is_write_lock_under_unprefixed_name()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, "format=redisson"));
    redisContext *lock_waiter = subscribe_to_channel(server, "redisson_lock__channel:{job}");
    redisContext *read_waiter = subscribe_to_channel(server, "redisson_rwlock:{job}");
    char id[NXL_ID_SIZE];
    assert_ok(nxl_ticket_acquire(client, "job", 0, 60000, nullptr, id));
    assert_string_equal(server_query_string(server, "HGET job mode"), "write");
    assert_string_equal(server_query_string(server, "HGET job %s:write", id), "1");
    assert_ok(nxl_ticket_extend(client, "job", id, 90000));
    assert_in_range(server_query_integer(server, "PTTL job"), 60001, 90000);

    assert_ok(nxl_ticket_release(client, "job", id));
    assert_status(nxl_ticket_release(client, "job", id), NXL_LOST);
    assert_string_equal(read_next_message(lock_waiter), "0");
    assert_string_equal(read_next_message(read_waiter), "1");
    assert_int_equal(server_query_integer(server, "EXISTS job"), 0);
}

static void test_names_resembling_auxiliary_keys_do_not_collide()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, "format=redisson"));
    nxl_client *other_client = client_open(server_get_url(server, "format=redisson"));
    const char *names[] = {"job", "{job}", "a}b", "fence", "{064652}fence", "queue:job", "锁"};
    nxl_lock *locks[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        locks[i] = acquire_lock(client, names[i], i % 2 ? SHARED : nullptr);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_status(try_acquire_and_release_within(other_client, names[i], 10, nullptr),
                      NXL_BUSY);
        assert_ok(nxl_release(locks[i]));
    }
}

static void test_foreign_holders_block_acquire_and_are_not_modified()
{
    test_server *server = server_start();
    nxl_client *client = open_redisson_client(server);
    const char *write_commands[] = {"HSET lock:job uuid:1 3",
                                    "HSET lock:job mode write uuid:1:write 1",
                                    "SET lock:job stranger"};
    for (size_t i = 0; i < COUNT_OF(write_commands); i++) {
        server_execute(server, write_commands[i]);
        assert_fails(try_acquire_and_release(client, "job", nullptr), NXL_BUSY,
                     "other than nxlock, with no expiry");
        assert_status(try_acquire_and_release(client, "job", SHARED), NXL_BUSY);
        test_waiter *waiter = waiter_start(client, "job", NXL_FOREVER, nullptr);
        wait_until(server_count_waiters(server, "job") == 1);
        assert_int_equal(server_query_integer(server, "DEL lock:job"), 1);
        assert_ok(nxl_release(waiter_await_lock(waiter)));
        assert_int_equal(server_count_leftover_keys(server), 0);
    }
}

static void test_reader_shares_lock_with_foreign_reader()
{
    test_server *server = server_start();
    nxl_client *client = open_redisson_client(server);
    add_foreign_reader(server);
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.shared = true, .lease_ms = 600000));
    assert_true(server_query_integer(server, "PTTL lock:job") > 60000);
    assert_in_range(nxl_remaining_ms(lock), 1, 30000);
    assert_status(try_acquire_and_release(open_redisson_client(server), "job", nullptr), NXL_BUSY);

    assert_ok(nxl_release(lock));
    assert_int_equal(server_query_integer(server, "HLEN lock:job"), 2);
    assert_in_range(server_query_integer(server, "PTTL lock:job"), 60000 - TEST_TIMEOUT_MS, 60001);
    assert_int_equal(server_count_leftover_keys(server), 2);
}

static void test_expired_reader_is_removed_with_last_live_reader()
{
    test_server *server = server_start();
    nxl_client *client = open_redisson_client(server);
    nxl_lock *live_reader = acquire_lock(client, "job", SHARED);
    nxl_lock *expired_reader =
        acquire_lock(client, "job", OPTIONS(.shared = true, .lease_ms = 500, .no_renewal = true));
    wait_until(server_count_leftover_keys(server) == 2);
    assert_ok(nxl_release(live_reader));
    assert_int_equal(server_count_leftover_keys(server), 0);
    assert_status(nxl_release(expired_reader), NXL_LOST);
}

static void test_holds_are_renewed_and_loss_is_reported()
{
    test_server *server = server_start();
    nxl_client *client = open_redisson_client(server);
    for (int shared = 0; shared <= 1; shared++) {
        nxl_options *options = OPTIONS(.lease_ms = 1500, .shared = shared);
        loss_record *loss_report = record_losses(options);
        nxl_lock *lock = acquire_lock(client, "job", options);
        assert_remains_true(1700, nxl_is_held(lock));
        assert_int_equal(server_count_leftover_keys(server), 1 + shared);

        server_execute(server, "DEL lock:job");
        server_execute(server, "HSET lock:job uuid:1 1");
        wait_until(loss_report->call_count);
        assert_int_equal(loss_report->loss, NXL_LOSS_GONE);
        assert_status(nxl_release(lock), NXL_LOST);
        assert_int_equal(server_query_integer(server, "DEL lock:job"), 1);
    }
}

static void test_queue_is_fifo_with_increasing_fences()
{
    test_server *server = server_start();
    nxl_lock *lock = acquire_lock(open_redisson_client(server), "job", nullptr);
    test_waiter *waiters[3];
    for (int i = 0; i < 3; i++) {
        waiters[i] = waiter_start(open_redisson_client(server), "job", NXL_FOREVER,
                                  i < 2 ? SHARED : nullptr);
        wait_until(server_count_waiters(server, "job") == i + 1);
    }
    assert_ok(nxl_downgrade(lock));
    assert_string_equal(server_query_string(server, "HGET lock:job mode"), "read");
    for (int i = 0; i < 3; i++) {
        uint64_t fence = nxl_fence(lock);
        assert_ok(nxl_release(lock));
        lock = waiter_await_lock(waiters[i]);
        assert_true(nxl_fence(lock) > fence);
    }
    assert_ok(nxl_release(lock));
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_redisson_subscriber_gets_bounded_yield_window()
{
    test_server *server = server_start();
    nxl_client *client = open_redisson_client(server);
    subscribe_to_channel(server, "redisson_lock__channel:{lock:job}");
    int64_t start_ms = now_ms();
    assert_ok(try_acquire_and_release_within(client, "job", TEST_TIMEOUT_MS, nullptr));
    assert_in_range(now_ms() - start_ms, 49, TEST_TIMEOUT_MS - 1);
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_min_hold_keeps_record_after_release()
{
    test_server *server = server_start();
    nxl_client *client = open_redisson_client(server);
    for (int shared = 0; shared <= 1; shared++) {
        assert_ok(try_acquire_and_release(
            client, "job", OPTIONS(.min_hold_ms = 60000, .lease_ms = 600000, .shared = shared)));
        assert_in_range(server_query_integer(server, "PTTL lock:job"), 60000 - TEST_TIMEOUT_MS,
                        60002);
        server_execute(server, "FLUSHDB");
    }
}

static void test_once_and_cached_support_redisson_format()
{
    test_server *server = server_start();
    nxl_client *client = open_redisson_client(server);
    nxl_lock *lock = nullptr;
    assert_ok(nxl_once_begin(client, "mail", 60000, nullptr, &lock));
    assert_ok(nxl_once_commit(lock));
    assert_status(nxl_once_begin(client, "mail", 60000, nullptr, &lock), NXL_DONE);
    assert_int_equal(server_query_integer(server, "HLEN lock:mail"), 2);

    const nxl_value *value = nullptr;
    assert_ok(nxl_cached_get(client, "page", 0, nullptr, &value, &lock));
    assert_ok(nxl_cached_put(lock, "text", 4, 60000, nullptr));
}

static void test_reader_keeps_lock_while_lease_key_is_not_migrated()
{
    test_cluster *cluster = cluster_start("");
    const char *name = cluster_generate_name_on_shard(cluster, 0);
    nxl_client *client = open_redisson_client(cluster->primaries[0]);
    nxl_lock *released_reader =
        acquire_lock(client, name, OPTIONS(.shared = true, .lease_ms = 600000));
    const char *lease_key =
        server_query(cluster->primaries[0], "KEYS *rwlock_timeout*")->element[0]->str;
    nxl_lock *remaining_reader =
        acquire_lock(client, name, OPTIONS(.shared = true, .lease_ms = 600000));

    test_migration migration = migration_begin(cluster, name, 0, 1);
    migration_move_lock(&migration, name);
    server_execute(migration.from, "MIGRATE 127.0.0.1 %d %s 0 %d", migration.to->port, lease_key,
                   TEST_TIMEOUT_MS);
    nxl_release(released_reader);
    migration_finish(&migration);
    assert_int_equal(server_query_integer(migration.to, "HLEN lock:%s", name), 2);
    assert_ok(nxl_release(remaining_reader));
    assert_int_equal(server_query_integer(migration.to, "EXISTS lock:%s", name), 0);
}

static void test_semaphore_is_rejected()
{
    test_server *server = server_start();
    assert_fails(
        try_acquire_and_release(open_redisson_client(server), "job", OPTIONS(.permits = 2)),
        NXL_INVALID, "number of permits");
    assert_int_equal(server_query_integer(server, "DBSIZE"), 0);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_exclusive_hold_is_write_lock_under_unprefixed_name),
        TEST(test_names_resembling_auxiliary_keys_do_not_collide),
        TEST(test_foreign_holders_block_acquire_and_are_not_modified),
        TEST(test_reader_shares_lock_with_foreign_reader),
        TEST(test_expired_reader_is_removed_with_last_live_reader),
        TEST(test_holds_are_renewed_and_loss_is_reported),
        TEST(test_queue_is_fifo_with_increasing_fences),
        TEST(test_redisson_subscriber_gets_bounded_yield_window),
        TEST(test_min_hold_keeps_record_after_release),
        TEST(test_once_and_cached_support_redisson_format),
        TEST(test_reader_keeps_lock_while_lease_key_is_not_migrated),
        TEST(test_semaphore_is_rejected),
    };
    return run_all_tests(tests);
}
