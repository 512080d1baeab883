/* Runs a command and terminates it before its lock expires. */
#ifndef NXLOCK_CLI_SUPERVISOR_SUPERVISOR_H
#define NXLOCK_CLI_SUPERVISOR_SUPERVISOR_H

#include "supervisor/supervised_command.h"

typedef struct supervisor_result {
    /* The command's status in shell convention, or that of an nxlock failure already reported. */
    int exit_status;
    /* The lock was lost before the command finished; exit_status is EXIT_LOST. */
    bool lock_lost;
    /* With lock_lost: the record may last much longer than the hold was valid, unless released. */
    bool may_remain_locked;
} supervisor_result;

/* Returns after the command has exited and, if it was interrupted, all its descendants too; the
 * caller releases the lock. The command is not started
 * if a signal has been deferred. Call from the main thread; all other threads must block all
 * signals. */
[[nodiscard]] supervisor_result supervisor_run_command(supervised_command *job);

#endif
