#include "clock.h"
#include "commands/commands.h"
#include "job.h"
#include "options.h"
#include "output/report.h"
#include "session.h"
#include "supervisor/nesting.h"

#include <inttypes.h>
#include <string.h>

enum {
    OPTION_PERMITS = FIRST_SUBCOMMAND_OPTION,
    OPTION_WEIGHT,
    OPTION_ALSO,
    OPTION_MIN_HOLD,
    OPTION_TICKET
};

static const struct option options[] = {
    {"exclusive", no_argument, nullptr, 'x'},
    {"exclusive", no_argument, nullptr, 'e'},
    {"shared", no_argument, nullptr, 's'},
    {"permits", required_argument, nullptr, OPTION_PERMITS},
    {"weight", required_argument, nullptr, OPTION_WEIGHT},
    {"also", required_argument, nullptr, OPTION_ALSO},
    {"min-hold", required_argument, nullptr, OPTION_MIN_HOLD},
    {"ticket", required_argument, nullptr, OPTION_TICKET},
    {"close", no_argument, nullptr, 'o'},
    {"no-fork", no_argument, nullptr, 'F'},
    {"unlock", no_argument, nullptr, 'u'},
    {},
};

typedef struct run_request {
    const char *names[NXL_NAMES_MAX]; /* NAME, then each --also */
    size_t name_count;
    uint64_t inherited_fences[NXL_NAMES_MAX];  /* see supervised_command */
    const char *acquired_names[NXL_NAMES_MAX]; /* those that are not inherited */
    size_t acquired_name_count;
    const char *ticket_id;
    bool exclusive;
    nxl_options *options;
    nxl_client *client;
    nxl_lock *lock;
} run_request;

static void parse_run_option(command_line *args, int option, run_request *request)
{
    switch (option) {
    case 'x':
    case 'e':
    case 's':
        /* As in flock(1), the last of -x, -e and -s takes effect. */
        args->lock.shared = option == 's';
        request->exclusive = option != 's';
        break;
    case OPTION_PERMITS:
        args->lock.permits = options_parse_integer(args, "--permits", 1, NXL_PERMITS_MAX);
        break;
    case OPTION_WEIGHT:
        args->lock.weight = options_parse_integer(args, "--weight", 1, NXL_WEIGHT_MAX);
        break;
    case OPTION_ALSO:
        if (request->name_count == NXL_NAMES_MAX)
            options_fail(args, "too many --also options: at most %d names can be acquired together",
                         NXL_NAMES_MAX);
        request->names[request->name_count++] = options_validate_name(args, "--also", optarg);
        break;
    case OPTION_MIN_HOLD:
        args->lock.min_hold_ms = options_parse_duration(args, "--min-hold", 0, NXL_LEASE_MAX_MS);
        break;
    case OPTION_TICKET:
        request->ticket_id = optarg;
        args->ticket_lease_ms = nxl_ticket_get_lease_ms(optarg);
        break;
    case 'F':
        options_fail(args, "-F is not supported: nxlock must stay running to renew the lock");
    case 'u':
        options_fail(args, "-u is not supported: the lock is released when the command ends; "
                           "to release one yourself, use `nxlock acquire` and `nxlock release`");
    default: /* -o: the command never inherits a descriptor that nxlock opened */
        break;
    }
}

static void validate_option_combination(const command_line *args, const run_request *request)
{
    const nxl_options *lock = &args->lock;
    if (lock->permits && (lock->shared || request->exclusive))
        options_fail(args, "-x, -s and --permits are mutually exclusive");
    if (lock->weight && !lock->permits)
        options_fail(args, "--weight requires --permits");
    if (lock->weight > lock->permits)
        options_fail(args, "--weight (%d) must be at most --permits (%d)", lock->weight,
                     lock->permits);
    if (request->ticket_id && (lock->shared || lock->permits || request->name_count > 1 ||
                               lock->min_hold_ms || lock->label || lock->heal))
        options_fail(args,
                     "--ticket uses a lock that is already held, so it cannot be combined with "
                     "-s, --permits, --also, --min-hold, --label or --heal");
}

static void reject_descriptor_form(const command_line *args, const char *name)
{
    if (optind == args->argc && !args->shell_argv[0] && !name[strspn(name, "0123456789")])
        options_fail(args, "COMMAND is missing, and a descriptor cannot hold a lock in Redis: "
                           "use `nxlock acquire` and `nxlock release`");
}

