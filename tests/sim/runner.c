#include "runner.h"

#include "deployment.h"

#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct job {
    pid_t process_id;
    uint64_t current_seed;
} job;

/* Mapped in every process. */
typedef struct shared_state {
    atomic_uint_least64_t next_seed_offset;
    atomic_uint_least64_t run_count;
    atomic_uint_least64_t failure_count;
    atomic_uint_least64_t counters[sizeof statistics / sizeof(uint64_t)]; /* sums of `statistics` */
    job jobs[MAX_JOBS];
} shared_state;

[[noreturn]] static void exit_with_system_error(const char *function)
{
    perror(function);
    exit(2);
}

static void add_statistics(shared_state *shared)
{
    uint64_t counters[COUNT_OF(shared->counters)];
    memcpy(counters, &statistics, sizeof counters);
    for (size_t i = 0; i < COUNT_OF(counters); i++)
        shared->counters[i] += counters[i];
    statistics = (sim_statistics){};
}

static void run_job(const runner_options *options, shared_state *shared, job *self)
{
    while (options->keep_going || !shared->failure_count) {
        uint64_t offset = shared->next_seed_offset++;
        if (offset >= options->seed_count)
            return;
        self->current_seed = options->first_seed + offset;
        shared->run_count++;
        const char *failure = schedule_run(self->current_seed, &options->schedule);
        add_statistics(shared);
        if (failure) {
            shared->failure_count++;
            printf("seed %" PRIu64 " (%s): %s\n", self->current_seed, config.deployment->name,
                   failure);
        }
    }
}

static void start_job(const runner_options *options, shared_state *shared, job *self)
{
    pid_t process_id = fork();
    if (process_id < 0)
        exit_with_system_error("fork");
    if (process_id == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        run_job(options, shared, self);
        exit(0);
    }
    self->process_id = process_id;
}

/* A job that crashes counts as a failure of its seed, and is replaced. */
static void run_parallel_jobs(const runner_options *options, shared_state *shared)
{
    for (size_t i = 0; i < options->job_count; i++)
        start_job(options, shared, &shared->jobs[i]);
    int status = 0;
    for (pid_t process_id; (process_id = wait(&status)) > 0;) {
        for (job *self = shared->jobs; self < shared->jobs + options->job_count; self++) {
            if (self->process_id != process_id || status == 0)
                continue;
            shared->failure_count++;
            printf("seed %" PRIu64 " (crash): the process ended with %s %d\n", self->current_seed,
                   WIFSIGNALED(status) ? "signal" : "status",
                   WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
            if (shared->next_seed_offset < options->seed_count)
                start_job(options, shared, self);
            break;
        }
    }
}

static void print_summary(const shared_state *shared)
{
    uint64_t counters[COUNT_OF(shared->counters)];
    for (size_t i = 0; i < COUNT_OF(counters); i++)
        counters[i] = shared->counters[i];
    sim_statistics total;
    memcpy(&total, counters, sizeof total);
    printf("%" PRIu64 " schedules, %" PRIu64 " failed: %" PRIu64 " faults, %" PRIu64
           " scripts, %" PRIu64 " holds (%" PRIu64 " local handoffs, %" PRIu64
           " by retention, %" PRIu64 " lost, %" PRIu64 " recovered), %" PRIu64
           " order checks, %" PRIu64 " evictions\n",
           (uint64_t)shared->run_count, (uint64_t)shared->failure_count, total.faults,
           total.scripts, total.holds, total.local_handoffs, total.retained_handoffs, total.losses,
           total.recoveries, total.order_checks, total.evictions);
}

bool run_schedules(const runner_options *options)
{
    shared_state *shared =
        mmap(nullptr, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        exit_with_system_error("mmap");
    if (options->job_count > 1)
        run_parallel_jobs(options, shared);
    else
        run_job(options, shared, shared->jobs);
    print_summary(shared);
    bool has_passed = shared->failure_count == 0;
    munmap(shared, sizeof *shared);
    return has_passed;
}
