#include "clock.h"
#include "commands/commands.h"
#include "job.h"
#include "options.h"
#include "output/report.h"
#include "session.h"
#include "signals.h"
#include "supervisor/nesting.h"

enum { OPTION_FOR = FIRST_SUBCOMMAND_OPTION, OPTION_EVERY };

/* How long to retry if the server is unavailable at the start. With --every, it is at most a
 * quarter of the period, so that the command starts in the period that it was scheduled for. */
static constexpr int64_t DEFAULT_CONNECT_TIMEOUT_MS = 20'000;

/* With --every, the default lease is at most half the period, so that a crashed run does not block
 * the next one. */
static constexpr int64_t DEFAULT_LEASE_MS = 60'000;
static constexpr int64_t MIN_DEFAULT_LEASE_MS = 1000;

static constexpr int HISTORY_RETENTION_PERIODS = 3;

/* The library does not queue a `once`, so -w polls. */
static constexpr int64_t POLL_INTERVAL_MS = 100;

static const struct option options[] = {
    {"nonblock", no_argument, nullptr, 'n'},
    {"wait", required_argument, nullptr, 'w'},
    {"for", required_argument, nullptr, OPTION_FOR},
    {"every", required_argument, nullptr, OPTION_EVERY},
    {"conflict-exit-code", required_argument, nullptr, 'E'},
    {},
};

typedef struct once_request {
    const char *name;
    int64_t window_ms; /* --for, or 0 */
    int64_t period_ms; /* --every, or 0 */
    const nxl_options *options;
    nxl_client *client;
    nxl_lock *lock;
} once_request;

static nxl_status try_begin(once_request *request)
{
    return request->period_ms
               ? nxl_once_begin_tick(request->client, request->name, request->period_ms,
                                     request->options, &request->lock)
               : nxl_once_begin(request->client, request->name, request->window_ms,
                                request->options, &request->lock);
}

static nxl_status begin_after_running_instance(void *context, int64_t wait_ms)
{
    for (int64_t start_ms = clock_get_time_ms();;) {
        nxl_status status = try_begin(context);
        int64_t remaining_ms = wait_ms - (clock_get_time_ms() - start_ms);
        if (status != NXL_BUSY || remaining_ms <= 0)
            return status;
        if (!signals_sleep(min_ms(POLL_INTERVAL_MS, remaining_ms)))
            return NXL_CANCELLED;
    }
}

static nxl_status begin_with_retries(command_line *args, once_request *request)
{
    for (bool is_retry = false;; is_retry = true) {
        int64_t start_ms = clock_get_time_ms();
        nxl_status status = try_begin(request);
        /* After a lost reply, the holder may be this process's own unconfirmed grant, which the
         * library is about to release. Skipping on it would lose the run. */
        bool is_transient = status == NXL_UNAVAILABLE || (status == NXL_BUSY && is_retry);
        if (!is_transient)
            return status;
        if (!session_wait_before_retry(args, start_ms))
            return signals_get_deferred() ? NXL_CANCELLED : status;
    }
}

static void parse_once_options(command_line *args, once_request *request)
{
    for (int option = options_read_next(args); option != -1; option = options_read_next(args)) {
        if (option == OPTION_FOR)
            request->window_ms =
                options_parse_duration(args, "--for", NXL_LEASE_MIN_MS, NXL_WINDOW_MAX_MS);
        else
            request->period_ms =
                options_parse_duration(args, "--every", NXL_LEASE_MIN_MS, NXL_WINDOW_MAX_MS);
    }
    if (!request->window_ms == !request->period_ms)
        options_fail(args, "exactly one of --for and --every is required before NAME");
}

static void set_defaults(command_line *args, int64_t period_ms)
{
    if (args->wait_ms == NXL_FOREVER)
        args->connect_timeout_ms = period_ms ? min_ms(DEFAULT_CONNECT_TIMEOUT_MS, period_ms / 4)
                                             : DEFAULT_CONNECT_TIMEOUT_MS;
    if (!args->lock.lease_ms)
        args->lock.lease_ms =
            period_ms ? min_ms(DEFAULT_LEASE_MS, max_ms(period_ms / 2, MIN_DEFAULT_LEASE_MS))
                      : DEFAULT_LEASE_MS;
    if (period_ms)
        args->history_retention_ms =
            max_ms(NXL_HISTORY_RETENTION_MS, HISTORY_RETENTION_PERIODS * period_ms);
}

static int run_and_commit(const command_line *args, const once_request *request, char **command)
{
    job_context job = {.client = request->client,
                       .command = {.args = args,
                                   .lock = request->lock,
                                   .names = &request->name,
                                   .name_count = 1,
                                   .command = command}};
    job_run_command(&job);
    return job_finish(&job, job.result.exit_status ? JOB_ENDING_RELEASE : JOB_ENDING_COMMIT);
}

static int execute_once(command_line *args)
{
    once_request request = {.options = &args->lock};
    args->busy_exit_status = -1;
    parse_once_options(args, &request);
    set_defaults(args, request.period_ms);
    request.name = options_read_name(args);
    char **command = options_read_command(args);
    bool waits = args->wait_ms != 0 && args->wait_ms != NXL_FOREVER;
    if (waits)
        nesting_exit_if_held(args, request.name);

    request.client = session_open(args, SESSION_LOCKING);
    job_set_lock_options(args, request.client, command);
    nxl_status status = waits ? session_acquire_lock(args, request.client, request.name,
                                                     begin_after_running_instance, &request)
                              : begin_with_retries(args, &request);
    /* A caller that waits relies on the work being finished when it exits 0. */
    if (args->busy_exit_status < 0)
        args->busy_exit_status = waits && status == NXL_BUSY ? EXIT_BUSY : 0;
    return session_close(request.client, status == NXL_OK ? run_and_commit(args, &request, command)
                                                          : session_report_status(args, status));
}

const subcommand once_subcommand = {
    .name = "once",
    .summary = "run a command unless it has been run, or is running",
    .usage =
        "Usage: nxlock once (--for TIME | --every TIME) [OPTION]... NAME [--] COMMAND [ARG]...\n\n"
        "Runs the command as `run` does, and marks NAME done if it exits 0. While NAME is\n"
        "running or done, the command is skipped with exit status 0. After a failure or a\n"
        "crash the next caller runs it. The default lease is 1m, or half of --every.\n",
    .options_help =
        "      --for TIME        keep NAME marked done for TIME after a success\n"
        "      --every TIME      run once per period of TIME on the server's clock\n"
        "  -w, --wait TIME       wait for a running instance; exit 1 after TIME\n"
        "  -n, --nonblock        do not retry (for up to 20s) if the server is unavailable\n"
        "  -E, --conflict-exit-code N\n"
        "                        exit status if the command is skipped\n",
    .examples = "  nxlock once --for 1d \"invoice:$id\" ./send.sh \"$id\"\n"
                "  */5 * * * * nxlock once --every 5m sync ./sync.sh    in each host's crontab\n",
    .option_groups = OPTION_GROUP_LEASE | OPTION_GROUP_HOLDER | OPTION_GROUP_COMMAND,
    .options = options,
    .run = execute_once,
};
