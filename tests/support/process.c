#include "support/process.h"

#include "support/harness.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct test_process {
    pid_t pid;
    bool has_exited;
    int exit_code;
};

static size_t count_strings(const char *const *list)
{
    size_t length = 0;
    while (list && list[length])
        length++;
    return length;
}

static bool defines_variable(const char *const *settings, const char *setting)
{
    size_t name_length = strcspn(setting, "=") + 1;
    for (size_t i = 0; i < count_strings(settings); i++)
        if (strncmp(settings[i], setting, name_length) == 0)
            return true;
    return false;
}

static const char **merge_environment(const char *const *added)
{
    const char *const *inherited = (const char *const *)environ;
    const char **merged = (const char **)allocate_for_test(
        (count_strings(added) + count_strings(inherited) + 1) * sizeof *merged);
    size_t count = 0;
    for (; count < count_strings(added); count++)
        merged[count] = added[count];
    for (; *inherited; inherited++)
        if (!defines_variable(added, *inherited))
            merged[count++] = *inherited;
    return merged;
}

/* Runs between fork and exec, so it must not allocate. */
[[noreturn]] static void exec_child(const char *const *argv, const char *const *environment,
                                    const char *output_path, pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        _exit(126);
    if (output_path) {
        int file = open(output_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        if (file < 0 || dup2(file, STDOUT_FILENO) < 0 || dup2(file, STDERR_FILENO) < 0)
            _exit(126);
    }
    execvpe(argv[0], (char *const *)argv, (char *const *)environment);
    _exit(127);
}

static void kill_on_cleanup(void *process)
{
    process_kill(process);
}

test_process *process_start(const char *const *argv, const char *const *environment,
                            const char *output_path)
{
    const char **full_environment = merge_environment(environment);
    test_process *process = allocate_for_test(sizeof *process);
    pid_t parent = getpid();
    process->pid = fork();
    require(process->pid >= 0);
    if (process->pid == 0)
        exec_child(argv, full_environment, output_path, parent);
    return defer_cleanup(kill_on_cleanup, process);
}

pid_t process_get_pid(const test_process *process)
{
    return process->pid;
}

/* Calls waitpid() with `flags`, and records the exit code if the process has exited. */
static void update_exit_status(test_process *process, int flags)
{
    int status;
    if (process->has_exited || waitpid(process->pid, &status, flags) <= 0 || WIFSTOPPED(status))
        return;
    process->has_exited = true;
    process->exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

bool process_is_running(test_process *process)
{
    update_exit_status(process, WNOHANG);
    return !process->has_exited;
}

void process_signal(test_process *process, int signal_number)
{
    if (!process->has_exited)
        require(kill(process->pid, signal_number) == 0);
}

int process_wait(test_process *process)
{
    wait_until_within(3 * (int64_t)TEST_TIMEOUT_MS, !process_is_running(process));
    return process->exit_code;
}

void process_kill(test_process *process)
{
    process_signal(process, SIGKILL);
    update_exit_status(process, 0);
}

void process_suspend(test_process *process)
{
    process_signal(process, SIGSTOP);
    update_exit_status(process, WUNTRACED);
}

void process_resume(test_process *process)
{
    process_signal(process, SIGCONT);
}
