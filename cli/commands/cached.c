#include "commands/commands.h"
#include "job.h"
#include "options.h"
#include "output/report.h"
#include "session.h"
#include "supervisor/capture.h"
#include "supervisor/nesting.h"

#include <stdlib.h>

enum { OPTION_TTL = FIRST_SUBCOMMAND_OPTION, OPTION_STALE };

static const struct option options[] = {
    {"ttl", required_argument, nullptr, OPTION_TTL},
    {"stale", required_argument, nullptr, OPTION_STALE},
    {},
};

typedef struct cached_request {
    const char *name;
    char **command;
    int64_t ttl_ms;
    nxl_cached_options options;
    nxl_client *client;
    const nxl_value *value;
    nxl_lock *lock;
    output_capture output;
} cached_request;

static nxl_status try_acquire(void *context, int64_t wait_ms)
{
    cached_request *request = context;
    return nxl_cached_get(request->client, request->name, wait_ms, &request->options,
                          &request->value, &request->lock);
}

/* Returns the exit status, which is 0 only if the output can be stored. */
static int check_output(const output_capture *output, int command_exit_status)
{
    if (output->size > NXL_VALUE_MAX) {
        report_message("the command's output is too large: at most %d bytes (16 MiB) are cached",
                       NXL_VALUE_MAX);
        return EXIT_USAGE;
    }
    if (output->read_failed) {
        report_message("cannot read the command's output");
        return EXIT_SYSTEM;
    }
    return command_exit_status;
}

static int refill_cache(const command_line *args, cached_request *request)
{
    output_capture *output = &request->output;
    job_context job = {.client = request->client,
                       .command = {.args = args,
                                   .lock = request->lock,
                                   .names = &request->name,
                                   .name_count = 1,
                                   .command = request->command}};
    if (capture_start(output, NXL_VALUE_MAX + 1)) {
        job.command.stdout_fd = output->write_fd;
        job_run_command(&job);
        capture_finish(output);
        job.result.exit_status = check_output(output, job.result.exit_status);
    } else {
        report_errno("cannot start the command");
        job.result.exit_status = EXIT_SYSTEM;
    }
    if (job.result.exit_status != 0)
        return job_finish(&job, JOB_ENDING_RELEASE);
    return job_finish_with_value(&job, output->data, output->size, request->ttl_ms,
                                 &request->options);
}

static int print_value(const char *data, size_t size)
{
    (void)fwrite(data, 1, size, stdout);
    return flush_stdout();
}

static int execute_cached(command_line *args)
{
    cached_request request = {.options = NXL_CACHED_OPTIONS_INIT};
    request.options.lock = &args->lock;
    for (int option = options_read_next(args); option != -1; option = options_read_next(args)) {
        if (option == OPTION_TTL)
            request.ttl_ms = options_parse_duration(args, "--ttl", 1, NXL_LEASE_MAX_MS);
        else
            request.options.stale_ms = options_parse_duration(args, "--stale", 0, NXL_LEASE_MAX_MS);
    }
    if (!request.ttl_ms)
        options_fail(args, "--ttl is missing; it must come before NAME");
    request.name = options_read_name(args);
    request.command = options_read_command(args);
    nesting_exit_if_held(args, request.name);

    request.client = session_open(args, SESSION_LOCKING);
    job_set_lock_options(args, request.client, request.command);
    nxl_status status =
        session_acquire_lock(args, request.client, request.name, try_acquire, &request);
    int exit_status =
        request.lock ? refill_cache(args, &request) : session_report_status(args, status);
    /* Close before printing, so that a slow reader of stdout does not delay other clients. */
    session_close(request.client, exit_status);
    if (request.value)
        exit_status = print_value(request.value->data, request.value->size);
    else if (status == NXL_OK && exit_status == 0)
        exit_status = print_value(request.output.data, request.output.size);
    nxl_value_free(request.value);
    free(request.output.data);
    return exit_status;
}

const subcommand cached_subcommand = {
    .name = "cached",
    .summary = "print a command's cached output; one host refills it",
    .usage =
        "Usage: nxlock cached --ttl TIME [OPTION]... NAME [--] COMMAND [ARG]...\n\n"
        "Prints the value cached as NAME. On a miss, one caller runs its command as `run`\n"
        "does and stores the standard output, up to 16 MiB; the others wait and print that.\n"
        "If the command fails, nothing is stored or printed, and the next caller runs its own.\n",
    .options_help =
        "      --ttl TIME        time for which the output is fresh\n"
        "      --stale TIME      keep it this much longer, and print it during a refill\n",
    .examples = "  token=$(nxlock cached --ttl 50m api-token ./login.sh) || exit\n"
                "  nxlock cached --ttl 1m --stale 1h inventory ./list-hosts.sh\n",
    .option_groups =
        OPTION_GROUP_WAIT | OPTION_GROUP_LEASE | OPTION_GROUP_HOLDER | OPTION_GROUP_COMMAND,
    .options = options,
    .run = execute_cached,
};
