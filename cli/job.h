/* One run of a command under an acquired lock: supervises it, records it in the history, and ends
 * the hold.
 *
 *     job_set_lock_options(args, client, command);
 *     ... acquire the lock with &args->lock ...
 *     job_context job = {.client = client, .command = {...}};
 *     job_run_command(&job);
 *     return job_finish(&job, JOB_ENDING_RELEASE); */
#ifndef NXLOCK_CLI_JOB_H
#define NXLOCK_CLI_JOB_H

#include "supervisor/supervisor.h"

/* Set `client` and `command`, and zero the other fields. */
typedef struct job_context {
    nxl_client *client;
    supervised_command command;
    supervisor_result result;       /* The caller may replace exit_status before job_finish(). */
    nxl_recorder *recorder;         /* null unless the run is recorded */
    uint64_t fences[NXL_NAMES_MAX]; /* of each name; they outlive the lock */
} job_context;

typedef enum job_ending : unsigned char {
    JOB_ENDING_RELEASE,
    JOB_ENDING_COMMIT, /* marks a `once` done */
} job_ending;

/* Sets the options of args->lock that the job needs. */
void job_set_lock_options(command_line *args, const nxl_client *client, char **command);

/* Sets job->result. */
void job_run_command(job_context *job);

/* Records the outcome, ends the hold and frees the lock. If the server is unavailable, retries for
 * a bounded time. Returns nxlock's exit status. */
[[nodiscard]] int job_finish(job_context *job, job_ending ending);

/* Like job_finish() for a command that has succeeded, but ends the hold with nxl_cached_put(). */
[[nodiscard]] int job_finish_with_value(job_context *job, const void *data, size_t size,
                                        int64_t ttl_ms, const nxl_cached_options *options);

#endif
