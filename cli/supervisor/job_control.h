/* Makes nxlock's process group and the command's behave as one shell job.
 *
 * If nxlock is the only process of the job, the command's group becomes the foreground group at
 * the start. Otherwise another process of the job (a pager, or the calling script) may need the
 * terminal too. The foreground then moves to the group that last got SIGTTIN or SIGTTOU, and
 * nxlock forwards keyboard signals.
 *
 * The caller blocks SIGTSTP, SIGTTIN, SIGTTOU and SIGCONT, and passes them to these functions. */
#ifndef NXLOCK_CLI_SUPERVISOR_JOB_CONTROL_H
#define NXLOCK_CLI_SUPERVISOR_JOB_CONTROL_H

#include "supervisor/terminal.h"

typedef struct job_control {
    terminal tty;
    pid_t pgid;                  /* the command's process group */
    bool command_needs_terminal; /* give it the terminal when the job is in the foreground */
    int pending_stop_signal;     /* received by nxlock; 0 once the command has stopped */
    bool sighup_sent;
} job_control;

void job_control_start(job_control *self, pid_t pgid);

/* Handles SIGTSTP, SIGTTIN or SIGTTOU received by nxlock. */
void job_control_handle_stop_signal(job_control *self, int signal_number);

/* Handles the command being stopped by `signal_number`. May stop nxlock too, until SIGCONT.
 * Returns true if the caller must resume the command immediately instead. */
bool job_control_handle_command_stop(job_control *self, int signal_number);

/* Sends SIGCONT to the command. The caller must check the lease first. */
void job_control_resume_command(job_control *self);

/* Returns the foreground to nxlock's group. Returns true if the command's group had it. */
bool job_control_finish(const job_control *self);

#endif
