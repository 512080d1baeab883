/* systemd's notification protocol, sd_notify(3). Every function does nothing unless
 * notify_start() has found $NOTIFY_SOCKET.
 *
 * By default systemd accepts messages only from the main process, which is nxlock, so the command
 * gets a socket of its own, and a thread relays its messages. */
#ifndef NXLOCK_CLI_NOTIFY_H
#define NXLOCK_CLI_NOTIFY_H

#include <nxlock.h>

/* Does nothing in a nested nxlock, whose wait says nothing about the service. */
void notify_start();

/* Relays the remaining messages, and stops the threads. */
void notify_stop();

bool notify_is_enabled();

/* Returns the command's value of $NOTIFY_SOCKET, or nullptr to leave it unchanged. */
const char *notify_get_relay_address();

/* Returns true if $WATCHDOG_PID names this process, so that the command must not inherit it. */
bool notify_owns_watchdog_pid();

/* Reports readiness, with `reason` as the status. Sends systemd's watchdog keep-alives until
 * notify_report_running(). */
void notify_report_standby(const char *reason);

/* Keeps the holder of `name` in the status until notify_stop_holder_updates(), which must be
 * called before `client` is closed. */
void notify_start_holder_updates(nxl_client *client, const char *name);
void notify_stop_holder_updates();

/* Sets the status. Readiness and keep-alives are left to the command. */
void notify_report_running(const char *name);

#endif
