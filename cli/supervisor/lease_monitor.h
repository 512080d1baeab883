/* Passes the lock's deadline to the watchdog, and suspends or terminates the command after a loss.
 *
 * Invariant: the watchdog's deadline is never later than the lock's. */
#ifndef NXLOCK_CLI_SUPERVISOR_LEASE_MONITOR_H
#define NXLOCK_CLI_SUPERVISOR_LEASE_MONITOR_H

#include "supervisor/job_control.h"
#include "supervisor/supervised_command.h"
#include "supervisor/watchdog.h"

typedef struct lease_monitor {
    supervised_command *job;
    watchdog *watchdog;
    job_control *job_control;
    int64_t start_ms;
    int64_t lock_deadline_ms; /* until which other clients are excluded */
    bool is_lock_lost;        /* or its deadline cannot be enforced; never reset */
    bool is_suspension_enabled;
    bool was_suspended;             /* at any time */
    bool has_reported_suspension;   /* the current one */
    int64_t abort_suspension_at_ms; /* 0 if the suspension has no timeout */
} lease_monitor;

/* Sets grace_ms and on_lost in args->lock, and the defaults that depend on the lease. The lock
 * must be acquired with those options. */
void lease_monitor_set_lock_options(command_line *args, const nxl_client *client);

void lease_monitor_init(lease_monitor *self, supervised_command *job, watchdog *command_watchdog,
                        job_control *command_job_control);

/* Sets lock_deadline_ms, with which the watchdog must be started. */
void lease_monitor_start(lease_monitor *self);

/* Call before the command is executed. Has no effect unless on_outage is OUTAGE_ACTION_SUSPEND. */
void lease_monitor_enable_suspension(lease_monitor *self);

/* Updates the watchdog's deadline from the lock and sends the signals that are due. Returns the
 * time of the next check. */
int64_t lease_monitor_check_lock(lease_monitor *self);

/* Makes one attempt to recover the lock of a suspended tree. Returns the time of the next check. */
int64_t lease_monitor_recover_lock(lease_monitor *self);

/* If the tree is suspended, terminates it unless the lock is recovered within timeout_ms. */
void lease_monitor_limit_suspension(lease_monitor *self, int64_t timeout_ms);

/* Treats the lock as lost. For a deadline that cannot be enforced. */
void lease_monitor_terminate_command(lease_monitor *self);

/* Returns whether the tree is suspended or has been at any time. */
[[nodiscard]] bool lease_monitor_has_suspended(const lease_monitor *self);

/* Returns whether the record of a lost lock lasts long enough to justify a retried release. */
[[nodiscard]] bool lease_monitor_may_remain_locked(const lease_monitor *self);

#endif
