/* The workloads. Each sets up, calls `await_start`, runs, and prints "done" with its metrics. */
#ifndef BENCH_WORKLOADS_H
#define BENCH_WORKLOADS_H

#include "job.h"

/* Blocks until the run starts, and sets job->deadline_ns. */
typedef void (*await_start_fn)(struct job *job);

/* Acquires and releases in a loop: one thread per slot (mode "threads"), or all slots on one
 * thread (mode "async"). */
void run_lock_loop(struct job *job, await_start_fn await_start);

/* One nxlock client holds job->held_count locks, or has job->waiter_count waiters, and is
 * otherwise idle. */
void run_idle(struct job *job, await_start_fn await_start);

/* At job->deadline_ns every thread reads the same missing cache entry. The loader takes
 * job->hold_us. */
void run_refill(struct job *job, await_start_fn await_start);

/* job->waiter_count acquires wait for one name. With job->expect_timeouts they all time out;
 * otherwise the name is released once they are queued, and each releases its grant. */
void run_waiters(struct job *job, await_start_fn await_start);

/* Each slot reads a cached value of job->value_size bytes, and stores it on a miss, at least once
 * and until job->deadline_ns. The same client holds job->held_count locks. */
void run_value_reads(struct job *job, await_start_fn await_start);

/* At job->deadline_ns a leader releases its lock to a successor, which holds it for job->hold_us.
 */
void run_leader_change(struct job *job, await_start_fn await_start);

/* job->concurrency watches wait for that successor. They share a client, or with the lock
 * "nxlock-per-thread" have one each. */
void run_observers(struct job *job, await_start_fn await_start);

#endif
