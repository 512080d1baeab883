/* Waiting for a foreign client, which does not publish its release: CLIENT TRACKING, or polling as
 * the fallback. */
#include "support/support.h"

static test_waiter *start_waiter_behind_foreign_holder(test_server *server, const char *url)
{
    server_execute(server, "SET lock:job foreign PX 600000");
    test_waiter *waiter = waiter_start(client_open(url), "job", NXL_FOREVER, nullptr);
    wait_until(server_count_waiters(server, "job") == 1);
    return waiter;
}

static void wait_for_tracked_key(test_server *server)
{
    wait_until(server_get_info_field(server, "stats", "tracking_total_keys:") == 1);
}

/* A waiter that relied on its periodic recheck would need one second per change, and time out. */
static void assert_key_changes_wake_waiter(test_server *server)
{
    int64_t deadline_ms = now_ms() + TEST_TIMEOUT_MS;
    for (int change = 0; change < 3 * TEST_TIMEOUT_MS / 1000; change++) {
        long long call_count = server_count_script_calls(server);
        server_execute(server, "PEXPIRE lock:job 600000");
        wait_until_within(deadline_ms - now_ms(), server_count_script_calls(server) > call_count);
    }
    assert_true(now_ms() < deadline_ms);
}

static void delete_key_and_await_grant(test_server *server, test_waiter *waiter)
{
    assert_false(waiter->done);
    server_execute(server, "DEL lock:job");
    assert_ok(nxl_release(waiter_await_lock(waiter)));
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_tracking_replaces_polling()
{
    test_server *server = server_start();
    test_waiter *waiter = start_waiter_behind_foreign_holder(server, server_get_url(server, ""));
    wait_for_tracked_key(server);

    int64_t start_ms = now_ms();
    long long call_count = server_count_script_calls(server);
    sleep_ms(600);
    call_count = server_count_script_calls(server) - call_count;
    assert_in_range(call_count, 0, 3 + (now_ms() - start_ms) / 1000);

    assert_key_changes_wake_waiter(server);
    delete_key_and_await_grant(server, waiter);
}

static void test_tracking_is_off_without_foreign_holder()
{
    test_server *server = server_start();
    nxl_lock *lock = acquire_lock(client_open(server_get_url(server, "")), "job", nullptr);
    assert_status(try_acquire_and_release_within(client_open(server_get_url(server, "")), "job",
                                                 200, nullptr),
                  NXL_BUSY);
    assert_int_equal(server_get_info_field(server, "clients", "tracking_clients:"), 0);
    assert_ok(nxl_release(lock));
}

static void test_tracking_resumes_after_either_connection_closes()
{
    test_server *server = server_start();
    test_waiter *waiter = start_waiter_behind_foreign_holder(server, server_get_url(server, ""));
    const char *client_types[] = {"pubsub", "normal"};
    for (size_t i = 0; i < COUNT_OF(client_types); i++) {
        wait_for_tracked_key(server);
        assert_int_equal(server_query_integer(server, "CLIENT KILL TYPE %s", client_types[i]), 1);
        assert_key_changes_wake_waiter(server);
    }
    delete_key_and_await_grant(server, waiter);
}

static void test_waiter_polls_when_tracking_is_denied()
{
    const char *acl_rules[] = {"&* +@all -client", "resetchannels &lock:* +@all",
                               "&* +@all -client +client|tracking",
                               "&* +@all\nrename-command HELLO \"\""};
    for (size_t i = 0; i < COUNT_OF(acl_rules); i++) {
        test_server *server =
            server_start_with_config("user default on nopass ~* %s", acl_rules[i]);
        test_waiter *waiter =
            start_waiter_behind_foreign_holder(server, server_get_url(server, ""));
        wait_until(server_count_script_calls(server) > 3 * TEST_TIMEOUT_MS / 1000);
        delete_key_and_await_grant(server, waiter);
    }
}

static void test_waiter_detects_ticket_deleted_by_foreign_client()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, "openings"));
    char id[NXL_ID_SIZE];
    assert_ok(nxl_ticket_acquire(client, "job", 0, 600000, nullptr, id));
    assert_string_equal(server_query_string(server, "GET lock:job"), id);

    test_waiter *waiter = waiter_start(client, "job", NXL_FOREVER, nullptr);
    wait_for_tracked_key(server);
    assert_key_changes_wake_waiter(server);
    delete_key_and_await_grant(server, waiter);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_tracking_replaces_polling),
        TEST(test_tracking_is_off_without_foreign_holder),
        TEST(test_tracking_resumes_after_either_connection_closes),
        TEST(test_waiter_polls_when_tracking_is_denied),
        TEST(test_waiter_detects_ticket_deleted_by_foreign_client),
    };
    return run_all_tests(tests);
}
