/* The settings of one measurement. bench/README.md documents the keys. */
#ifndef BENCH_JOB_H
#define BENCH_JOB_H

#include <stdint.h>

/* The strings point into the parsed settings. */
struct job {
    const char *lock, *url, *mode, *name_prefix, *name_sequence_prefix, *log_path;
    int64_t concurrency, first_slot, name_count, names_per_lock, name_stride;
    int64_t shared, write_every, permits, weight;
    int64_t hold_us, think_us, poll_ms, lease_ms, wait_ms;
    int64_t expect_timeouts, value_size;
    int64_t held_count, waiter_count, cluster, seconds;
    int64_t deadline_ns; /* on CLOCK_MONOTONIC; set when the run starts */
};

/* Returns a job in which one thread acquires and releases one nxlock lock. */
struct job job_get_defaults();

/* Applies one `key=value` setting to `job`. Modifies `setting`, which must outlive `job`. */
void job_parse_setting(struct job *job, char *setting);

/* Returns name_prefix followed by `index % name_count`. The caller frees it. */
[[nodiscard]] char *job_format_name(const struct job *job, int64_t index);

/* Replaces the number in `name`, a result of job_format_name(), with `number`. */
void job_set_name_number(const struct job *job, char *name, int64_t number);

/* Returns the time until deadline_ns, rounded up, or 0 if it has passed. */
int64_t job_get_remaining_ms(const struct job *job);

#endif
