/* Tickets: locks held by an id, from any process. */
#include "support/support.h"

#include <stdio.h>

typedef struct worker_state {
    char url[200];
    char id[NXL_ID_SIZE];
} worker_state;

static void acquire_ticket_in_worker(void *argument)
{
    worker_state *shared = argument;
    assert_ok(nxl_ticket_acquire(client_open(shared->url), "job", 0, 60000, nullptr, shared->id));
}

static const char *acquire_ticket(nxl_client *client, const char *name, int64_t lease_ms)
{
    char *id = allocate_for_test(NXL_ID_SIZE);
    assert_ok(nxl_ticket_acquire(client, name, TEST_TIMEOUT_MS, lease_ms, nullptr, id));
    return id;
}

static void test_ticket_outlives_process_and_is_released_by_another()
{
    test_server *server = server_start();
    worker_state *shared = allocate_shared(sizeof *shared);
    snprintf(shared->url, sizeof shared->url, "%s", server_get_url(server, ""));
    worker_join(worker_start(acquire_ticket_in_worker, shared));
    assert_string_equal(server_query_string(server, "GET lock:job"), shared->id);

    nxl_client *client = client_open_default(server);
    test_waiter *waiter = waiter_start(client, "job", NXL_FOREVER, nullptr);
    wait_until(server_count_waiters(server, "job") == 1);
    assert_ok(nxl_ticket_release(client, "job", shared->id));
    assert_true(nxl_fence(waiter_await_lock(waiter)) > nxl_ticket_fence(shared->id));
    assert_status(nxl_ticket_release(client, "job", shared->id), NXL_LOST);
    assert_ok(nxl_release(waiter->lock));
}

static void test_ticket_is_not_renewed()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    const char *id = acquire_ticket(client, "job", 600);
    assert_no_leftover_keys(server);
    assert_fails(nxl_ticket_extend(client, "job", id, 60000), NXL_LOST, "expired");
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_extend_never_shortens_ttl()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    const char *id = acquire_ticket(client, "job", 60000);
    assert_ok(nxl_ticket_extend(client, "job", id, 600000));
    assert_ok(nxl_ticket_extend(client, "job", id, 5000));
    assert_in_range(server_query_integer(server, "PTTL lock:job"), 500000, 600000);
    assert_status(nxl_ticket_extend(client, "job", id, 0), NXL_INVALID);
}

static void test_release_and_extend_require_matching_id()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    const char *id = acquire_ticket(client, "job", 60000);
    const char *wrong_ids[] = {acquire_ticket(client, "other", 60000),
                               "",
                               "nonsense",
                               format_string("%.40s", id),
                               format_string("%sx", id),
                               repeat_char('9', 5000)};
    for (size_t i = 0; i < COUNT_OF(wrong_ids); i++) {
        nxl_lock *lock;
        assert_status(nxl_ticket_release(client, "job", wrong_ids[i]), NXL_LOST);
        assert_status(nxl_ticket_extend(client, "job", wrong_ids[i], 600000), NXL_LOST);
        assert_status(nxl_ticket_hold(client, "job", wrong_ids[i], nullptr, &lock), NXL_LOST);
        assert_null(lock);
    }
    assert_string_equal(server_query_string(server, "GET lock:job"), id);
    assert_in_range(server_query_integer(server, "PTTL lock:job"), 1, 60000);
    assert_int_equal(nxl_ticket_fence("nonsense"), 0);
}

static void test_ticket_granted_after_wait_has_full_lease()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    assert_ok(try_acquire_and_release(client, "job", OPTIONS(.min_hold_ms = 300)));
    const char *id = acquire_ticket(client, "job", 600000);
    assert_string_equal(server_query_string(server, "GET lock:job"), id);
    assert_true(server_query_integer(server, "PTTL lock:job") > 500000);
}

static void test_ticket_hold_renews_and_its_release_keeps_ticket()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    const char *id = acquire_ticket(client, "job", 1000);
    nxl_lock *lock;
    assert_ok(nxl_ticket_hold(client, "job", id, OPTIONS(.lease_ms = 1000), &lock));
    assert_int_equal(nxl_fence(lock), nxl_ticket_fence(id));
    assert_remains_true(1300, nxl_is_held(lock));
    assert_status(nxl_downgrade(lock), NXL_INVALID);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_ticket_release(client, "job", id));
}

static void test_ticket_retry_after_lost_reply_is_idempotent()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    assert_ok(try_acquire_and_release(client, "warm-up", nullptr));

    proxy_drop_next_reply(proxy);
    const char *id = acquire_ticket(client, "job", 600000);
    assert_string_equal(server_query_string(server, "GET lock:job"), id);
    proxy_drop_next_reply(proxy);
    /* The ticket was held when it was released, so NXL_LOST would be incorrect. */
    assert_int_not_equal(nxl_ticket_release(client, "job", id), NXL_LOST);
    assert_int_equal(proxy_get_counters(proxy).dropped_reply_count, 2);
    assert_int_equal(server_count_leftover_keys(server), 0);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_ticket_outlives_process_and_is_released_by_another),
        TEST(test_ticket_is_not_renewed),
        TEST(test_extend_never_shortens_ttl),
        TEST(test_release_and_extend_require_matching_id),
        TEST(test_ticket_granted_after_wait_has_full_lease),
        TEST(test_ticket_hold_renews_and_its_release_keeps_ticket),
        TEST(test_ticket_retry_after_lost_reply_is_idempotent),
    };
    return run_all_tests(tests);
}
