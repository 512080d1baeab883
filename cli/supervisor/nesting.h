/* An nxlock that runs inside the command of another. Each nxlock appends its locks to
 * $NXLOCK_HELD. A nested shared run inherits an ancestor's shared hold, because its own acquire
 * would queue behind a writer that waits for that ancestor. Any other acquire of an ancestor's
 * lock is a self-deadlock. */
#ifndef NXLOCK_CLI_SUPERVISOR_NESTING_H
#define NXLOCK_CLI_SUPERVISOR_NESTING_H

#include "supervisor/supervised_command.h"

#include <stdio.h>

constexpr char NESTING_VARIABLE[] = "NXLOCK_HELD";

/* Exits with EXIT_USAGE if an ancestor process holds `name`. Not for shared locks. */
void nesting_exit_if_held(const command_line *args, const char *name);

/* If `args` asks for a shared lock and an ancestor holds `name` shared, makes the ancestor keep it
 * until this process exits, and returns its fence. Returns 0 if this process must acquire `name`.
 * Exits with EXIT_USAGE if that would deadlock. */
uint64_t nesting_inherit_hold(const command_line *args, const char *name);

/* Returns false while a nested nxlock uses a hold of this process. After it has returned true, no
 * hold can be inherited. */
bool nesting_try_end_inheritance();

/* Returns true if any ancestor process is an nxlock that runs a command. */
bool nesting_is_nested();

/* Returns an entry of $NXLOCK_HELD that only the descendants of this process have. */
const char *nesting_get_job_entry();

/* Writes the value of $NXLOCK_HELD for the command of `job`. */
void nesting_write_entries(FILE *out, const supervised_command *job);

#endif
