#include "commands/commands.h"
#include "options.h"
#include "output/report.h"
#include "session.h"
#include "signals.h"
#include "supervisor/nesting.h"

#include <stdio.h>

typedef struct ticket_request {
    nxl_client *client;
    const char *name;
    const nxl_options *options;
    char id[NXL_ID_SIZE];
} ticket_request;

static nxl_status try_acquire(void *context, int64_t wait_ms)
{
    ticket_request *request = context;
    return nxl_ticket_acquire(request->client, request->name, wait_ms, request->options->lease_ms,
                              request->options, request->id);
}

/* Releases the ticket if its id cannot be printed: without the id, it would block the name for
 * its whole lease. */
static int print_id_or_release(const ticket_request *request)
{
    int exit_status = EXIT_SIGNAL + signals_get_deferred();
    if (!signals_get_deferred()) {
        printf("%s\n", request->id);
        exit_status = flush_stdout();
    }
    /* If nxlock is killed by a signal, its caller discards even a completely written id. */
    if (exit_status != 0 || signals_get_deferred())
        report_status(nxl_ticket_release(request->client, request->name, request->id));
    return exit_status;
}

static int execute_acquire(command_line *args)
{
    options_read_next(args);
    ticket_request request = {.name = options_read_name(args), .options = &args->lock};
    options_expect_end(args);
    if (!args->lock.lease_ms)
        options_fail(args,
                     "--lease is missing: a ticket is not renewed, so it has no default lease");
    nesting_exit_if_held(args, request.name);

    request.client = session_open(args, SESSION_LOCKING);
    nxl_status status =
        session_acquire_lock(args, request.client, request.name, try_acquire, &request);
    int exit_status =
        status == NXL_OK ? print_id_or_release(&request) : session_report_status(args, status);
    return session_close(request.client, exit_status);
}

const subcommand acquire_subcommand = {
    .name = "acquire",
    .summary = "acquire a lock for a fixed time, and print its id",
    .usage = "Usage: nxlock acquire [OPTION]... --lease TIME NAME\n\n"
             "Acquires NAME as a ticket and prints its id. The lock is held until the lease\n"
             "expires, or until a process on any machine releases it with the id.\n",
    .examples = "  id=$(nxlock acquire -w 5m --lease 10m deploy) || exit\n"
                "  nxlock run --ticket \"$id\" deploy ./migrate.sh\n"
                "  nxlock release deploy \"$id\"\n",
    .option_groups = OPTION_GROUP_WAIT | OPTION_GROUP_LEASE | OPTION_GROUP_HOLDER,
    .run = execute_acquire,
};
