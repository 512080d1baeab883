#include "supervisor/child.h"

#include "notify.h"
#include "output/report.h"
#include "signals.h"
#include "supervisor/nesting.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* ---- Environment: built as a copy, because library threads may be reading `environ` ---- */

/* Returns consecutive NUL-terminated assignments that end with an empty one, or nullptr. */
static char *format_assignments(const supervised_command *job)
{
    char *text = nullptr;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return nullptr;
    uint64_t fence = get_name_fence(job, 0);
    (void)fprintf(out, "NXLOCK_NAME=%s%c", job->names[0], '\0');
    (void)fprintf(out, "NXLOCK_FENCE=%" PRIu64 "%c", fence, '\0');
    (void)fprintf(out, "NXLOCK_FENCES=%" PRIu64, fence);
    for (size_t i = 1; i < job->name_count; i++)
        (void)fprintf(out, " %" PRIu64, get_name_fence(job, i));
    (void)fprintf(out, "%c%s=", '\0', NESTING_VARIABLE);
    nesting_write_entries(out, job);
    if (notify_get_relay_address())
        (void)fprintf(out, "%cNOTIFY_SOCKET=%s", '\0', notify_get_relay_address());
    (void)fputc('\0', out);
    bool failed = ferror(out);
    if (fclose(out) != 0 || failed) {
        free(text);
        return nullptr;
    }
    return text;
}

static bool has_same_name(const char *variable, const char *assignment)
{
    return strncmp(variable, assignment, strcspn(assignment, "=") + 1) == 0;
}

static bool is_inherited(const char *variable, const char *assignments)
{
    for (; *assignments; assignments += strlen(assignments) + 1)
        if (has_same_name(variable, assignments))
            return false;
    return !has_same_name(variable, "WATCHDOG_PID=") || !notify_owns_watchdog_pid();
}

static char **build_environment(char *assignments)
{
    constexpr size_t MAX_ASSIGNMENT_COUNT = 5;
    size_t inherited_count = 0;
    while (environ[inherited_count])
        inherited_count++;
    char **environment =
        (char **)calloc(MAX_ASSIGNMENT_COUNT + inherited_count + 1, sizeof *environment);
    if (!environment)
        return nullptr;
    size_t count = 0;
    for (char *assignment = assignments; *assignment; assignment += strlen(assignment) + 1)
        environment[count++] = assignment;
    for (size_t i = 0; i < inherited_count; i++)
        if (is_inherited(environ[i], assignments))
            environment[count++] = environ[i];
    return environment;
}

/* ---- In the child: the parent is multithreaded, so do not allocate or lock ---- */

static void restore_signals(const inherited_state *inherited)
{
    if (inherited->ignores_sigchld)
        (void)signal(SIGCHLD, SIG_IGN);
    /* Job control detects that the command needs the terminal when these signals stop it. Shells
     * ignore them inside $(...), which would make its terminal reads fail instead. */
    if (inherited->has_terminal) {
        (void)signal(SIGTTIN, SIG_DFL);
        (void)signal(SIGTTOU, SIG_DFL);
    }
    sigprocmask(SIG_SETMASK, &inherited->signal_mask, nullptr);
}

/* The child sends its pid or a negated errno, and then the errno of a failed exec. */
static void send_to_supervisor(const child_process *process, int value)
{
    send(process->child_barrier_fd, &value, sizeof value, MSG_NOSIGNAL);
}

void child_report_start_error(const child_process *process, int error)
{
    send_to_supervisor(process, -error);
    _exit(EXIT_SYSTEM);
}

void child_exec_after_barrier(const child_process *process)
{
    const supervised_command *job = process->job;
    close(process->parent_barrier_fd);
    send_to_supervisor(process, getpid());
    signals_restore_defaults();
    char start_byte = 0;
    if (read(process->child_barrier_fd, &start_byte, 1) != 1)
        _exit(EXIT_SYSTEM);
    restore_signals(process->inherited);
    if (!job->stdout_fd || dup2(job->stdout_fd, STDOUT_FILENO) >= 0)
        execvpe(job->command[0], job->command, process->environment);
    int error = errno;
    send_to_supervisor(process, error);
    _exit(error == ENOENT || error == ENOTDIR ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* ---- In nxlock ---- */

bool child_prepare(child_process *process, const supervised_command *job,
                   const inherited_state *inherited)
{
    *process = (child_process){.job = job,
                               .inherited = inherited,
                               .assignments = format_assignments(job),
                               .parent_barrier_fd = -1,
                               .child_barrier_fd = -1};
    if (process->assignments)
        process->environment = build_environment(process->assignments);
    int barrier_fds[2];
    if (!process->environment ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, barrier_fds) != 0)
        return false;
    process->parent_barrier_fd = barrier_fds[0];
    process->child_barrier_fd = barrier_fds[1];
    return true;
}

pid_t child_wait_for_pid(child_process *process)
{
    close(process->child_barrier_fd);
    process->child_barrier_fd = -1;
    int value = -ESRCH; /* after EOF: the child was killed */
    if (TEMP_FAILURE_RETRY(recv(process->parent_barrier_fd, &value, sizeof value, MSG_WAITALL)) < 0)
        return -1;
    if (value > 0)
        return value;
    errno = -value;
    return -1;
}

void child_release_barrier(const child_process *process)
{
    send(process->parent_barrier_fd, "", 1, MSG_NOSIGNAL);
}

int child_get_exec_error(const child_process *process)
{
    int error = 0;
    return recv(process->parent_barrier_fd, &error, sizeof error, MSG_DONTWAIT) == sizeof error
               ? error
               : 0;
}

void child_close(child_process *process)
{
    if (process->parent_barrier_fd >= 0)
        close(process->parent_barrier_fd);
    if (process->child_barrier_fd >= 0)
        close(process->child_barrier_fd);
    free((void *)process->environment);
    free(process->assignments);
}
