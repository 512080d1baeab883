/* The states of a supervised command:
 *
 *     AT_BARRIER --release the barrier--> RUNNING --normal exit--> AWAITING_NESTED --> FINISHED
 *          |                                 |                           |                ^
 *          | lock lost                       | exit after a signal       | signal         |
 *          |                                 v or a loss                 | or loss        |
 *          +----------------------------> DRAINING <---------------------+                |
 *                                            +------------- the tree is empty ------------+
 *
 * During an outage the tree may be suspended in any state. It then makes no transition until the
 * lock has been recovered or lost.
 *
 * One loop runs every state: it checks the lease, lets the state make its transition, and waits.
 * Every event (child status, lock loss, job control) arrives as a signal on one signalfd. */
#include "supervisor/supervisor.h"

#include "clock.h"
#include "notify.h"
#include "output/report.h"
#include "signals.h"
#include "supervisor/child.h"
#include "supervisor/job_control.h"
#include "supervisor/lease_monitor.h"
#include "supervisor/nesting.h"
#include "supervisor/watchdog.h"

#include <assert.h>
#include <errno.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* Time after which a process that survives SIGKILL is reported: another user's, or one in
 * uninterruptible I/O. */
static constexpr int64_t SIGKILL_TIMEOUT_MS = 1000;

/* For the conditions that no signal reports. */
static constexpr int64_t POLL_INTERVAL_MS = 20;

typedef enum job_state : unsigned char {
    JOB_AT_BARRIER,      /* forked; the command has not been executed */
    JOB_RUNNING,         /* includes being stopped by job control */
    JOB_AWAITING_NESTED, /* the command has exited; a nested nxlock may use its shared hold */
    JOB_DRAINING,        /* the command was interrupted; its descendants are being terminated */
    JOB_FINISHED,
} job_state;

typedef enum sigint_source : unsigned char {
    SIGINT_SOURCE_NONE,
    SIGINT_SOURCE_PROCESS,
    SIGINT_SOURCE_KEYBOARD,
} sigint_source;

typedef struct supervisor {
    supervised_command *job;
    inherited_state inherited;
    int signal_fd;
    child_process process;
    watchdog watchdog;
    job_control job_control;
    lease_monitor lease;

    job_state state;
    int wait_status;        /* valid after JOB_RUNNING */
    int64_t drain_start_ms; /* when JOB_DRAINING began */
    int64_t kill_at_ms;     /* in JOB_DRAINING: the end of the shutdown grace period */
    bool has_reported_survivors;
    bool was_signaled;         /* nxlock forwarded HUP, INT, QUIT or TERM */
    tree_scope signaled_scope; /* has received a signal that asks it to exit */
    sigint_source last_sigint_source;
} supervisor;

static void assert_invariants([[maybe_unused]] const supervisor *self)
{
    /* The command never runs without a watchdog deadline. */
    assert(self->watchdog.shared);
    assert(!self->lease.is_lock_lost || watchdog_is_terminating(&self->watchdog));
}

static void set_state(supervisor *self, job_state state)
{
    assert(state != JOB_AT_BARRIER && self->state != JOB_FINISHED);
    self->state = state;
    assert_invariants(self);
}

/* ---- Events ---- */

static void resume_command(supervisor *self)
{
    /* If nxlock was stopped for longer than the lease, this kills the command before it resumes. */
    lease_monitor_check_lock(&self->lease);
    if (watchdog_is_suspended(&self->watchdog))
        return;
    job_control_resume_command(&self->job_control);
    if (nesting_is_nested()) /* An outer nxlock may have stopped the whole tree. */
        watchdog_continue_tree(&self->watchdog);
}

static void handle_child_event(supervisor *self)
{
    if (!watchdog_reap_children(&self->watchdog)) {
        report_errno("terminating the command: cannot restart the watchdog process");
        lease_monitor_terminate_command(&self->lease);
    }
    int stop_signal = watchdog_consume_command_stop(&self->watchdog);
    /* The SIGSTOP of a suspension is not job control, and its report may arrive late. */
    if (stop_signal == SIGSTOP && lease_monitor_has_suspended(&self->lease))
        return;
    if (stop_signal && !watchdog_get_command_status(&self->watchdog, &self->wait_status) &&
        job_control_handle_command_stop(&self->job_control, stop_signal))
        resume_command(self);
}

