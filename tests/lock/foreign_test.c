/* Keys written by foreign clients (other lock libraries): reported as busy, and never modified. */
#include "lock_kinds.h"

static const char *const WRITE_COMMANDS[] = {
    "SET lock:job theirs",   "SET lock:job nx1:short", "SET lock:job 12345",
    "HSET lock:job field 1", "RPUSH lock:job item",    "SADD lock:job item",
    "ZADD lock:job 1 item",  "XADD lock:job * k v",
};

static void assert_all_operations_fail(nxl_client *client, lock_kind *kind, const char *old_id)
{
    assert_fails(try_acquire_and_release(client, "job", &kind->holder), NXL_BUSY,
                 "other than nxlock");
    assert_status(try_acquire_and_release_within(client, "job", 30, &kind->holder), NXL_BUSY);
    const char *ids[] = {old_id, "theirs", "12345"};
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        assert_status(nxl_ticket_extend(client, "job", ids[i], 900000), NXL_LOST);
        assert_status(nxl_ticket_release(client, "job", ids[i]), NXL_LOST);
    }
}

static void test_foreign_key_of_any_type_is_never_modified(lock_kind kind)
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    char old_id[NXL_ID_SIZE];
    assert_ok(nxl_ticket_acquire(client, "job", 0, 60000, nullptr, old_id));

    for (size_t i = 0; i < 2 * COUNT_OF(WRITE_COMMANDS); i++) {
        server_execute(server, "DEL lock:job");
        nxl_lock *overwritten = acquire_lock(client, "job", &kind.holder);
        server_execute(server, "DEL lock:job");
        server_execute(server, WRITE_COMMANDS[i / 2]);
        if (i % 2)
            server_execute(server, "PEXPIRE lock:job 600000");

        /* Any write to a watched key, including a TTL change, makes EXEC return nil. */
        server_execute(server, "WATCH lock:job");
        assert_status(nxl_release(overwritten), NXL_LOST);
        assert_all_operations_fail(client, &kind, old_id);
        server_execute(server, "MULTI");
        assert_int_equal(server_query(server, "EXEC")->type, REDIS_REPLY_ARRAY);
        assert_int_equal(server_count_leftover_keys(server), 1);
    }
}

static void test_renewal_does_not_modify_replaced_record(lock_kind kind)
{
    test_server *server = server_start();
    kind.holder.lease_ms = 900;
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", &kind.holder);
    server_execute(server, "SET lock:job theirs");

    wait_until(!nxl_is_held(lock));
    assert_int_equal(nxl_lock_loss(lock), NXL_LOSS_GONE);
    assert_status(nxl_release(lock), NXL_LOST);
    assert_string_equal(server_query_string(server, "GET lock:job"), "theirs");
    assert_int_equal(server_query_integer(server, "PTTL lock:job"), -1);
}

static void test_busy_reports_remaining_ttl()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    server_execute(server, "SET lock:job theirs");
    assert_fails(try_acquire_and_release(client, "job", nullptr), NXL_BUSY, "no expiry");
    assert_true(nxl_last_busy_ms() == NXL_FOREVER);
    server_execute(server, "PEXPIRE lock:job 600000");
    assert_status(try_acquire_and_release(client, "job", nullptr), NXL_BUSY);
    assert_in_range(nxl_last_busy_ms(), 500000, 600000);
}

static void test_waiter_detects_del_and_then_excludes_setnx(lock_kind kind)
{
    test_server *server = server_start();
    server_execute(server, "SET lock:job theirs");
    test_waiter *waiter =
        waiter_start(client_open_default(server), "job", NXL_FOREVER, &kind.holder);
    wait_until(server_count_waiters(server, "job") == 1);
    server_execute(server, "DEL lock:job");

    nxl_lock *lock = waiter_await_lock(waiter);
    assert_int_equal(server_query_integer(server, "SETNX lock:job theirs"), 0);
    assert_ok(nxl_release(lock));
    assert_int_equal(server_query_integer(server, "SETNX lock:job theirs"), 1);
}

static void test_heal_sets_ttl_only_on_key_without_one()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    const nxl_options *heal_options = OPTIONS(.heal = true, .lease_ms = 60000);
    server_execute(server, "SET lock:job theirs PX 600000");
    assert_status(try_acquire_and_release(client, "job", heal_options), NXL_BUSY);
    assert_true(server_query_integer(server, "PTTL lock:job") > 500000);

    server_execute(server, "PERSIST lock:job");
    assert_status(try_acquire_and_release(client, "job", heal_options), NXL_BUSY);
    assert_in_range(server_query_integer(server, "PTTL lock:job"), 1, 60000);
    assert_string_equal(server_query_string(server, "GET lock:job"), "theirs");
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST_EACH_KIND(test_foreign_key_of_any_type_is_never_modified),
        TEST_EACH_KIND(test_renewal_does_not_modify_replaced_record),
        TEST(test_busy_reports_remaining_ttl),
        TEST_EACH_KIND(test_waiter_detects_del_and_then_excludes_setnx),
        TEST(test_heal_sets_ttl_only_on_key_without_one),
    };
    return run_all_tests(tests);
}
