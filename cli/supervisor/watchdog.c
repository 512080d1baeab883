/* The watchdog process is forked from a multithreaded process, so it must not allocate or lock. */
#include "supervisor/watchdog.h"

#include "clock.h"
#include "supervisor/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

typedef enum watchdog_state : unsigned char {
    WATCHDOG_ARMED,       /* the deadline follows the lock's */
    WATCHDOG_SUSPENDED,   /* the tree is kept stopped; may return to WATCHDOG_ARMED */
    WATCHDOG_TERMINATING, /* the deadline can only move earlier */
} watchdog_state;

struct watchdog_shared_state {
    _Atomic int64_t deadline_ms;
    _Atomic watchdog_state state;
    _Atomic int64_t suspension_timeout_ms; /* 0 unless suspension is allowed */
    _Atomic tree_scope stopped_scope;      /* has been sent the stop signal */
    _Atomic int64_t first_kill_ms;         /* 0 before SIGKILL */
    _Atomic int64_t next_kill_ms;

    _Atomic pid_t command_pid;
    atomic_int command_stop_signal;
    atomic_int command_wait_status; /* valid if command_has_exited */
    atomic_bool command_has_exited;
    atomic_bool is_tree_empty;
};

/* SIGKILL is sent grace_ms / 4 before the deadline, clamped to this range, because the target
 * needs time to be scheduled and exit. */
static constexpr int64_t KILL_LEAD_MIN_MS = 10;
static constexpr int64_t KILL_LEAD_MAX_MS = 100;

/* SIGKILL is repeated after half the time since the first one, clamped to this range. */
static constexpr int64_t KILL_INTERVAL_MIN_MS = 5;
static constexpr int64_t KILL_INTERVAL_MAX_MS = 1000;

/* The stop signal is delayed so that the library's on_lost callback, which has the reason, runs
 * first. */
static constexpr int64_t STOP_SIGNAL_DELAY_MS = 5;

/* Limits the time between two checks of the deadline if the tree keeps producing orphans. */
static constexpr int MAX_REAP_BATCH_SIZE = 256;

/* SIGSTOP is repeated quickly until the whole tree has stopped, and then in case another process
 * sends it SIGCONT. */
static constexpr int64_t STOPPING_INTERVAL_MS = 10;
static constexpr int64_t STOPPED_INTERVAL_MS = 250;

static constexpr char PROCESS_NAME[] = "nxl-watcher"; /* not matched by `killall nxlock` */

static constexpr int64_t ORPHAN_POLL_INTERVAL_MS = 10;

/* ---- Signals and the deadline ---- */

void watchdog_send_signal(watchdog *self, tree_scope scope, int signal_number)
{
    if (scope == TREE_SCOPE_ALL)
        process_tree_signal_all(&self->tree, signal_number, false);
    else if (scope == TREE_SCOPE_GROUP)
        process_tree_signal_group(&self->tree, signal_number);
    /* The command's pid cannot be reused before the root reaps it, or while its group exists. */
    else if (self->shared->command_pid > 0 && !self->shared->command_has_exited &&
             (self->tree.root_pid || process_tree_get_pgid(&self->tree)))
        kill(self->shared->command_pid, signal_number);
}

void watchdog_continue_tree(watchdog *self)
{
    process_tree_continue_up_to(&self->tree, PROCESS_NAME);
}

/* Lets stopped processes handle the stop signal, unless the deadline has passed. */
static void continue_before_deadline(watchdog *self)
{
    if (clock_get_time_ms() < self->shared->deadline_ms && !watchdog_is_suspended(self))
        watchdog_continue_tree(self);
}

static void mark_terminating(watchdog *self, bool send_stop_signal)
{
    if (atomic_exchange(&self->shared->state, WATCHDOG_TERMINATING) == WATCHDOG_TERMINATING ||
        !send_stop_signal || self->shared->stopped_scope == TREE_SCOPE_ALL)
        return;
    tree_scope scope = self->shared->command_has_exited ? TREE_SCOPE_ALL : self->options.stop_scope;
    self->shared->stopped_scope = scope;
    watchdog_send_signal(self, scope, self->options.stop_signal);
    continue_before_deadline(self);
}

void watchdog_stop_remaining_processes(watchdog *self, tree_scope signaled_scope)
{
    if (self->shared->is_tree_empty || self->shared->first_kill_ms ||
        atomic_exchange(&self->shared->stopped_scope, TREE_SCOPE_ALL) == TREE_SCOPE_ALL)
        return;
    process_tree_signal_all(&self->tree, self->options.stop_signal,
                            signaled_scope == TREE_SCOPE_GROUP);
    continue_before_deadline(self);
}

bool watchdog_is_terminating(const watchdog *self)
{
    return self->shared->state == WATCHDOG_TERMINATING;
}

