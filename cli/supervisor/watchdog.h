/* Terminates the command's process tree before a deadline, even if nxlock is stopped or killed.
 *
 *              stop signal                  SIGKILL
 *     --------------+--------------------------+----+------> time
 *                   |<--------- grace_ms ---------->| deadline
 *
 *     nxlock (subreaper) --- watchdog process (subreaper) --- command --- descendants
 *
 * If suspension is allowed, the tree gets SIGSTOP instead of the stop signal. It stays stopped
 * until watchdog_resume(), or is killed when the suspension times out.
 *
 * Three mechanisms enforce the deadline:
 *   1. nxlock calls watchdog_enforce_deadline() while it runs. If the watchdog process is killed,
 *      nxlock adopts the tree and starts a replacement, which is a sibling of the command.
 *   2. The watchdog process ("nxl-watcher") does the same if nxlock is stopped or killed. It
 *      has its own process group, and reads the deadline from shared memory.
 *   3. If both are killed, the kernel closes `kill_pipe`, which sends SIGKILL to the command's
 *      process group. */
#ifndef NXLOCK_CLI_SUPERVISOR_WATCHDOG_H
#define NXLOCK_CLI_SUPERVISOR_WATCHDOG_H

#include "supervisor/child.h"
#include "supervisor/process_tree.h"

typedef struct watchdog_options {
    int64_t grace_ms;
    int64_t orphan_grace_ms; /* grace period after nxlock has died */
    int stop_signal;
    tree_scope stop_scope;          /* receives stop_signal when termination begins */
    const char *environment_marker; /* see process_tree */
} watchdog_options;

typedef struct watchdog {
    watchdog_options options;
    struct watchdog_shared_state *shared;
    process_tree tree;
    pid_t supervisor_pid;     /* nxlock */
    pid_t supervisor_pgid;    /* nxlock's process group */
    pid_t pid;                /* of the watchdog process */
    int parent_death_pipe[2]; /* the watchdog process reads EOF when nxlock dies */
    int kill_pipe[2];         /* closing it sends SIGKILL to the command's group */
} watchdog;

/* Starts the watchdog process, which forks `command`. Returns false with errno set on failure.
 * Call watchdog_stop() in either case. */
[[nodiscard]] bool watchdog_start(watchdog *self, const watchdog_options *options,
                                  int64_t deadline_ms, child_process *command);

/* Stops the watchdog without signaling the remaining processes of the tree. */
void watchdog_stop(watchdog *self);

/* Reaps the children of this process and records the command's status. In nxlock, it also
 * continues a stopped watchdog process and replaces a dead one, and returns false with errno set
 * if that fails. nxlock gets SIGCHLD whenever the result of one of the next three changes, except
 * for watchdog_is_tree_empty() after a replacement. */
bool watchdog_reap_children(watchdog *self);

/* Returns true, and sets `wait_status`, if the command has exited. */
bool watchdog_get_command_status(const watchdog *self, int *wait_status);

/* Returns the signal that has stopped the command since the last call, or 0. */
int watchdog_consume_command_stop(const watchdog *self);

bool watchdog_is_tree_empty(watchdog *self);

/* From now on the tree is suspended at the deadline, for at most `timeout_ms` past it. */
void watchdog_allow_suspension(const watchdog *self, int64_t timeout_ms);

/* Suspends the tree before the deadline requires it, unless termination has begun. The signals are
 * sent by watchdog_enforce_deadline(). */
void watchdog_suspend(const watchdog *self);

bool watchdog_is_suspended(const watchdog *self);

/* Call after a new deadline has been set. Returns false if the tree is not suspended, or if that
 * deadline is too near. */
bool watchdog_resume(watchdog *self);

/* Sends SIGCONT to the tree. The command of a nested nxlock is left to that nxlock, which must
 * check its own lock first. */
void watchdog_continue_tree(watchdog *self);

/* After termination has begun, a later `deadline_ms` is ignored. */
void watchdog_set_deadline(const watchdog *self, int64_t deadline_ms);

/* Sends the signals that are due. Returns the time of the next one. */
int64_t watchdog_enforce_deadline(watchdog *self);

/* Moves the deadline to at most `grace_ms` from now and begins termination. Sends the stop signal
 * if termination had not begun. */
void watchdog_begin_termination(watchdog *self, int64_t grace_ms);

bool watchdog_is_terminating(const watchdog *self);

/* Sends SIGKILL to the tree, unless that was done recently. Returns the time to call it again. */
int64_t watchdog_kill_tree(watchdog *self);

void watchdog_send_signal(watchdog *self, tree_scope scope, int signal_number);

/* Call after the command has exited. Sends the stop signal to the processes outside
 * `signaled_scope` that have not had it. */
void watchdog_stop_remaining_processes(watchdog *self, tree_scope signaled_scope);

#endif
