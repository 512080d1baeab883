/* Worker processes that hold, or repeatedly acquire, the lock "job" under one exclusion checker. */
#ifndef TEST_WORKER_GROUP_H
#define TEST_WORKER_GROUP_H

#include "support/support.h"

typedef struct worker_group {
    char url[200];
    atomic_bool should_stop;
    exclusion_checker checker;
} worker_group;

typedef struct lock_worker {
    test_process *process;      /* valid only in the test process */
    atomic_int hold_count;      /* holds so far */
    atomic_long entry_number;   /* for a holder: its position in the order of entry */
    atomic_bool should_release; /* for a holder: set it to release the lock */

    ptrdiff_t group_offset;
    nxl_options options;
    char label[NXL_LABEL_MAX + 1]; /* a copy: pointers are invalid in the worker */
    int thread_count, hold_us;
} lock_worker;

worker_group *worker_group_create(const char *url);

/* Starts a holder: a worker that acquires the lock once and holds it until should_release is
 * set. */
lock_worker *worker_group_spawn_holder(worker_group *group, const nxl_options *options);

/* Like worker_group_spawn_holder(), but return once the worker holds the lock, or once the wait
 * queue has `expected_waiter_count` entries. */
lock_worker *worker_group_start_holder(worker_group *group, const nxl_options *options);
lock_worker *worker_group_enqueue_waiter(worker_group *group, const nxl_options *options,
                                         test_server *server, int expected_waiter_count);

/* Sets should_release and joins the worker. */
void worker_release_and_join(lock_worker *holder);

/* Starts a contender: a worker that acquires and releases the lock in a loop on `thread_count`
 * threads of one client, until the group's should_stop is set. */
lock_worker *worker_group_start_contender(worker_group *group, const nxl_options *options,
                                          int thread_count, int hold_us);

/* Waits until each contender has completed `hold_count` more holds, then stops and joins them. */
void worker_group_run(worker_group *group, lock_worker **contenders, size_t count, int hold_count);

#endif
