#include "support/contention_workload.h"

#include "support/support.h"

#include <stdio.h>

constexpr int WORKER_COUNT = 3;
constexpr int HOLD_MS = 3;
constexpr int MAX_OUTAGE_MS = 60000;

struct contention_workload {
    char url[512];
    char name[64];
    int64_t lease_ms;
    exclusion_checker checker;
    atomic_int started_count;
    atomic_long hold_counts[WORKER_COUNT];
    _Atomic int64_t last_grant_ms, max_gap_ms;
    atomic_bool should_stop;
    test_process *workers[WORKER_COUNT]; /* valid only in the test process */
};

static void record_grant(contention_workload *workload)
{
    int64_t now = now_ms();
    int64_t previous_ms = atomic_exchange(&workload->last_grant_ms, now);
    if (previous_ms && now - previous_ms > workload->max_gap_ms)
        workload->max_gap_ms = now - previous_ms;
}

static void run_contender(void *shared)
{
    contention_workload *workload = shared;
    atomic_long *hold_count = &workload->hold_counts[workload->started_count++];
    thread_slot *slot = checker_allocate_slot(&workload->checker);
    nxl_client *client = client_open(workload->url);
    while (!workload->should_stop) {
        nxl_lock *lock = nullptr;
        assert_ok(nxl_acquire(client, workload->name, MAX_OUTAGE_MS,
                              OPTIONS(.lease_ms = workload->lease_ms), &lock));
        checker_enter(&workload->checker, slot, lock, nxl_fence(lock), nullptr);
        record_grant(workload);
        sleep_ms(HOLD_MS);
        checker_leave(slot);
        nxl_release(lock);
        ++*hold_count;
    }
}

contention_workload *contention_workload_start(const char *url, const char *name, int64_t lease_ms)
{
    contention_workload *workload = allocate_shared(sizeof *workload);
    (void)snprintf(workload->url, sizeof workload->url, "%s", url);
    (void)snprintf(workload->name, sizeof workload->name, "%s", name);
    workload->lease_ms = lease_ms;
    for (int i = 0; i < WORKER_COUNT; i++)
        workload->workers[i] = worker_start(run_contender, workload);
    contention_workload_wait_for_progress(workload);
    return workload;
}

void contention_workload_wait_for_progress(contention_workload *workload)
{
    for (int i = 0; i < WORKER_COUNT; i++) {
        long initial_count = workload->hold_counts[i];
        wait_until_within(MAX_OUTAGE_MS, workload->hold_counts[i] > initial_count + 1 ||
                                             workload->checker.violation_count);
    }
    assert_int_equal(workload->checker.violation_count, 0);
}

void contention_workload_finish(contention_workload *workload)
{
    contention_workload_wait_for_progress(workload);
    workload->should_stop = true;
    for (int i = 0; i < WORKER_COUNT; i++)
        worker_join(workload->workers[i]);
    print_message("longest interval without a grant: %lld ms\n", (long long)workload->max_gap_ms);
}
