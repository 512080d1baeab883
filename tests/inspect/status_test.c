/* nxl_inspect(). */
#include "inspection.h"

#include <unistd.h>

static void test_free_lock_reports_key_server_and_database()
{
    test_server *server = server_start();
    const char *base_url = format_string("redis://127.0.0.1:%d/3", server->port);
    const nxl_state *state =
        inspect_lock(client_open(append_url_query(base_url, "prefix=app:")), "job");
    assert_int_equal(state->kind, NXL_KIND_FREE);
    assert_string_equal(state->name, "job");
    assert_string_equal(state->key, "app:job");
    assert_string_equal(state->server, format_string("127.0.0.1:%d", server->port));
    assert_int_equal(state->database, 3);
    assert_null(state->holders[0]);
    assert_null(state->waiters[0]);
}

static void test_holder_and_waiters_are_reported_in_queue_order()
{
    const char *url = server_get_url(server_start(), "");
    nxl_client *client = client_open(url);
    int64_t start_ms = now_ms();
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 60000, .label = "报告: 100%"));
    sleep_ms(50);
    test_waiter *first = enqueue_waiter(url, "job", OPTIONS(.label = "first"));
    test_waiter *second = enqueue_waiter(url, "job", OPTIONS(.label = "second", .shared = true));

    const nxl_state *state = inspect_lock(client, "job");
    const nxl_party *holder = state->holders[0];
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    assert_int_equal(state->kind, NXL_KIND_EXCLUSIVE);
    assert_string_equal(holder->host, host);
    assert_int_equal(holder->pid, getpid());
    assert_string_equal(holder->label, "报告: 100%");
    assert_int_equal(holder->fence, nxl_fence(lock));
    assert_in_range(holder->age_ms, 49, now_ms() - start_ms + 1);
    assert_in_range(holder->left_ms, 60000 - TEST_TIMEOUT_MS, 60000);
    assert_int_equal(state->waiter_count, 2);
    assert_string_equal(state->waiters[0]->label, "first");
    assert_in_range(state->waiters[0]->age_ms, state->waiters[1]->age_ms, holder->age_ms);
    assert_int_equal(state->waiters[1]->kind, NXL_KIND_SHARED);

    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(first)));
    assert_ok(nxl_release(waiter_await_lock(second)));
}

static void test_shared_and_semaphore_holders_are_sorted_oldest_first()
{
    const struct {
        const char *query;
        nxl_options options;
        nxl_kind kind;
    } cases[] = {{"", *OPTIONS(.shared = true), NXL_KIND_SHARED},
                 {"", *OPTIONS(.permits = 3), NXL_KIND_SEMAPHORE},
                 {"format=redisson", *OPTIONS(.shared = true), NXL_KIND_SHARED}};
    test_server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        nxl_client *client = client_open(server_get_url(server, cases[i].query));
        nxl_options long_lease_options = cases[i].options;
        long_lease_options.lease_ms = 60000;
        nxl_lock *older_lock = acquire_lock(client, "job", &long_lease_options);
        nxl_lock *newer_lock = acquire_lock(client, "job", &cases[i].options);
        const nxl_state *state = inspect_lock(client, "job");
        assert_int_equal(state->kind, cases[i].kind);
        assert_int_equal(state->permits, cases[i].options.permits);
        assert_int_equal(state->holder_count, 2);
        assert_int_equal(state->holders[0]->fence, nxl_fence(older_lock));
        assert_in_range(state->holders[1]->left_ms, 1, NXL_LEASE_DEFAULT_MS);
        assert_ok(nxl_release(older_lock));
        assert_ok(nxl_release(newer_lock));
    }
}

static void test_once_is_reported_as_in_progress_then_done()
{
    nxl_client *client = client_open_default(server_start());
    nxl_lock *lock = nullptr;
    assert_ok(nxl_once_begin(client, "job", 600000, nullptr, &lock));
    assert_int_equal(inspect_lock(client, "job")->kind, NXL_KIND_ONCE);
    assert_ok(nxl_once_commit(lock));
    assert_int_equal(inspect_lock(client, "job")->kind, NXL_KIND_DONE);
}

static void test_unrecognized_value_is_reported_as_foreign()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    server_execute(server, "SET lock:bytes %b", "a\0\xff", (size_t)3);
    server_execute(server, "SET lock:long %s PX 600000", repeat_char('x', 5000));
    server_execute(server, "SET lock:similar nx1:1:a:x:");
    server_execute(server, "LPUSH lock:list a");

    const nxl_party *holder = inspect_lock(client, "bytes")->holders[0];
    assert_int_equal(holder->kind, NXL_KIND_FOREIGN);
    assert_int_equal(holder->owner_size, 3);
    assert_memory_equal(holder->owner, "a\0\xff", 4);
    assert_true(holder->left_ms == NXL_FOREVER);
    holder = inspect_lock(client, "long")->holders[0];
    assert_int_equal(holder->owner_size, 1024);
    assert_in_range(holder->left_ms, 1, 600000);
    assert_int_equal(inspect_lock(client, "similar")->kind, NXL_KIND_FOREIGN);
    assert_int_equal(inspect_lock(client, "list")->kind, NXL_KIND_FOREIGN);

    server_execute(server, "HSET job " REDISSON_OWNER_ID " 1");
    client = client_open(server_get_url(server, "format=redisson"));
    assert_string_equal(inspect_lock(client, "job")->holders[0]->owner, REDISSON_OWNER_ID);
}

static void test_inspection_works_at_maxmemory_with_read_only_user()
{
    test_server *server = server_start();
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", OPTIONS(.shared = true));
    server_execute(server, "ACL SETUSER viewer on >pw ~* +@all -@write");
    server_execute(server, "CONFIG SET maxmemory 1");
    nxl_client *client = client_open(
        append_url_query(format_string("redis://viewer:pw@127.0.0.1:%d", server->port), ""));
    assert_int_equal(inspect_lock(client, "job")->holder_count, 1);
    assert_string_equal(list_lock_names(client, nullptr), "job ");
    assert_status(nxl_break(client, "job", nullptr, nullptr), NXL_DENIED);
    assert_ok(nxl_release(lock));
}

static void test_failed_inspect_sets_state_to_null()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    const nxl_state *state = inspect_lock(client, "job");
    assert_status(nxl_inspect(client, repeat_char('x', NXL_NAME_MAX + 1), &state), NXL_INVALID);
    assert_null(state);
    assert_status(nxl_inspect(nullptr, "job", &state), NXL_INVALID);
    assert_status(nxl_inspect(client, "job", nullptr), NXL_INVALID);
    server_kill(server);
    assert_status(nxl_inspect(client, "job", &state), NXL_UNAVAILABLE);
    assert_null(state);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_free_lock_reports_key_server_and_database),
        TEST(test_holder_and_waiters_are_reported_in_queue_order),
        TEST(test_shared_and_semaphore_holders_are_sorted_oldest_first),
        TEST(test_once_is_reported_as_in_progress_then_done),
        TEST(test_unrecognized_value_is_reported_as_foreign),
        TEST(test_inspection_works_at_maxmemory_with_read_only_user),
        TEST(test_failed_inspect_sets_state_to_null),
    };
    return run_all_tests(tests);
}
