/* Random faults: holders and waiters are killed or suspended, and connections are closed. */
#include "worker_group.h"

#include <stdlib.h>

constexpr int WORKER_COUNT = 6;
constexpr int FAULT_COUNT = 24;
constexpr int LEASE_MS = 400;
constexpr int THREAD_COUNT = 2;
constexpr int HOLD_US = 2000;

typedef struct chaos_fixture {
    fault_proxy *proxy;
    worker_group *group;
    const nxl_options *options[2]; /* for even and odd worker indexes */
    lock_worker *workers[WORKER_COUNT];
} chaos_fixture;

static void start_worker(chaos_fixture *fixture, int index)
{
    fixture->workers[index] = worker_group_start_contender(
        fixture->group, fixture->options[index % 2], THREAD_COUNT, HOLD_US);
}

static void inject_fault(chaos_fixture *fixture, unsigned random_value)
{
    int index = (int)(random_value % WORKER_COUNT);
    test_process *target = fixture->workers[index]->process;
    assert_true(process_is_running(target));
    switch (random_value / WORKER_COUNT % 5) {
    case 0:
        proxy_close_connections(fixture->proxy);
        break;
    case 1:
        proxy_drop_next_reply(fixture->proxy);
        break;
    case 2:
        process_suspend(target);
        sleep_ms(random_value % (2 * LEASE_MS));
        process_resume(target);
        break;
    default:
        process_kill(target);
        start_worker(fixture, index);
    }
}

static void run_with_faults(const nxl_options *even_options, const nxl_options *odd_options)
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    chaos_fixture fixture = {proxy, worker_group_create(proxy_get_url(proxy, "")),
                             .options = {even_options, odd_options}};
    for (int index = 0; index < WORKER_COUNT; index++)
        start_worker(&fixture, index);

    unsigned seed = (unsigned)now_us();
    for (int fault_index = 0; fault_index < FAULT_COUNT; fault_index++) {
        long initial_entry_count = fixture.group->checker.entry_count;
        wait_until(fixture.group->checker.entry_count > initial_entry_count + 10);
        inject_fault(&fixture, (unsigned)rand_r(&seed));
    }
    worker_group_run(fixture.group, fixture.workers, WORKER_COUNT, 3);
    assert_no_leftover_keys(server);
}

static void test_exclusive_lock_guarantees_hold_under_faults()
{
    run_with_faults(OPTIONS(.lease_ms = LEASE_MS),
                    OPTIONS(.lease_ms = LEASE_MS, .strict_order = true));
}

static void test_shared_lock_guarantees_hold_under_faults()
{
    run_with_faults(OPTIONS(.lease_ms = LEASE_MS), OPTIONS(.lease_ms = LEASE_MS, .shared = true));
}

static void test_semaphore_guarantees_hold_under_faults()
{
    const nxl_options *options = OPTIONS(.lease_ms = LEASE_MS, .permits = 3);
    run_with_faults(options, options);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_exclusive_lock_guarantees_hold_under_faults),
        TEST(test_shared_lock_guarantees_hold_under_faults),
        TEST(test_semaphore_guarantees_hold_under_faults),
    };
    return run_all_tests(tests);
}
