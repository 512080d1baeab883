#include "job.h"

#include "clock.h"
#include "output/report.h"
#include "output/text.h"
#include "signals.h"
#include "supervisor/lease_monitor.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* How long to retry the release or commit, and the history entry, after the command has exited. */
static constexpr int64_t EXIT_RETRY_TIMEOUT_MS = 20'000;
static constexpr int64_t HISTORY_RETRY_INTERVAL_MS = 100;

/* After a loss the library does not report whether the release has failed. One that takes longer
 * than this is reported as being retried. */
static constexpr int64_t RELEASE_CHECK_TIMEOUT_MS = 500;

/* Returns the base name of `path`. If that is not a file it may be a whole command line that was
 * quoted by mistake, whose arguments must not be stored. */
static const char *get_program_name(const char *path)
{
    static char name[NXL_PROGRAM_MAX + 1];
    size_t length = access(path, F_OK) == 0 ? strlen(path) : strcspn(path, " \t\n=");
    const char *slash = memrchr(path, '/', length);
    const char *start = slash ? slash + 1 : path;
    (void)snprintf(name, sizeof name, "%.*s", (int)(path + length - start), start);
    return name;
}

void job_set_lock_options(command_line *args, const nxl_client *client, char **command)
{
    args->lock.program = get_program_name(command[0]);
    lease_monitor_set_lock_options(args, client);
}

/* ---- History ---- */

static void report_history_failure()
{
    report_message("cannot record the run in the history: %s", nxl_last_error());
}

static void record_start(job_context *job)
{
    const command_line *args = job->command.args;
    if (is_name_inherited(&job->command, 0)) {
        report_message("the run is not recorded in the history: it uses the hold of an outer run");
        return;
    }
    nxl_recorder_options options = NXL_RECORDER_OPTIONS_INIT;
    options.program = args->lock.program;
    options.retention_ms = args->history_retention_ms;
    if (nxl_recorder_create(job->command.lock, &options, &job->recorder) != NXL_OK ||
        nxl_recorder_write(job->recorder, NXL_OUTCOME_RUNNING, NXL_NO_EXIT_STATUS) != NXL_OK)
        report_history_failure();
}

static nxl_status record_result(const job_context *job)
{
    if (!job->recorder)
        return NXL_OK;
    if (job->result.lock_lost)
        return nxl_recorder_write(job->recorder, NXL_OUTCOME_LOST, NXL_NO_EXIT_STATUS);
    int exit_status = job->result.exit_status;
    return nxl_recorder_write(
        job->recorder, exit_status ? NXL_OUTCOME_FAILED : NXL_OUTCOME_SUCCEEDED, exit_status);
}

/* Unless `status` is NXL_OK, writes the result again, and retries until `deadline_ms`. */
static void finish_recording(job_context *job, nxl_status status, int64_t deadline_ms)
{
    if (status != NXL_OK)
        status = record_result(job);
    while (status == NXL_UNAVAILABLE && clock_get_time_ms() < deadline_ms &&
           signals_sleep(HISTORY_RETRY_INTERVAL_MS))
        status = record_result(job);
    if (status != NXL_OK)
        report_history_failure();
    nxl_recorder_destroy(job->recorder);
}

/* `fence` is that of the hold on `name`. */
static void report_revocation_reason(nxl_client *client, const char *name, uint64_t fence)
{
    const nxl_history *history = nullptr;
    if (nxl_history_get(client, name, &history) != NXL_OK)
        return;
    for (const nxl_run_info *const *run = history->runs; *run; run++) {
        escaped_text reason;
        if ((*run)->fence == fence && *(*run)->reason) {
            report_message("\"%s\" was revoked: %s", sanitize_argument(name).text,
                           text_escape(&reason, (*run)->reason));
            break;
        }
    }
    nxl_history_free(history);
}

/* ---- The job ---- */

void job_run_command(job_context *job)
{
    const supervised_command *command = &job->command;
    for (size_t i = 0; i < command->name_count; i++)
        job->fences[i] = get_name_fence(command, i);
    if (command->args->history_retention_ms)
        record_start(job);
    job->result = supervisor_run_command(&job->command);
}

static void report_revocation_reasons(const job_context *job)
{
    for (size_t i = 0; i < job->command.name_count; i++)
        report_revocation_reason(job->client, job->command.names[i], job->fences[i]);
}

/* The server has rejected the release: the hold ended before nxlock could notice. */
static void handle_late_loss(job_context *job)
{
    job->result = (supervisor_result){.exit_status = report_status(NXL_LOST), .lock_lost = true};
    report_revocation_reasons(job);
}

/* Waits while the library retries. Returns true if the server has confirmed the request. */
static bool await_release(const job_context *job, job_ending ending)
{
    const char *request = ending == JOB_ENDING_COMMIT ? "commit" : "release";
    report_message("retrying the %s for up to %d s: %s", request,
                   (int)(EXIT_RETRY_TIMEOUT_MS / 1000), nxl_last_error());
    if (nxl_client_await_releases(job->client, EXIT_RETRY_TIMEOUT_MS) != NXL_OK)
        return false;
    report_message("the %s is confirmed", request);
    return true;
}

int job_finish(job_context *job, job_ending ending)
{
    /* Written while the lock is held, so that the run never appears as lost in between. */
    nxl_status history_status = record_result(job);
    nxl_lock *lock = job->command.lock;
    nxl_loss loss = lock ? nxl_lock_loss(lock) : NXL_LOSS_NONE;
    int64_t deadline_ms = clock_get_time_ms() + EXIT_RETRY_TIMEOUT_MS;
    nxl_status status = ending == JOB_ENDING_COMMIT ? nxl_once_commit(lock) : nxl_release(lock);

    bool is_reachable = true;
    if (job->result.lock_lost) {
        is_reachable = loss == NXL_LOSS_BROKEN || loss == NXL_LOSS_GONE;
        if (is_reachable)
            report_revocation_reasons(job);
        else if (job->result.may_remain_locked &&
                 nxl_client_await_releases(job->client, RELEASE_CHECK_TIMEOUT_MS) != NXL_OK)
            is_reachable = await_release(job, ending);
    } else if (status == NXL_LOST && loss != NXL_LOSS_UNCONFIRMED) {
        handle_late_loss(job);
        history_status = NXL_LOST;
    } else if (status != NXL_OK) {
        /* The command ran under the lock. Keep its status, so that the caller does not retry it. */
        is_reachable = status != NXL_DENIED && await_release(job, ending);
        if (!is_reachable)
            report_message("%s: %s",
                           ending == JOB_ENDING_COMMIT
                               ? "the command succeeded, but may not be marked done"
                               : "the lock is left to expire",
                           nxl_last_error());
    }
    /* A server that has just confirmed a plain release rejects the entry for another reason. */
    finish_recording(job, history_status, is_reachable && status != NXL_OK ? deadline_ms : 0);
    return job->result.exit_status;
}

int job_finish_with_value(job_context *job, const void *data, size_t size, int64_t ttl_ms,
                          const nxl_cached_options *options)
{
    nxl_status history_status = record_result(job);
    nxl_status status = nxl_cached_put(job->command.lock, data, size, ttl_ms, options);
    if (status == NXL_LOST)
        handle_late_loss(job);
    else
        job->result.exit_status = report_status(status);
    finish_recording(job, status == NXL_OK ? history_status : status, 0);
    return job->result.exit_status;
}
