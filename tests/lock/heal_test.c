/* The `heal` option, on foreign locks without a TTL: abandoned SETNX, counter and timestamp
 * locks. */
#include "support/support.h"

#include <stdlib.h>

static long long get_server_time_ms(test_server *server)
{
    const redisReply *time = server_query(server, "TIME");
    return strtoll(time->element[0]->str, nullptr, 10) * 1000 +
           strtoll(time->element[1]->str, nullptr, 10) / 1000;
}

static void test_missing_ttl_is_set_only_once()
{
    test_server *server = server_start();
    const char *queries[] = {"", "format=redisson&prefix=lock:"};
    const char *write_commands[] = {"SETNX lock:job abandoned", "INCR lock:job",
                                    "HSET lock:job owner 1", "SET lock:job thirteen-long"};
    for (size_t i = 0; i < COUNT_OF(queries) * COUNT_OF(write_commands); i++) {
        nxl_client *client =
            client_open(server_get_url(server, queries[i / COUNT_OF(write_commands)]));
        server_execute(server, write_commands[i % COUNT_OF(write_commands)]);
        assert_status(
            try_acquire_and_release(client, "job", OPTIONS(.heal = true, .lease_ms = 60000)),
            NXL_BUSY);
        assert_in_range(nxl_last_busy_ms(), 60000 - TEST_TIMEOUT_MS, 60000);

        assert_status(
            try_acquire_and_release(client, "job", OPTIONS(.heal = true, .lease_ms = 100)),
            NXL_BUSY);
        assert_status(
            try_acquire_and_release(client, "job", OPTIONS(.heal = true, .lease_ms = 90000)),
            NXL_BUSY);
        assert_in_range(server_query_integer(server, "PTTL lock:job"), 60000 - TEST_TIMEOUT_MS,
                        60000);
        server_execute(server, "DEL lock:job");
    }
}

static void test_key_under_empty_prefix_gets_no_ttl()
{
    test_server *server = server_start();
    const char *queries[] = {"prefix=", "format=redisson"};
    const char *write_commands[] = {"SET data text", "SET data 1700000000000", "RPUSH data item",
                                    "HSET data field 1"};
    for (size_t i = 0; i < COUNT_OF(queries) * COUNT_OF(write_commands); i++) {
        nxl_client *client =
            client_open(server_get_url(server, queries[i / COUNT_OF(write_commands)]));
        server_execute(server, write_commands[i % COUNT_OF(write_commands)]);
        assert_fails(try_acquire_and_release(client, "data", OPTIONS(.heal = true)), NXL_BUSY,
                     "heal does not apply");
        assert_int_equal(server_query_integer(server, "PTTL data"), -1);
        server_execute(server, "DEL data");
    }
}

static void test_waiter_acquires_after_ttl_it_set_expires()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    server_execute(server, "SETNX lock:job abandoned");
    long long start_ms = get_server_time_ms(server);
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.heal = true, .lease_ms = 700));
    assert_true((long long)nxl_fence(lock) / 1000 >= start_ms + 700);
    nxl_release(lock);
    assert_no_leftover_keys(server);
}

static void test_timestamp_lock_expires_at_its_timestamp_regardless_of_lease()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    const int leases_ms[] = {300, 600000};
    for (size_t i = 0; i < COUNT_OF(leases_ms); i++) {
        long long expiry_ms = get_server_time_ms(server) + 800;
        server_execute(server, "SET lock:job %lld", expiry_ms);
        nxl_lock *lock =
            acquire_lock(client, "job", OPTIONS(.heal = true, .lease_ms = leases_ms[i]));
        assert_true((long long)nxl_fence(lock) / 1000 > expiry_ms);
        nxl_release(lock);
    }
}

static void test_updated_timestamp_extends_ttl()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    for (int minutes = 1; minutes <= 2; minutes++) {
        server_execute(server, "GETSET lock:job %lld",
                       get_server_time_ms(server) + minutes * 60000LL);
        assert_status(try_acquire_and_release(client, "job", OPTIONS(.heal = true)), NXL_BUSY);
        assert_in_range(nxl_last_busy_ms(), minutes * 60000 - TEST_TIMEOUT_MS, minutes * 60000 + 1);
    }
}

static void test_one_contender_acquires_expired_timestamp_lock()
{
    test_server *server = server_start();
    server_execute(server, "SET lock:job %lld", get_server_time_ms(server) - 5000);
    test_waiter *waiters[8];
    nxl_client *clients[COUNT_OF(waiters)];
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        clients[i] = client_open(server_get_url(server, ""));
    assert_fails(try_acquire_and_release(clients[0], "job", nullptr), NXL_BUSY, "no expiry");

    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        waiters[i] = waiter_start(clients[i], "job", 0, OPTIONS(.heal = true));
    int granted_count = 0;
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        granted_count += waiter_await_status(waiters[i]) == NXL_OK;
    assert_int_equal(granted_count, 1);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        assert_ok(nxl_release(waiters[i]->lock));
}

static void test_late_getset_does_not_acquire_and_is_detected_as_loss()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    server_execute(server, "SET lock:job %lld", get_server_time_ms(server) - 5000);
    const char *old_timestamp = server_query_string(server, "GET lock:job");
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.heal = true));

    const char *new_timestamp = format_string("%lld", get_server_time_ms(server) + 60000);
    assert_string_not_equal(server_query_string(server, "GETSET lock:job %s", new_timestamp),
                            old_timestamp);
    assert_status(nxl_release(lock), NXL_LOST);
    assert_string_equal(server_query_string(server, "GET lock:job"), new_timestamp);
}

static void test_incr_fails_on_nxlock_record()
{
    test_server *server = server_start();
    nxl_lock *lock = acquire_lock(client_open(server_get_url(server, "")), "job", nullptr);
    assert_int_equal(server_query(server, "INCR lock:job")->type, REDIS_REPLY_ERROR);
    assert_ok(nxl_release(lock));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_missing_ttl_is_set_only_once),
        TEST(test_key_under_empty_prefix_gets_no_ttl),
        TEST(test_waiter_acquires_after_ttl_it_set_expires),
        TEST(test_timestamp_lock_expires_at_its_timestamp_regardless_of_lease),
        TEST(test_updated_timestamp_extends_ttl),
        TEST(test_one_contender_acquires_expired_timestamp_lock),
        TEST(test_late_getset_does_not_acquire_and_is_detected_as_loss),
        TEST(test_incr_fails_on_nxlock_record),
    };
    return run_all_tests(tests);
}
