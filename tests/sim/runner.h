/* Runs a range of seeds in one or more processes, and reports the schedules that fail. */
#ifndef SIM_RUNNER_H
#define SIM_RUNNER_H

#include "schedule.h"

constexpr size_t MAX_JOBS = 1024;

typedef struct runner_options {
    schedule_options schedule;
    uint64_t first_seed;
    uint64_t seed_count;
    size_t job_count; /* With 1, the schedules run in the calling process. */
    bool keep_going;
} runner_options;

/* Prints each failure and then a summary. Returns false if a schedule failed or crashed. */
[[nodiscard]] bool run_schedules(const runner_options *options);

#endif