void watchdog_set_deadline(const watchdog *self, int64_t deadline_ms)
{
    if (!watchdog_is_terminating(self) || deadline_ms < self->shared->deadline_ms)
        self->shared->deadline_ms = deadline_ms;
}

int64_t watchdog_kill_tree(watchdog *self)
{
    int64_t now_ms = clock_get_time_ms();
    if (now_ms < self->shared->next_kill_ms)
        return self->shared->next_kill_ms;
    if (!self->shared->first_kill_ms)
        self->shared->first_kill_ms = now_ms;
    if (!self->shared->is_tree_empty)
        process_tree_kill_all(&self->tree);
    now_ms = clock_get_time_ms();
    int64_t interval_ms = max_ms((now_ms - self->shared->first_kill_ms) / 2, KILL_INTERVAL_MIN_MS);
    self->shared->next_kill_ms = now_ms + min_ms(interval_ms, KILL_INTERVAL_MAX_MS);
    return self->shared->next_kill_ms;
}

static int64_t get_kill_time_ms(const watchdog *self)
{
    return self->shared->deadline_ms -
           min_ms(max_ms(self->options.grace_ms / 4, KILL_LEAD_MIN_MS), KILL_LEAD_MAX_MS);
}

static int64_t get_stop_time_ms(const watchdog *self)
{
    return min_ms(self->shared->deadline_ms - self->options.grace_ms + STOP_SIGNAL_DELAY_MS,
                  get_kill_time_ms(self));
}

void watchdog_allow_suspension(const watchdog *self, int64_t timeout_ms)
{
    self->shared->suspension_timeout_ms = max_ms(timeout_ms, 1);
}

void watchdog_suspend(const watchdog *self)
{
    atomic_compare_exchange_strong(&self->shared->state, &(watchdog_state){WATCHDOG_ARMED},
                                   WATCHDOG_SUSPENDED);
}

bool watchdog_is_suspended(const watchdog *self)
{
    return self->shared->state == WATCHDOG_SUSPENDED;
}

bool watchdog_resume(watchdog *self)
{
    if (clock_get_time_ms() >= get_stop_time_ms(self) ||
        !atomic_compare_exchange_strong(&self->shared->state, &(watchdog_state){WATCHDOG_SUSPENDED},
                                        WATCHDOG_ARMED))
        return false;
    continue_before_deadline(self);
    return true;
}

/* Returns the time to call it again, or 0 if the tree must be terminated instead. */
static int64_t keep_tree_stopped(watchdog *self)
{
    int64_t timeout_at_ms = self->shared->deadline_ms + self->shared->suspension_timeout_ms;
    if (clock_get_time_ms() >= timeout_at_ms)
        return 0;
    bool is_stopped = process_tree_stop_all(&self->tree);
    /* The other of the two processes may have ended the suspension during that scan. */
    continue_before_deadline(self);
    /* sudo(1) relays the stop signal to a process of another user, but cannot relay SIGSTOP. */
    if (self->tree.has_denied_signal)
        return 0;
    return min_ms(timeout_at_ms,
                  clock_get_time_ms() + (is_stopped ? STOPPED_INTERVAL_MS : STOPPING_INTERVAL_MS));
}

int64_t watchdog_enforce_deadline(watchdog *self)
{
    int64_t stop_at_ms = get_stop_time_ms(self);
    if (!watchdog_is_suspended(self) && clock_get_time_ms() < stop_at_ms)
        return stop_at_ms;
    if (!watchdog_is_terminating(self) && self->shared->suspension_timeout_ms) {
        watchdog_suspend(self);
        int64_t next_check_ms = keep_tree_stopped(self);
        if (next_check_ms)
            return next_check_ms;
    }
    int64_t now_ms = clock_get_time_ms();
    int64_t kill_at_ms = get_kill_time_ms(self);
    mark_terminating(self, now_ms < kill_at_ms);
    return now_ms < kill_at_ms ? kill_at_ms : watchdog_kill_tree(self);
}

void watchdog_begin_termination(watchdog *self, int64_t grace_ms)
{
    int64_t now_ms = clock_get_time_ms();
    int64_t deadline_ms = min_ms(self->shared->deadline_ms, now_ms + grace_ms);
    self->shared->deadline_ms = deadline_ms;
    mark_terminating(self, now_ms < deadline_ms);
}

/* ---- The command's status ---- */

bool watchdog_get_command_status(const watchdog *self, int *wait_status)
{
    if (!self->shared->command_has_exited)
        return false;
    *wait_status = self->shared->command_wait_status;
    return true;
}

int watchdog_consume_command_stop(const watchdog *self)
{
    return atomic_exchange(&self->shared->command_stop_signal, 0);
}

