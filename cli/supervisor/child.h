/* The command's process. nxlock prepares it, and the watchdog process forks it into a new process
 * group. It then blocks on a start barrier (a socket pair) until nxlock has checked the lock. */
#ifndef NXLOCK_CLI_SUPERVISOR_CHILD_H
#define NXLOCK_CLI_SUPERVISOR_CHILD_H

#include "supervisor/supervised_command.h"

#include <signal.h>

/* Process state at startup that nxlock changes, and restores for the command. */
typedef struct inherited_state {
    sigset_t signal_mask;
    bool ignores_sigchld;
    bool has_terminal;
} inherited_state;

typedef struct child_process {
    const supervised_command *job;
    const inherited_state *inherited;
    char *assignments; /* the strings of `environment` that nxlock sets */
    char **environment;
    int parent_barrier_fd;
    int child_barrier_fd;
} child_process;

/* Returns false with errno set on failure. Call child_close() in either case. */
[[nodiscard]] bool child_prepare(child_process *process, const supervised_command *job,
                                 const inherited_state *inherited);

/* In the forked process: sends its pid to nxlock, waits at the barrier and executes the command. */
[[noreturn]] void child_exec_after_barrier(const child_process *process);

/* In a forked process: makes child_wait_for_pid() fail with `error`, and exits. */
[[noreturn]] void child_report_start_error(const child_process *process, int error);

/* Blocks until the child is at the barrier. Returns its pid, which is also its process group id,
 * or -1 with errno set. */
[[nodiscard]] pid_t child_wait_for_pid(child_process *process);

/* Lets the child exec the command. If child_close() is called or nxlock dies first, the child
 * exits without running it. */
void child_release_barrier(const child_process *process);

/* Call after the child has exited. Returns the errno of a failed exec, or 0. */
int child_get_exec_error(const child_process *process);

void child_close(child_process *process);

#endif