static void forward_signal(supervisor *self, const struct signalfd_siginfo *info)
{
    const command_line *args = self->job->args;
    int signal_number = (int)info->ssi_signo;
    if ((pid_t)info->ssi_pid == getpid())
        return; /* SIGPIPE or SIGXFSZ from a write of this process */
    /* The terminal's signals go to the whole foreground group, as they do without nxlock. */
    bool is_from_terminal =
        info->ssi_code == SI_KERNEL &&
        (signal_number == SIGINT || signal_number == SIGQUIT || signal_number == SIGWINCH);
    bool targets_child =
        args->signals_child_only && !is_from_terminal && self->state == JOB_RUNNING;
    tree_scope scope = targets_child ? TREE_SCOPE_COMMAND : TREE_SCOPE_GROUP;
    if (signal_number == SIGINT)
        self->last_sigint_source =
            is_from_terminal ? SIGINT_SOURCE_KEYBOARD : SIGINT_SOURCE_PROCESS;
    if (signal_number == SIGHUP || signal_number == SIGINT || signal_number == SIGQUIT ||
        signal_number == SIGTERM) {
        self->was_signaled = true;
        /* The signal stays pending in a suspended tree. */
        lease_monitor_limit_suspension(&self->lease, args->shutdown_grace_ms);
        if (scope > self->signaled_scope)
            self->signaled_scope = scope;
    }
    watchdog_send_signal(&self->watchdog, scope,
                         signal_number == SIGTERM ? args->stop_signal : signal_number);
}

static void handle_signal(supervisor *self, const struct signalfd_siginfo *info)
{
    int signal_number = (int)info->ssi_signo;
    switch (signal_number) {
    case SIGCHLD:
        handle_child_event(self);
        break;
    case SIGCONT:
        resume_command(self);
        break;
    case SIGTSTP:
    case SIGTTIN:
    case SIGTTOU:
        job_control_handle_stop_signal(&self->job_control, signal_number);
        break;
    default:
        forward_signal(self, info);
    }
}

static void wait_for_event(supervisor *self, int64_t deadline_ms)
{
    struct signalfd_siginfo info;
    if (clock_wait_until(self->signal_fd, deadline_ms) &&
        read(self->signal_fd, &info, sizeof info) > 0)
        handle_signal(self, &info);
}

/* ---- Command lifecycle ---- */

/* Returns false with errno set on failure. */
static bool open_signal_fd(supervisor *self)
{
    sigset_t set = signals_get_termination_set();
    static const int JOB_CONTROL_SIGNALS[] = {SIGCHLD, SIGCONT, SIGWINCH, SIGTTIN, SIGTTOU};
    for (size_t i = 0; i < sizeof JOB_CONTROL_SIGNALS / sizeof *JOB_CONTROL_SIGNALS; i++)
        sigaddset(&set, JOB_CONTROL_SIGNALS[i]);
    if (!signals_is_ignored(SIGTSTP))
        sigaddset(&set, SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &set, &self->inherited.signal_mask);
    /* If SIGCHLD is ignored, the kernel discards the command's exit status. */
    self->inherited.ignores_sigchld = signal(SIGCHLD, SIG_DFL) == SIG_IGN;
    self->signal_fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return self->signal_fd >= 0;
}

/* Returns a termination signal that is pending or was deferred earlier, or 0. */
static int get_pending_termination_signal(void)
{
    sigset_t pending;
    sigset_t termination_set = signals_get_termination_set();
    sigpending(&pending);
    for (int signal_number = 1; signal_number < NSIG; signal_number++)
        if (sigismember(&termination_set, signal_number) == 1 &&
            sigismember(&pending, signal_number) == 1)
            return signal_number;
    return signals_get_deferred();
}

