/* Foreground process group of the controlling terminal. Every function is async-signal-safe,
 * requires SIGTTOU to be blocked, and does nothing if there is no terminal. */
#ifndef NXLOCK_CLI_SUPERVISOR_TERMINAL_H
#define NXLOCK_CLI_SUPERVISOR_TERMINAL_H

#include <sys/types.h>

typedef struct terminal {
    int fd;            /* -1 if there is none */
    pid_t parent_pgid; /* nxlock's process group, which is the shell's job */
} terminal;

terminal terminal_open(pid_t parent_pgid);
void terminal_close(const terminal *tty);

/* Returns true if `pgid` is the foreground group. */
bool terminal_is_foreground(const terminal *tty, pid_t pgid);

/* Moves the foreground from `parent_pgid` to `pgid`. Returns true if `pgid` is then the
 * foreground group. */
bool terminal_set_foreground_group(const terminal *tty, pid_t pgid);

/* Moves the foreground from `pgid` to `parent_pgid`. Returns true if it was moved. */
bool terminal_restore_foreground(const terminal *tty, pid_t pgid);

/* Moves the foreground to `parent_pgid` if the foreground group has no processes. */
void terminal_restore_if_abandoned(const terminal *tty);

#endif
