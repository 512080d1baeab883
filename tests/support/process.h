/* Child processes. Each is killed when the test ends or when the thread that started it exits, so
 * start them from the test's main thread. */
#ifndef TEST_PROCESS_H
#define TEST_PROCESS_H

#include <stddef.h>
#include <sys/types.h>

typedef struct test_process test_process;

/* Runs argv[0], searched on $PATH. `environment` lists "NAME=value" entries to add, and stdout and
 * stderr are appended to `output_path`; either may be null. Both lists are null-terminated. */
test_process *process_start(const char *const *argv, const char *const *environment,
                            const char *output_path);

pid_t process_get_pid(const test_process *process);
bool process_is_running(test_process *process);
void process_signal(test_process *process, int signal_number);

/* Waits for the process to exit. Returns its exit code, or 128 plus the signal number. */
int process_wait(test_process *process);

/* Send SIGKILL, SIGSTOP and SIGCONT. The first two return once the signal has taken effect. */
void process_kill(test_process *process);
void process_suspend(test_process *process);
void process_resume(test_process *process);

/* ---- Workers: a function of the test program, run in a child process ---- */

/* Returns zeroed memory that is shared with workers. Each process maps it at a different address,
 * so it can hold strings and atomics but no pointers. */
void *allocate_shared(size_t size);

/* Re-executes this program and calls entry_point(shared) in it; unlike a bare fork(), this is safe
 * with threads and sanitizers. `shared` points into allocate_shared() memory. Globals are not
 * inherited. Assertions and the support functions work in a worker. */
test_process *worker_start(void (*entry_point)(void *shared), void *shared);

/* Like worker_start(), with `environment` as in process_start(). */
test_process *worker_start_with_environment(void (*entry_point)(void *shared), void *shared,
                                            const char *const *environment);

/* Waits for the worker, and fails the test unless it returned without a failed assertion. */
void worker_join(test_process *worker);

#endif
