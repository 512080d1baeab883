/* Prints --help. Both functions return the exit status. */
#ifndef NXLOCK_CLI_HELP_H
#define NXLOCK_CLI_HELP_H

#include "subcommand.h"

/* `subcommands` is null-terminated. */
int help_print_overview(const subcommand *const *subcommands);

int help_print_subcommand(const subcommand *command);

#endif
