/* Multi-lock: several names acquired as one lock. */
#include "async_call.h"
#include "lock_kinds.h"

#include <stdio.h>

static const char *const NAMES[] = {"c", "a", "b"};
constexpr int NAME_COUNT = COUNT_OF(NAMES);
constexpr int ITERATION_COUNT = 60;

static nxl_status acquire_all_names(nxl_client *client, int64_t wait_ms, const nxl_options *options,
                                    nxl_lock **lock)
{
    return nxl_acquire_all(client, NAMES, NAME_COUNT, wait_ms, options, lock);
}

static void test_each_name_is_held_with_own_fence()
{
    test_server *server = server_start();
    nxl_lock *lock;
    assert_ok(acquire_all_names(client_open_default(server), 0, OPTIONS(.lease_ms = 1000), &lock));
    assert_remains_true(1200, nxl_is_held(lock));
    for (int i = 0; i < NAME_COUNT; i++)
        assert_int_equal(nxl_fence_of(lock, NAMES[i]),
                         nxl_ticket_fence(server_query_string(server, "GET lock:%s", NAMES[i])));
    assert_int_equal(nxl_fence(lock), nxl_fence_of(lock, NAMES[0]));
    assert_int_equal(nxl_fence_of(lock, "d"), 0);
    assert_ok(nxl_release(lock));
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_acquire_is_all_or_nothing(lock_kind kind)
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_client *other_client = client_open_default(server);
    kind.contender.lease_ms = 600000;
    for (int i = 0; i < 2 * NAME_COUNT; i++) {
        const char *name = NAMES[i / 2];
        nxl_lock *blocking_lock = acquire_lock(other_client, name, &kind.holder);
        nxl_lock *lock;
        assert_fails(acquire_all_names(client, i % 2 ? 50 : 0, &kind.contender, &lock), NXL_BUSY,
                     format_string("\"%s\"", name));
        assert_null(lock);
        assert_ok(nxl_release(blocking_lock));
        assert_no_leftover_keys(server);
    }
}

static void test_rollback_ignores_min_hold()
{
    test_server *server = server_start();
    server_execute(server, "SET lock:b theirs");
    nxl_lock *lock;
    assert_status(
        acquire_all_names(client_open_default(server), 0, OPTIONS(.min_hold_ms = 600000), &lock),
        NXL_BUSY);
    server_execute(server, "DEL lock:b");
    assert_no_leftover_keys(server);
}

static void test_duplicate_names_are_acquired_once()
{
    test_server *server = server_start();
    const char *names[] = {"a", "b", "a", "a"};
    nxl_lock *lock;
    assert_ok(
        nxl_acquire_all(client_open_default(server), names, COUNT_OF(names), 0, nullptr, &lock));
    assert_int_equal(server_count_leftover_keys(server), 2);
    assert_ok(nxl_release(lock));
}

static void test_name_count_limit_is_exact()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    const char *names[NXL_NAMES_MAX + 1];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        names[i] = format_string("job:%zu", i);
    nxl_lock *lock;
    assert_fails(nxl_acquire_all(client, names, NXL_NAMES_MAX + 1, 0, nullptr, &lock), NXL_INVALID,
                 "1024");
    assert_status(nxl_acquire_all(client, names, 0, 0, nullptr, &lock), NXL_INVALID);
    assert_status(nxl_acquire_all(client, (const char *[]){"a", ""}, 2, 0, nullptr, &lock),
                  NXL_INVALID);
    assert_int_equal(server_count_script_calls(server), 0);

    assert_ok(nxl_acquire_all(client, names, NXL_NAMES_MAX, 0, nullptr, &lock));
    assert_int_equal(server_count_leftover_keys(server), NXL_NAMES_MAX);
    assert_ok(nxl_release(lock));
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_loss_of_one_name_loses_whole_lock()
{
    test_server *server = server_start();
    nxl_options *options = OPTIONS(.lease_ms = 1500);
    loss_record *loss_report = record_losses(options);
    nxl_lock *lock;
    assert_ok(acquire_all_names(client_open_default(server), 0, options, &lock));

    server_execute(server, "DEL lock:a lock:b");
    wait_until(loss_report->call_count > 0);
    assert_remains_true(200, loss_report->call_count == 1 && !nxl_is_held(lock));
    assert_int_equal(loss_report->loss, NXL_LOSS_GONE);
    assert_status(nxl_release(lock), NXL_LOST);
    assert_no_leftover_keys(server);
}

/* Starts an acquire of NAMES and blocks it on "c" and "b" alternately, until it stops rolling back
 * and holds "a" while it waits. Returns the last blocking lock. */
