/* Each subcommand is defined in commands/NAME.c and listed in main.c. */
#ifndef NXLOCK_CLI_COMMANDS_COMMANDS_H
#define NXLOCK_CLI_COMMANDS_COMMANDS_H

#include "subcommand.h"

extern const subcommand run_subcommand;
extern const subcommand once_subcommand;
extern const subcommand cached_subcommand;
extern const subcommand acquire_subcommand;
extern const subcommand extend_subcommand;
extern const subcommand release_subcommand;
extern const subcommand status_subcommand;
extern const subcommand history_subcommand;
extern const subcommand list_subcommand;
extern const subcommand break_subcommand;
extern const subcommand doctor_subcommand;

#endif