bool watchdog_is_tree_empty(watchdog *self)
{
    /* Only the original watchdog process has no children outside the tree. */
    if (self->tree.root_pid == self->pid)
        return self->shared->is_tree_empty;
    /* One scan can miss a child that is forked as pids wrap around. */
    for (int scan_count = 0; scan_count < 2 && !self->shared->is_tree_empty; scan_count++)
        if (!process_tree_is_empty(&self->tree))
            return false;
    return true;
}

static void record_command_status(const watchdog *self, const siginfo_t *info)
{
    if (info->si_code == CLD_STOPPED || info->si_code == CLD_TRAPPED) {
        self->shared->command_stop_signal = info->si_status;
        return;
    }
    self->shared->command_wait_status =
        info->si_code == CLD_EXITED ? W_EXITCODE(info->si_status, 0) : info->si_status;
    self->shared->command_has_exited = true;
}

static bool fork_watchdog_process(watchdog *self, child_process *command);

static bool recover_watchdog_process(watchdog *self, const siginfo_t *info)
{
    if (info->si_code == CLD_STOPPED)
        return kill(self->pid, SIGCONT) == 0;
    process_tree_set_root(&self->tree, self->supervisor_pid);
    return fork_watchdog_process(self, nullptr);
}

bool watchdog_reap_children(watchdog *self)
{
    bool is_watchdog_process = getpid() == self->pid;
    bool command_changed = false;
    bool recovered = true;
    int child_count = 0;
    for (; child_count < MAX_REAP_BATCH_SIZE && recovered; child_count++) {
        /* The status is recorded before it is consumed, so it survives if this process dies. */
        siginfo_t info = {};
        if (waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) != 0 &&
            errno == ECHILD && is_watchdog_process && self->tree.root_pid == self->pid)
            command_changed |= !atomic_exchange(&self->shared->is_tree_empty, true);
        if (!info.si_pid)
            break;
        if (info.si_pid == self->shared->command_pid && !self->shared->command_has_exited) {
            record_command_status(self, &info);
            command_changed = true;
        }
        bool is_stop = info.si_code == CLD_STOPPED || info.si_code == CLD_TRAPPED;
        waitid(P_PID, (id_t)info.si_pid, &(siginfo_t){}, (is_stop ? WSTOPPED : WEXITED) | WNOHANG);
        if (info.si_pid == self->pid)
            recovered = recover_watchdog_process(self, &info);
    }
    if (child_count == MAX_REAP_BATCH_SIZE || !recovered)
        kill(getpid(), SIGCHLD); /* for the remaining children */
    if (command_changed && is_watchdog_process && getppid() == self->supervisor_pid)
        kill(self->supervisor_pid, SIGCHLD);
    return recovered;
}

/* ---- The watchdog process ---- */

/* The server and the readers of nxlock's output must see EOF when nxlock exits. */
static void close_inherited_descriptors(watchdog *self)
{
    self->parent_death_pipe[0] = dup2(self->parent_death_pipe[0], 0);
    self->kill_pipe[0] = dup2(self->kill_pipe[0], 1);
    self->kill_pipe[1] = dup2(self->kill_pipe[1], 2);
    self->tree.group_fd = self->kill_pipe[0];
    closefrom(3);
}

/* With O_ASYNC, the last close of one end of a pipe signals the owner of the other end. */
static bool arm_signal_on_close(int fd, pid_t owner, int signal_number)
{
    return fcntl(fd, F_SETOWN, owner) == 0 && fcntl(fd, F_SETSIG, signal_number) == 0 &&
           fcntl(fd, F_SETFL, O_ASYNC) == 0;
}

static void fork_command(const watchdog *self, child_process *command)
{
    pid_t pid = prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 ? _Fork() : -1;
    if (pid > 0)
        self->shared->command_pid = pid;
    if (pid < 0)
        child_report_start_error(command, errno);
    if (pid != 0)
        return;
    pid = getpid();
    self->shared->command_pid = pid;
    /* Both ends of kill_pipe are armed because either may be closed first. */
    if (setpgid(0, 0) != 0 || !arm_signal_on_close(self->kill_pipe[0], -pid, SIGKILL) ||
        !arm_signal_on_close(self->kill_pipe[1], -pid, SIGKILL))
        child_report_start_error(command, errno);
    child_exec_after_barrier(command);
}

/* Handles one signal, or returns at `deadline_ms`. */
static void wait_for_signal(watchdog *self, int signal_fd, int64_t deadline_ms)
{
    struct signalfd_siginfo info = {.ssi_signo = SIGCHLD};
    if (signal_fd < 0)
        clock_wait_until(-1, min_ms(deadline_ms, clock_get_time_ms() + ORPHAN_POLL_INTERVAL_MS));
    else if (!clock_wait_until(signal_fd, deadline_ms) || read(signal_fd, &info, sizeof info) <= 0)
        return;
    if (info.ssi_signo == SIGCHLD)
        watchdog_reap_children(self);
    /* A command that signals its parent addresses nxlock. */
    else if (info.ssi_code == SI_USER && (pid_t)info.ssi_pid == self->shared->command_pid &&
             getppid() == self->supervisor_pid)
        kill(self->supervisor_pid, (int)info.ssi_signo);
}