static nxl_lock *start_acquire_blocked_holding_a(test_server *server, nxl_client *client,
                                                 int64_t lease_ms, async_call *call)
{
    nxl_client *contender = client_open_default(server);
    nxl_lock *blocking_lock = acquire_lock(contender, "c", nullptr);
    assert_ok(nxl_acquire_all_async(client, NAMES, NAME_COUNT, NXL_FOREVER,
                                    OPTIONS(.lease_ms = lease_ms), record_acquire_result, call,
                                    &call->request));
    for (int rollback_count = 0;; rollback_count++) {
        wait_until(server_count_waiters(server, rollback_count % 2 ? "b" : "c") == 1);
        if (server_query_integer(server, "EXISTS lock:a")) {
            assert_int_equal(rollback_count, 4);
            return blocking_lock;
        }
        nxl_lock *next_lock = acquire_lock(contender, rollback_count % 2 ? "c" : "b", nullptr);
        assert_ok(nxl_release(blocking_lock));
        blocking_lock = next_lock;
        assert_true(rollback_count < 4);
    }
}

static void test_name_lost_during_wait_is_reacquired()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    async_call *call = async_call_create();
    nxl_lock *blocking_lock = start_acquire_blocked_holding_a(server, client, 1500, call);
    server_execute(server, "DEL lock:a");
    wait_until(get_counters(client).lost == 1);

    assert_ok(nxl_release(blocking_lock));
    nxl_lock *lock = async_call_await_lock(client, call);
    assert_int_equal(server_query_integer(server, "EXISTS lock:a lock:b lock:c"), 3);
    assert_ok(nxl_release(lock));
}

static void test_cancel_releases_acquired_names()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    async_call *call = async_call_create();
    nxl_lock *blocking_lock = start_acquire_blocked_holding_a(server, client, 600000, call);

    nxl_cancel(call->request);
    assert_status(async_call_await_status(client, call), NXL_CANCELLED);
    assert_ok(nxl_release(blocking_lock));
    assert_no_leftover_keys(server);
}

static void test_lost_reply_is_retried_and_partitioned_holder_detects_loss(lock_kind kind)
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    assert_ok(try_acquire_and_release(client, "warm-up", nullptr));
    kind.holder.lease_ms = 1000;
    nxl_lock *lock;
    proxy_drop_next_reply(proxy);
    assert_ok(acquire_all_names(client, 0, &kind.holder, &lock));
    assert_int_equal(proxy_get_counters(proxy).dropped_reply_count, 1);

    proxy_refuse_connections(proxy);
    nxl_lock *successor = acquire_lock(client_open_default(server), "b", &kind.contender);
    assert_false(nxl_is_held(lock));
    assert_status(nxl_release(lock), NXL_LOST);
    assert_ok(nxl_release(successor));
    assert_no_leftover_keys(server);
}

typedef struct deadlock_fixture {
    char url[200];
    atomic_int started_count;
    exclusion_checker checkers[NAME_COUNT];
} deadlock_fixture;

/* Dining philosophers: each worker acquires two cyclically adjacent names, and odd workers list
 * them in reverse order. */
static void run_pair_contender(void *argument)
{
    deadlock_fixture *fixture = argument;
    nxl_client *client = client_open(fixture->url);
    int worker_index = fixture->started_count++;
    int name_indexes[] = {(worker_index + worker_index % 2) % NAME_COUNT,
                          (worker_index + 1 - worker_index % 2) % NAME_COUNT};
    const char *names[] = {NAMES[name_indexes[0]], NAMES[name_indexes[1]]};
    exclusion_checker *checkers[] = {&fixture->checkers[name_indexes[0]],
                                     &fixture->checkers[name_indexes[1]]};
    thread_slot *slots[] = {checker_allocate_slot(checkers[0]), checker_allocate_slot(checkers[1])};
    wait_until(fixture->started_count == 2 * NAME_COUNT);

    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++) {
        nxl_lock *lock;
        assert_ok(nxl_acquire_all(client, names, 2, TEST_TIMEOUT_MS, nullptr, &lock));
        for (int i = 0; i < 2; i++)
            checker_enter(checkers[i], slots[i], lock, nxl_fence_of(lock, names[i]), nullptr);
        sleep_ms(iteration % 2);
        for (int i = 0; i < 2; i++)
            checker_leave(slots[i]);
        assert_ok(nxl_release(lock));
    }
}

static void test_opposite_name_orders_do_not_deadlock()
{
    test_server *server = server_start();
    deadlock_fixture *fixture = allocate_shared(sizeof *fixture);
    snprintf(fixture->url, sizeof fixture->url, "%s", server_get_url(server, ""));
    test_process *workers[2 * NAME_COUNT];
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        workers[i] = worker_start(run_pair_contender, fixture);
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        worker_join(workers[i]);
    assert_no_leftover_keys(server);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_each_name_is_held_with_own_fence),
        TEST_EACH_KIND(test_acquire_is_all_or_nothing),
        TEST(test_rollback_ignores_min_hold),
        TEST(test_duplicate_names_are_acquired_once),
        TEST(test_name_count_limit_is_exact),
        TEST(test_loss_of_one_name_loses_whole_lock),
        TEST(test_name_lost_during_wait_is_reacquired),
        TEST(test_cancel_releases_acquired_names),
        TEST_EACH_KIND(test_lost_reply_is_retried_and_partitioned_holder_detects_loss),
        TEST(test_opposite_name_orders_do_not_deadlock),
    };
    return run_all_tests(tests);
}