/* A command that exits normally may leave a daemon running. If it was interrupted, the rest of
 * its tree is unfinished work, which must not outlive the lock. */
static bool was_interrupted(const supervisor *self)
{
    return self->was_signaled || self->lease.is_lock_lost || WIFSIGNALED(self->wait_status);
}

static void begin_draining(supervisor *self)
{
    /* Processes that received the same signal may be cleaning up; another would interrupt that. */
    if (!self->was_signaled && !self->lease.is_lock_lost && WTERMSIG(self->wait_status) == SIGINT)
        self->signaled_scope = TREE_SCOPE_GROUP;
    watchdog_stop_remaining_processes(&self->watchdog, self->signaled_scope);
    self->drain_start_ms = clock_get_time_ms();
    self->kill_at_ms = self->drain_start_ms + self->job->args->shutdown_grace_ms;
    set_state(self, JOB_DRAINING);
}

/* Waits for the tree for as long as the lock excludes other clients. Returns the time of the next
 * check. */
static int64_t drain_tree(supervisor *self)
{
    int64_t now_ms = clock_get_time_ms();
    bool is_empty = watchdog_is_tree_empty(&self->watchdog);
    bool has_expired =
        self->lease.is_lock_lost &&
        now_ms >= max_ms(self->lease.lock_deadline_ms, self->drain_start_ms) + SIGKILL_TIMEOUT_MS;
    if (!is_empty && !self->has_reported_survivors &&
        (has_expired || now_ms >= self->kill_at_ms + SIGKILL_TIMEOUT_MS)) {
        report_message("a descendant of the command has survived SIGKILL; %s",
                       has_expired ? "it runs without the lock" : "waiting for it to exit");
        self->has_reported_survivors = true;
    }
    if (is_empty || has_expired) {
        set_state(self, JOB_FINISHED);
        return now_ms;
    }
    int64_t next_kill_ms =
        now_ms < self->kill_at_ms ? self->kill_at_ms : watchdog_kill_tree(&self->watchdog);
    return min_ms(next_kill_ms, clock_get_time_ms() + POLL_INTERVAL_MS);
}

/* Makes at most one transition. Returns the time at which to call it again if the state has not
 * changed. */
static int64_t advance_state(supervisor *self)
{
    switch (self->state) {
    case JOB_AT_BARRIER:
        /* The lease has just been checked. If nxlock is stopped after that, the watchdog kills the
         * child at the barrier. */
        if (!self->lease.is_lock_lost) {
            lease_monitor_enable_suspension(&self->lease);
            child_release_barrier(&self->process);
            set_state(self, JOB_RUNNING);
        } else {
            process_tree_signal_group(&self->watchdog.tree, SIGKILL);
            begin_draining(self);
        }
        break;
    case JOB_RUNNING:
        if (!watchdog_get_command_status(&self->watchdog, &self->wait_status))
            break;
        if (was_interrupted(self))
            begin_draining(self);
        else
            set_state(self, JOB_AWAITING_NESTED);
        break;
    case JOB_AWAITING_NESTED:
        if (was_interrupted(self))
            begin_draining(self);
        else if (!self->job->args->lock.shared || nesting_try_end_inheritance())
            set_state(self, JOB_FINISHED);
        return clock_get_time_ms() + POLL_INTERVAL_MS;
    case JOB_DRAINING:
        return drain_tree(self);
    case JOB_FINISHED:
        break;
    }
    return INT64_MAX;
}

static void run_state_machine(supervisor *self)
{
    while (self->state != JOB_FINISHED) {
        job_state previous_state = self->state;
        int64_t next_check_ms = lease_monitor_check_lock(&self->lease);
        bool is_suspended = watchdog_is_suspended(&self->watchdog);
        next_check_ms =
            min_ms(next_check_ms,
                   is_suspended ? lease_monitor_recover_lock(&self->lease) : advance_state(self));
        if (self->state == previous_state)
            wait_for_event(self, next_check_ms);
    }
}