static void select_names_to_acquire(const command_line *args, run_request *request)
{
    for (size_t i = 0; i < request->name_count; i++) {
        request->inherited_fences[i] = nesting_inherit_hold(args, request->names[i]);
        if (!request->inherited_fences[i])
            request->acquired_names[request->acquired_name_count++] = request->names[i];
    }
}

static nxl_status try_acquire(void *context, int64_t wait_ms)
{
    run_request *request = context;
    if (request->acquired_name_count == 1)
        return nxl_acquire(request->client, request->acquired_names[0], wait_ms, request->options,
                           &request->lock);
    return nxl_acquire_all(request->client, request->acquired_names, request->acquired_name_count,
                           wait_ms, request->options, &request->lock);
}

static nxl_status acquire_lock(command_line *args, run_request *request)
{
    if (!request->ticket_id && !request->acquired_name_count)
        return NXL_OK;
    int64_t start_ms = clock_get_time_ms();
    const char *name = request->ticket_id ? request->names[0] : request->acquired_names[0];
    nxl_status status =
        request->ticket_id
            ? nxl_ticket_hold(request->client, name, request->ticket_id, request->options,
                              &request->lock)
            : session_acquire_lock(args, request->client, name, try_acquire, request);
    if (status == NXL_OK && args->verbose)
        report_message("acquired \"%s\" in %" PRId64 " ms, with fence %" PRIu64,
                       sanitize_argument(name).text, clock_get_time_ms() - start_ms,
                       nxl_fence(request->lock));
    return status;
}

static int run_and_release(const command_line *args, const run_request *request, char **command)
{
    job_context job = {.client = request->client,
                       .command = {.args = args,
                                   .lock = request->lock,
                                   .names = request->names,
                                   .name_count = request->name_count,
                                   .inherited_fences = request->inherited_fences,
                                   .command = command}};
    job_run_command(&job);
    return job_finish(&job, JOB_ENDING_RELEASE);
}

static int execute_run(command_line *args)
{
    run_request request = {.name_count = 1, .options = &args->lock};
    for (int option = options_read_next(args); option != -1; option = options_read_next(args))
        parse_run_option(args, option, &request);
    validate_option_combination(args, &request);
    request.names[0] = options_read_name(args);
    reject_descriptor_form(args, request.names[0]);
    char **command = options_read_command(args);
    if (!request.ticket_id)
        select_names_to_acquire(args, &request);

    request.client = session_open(args, SESSION_LOCKING);
    job_set_lock_options(args, request.client, command);
    nxl_status status = acquire_lock(args, &request);
    return session_close(request.client, status == NXL_OK ? run_and_release(args, &request, command)
                                                          : session_report_status(args, status));
}

const subcommand run_subcommand = {
    .name = "run",
    .summary = "run a command while holding a lock",
    .usage = "Usage: nxlock run [OPTION]... NAME [--] COMMAND [ARG]...\n"
             "       nxlock run [OPTION]... NAME -c STRING\n\n"
             "Waits for the lock NAME, runs the command, and releases the lock. The lease (10s\n"
             "by default) is renewed meanwhile. If the lock cannot be kept, the command and its\n"
             "descendants are terminated, or suspended during an outage if the lease is longer.\n"
             "The command's environment has NXLOCK_NAME and NXLOCK_FENCE.\n",
    .options_help =
        "  -x, -e, --exclusive   acquire an exclusive lock (the default)\n"
        "  -s, --shared          acquire a shared lock\n"
        "      --permits N       acquire one of N semaphore permits\n"
        "      --weight N        acquire N of those permits, all or none\n"
        "      --also NAME       acquire this name too, all or none; may be repeated\n"
        "      --min-hold TIME   hold the lock this long, even if the command exits sooner\n"
        "      --ticket ID       run under a lock from `acquire`, and leave it held\n"
        "  -o, --close           accepted as in flock(1); has no effect\n",
    .examples = "  nxlock run -n backup ./backup.sh            skip it if one is running\n"
                "  nxlock run -w 5m --also db deploy make up   wait five minutes for both\n"
                "  nxlock run --permits 4 encode ffmpeg ...    four at a time, over all hosts\n",
    .option_groups =
        OPTION_GROUP_WAIT | OPTION_GROUP_LEASE | OPTION_GROUP_HOLDER | OPTION_GROUP_COMMAND,
    .options = options,
    .run = execute_run,
};
