#include "commands/commands.h"
#include "options.h"
#include "output/report.h"
#include "session.h"

static int execute_extend(command_line *args)
{
    options_read_next(args);
    const char *name = options_read_name(args);
    const char *id = options_read_operand(args, "ID");
    options_expect_end(args);
    if (!args->lock.lease_ms)
        options_fail(args, "--lease is missing");

    nxl_client *client = session_open(args, SESSION_NON_LOCKING);
    nxl_status status = nxl_ticket_extend(client, name, id, args->lock.lease_ms);
    return session_close(client, report_status(status));
}

const subcommand extend_subcommand = {
    .name = "extend",
    .summary = "extend the lease of a lock from `acquire`",
    .usage = "Usage: nxlock extend [OPTION]... --lease TIME NAME ID\n\n"
             "Extends the ticket's lease to at least TIME from now; it is never shortened.\n"
             "Exits 75 if ID does not hold NAME.\n",
    .examples = "  nxlock extend --lease 10m deploy \"$id\" || exit\n",
    .option_groups = OPTION_GROUP_LEASE,
    .run = execute_extend,
};
