/* One long wait, in a separate program so that it runs in parallel with the other tests. */
#include "support/support.h"

#include <time.h>

constexpr int WAITER_COUNT = 20;
constexpr int QUEUE_ENTRY_TTL_S = 3;
constexpr int WAIT_S = 10 * QUEUE_ENTRY_TTL_S;

static void test_long_wait_preserves_order_with_bounded_cpu_and_requests()
{
    test_server *server = server_start();
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", nullptr);
    test_waiter *waiters[WAITER_COUNT];
    for (int i = 0; i < WAITER_COUNT; i++) {
        int64_t wait_ms = i % 2 ? NXL_FOREVER : 600000;
        waiters[i] =
            waiter_start(client_open_default(server), "job", wait_ms, OPTIONS(.lease_ms = 2000));
        wait_until(server_count_subscribed_waiters(server, "job") == i + 1);
    }

    long long initial_call_count = server_count_script_calls(server);
    clock_t initial_cpu_time = clock();
    sleep_ms(WAIT_S * 1000);
    assert_in_range(clock() - initial_cpu_time, 0, WAIT_S * CLOCKS_PER_SEC / 20);
    assert_in_range(server_count_script_calls(server) - initial_call_count, 0,
                    WAITER_COUNT * WAIT_S * 5 / 4);

    for (int i = 0; i < WAITER_COUNT; i++) {
        assert_false(waiters[i]->done);
        assert_ok(nxl_release(lock));
        lock = waiter_await_lock(waiters[i]);
    }
    assert_ok(nxl_release(lock));
    assert_no_leftover_keys(server);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_long_wait_preserves_order_with_bounded_cpu_and_requests),
    };
    return run_all_tests(tests);
}
