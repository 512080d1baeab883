#include "session.h"

#include "clock.h"
#include "notify.h"
#include "output/report.h"
#include "signals.h"

#include <stdlib.h>
#include <unistd.h>

static constexpr int64_t MIN_BACKOFF_MS = 50;
static constexpr int64_t MAX_BACKOFF_MS = 1000;

static void print_log_line(nxl_log_level level, const char *line, void *user_data)
{
    const command_line *args = user_data;
    if (level == NXL_LOG_NOTICE || args->verbose)
        report_message("%s", line);
}

nxl_status session_try_open(command_line *args, session_kind kind, nxl_client **client)
{
    nxl_client_options options = NXL_CLIENT_OPTIONS_INIT;
    options.on_log = print_log_line;
    options.user_data = args;
    options.skip_restart_pause = kind == SESSION_NON_LOCKING;

    /* No cleanup is needed before the client is open, so signals are not deferred yet. */
    signals_install_pid1_handlers();
    nxl_status status = nxl_client_open_with(options_get_url(args), &options, client);
    if (status == NXL_OK && kind == SESSION_LOCKING)
        signals_defer_termination(*client);
    return status;
}

static bool should_report_progress(const command_line *args)
{
    return args->verbose || isatty(STDERR_FILENO);
}

static void report_wait(const command_line *args, nxl_status status)
{
    static bool has_reported_outage; /* retries would repeat the line */
    if (should_report_progress(args) && (status != NXL_UNAVAILABLE || !has_reported_outage))
        report_message("waiting: %s", nxl_last_error());
    has_reported_outage = status == NXL_UNAVAILABLE;
    notify_report_standby(nxl_last_error());
}

bool session_wait_before_retry(command_line *args, int64_t attempt_start_ms)
{
    static int64_t backoff_ms;
    int64_t remaining_ms = args->connect_timeout_ms - (clock_get_time_ms() - attempt_start_ms);
    if (remaining_ms <= 0)
        return false;
    if (!backoff_ms)
        report_wait(args, NXL_UNAVAILABLE);
    backoff_ms = min_ms(max_ms(2 * backoff_ms, MIN_BACKOFF_MS), MAX_BACKOFF_MS);
    /* The jitter separates hosts that cron has started at the same time. */
    int64_t jitter_ms = (getpid() + attempt_start_ms) % (backoff_ms / 2);
    if (!signals_sleep(min_ms(backoff_ms - jitter_ms, remaining_ms)))
        return false;
    int64_t elapsed_ms = clock_get_time_ms() - attempt_start_ms;
    args->connect_timeout_ms -= elapsed_ms;
    if (args->wait_ms != NXL_FOREVER)
        args->wait_ms = max_ms(args->wait_ms - elapsed_ms, 1);
    return true;
}

nxl_client *session_open(command_line *args, session_kind kind)
{
    if (args->subcommand->option_groups & OPTION_GROUP_COMMAND)
        notify_start();
    for (;;) {
        int64_t start_ms = clock_get_time_ms();
        nxl_client *client = nullptr;
        nxl_status status = session_try_open(args, kind, &client);
        if (status == NXL_OK)
            return client;
        if (status != NXL_UNAVAILABLE || !session_wait_before_retry(args, start_ms)) {
            notify_stop();
            exit(report_status(status));
        }
    }
}

static nxl_status acquire_and_report_wait(const command_line *args, nxl_client *client,
                                          const char *name, session_acquire_fn try_acquire,
                                          void *context)
{
    if (args->wait_ms == 0 || !(should_report_progress(args) || notify_is_enabled()))
        return try_acquire(context, args->wait_ms);

    int64_t start_ms = clock_get_time_ms();
    nxl_status status = try_acquire(context, 0);
    if (status != NXL_BUSY && status != NXL_UNAVAILABLE)
        return status;
    int64_t remaining_ms = args->wait_ms;
    if (remaining_ms != NXL_FOREVER)
        remaining_ms -= clock_get_time_ms() - start_ms;
    if (remaining_ms <= 0)
        return status;
    report_wait(args, status);
    notify_start_holder_updates(client, name);
    status = try_acquire(context, remaining_ms);
    notify_stop_holder_updates();
    return status;
}

nxl_status session_acquire_lock(command_line *args, nxl_client *client, const char *name,
                                session_acquire_fn try_acquire, void *context)
{
    /* A cache read, or a write that the server refuses, fails without using up its timeout. */
    for (;;) {
        int64_t start_ms = clock_get_time_ms();
        nxl_status status = acquire_and_report_wait(args, client, name, try_acquire, context);
        if (status != NXL_UNAVAILABLE)
            return status;
        if (!session_wait_before_retry(args, start_ms))
            return signals_get_deferred() ? NXL_CANCELLED : status;
    }
}

int session_report_status(const command_line *args, nxl_status status)
{
    if (status != NXL_BUSY && status != NXL_DONE)
        return report_status(status);
    if (status == NXL_BUSY && args->wait_ms != 0 && args->wait_ms != NXL_FOREVER)
        report_message("timed out: %s", nxl_last_error());
    else if (should_report_progress(args))
        report_message("%s", nxl_last_error());
    return args->busy_exit_status;
}

int session_close(nxl_client *client, int exit_status)
{
    signals_detach_client();
    nxl_client_close(client);
    notify_stop();
    signals_restore_defaults();
    signals_raise_deferred();
    return exit_status;
}
