/* The benchmark's C worker. Without arguments it reads jobs from stdin. With settings as arguments
 * it runs that one job, for profiling:
 *
 *     perf record -g bench_worker url=redis://127.0.0.1:6379 concurrency=64 seconds=5 */
#include "client.h"
#include "support.h"
#include "workloads.h"

#include <stdio.h>
#include <string.h>

constexpr int LINE_SIZE = 4096;

static bool read_line(char line[LINE_SIZE])
{
    if (!fgets(line, LINE_SIZE, stdin))
        return false;
    line[strcspn(line, "\n")] = '\0';
    return true;
}

static void await_driver_start(struct job *job)
{
    char line[LINE_SIZE];
    puts("ready");
    if (!read_line(line))
        errx(1, "stdin closed before the deadline was received");
    job->deadline_ns = parse_number(line);
}

static void start_immediately(struct job *job)
{
    job->deadline_ns = get_time_ns() + job->seconds * NS_PER_S;
}

static void run_job(struct job *job, await_start_fn await_start)
{
    if (!job->url || !job->concurrency || !job->name_count || !job->names_per_lock)
        errx(2, "url is required; concurrency, name_count and names_per_lock must be positive");
    if (strcmp(job->mode, "idle") == 0)
        run_idle(job, await_start);
    else if (strcmp(job->mode, "refill") == 0)
        run_refill(job, await_start);
    else if (strcmp(job->mode, "waiters") == 0)
        run_waiters(job, await_start);
#ifdef NXL_WEIGHT_MAX /* see leader_change.c */
    else if (strcmp(job->mode, "leader") == 0)
        run_leader_change(job, await_start);
    else if (strcmp(job->mode, "observers") == 0)
        run_observers(job, await_start);
#endif
    else if (strcmp(job->mode, "values") == 0)
        run_value_reads(job, await_start);
    else if (strcmp(job->mode, "threads") == 0 || strcmp(job->mode, "async") == 0)
        run_lock_loop(job, await_start);
    else
        errx(2,
             "unknown mode '%s': expected threads, async, idle, refill, waiters, leader, observers "
             "or values",
             job->mode);
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    struct job job = job_get_defaults();
    if (argc > 1) {
        for (int i = 1; i < argc; i++)
            job_parse_setting(&job, argv[i]);
        run_job(&job, start_immediately);
        return 0;
    }
    for (char line[LINE_SIZE]; read_line(line); job = job_get_defaults()) {
        for (char *remainder = line; remainder;)
            job_parse_setting(&job, strsep(&remainder, " "));
        run_job(&job, await_driver_start);
    }
    return 0;
}
