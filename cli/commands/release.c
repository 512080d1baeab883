#include "commands/commands.h"
#include "options.h"
#include "output/report.h"
#include "session.h"

static int execute_release(command_line *args)
{
    options_read_next(args);
    const char *name = options_read_name(args);
    const char *id = options_read_operand(args, "ID");
    options_expect_end(args);

    nxl_client *client = session_open(args, SESSION_NON_LOCKING);
    return session_close(client, report_status(nxl_ticket_release(client, name, id)));
}

const subcommand release_subcommand = {
    .name = "release",
    .summary = "release a lock from `acquire`",
    .usage = "Usage: nxlock release [OPTION]... NAME ID\n\n"
             "Releases the ticket. Exits 75, and changes nothing, if ID does not hold NAME.\n",
    .examples = "  nxlock release deploy \"$id\"\n",
    .run = execute_release,
};
