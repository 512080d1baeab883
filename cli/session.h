/* Client lifecycle for a subcommand: connect, acquire a lock, close. */
#ifndef NXLOCK_CLI_SESSION_H
#define NXLOCK_CLI_SESSION_H

#include "options.h"

typedef enum session_kind {
    /* For subcommands that acquire no lock: skips the restart delay, and leaves termination
     * signals undeferred. */
    SESSION_NON_LOCKING,
    /* Waits for the restart delay. After that, a termination signal cancels the acquire and is
     * raised again in session_close(). */
    SESSION_LOCKING
} session_kind;

/* Connects, retrying for args->connect_timeout_ms while the server is unavailable. On failure,
 * reports the error and exits. */
nxl_client *session_open(command_line *args, session_kind kind);

/* Like session_open(), but tries once and returns the failure status. */
nxl_status session_try_open(command_line *args, session_kind kind, nxl_client **client);

/* Call after a failed attempt that began at `attempt_start_ms`. Sleeps with exponential backoff,
 * and deducts the time since then from the timeouts in `args`. Returns false if
 * args->connect_timeout_ms has run out or a signal is deferred. */
[[nodiscard]] bool session_wait_before_retry(command_line *args, int64_t attempt_start_ms);

/* Makes one acquire call with the timeout `wait_ms`. */
typedef nxl_status (*session_acquire_fn)(void *context, int64_t wait_ms);

/* Calls `try_acquire` with the timeout from -n or -w. With --verbose or a terminal on stderr,
 * reports why it has to wait. Under systemd, shows the holder of `name` meanwhile. */
nxl_status session_acquire_lock(command_line *args, nxl_client *client, const char *name,
                                session_acquire_fn try_acquire, void *context);

/* Like report_status(), but NXL_BUSY and NXL_DONE return the -E status, and are reported only
 * after -w has timed out, with --verbose, or with a terminal on stderr. */
int session_report_status(const command_line *args, nxl_status status);

/* Closes the client and returns `exit_status`. Does not return if a signal was deferred. */
int session_close(nxl_client *client, int exit_status);

#endif
