/* A thread slot is the state of one contender: a thread, or one concurrent asynchronous request.
 * It logs every iteration (acquire, hold, release). */
#ifndef BENCH_THREAD_SLOT_H
#define BENCH_THREAD_SLOT_H

#include "job.h"

#include <stddef.h>

/* One record of the log file. */
struct iteration {
    int64_t requested_ns;
    int64_t acquired_ns; /* or the time at which the acquire timed out */
    int64_t released_ns; /* read just before the release; 0 if the acquire timed out */
    int64_t slot_index;
    int64_t shared;
};
static_assert(sizeof(struct iteration) == 5 * sizeof(int64_t),
              "the driver reads five 64-bit fields");

struct thread_slot {
    const struct job *job;
    const struct lock_adapter *adapter;
    char **names;           /* job->names_per_lock entries */
    int64_t *name_sequence; /* or nullptr */
    size_t name_sequence_length;
    void *client; /* the adapter's connection */
    void *handle; /* the adapter's lock handle or token */
    struct iteration iteration;
    struct iteration *log;
    size_t iteration_count, log_capacity;
};

/* A lock implementation under test. `open` and `close` receive all of the job's slots. */
struct lock_adapter {
    const char *name;
    void (*open)(struct thread_slot *slots);
    void (*close)(struct thread_slot *slots);
    /* Returns false if job->deadline_ns passed first. */
    bool (*acquire)(struct thread_slot *slot);
    void (*release)(struct thread_slot *slot);
    /* Optional. Runs all slots on the calling thread, with slot_begin_iteration() before each
     * acquire and slot_finish_acquire() after it. */
    void (*run_async)(struct thread_slot *slots);
};

extern const struct lock_adapter lock_nxlock, lock_nxlock_nowait, lock_nxlock_per_thread;
extern const struct lock_adapter lock_nxlock_retained; /* only in versions with retain_ms */
extern const struct lock_adapter lock_nxlock_cpp;      /* only in bench_worker_cpp */
extern const struct lock_adapter lock_hiredis, lock_delex, lock_textbook, lock_ping;

/* Lookups of an existing entry: a cached value, or a once operation's done marker. */
extern const struct lock_adapter lock_nxlock_hit, lock_nxlock_duplicate, lock_get, lock_set_nx;
constexpr int CACHED_VALUE_SIZE = 100;
constexpr int ENTRY_TTL_MS = 60000;

/* The `release` of adapters that hold no lock. */
void slot_release_nothing(struct thread_slot *slot);

/* Starts an iteration. Returns false if job->deadline_ns has passed. */
bool slot_begin_iteration(struct thread_slot *slot);

/* Logs the iteration, after holding for job->hold_us if `granted`. Returns `granted`. */
bool slot_finish_acquire(struct thread_slot *slot, bool granted);

#endif
