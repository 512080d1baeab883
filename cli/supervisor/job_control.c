#include "supervisor/job_control.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_only_process_in_job(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        struct stat file_status;
        if (fstat(fd, &file_status) == 0 &&
            (S_ISFIFO(file_status.st_mode) || S_ISSOCK(file_status.st_mode)))
            return false;
    }
    return getpgrp() == getpid();
}

void job_control_start(job_control *self, pid_t pgid)
{
    self->pgid = pgid;
    self->command_needs_terminal = self->tty.fd >= 0 && is_only_process_in_job();
    if (self->command_needs_terminal)
        terminal_set_foreground_group(&self->tty, pgid);
}

void job_control_handle_stop_signal(job_control *self, int signal_number)
{
    if (signal_number != SIGTSTP) {
        /* Another process in nxlock's group was stopped for accessing the terminal. */
        if (terminal_restore_foreground(&self->tty, self->pgid)) {
            self->command_needs_terminal = false;
            killpg(self->tty.parent_pgid, SIGCONT);
        }
        if (terminal_is_foreground(&self->tty, self->tty.parent_pgid))
            return;
    }
    self->pending_stop_signal = signal_number;
    killpg(self->pgid, SIGTSTP);
}

static bool is_signal_pending(int signal_number)
{
    sigset_t set;
    return sigpending(&set) == 0 && sigismember(&set, signal_number);
}

/* Sends a stop signal to `target`, which includes nxlock, and returns true after SIGCONT.
 * Returns false immediately if the signal is ignored or the process group is orphaned. */
static bool stop_until_continued(pid_t target, int signal_number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal_number);
    kill(target, signal_number);
    pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
    pthread_sigmask(SIG_BLOCK, &set, nullptr);
    return is_signal_pending(SIGCONT);
}

static bool handle_terminal_access(job_control *self, int signal_number)
{
    self->command_needs_terminal = true;
    if (terminal_set_foreground_group(&self->tty, self->pgid))
        return true;
    if (stop_until_continued(0, signal_number))
        return false;
    /* The job is an orphaned background group, so the command would wait for the terminal and
     * hold the lock indefinitely. Send SIGHUP, as the kernel does for such a group. */
    killpg(self->pgid, self->sighup_sent ? SIGKILL : SIGHUP);
    self->sighup_sent = true;
    return true;
}

bool job_control_handle_command_stop(job_control *self, int signal_number)
{
    int pending_signal = self->pending_stop_signal;
    self->pending_stop_signal = 0;
    if (!pending_signal && self->tty.fd >= 0 &&
        (signal_number == SIGTTIN || signal_number == SIGTTOU))
        return handle_terminal_access(self, signal_number);

    bool had_terminal = terminal_restore_foreground(&self->tty, self->pgid);
    if (pending_signal)
        return !stop_until_continued(getpid(), pending_signal);
    if (had_terminal)
        return !stop_until_continued(0, SIGTSTP); /* forward Ctrl-Z to the rest of the job */
    return false;                                 /* only the command was stopped; keep renewing */
}

void job_control_resume_command(job_control *self)
{
    self->pending_stop_signal = 0;
    if (self->command_needs_terminal)
        terminal_set_foreground_group(&self->tty, self->pgid);
    killpg(self->pgid, SIGCONT);
}

bool job_control_finish(const job_control *self)
{
    if (terminal_restore_foreground(&self->tty, self->pgid)) {
        /* A pager may have been stopped for terminal access just before the command exited. */
        if (is_signal_pending(SIGTTIN) || is_signal_pending(SIGTTOU))
            killpg(self->tty.parent_pgid, SIGCONT);
        return true;
    }
    if (self->command_needs_terminal)
        terminal_restore_if_abandoned(&self->tty); /* a shell may have left it to one of its jobs */
    return false;
}
