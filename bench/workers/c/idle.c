/* Measures the CPU time and memory of a client that only holds locks or only waits. */
#include "client.h"
#include "held_locks.h"
#include "support.h"
#include "workloads.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Returns the resident set size without file-backed pages. */
static int64_t get_anonymous_rss_bytes()
{
    char line[128];
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file) || fclose(file) != 0)
        err(1, "/proc/self/statm");
    char *field = line + strcspn(line, " ");
    int64_t resident_pages = strtoll(field, &field, 10);
    return (resident_pages - strtoll(field, nullptr, 10)) * sysconf(_SC_PAGESIZE);
}

static void expect_no_grant(nxl_status status, nxl_lock *lock, [[maybe_unused]] void *user_data)
{
    if (lock)
        errx(1, "a waiter was granted a lock that is held");
    if (status != NXL_CANCELLED)
        require_ok(status);
}

/* Enqueues all waiters but one behind a ticket. */
static void enqueue_waiters(nxl_client *client, const struct job *job)
{
    char id[NXL_ID_SIZE];
    acquire_ticket(client, job->name_prefix, id);
    for (int64_t i = 1; i < job->waiter_count; i++)
        require_ok(nxl_acquire_async(client, job->name_prefix, NXL_FOREVER, nullptr,
                                     expect_no_grant, nullptr, nullptr));
}

/* If the job has waiters, the calling thread is the last one, in a blocking acquire. */
static void wait_until_deadline(nxl_client *client, const struct job *job)
{
    nxl_lock *lock = nullptr;
    if (!job->waiter_count)
        sleep_ns(job->deadline_ns - get_time_ns());
    else if (check_granted(
                 nxl_acquire(client, job->name_prefix, job_get_remaining_ms(job), nullptr, &lock)))
        errx(1, "a waiter was granted a lock that is held");
}

void run_idle(struct job *job, await_start_fn await_start)
{
    nxl_client *client = open_client(job->url);
    int64_t memory_bytes = -get_anonymous_rss_bytes();
    int64_t setup_ns = -get_time_ns();
    nxl_lock **locks = acquire_held_locks(client, job);
    if (job->waiter_count)
        enqueue_waiters(client, job);
    setup_ns += get_time_ns();

    await_start(job);
    int64_t cpu_ns = -read_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    wait_until_deadline(client, job);
    cpu_ns += read_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    /* The array of handles is the caller's memory, not the library's. */
    memory_bytes += get_anonymous_rss_bytes() - job->held_count * (int64_t)sizeof(nxl_lock *);

    int64_t lost_count = release_held_locks(client, job, locks);
    nxl_client_close(client);
    printf("done lost=%" PRId64 " bytes=%" PRId64 " cpu_ns=%" PRId64 " setup_ns=%" PRId64 "\n",
           lost_count, memory_bytes, cpu_ns, setup_ns);
}