static void terminate_orphaned_tree(watchdog *self, int signal_fd)
{
    if (self->tree.root_pid != self->pid)
        process_tree_set_root(&self->tree, 0);
    terminal tty = terminal_open(self->supervisor_pgid);
    terminal_restore_foreground(&tty, process_tree_get_pgid(&self->tree));
    watchdog_begin_termination(self, self->options.orphan_grace_ms);
    while (!watchdog_is_tree_empty(self)) {
        int64_t next_check_ms = watchdog_enforce_deadline(self);
        if (self->shared->command_has_exited)
            watchdog_stop_remaining_processes(self, TREE_SCOPE_NONE);
        if (!self->tree.root_pid && !self->shared->first_kill_ms)
            next_check_ms = min_ms(next_check_ms, clock_get_time_ms() + ORPHAN_POLL_INTERVAL_MS);
        wait_for_signal(self, signal_fd, next_check_ms);
    }
}

static bool has_supervisor_died(const watchdog *self)
{
    return read(self->parent_death_pipe[0], &(char){}, 1) == 0;
}

/* `command` is null in a replacement. */
[[noreturn]] static void run_watchdog_process(watchdog self, child_process *command)
{
    self.pid = getpid();
    setpgid(0, 0);
    close(self.parent_death_pipe[1]);
    if (command) {
        self.tree.root_pid = self.pid;
        fork_command(&self, command);
    } else {
        self.tree.excluded_pid = self.pid;
    }
    prctl(PR_SET_NAME, PROCESS_NAME);
    close_inherited_descriptors(&self);
    sigset_t all_signals;
    sigfillset(&all_signals);
    int signal_fd = signalfd(-1, &all_signals, SFD_NONBLOCK);
    arm_signal_on_close(self.parent_death_pipe[0], self.pid, SIGCHLD);
    fcntl(self.parent_death_pipe[0], F_SETFL, O_ASYNC | O_NONBLOCK);

    while (!has_supervisor_died(&self))
        wait_for_signal(&self, signal_fd, watchdog_enforce_deadline(&self));
    terminate_orphaned_tree(&self, signal_fd);
    _exit(0);
}

static bool fork_watchdog_process(watchdog *self, child_process *command)
{
    sigset_t all_signals;
    sigset_t previous_mask;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
    self->pid = fork();
    if (self->pid == 0)
        run_watchdog_process(*self, command);
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    if (self->pid < 0)
        return false;
    if (command) {
        self->tree.root_pid = self->tree.first_pid = self->pid;
        return true; /* the command starts only after the watchdog process has its own group */
    }
    self->tree.excluded_pid = self->pid;
    return setpgid(self->pid, self->pid) == 0;
}

/* ---- Start and stop ---- */

bool watchdog_start(watchdog *self, const watchdog_options *options, int64_t deadline_ms,
                    child_process *command)
{
    *self = (watchdog){.options = *options,
                       .tree = {.start_ms = clock_get_time_ms(),
                                .group_fd = -1,
                                .environment_marker = options->environment_marker},
                       .supervisor_pid = getpid(),
                       .supervisor_pgid = getpgrp(),
                       .parent_death_pipe = {-1, -1},
                       .kill_pipe = {-1, -1}};
    void *page = mmap(nullptr, sizeof *self->shared, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return false;
    self->shared = page;
    self->shared->deadline_ms = deadline_ms;
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 || pipe2(self->parent_death_pipe, O_CLOEXEC) != 0 ||
        pipe2(self->kill_pipe, O_CLOEXEC) != 0)
        return false;
    self->tree.group_fd = self->kill_pipe[0];
    return fork_watchdog_process(self, command);
}

static void close_pipe(const int pipe_fds[2])
{
    if (pipe_fds[0] < 0)
        return;
    fcntl(pipe_fds[0], F_SETOWN, 0);
    fcntl(pipe_fds[1], F_SETOWN, 0);
    close(pipe_fds[0]);
    close(pipe_fds[1]);
}

void watchdog_stop(watchdog *self)
{
    if (self->pid > 0) {
        kill(self->pid, SIGKILL);
        waitpid(self->pid, nullptr, 0);
    }
    close_pipe(self->kill_pipe);
    close_pipe(self->parent_death_pipe);
    process_tree_close(&self->tree);
    if (self->shared)
        munmap(self->shared, sizeof *self->shared);
}