/* If Ctrl-C killed the command, makes nxlock die of SIGINT too, as the calling shell expects. */
static void propagate_sigint(const supervisor *self, int exit_status, bool had_terminal)
{
    if (exit_status != EXIT_SIGNAL + SIGINT || getsid(0) == getpid())
        return;
    if (self->last_sigint_source == SIGINT_SOURCE_KEYBOARD)
        signals_defer_sigint(false);
    else if (self->last_sigint_source == SIGINT_SOURCE_NONE && had_terminal &&
             WIFSIGNALED(self->wait_status))
        signals_defer_sigint(true);
}

/* Returns the exit status. */
static int supervise_command(supervisor *self, pid_t command_pid)
{
    notify_report_running(self->job->names[0]);
    job_control_start(&self->job_control, command_pid);
    run_state_machine(self);
    bool had_terminal = job_control_finish(&self->job_control);
    if (self->lease.is_lock_lost)
        return EXIT_LOST;

    errno = child_get_exec_error(&self->process);
    if (errno)
        report_errno(sanitize_argument(self->job->command[0]).text);
    int exit_status = WIFSIGNALED(self->wait_status) ? EXIT_SIGNAL + WTERMSIG(self->wait_status)
                                                     : WEXITSTATUS(self->wait_status);
    propagate_sigint(self, exit_status, had_terminal);
    return exit_status;
}

static int report_start_failure(void)
{
    report_errno("cannot start the command");
    return EXIT_SYSTEM;
}

static int run_with_watchdog(supervisor *self)
{
    const command_line *args = self->job->args;
    watchdog_options options = {
        .grace_ms = args->lock.grace_ms,
        /* An ancestor nxlock may release a hold that this process has inherited as soon as this
         * process dies, so a nested command then gets no grace period. */
        .orphan_grace_ms = nesting_is_nested() ? 0 : args->lock.grace_ms,
        .stop_signal = args->stop_signal,
        .stop_scope = args->signals_child_only ? TREE_SCOPE_COMMAND : TREE_SCOPE_ALL,
        .environment_marker = nesting_get_job_entry(),
    };
    lease_monitor_start(&self->lease);
    bool started =
        watchdog_start(&self->watchdog, &options, self->lease.lock_deadline_ms, &self->process);
    pid_t command_pid = started ? child_wait_for_pid(&self->process) : -1;
    int exit_status = 0;
    if (command_pid < 0 && started && watchdog_is_terminating(&self->watchdog)) {
        lease_monitor_check_lock(&self->lease); /* reports the loss */
        exit_status = EXIT_LOST;
    } else if (command_pid < 0) {
        exit_status = report_start_failure();
    } else if (get_pending_termination_signal()) {
        exit_status = EXIT_SIGNAL + get_pending_termination_signal();
        process_tree_signal_group(&self->watchdog.tree, SIGKILL);
    } else {
        exit_status = supervise_command(self, command_pid);
    }
    watchdog_stop(&self->watchdog);
    if (self->state == JOB_AT_BARRIER && command_pid > 0)
        waitpid(command_pid, nullptr, 0); /* unless the watchdog process has reaped it */
    return exit_status;
}

supervisor_result supervisor_run_command(supervised_command *job)
{
    supervisor self = {.job = job,
                       .process = {.parent_barrier_fd = -1, .child_barrier_fd = -1},
                       .job_control.tty = terminal_open(getpgrp())};
    lease_monitor_init(&self.lease, job, &self.watchdog, &self.job_control);
    self.inherited.has_terminal = self.job_control.tty.fd >= 0;
    bool prepared = open_signal_fd(&self) && child_prepare(&self.process, job, &self.inherited);
    int exit_status = prepared ? run_with_watchdog(&self) : report_start_failure();

    child_close(&self.process);
    terminal_close(&self.job_control.tty);
    if (self.signal_fd >= 0)
        close(self.signal_fd);
    pthread_sigmask(SIG_SETMASK, &self.inherited.signal_mask, nullptr);
    return (supervisor_result){.exit_status = exit_status,
                               .lock_lost = self.lease.is_lock_lost,
                               .may_remain_locked = lease_monitor_may_remain_locked(&self.lease)};
}
