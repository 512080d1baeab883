#include "supervisor/lease_monitor.h"

#include "clock.h"
#include "output/report.h"

#include <signal.h>
#include <unistd.h>

/* The watchdog may suspend the tree before the library reports the loss. */
static constexpr int64_t LOSS_POLL_INTERVAL_MS = 20;

static constexpr int64_t RECOVERY_INTERVAL_MS = 100;

/* A record that expires sooner than this after a loss is not worth a retried release. */
static constexpr int64_t MIN_REMAINING_LEASE_MS = 5000;

static void wake_supervisor([[maybe_unused]] nxl_lock *lock, [[maybe_unused]] void *user_data)
{
    kill(getpid(), SIGCHLD); /* a spurious SIGCHLD is harmless */
}

void lease_monitor_set_lock_options(command_line *args, const nxl_client *client)
{
    nxl_options *options = &args->lock;
    int64_t validity_ms = nxl_client_trust_ms(client, options->lease_ms);
    int64_t hold_ms =
        options->max_hold_ms ? min_ms(validity_ms, options->max_hold_ms) : validity_ms;
    if (!args->shutdown_grace_ms)
        args->shutdown_grace_ms = max_ms(hold_ms / 5, 1);
    /* The lease is renewed during a shutdown, but not during the grace period before a loss. */
    options->grace_ms = min_ms(args->shutdown_grace_ms, max_ms(validity_ms / 2, 1));
    options->on_lost = wake_supervisor;

    int64_t lease_ms =
        max_ms(options->lease_ms ? options->lease_ms : NXL_LEASE_DEFAULT_MS, args->ticket_lease_ms);
    args->lease_margin_ms = lease_ms - validity_ms;
    /* The validity time of any lease excludes an allowance for clock drift, of about 1%. */
    bool exceeds_validity = args->lease_margin_ms > lease_ms / 50 + 3;
    if (args->on_outage == OUTAGE_ACTION_DEFAULT)
        args->on_outage = exceeds_validity ? OUTAGE_ACTION_SUSPEND : OUTAGE_ACTION_STOP;
}

void lease_monitor_init(lease_monitor *self, supervised_command *job, watchdog *command_watchdog,
                        job_control *command_job_control)
{
    *self = (lease_monitor){.job = job,
                            .watchdog = command_watchdog,
                            .job_control = command_job_control,
                            .start_ms = clock_get_time_ms()};
}

static int64_t get_lock_deadline_ms(const lease_monitor *self)
{
    /* Read the clock first: a delay between the two calls then makes the deadline earlier. */
    int64_t now_ms = clock_get_time_ms();
    if (self->job->lock)
        return now_ms + nxl_remaining_ms(self->job->lock);
    /* An ancestor nxlock enforces the deadline of an inherited hold. */
    int64_t max_hold_ms = self->job->args->lock.max_hold_ms;
    return max_hold_ms ? self->start_ms + max_hold_ms : now_ms + NXL_LEASE_MAX_MS;
}

static nxl_loss get_lock_loss(const lease_monitor *self)
{
    return self->job->lock ? nxl_lock_loss(self->job->lock) : NXL_LOSS_NONE;
}

void lease_monitor_start(lease_monitor *self)
{
    self->lock_deadline_ms = get_lock_deadline_ms(self);
}

void lease_monitor_enable_suspension(lease_monitor *self)
{
    self->is_suspension_enabled =
        self->job->lock && self->job->args->on_outage == OUTAGE_ACTION_SUSPEND;
    if (self->is_suspension_enabled)
        watchdog_allow_suspension(self->watchdog, self->job->args->lease_margin_ms);
}

static void handle_valid_lock(lease_monitor *self, int64_t deadline_ms)
{
    watchdog_set_deadline(self->watchdog, deadline_ms);
    self->lock_deadline_ms = deadline_ms;
    if (!watchdog_resume(self->watchdog))
        return;
    job_control_resume_command(self->job_control);
    if (self->has_reported_suspension)
        report_message("resumed the command: the server has confirmed the lock");
    self->was_suspended = true;
    self->has_reported_suspension = false;
    self->abort_suspension_at_ms = 0;
}

