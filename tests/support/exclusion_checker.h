/* Checks mutual exclusion, the permit limit and fence order among the holders of one lock, across
 * threads and processes. The holder that detects a violation fails the test. Holders may be killed
 * or suspended at any point. */
#ifndef TEST_EXCLUSION_CHECKER_H
#define TEST_EXCLUSION_CHECKER_H

#include "support/harness.h"

#include <nxlock.h>

constexpr int MAX_THREAD_SLOTS = 256;

typedef struct thread_slot {
    atomic_long entry_number; /* 0 while the thread is outside the critical section */
    atomic_bool exclusive;
    _Atomic int64_t valid_until_us;
} thread_slot;

/* Zero-initialize it, with allocate_shared() if workers use it. */
typedef struct exclusion_checker {
    atomic_long entry_count;
    atomic_int max_holder_count;
    atomic_int violation_count; /* for tests that kill workers instead of joining them */
    atomic_int slot_count;
    _Atomic uint64_t highest_fence, highest_exclusive_fence;
    thread_slot slots[MAX_THREAD_SLOTS];
} exclusion_checker;

/* Each thread that acquires the lock needs its own slot. */
thread_slot *checker_allocate_slot(exclusion_checker *checker);

/* Call immediately after the acquire, with its `options` (may be null). Checks that no conflicting
 * holder is in the critical section, and that `fence` exceeds the fences of earlier conflicting
 * holds. */
void checker_enter(exclusion_checker *checker, thread_slot *slot, const nxl_lock *lock,
                   uint64_t fence, const nxl_options *options);

/* Call immediately before the release. */
void checker_leave(thread_slot *slot);

/* Acquires `name`, holds it for `hold_us` between checker_enter() and checker_leave(), and releases
 * it. */
void checker_hold_lock(exclusion_checker *checker, thread_slot *slot, nxl_client *client,
                       const char *name, const nxl_options *options, int hold_us);

#endif
