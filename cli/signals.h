/* Defers termination signals until nxlock has left the wait queue and released its locks. */
#ifndef NXLOCK_CLI_SIGNALS_H
#define NXLOCK_CLI_SIGNALS_H

#include <nxlock.h>
#include <pthread.h>
#include <signal.h>

/* Returns true if `signal_number` is ignored, as SIGHUP is under nohup(1). */
bool signals_is_ignored(int signal_number);

/* Returns the termination signals: those that can be caught, terminate a process by default, and
 * were not ignored at startup. */
sigset_t signals_get_termination_set(void);

/* Starts a thread that blocks every signal. Returns false with errno set on failure. */
[[nodiscard]] bool signals_start_blocked_thread(pthread_t *thread, void *(*run)(void *),
                                                void *argument);

/* If this process is PID 1, as in a container, installs handlers that exit on a termination
 * signal. The kernel discards signals for PID 1 that have no handler. */
void signals_install_pid1_handlers(void);

/* Installs handlers that record a termination signal and interrupt `client`. A write to a closed
 * pipe then fails with EPIPE. */
void signals_defer_termination(nxl_client *client);

/* Sleeps for `duration_ms`. Returns false, without further delay, if a signal is deferred. */
[[nodiscard]] bool signals_sleep(int64_t duration_ms);

/* Returns the deferred signal, or 0. */
int signals_get_deferred(void);

/* Defers SIGINT after Ctrl-C has terminated the command. A shell aborts its loop or script only
 * if its child is killed by SIGINT and, if the shell is not interactive, only if it receives the
 * signal too. `to_group` therefore sends it to nxlock's whole process group. */
void signals_defer_sigint(bool to_group);

/* Call before the client is closed. */
void signals_detach_client(void);

/* Undoes signals_defer_termination(). Async-signal-safe. */
void signals_restore_defaults(void);

/* Terminates the process with the deferred signal, if any. Call after
 * signals_restore_defaults(). */
void signals_raise_deferred(void);

#endif
