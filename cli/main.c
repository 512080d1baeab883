#include "commands/commands.h"
#include "help.h"
#include "options.h"
#include "output/report.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* In the order of --help. */
static const subcommand *const subcommands[] = {
    /* run a command under a lock */
    &run_subcommand, &once_subcommand, &cached_subcommand,
    /* tickets */
    &acquire_subcommand, &extend_subcommand, &release_subcommand,
    /* inspection */
    &status_subcommand, &history_subcommand, &list_subcommand, &break_subcommand,
    &doctor_subcommand, nullptr};

/* If nxlock starts with stdout closed, a socket would get descriptor 1 and receive the output.
 * The placeholder descriptors can be neither read nor written, and are close-on-exec, so the
 * command still finds them closed. */
static void reserve_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/", O_PATH | O_CLOEXEC) < 0)
            exit(EXIT_SYSTEM);
}

static const subcommand *find_subcommand(const command_line *args, const char *name)
{
    for (const subcommand *const *entry = subcommands; *entry; entry++)
        if (strcmp((*entry)->name, name) == 0)
            return *entry;
    options_fail(args, "unknown subcommand \"%s\"", sanitize_argument(name).text);
}

static int run_subcommand_by_name(command_line *args)
{
    const char *name = options_read_operand(args, "SUBCOMMAND");
    if (strcmp(name, "help") == 0) {
        const char *topic = options_read_optional_operand(args);
        return topic ? help_print_subcommand(find_subcommand(args, topic))
                     : help_print_overview(subcommands);
    }
    const subcommand *selected = find_subcommand(args, name);
    options_select_subcommand(args, selected);
    return selected->run(args);
}

int main(int argc, char **argv)
{
    reserve_standard_descriptors();
    command_line args;
    int exit_status = options_parse_global(&args, argc, argv) ? help_print_overview(subcommands)
                                                              : run_subcommand_by_name(&args);
    options_free(&args);
    return exit_status;
}
