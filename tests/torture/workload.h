/* One iteration acquires a lock through a randomly chosen API, holds it, and releases it. */
#ifndef TORTURE_WORKLOAD_H
#define TORTURE_WORKLOAD_H

#include <nxlock.h>
#include <stdatomic.h>

typedef struct worker_thread {
    nxl_client *client;
    nxl_client *counter_client; /* a server without faults, which stores the fenced counters */
    bool is_quorum;
    bool is_slow;  /* Holds and waits for seconds, so that faults occur during both. */
    bool is_async; /* The only thread that makes asynchronous calls. */
    unsigned seed;
    const atomic_bool *stop_requested;
} worker_thread;

/* Runs one iteration. Terminates the process on a status that no fault explains. */
void run_iteration(worker_thread *thread);

#endif
