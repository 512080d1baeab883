/* The job->held_count locks that a client holds for a whole run. */
#ifndef BENCH_HELD_LOCKS_H
#define BENCH_HELD_LOCKS_H

#include "job.h"

#include <nxlock.h>

/* Returns an array of handles for release_held_locks(). No other callback may be pending. */
[[nodiscard]] nxl_lock **acquire_held_locks(nxl_client *client, const struct job *job);

/* Frees `locks`, and returns the number of releases that did not return NXL_OK. */
int64_t release_held_locks(nxl_client *client, const struct job *job, nxl_lock **locks);

#endif