static void handle_lost_lock(lease_monitor *self, nxl_loss loss, int64_t deadline_ms)
{
    if (loss == NXL_LOSS_UNCONFIRMED && self->is_suspension_enabled &&
        !watchdog_is_terminating(self->watchdog)) {
        watchdog_suspend(self->watchdog);
        return;
    }
    /* A revoked lock reports no remaining time, but excludes other clients until the previous
     * deadline. */
    if (loss != NXL_LOSS_BROKEN) {
        self->lock_deadline_ms = min_ms(self->lock_deadline_ms, deadline_ms);
        watchdog_set_deadline(self->watchdog, self->lock_deadline_ms);
    }
    watchdog_begin_termination(self->watchdog,
                               loss == NXL_LOSS_GONE ? 0 : self->job->args->lock.grace_ms);
}

int64_t lease_monitor_check_lock(lease_monitor *self)
{
    int64_t deadline_ms = get_lock_deadline_ms(self);
    nxl_loss loss = get_lock_loss(self);
    if (loss == NXL_LOSS_NONE)
        handle_valid_lock(self, deadline_ms);
    else
        handle_lost_lock(self, loss, deadline_ms);
    int64_t next_signal_ms = watchdog_enforce_deadline(self->watchdog);

    if (watchdog_is_terminating(self->watchdog)) {
        if (!self->is_lock_lost)
            report_message("terminating the command: %s", get_lock_loss(self) != NXL_LOSS_NONE
                                                              ? nxl_last_error()
                                                              : "the lock was about to expire");
        self->is_lock_lost = true;
        return next_signal_ms;
    }
    /* The library does not report renewals, so poll after a quarter of the remaining time. That
     * costs a few wakeups per lease, and sees even a late renewal before the watchdog acts. */
    int64_t now_ms = clock_get_time_ms();
    return now_ms + (next_signal_ms - now_ms) / 4 + 1;
}

int64_t lease_monitor_recover_lock(lease_monitor *self)
{
    if (get_lock_loss(self) != NXL_LOSS_UNCONFIRMED)
        return clock_get_time_ms() + LOSS_POLL_INTERVAL_MS;
    if (!self->has_reported_suspension)
        report_message("suspended the command: the server has confirmed no renewal of \"%s\"",
                       sanitize_argument(self->job->names[0]).text);
    self->was_suspended = self->has_reported_suspension = true;
    nxl_lock *recovered_lock = nullptr;
    nxl_status status = nxl_recover(self->job->lock, &recovered_lock);
    int64_t now_ms = clock_get_time_ms();
    if (status == NXL_OK) {
        self->job->lock = recovered_lock;
        return now_ms;
    }
    bool is_aborted = self->abort_suspension_at_ms && now_ms >= self->abort_suspension_at_ms;
    if (status != NXL_LOST && !is_aborted)
        return now_ms + RECOVERY_INTERVAL_MS;
    watchdog_begin_termination(self->watchdog, 0);
    return now_ms;
}

void lease_monitor_limit_suspension(lease_monitor *self, int64_t timeout_ms)
{
    if (watchdog_is_suspended(self->watchdog) && !self->abort_suspension_at_ms)
        self->abort_suspension_at_ms = clock_get_time_ms() + timeout_ms;
}

void lease_monitor_terminate_command(lease_monitor *self)
{
    watchdog_begin_termination(self->watchdog, self->job->args->lock.grace_ms);
    self->is_lock_lost = true;
}

bool lease_monitor_has_suspended(const lease_monitor *self)
{
    return self->was_suspended || watchdog_is_suspended(self->watchdog);
}

bool lease_monitor_may_remain_locked(const lease_monitor *self)
{
    int64_t expiry_ms = self->lock_deadline_ms + self->job->args->lease_margin_ms;
    return expiry_ms - clock_get_time_ms() >= MIN_REMAINING_LEASE_MS;
}
