/* Many acquires arrive at once on one busy name, and all are granted or all time out. */
#include "client.h"
#include "support.h"
#include "workloads.h"

#include <inttypes.h>
#include <stdio.h>

struct waiters {
    nxl_status expected_status;
    int64_t pending_count, failed_count;
};

static void on_released(nxl_status status, void *user_data)
{
    struct waiters *waiters = user_data;
    waiters->pending_count--;
    waiters->failed_count += status != waiters->expected_status;
}

static void on_acquired(nxl_status status, nxl_lock *lock, void *waiters)
{
    if (lock)
        require_ok(nxl_release_async(lock, on_released, waiters));
    else
        on_released(status, waiters);
}

/* Returns once the server has executed the client's earlier acquires, which are sent in order, or
 * after job->wait_ms, when they have timed out. */
static void wait_for_earlier_acquires(nxl_client *client, const struct job *job)
{
    char *name = job_format_name(job, 0);
    nxl_lock *lock = nullptr;
    if (nxl_acquire(client, name, job->wait_ms, nullptr, &lock) == NXL_OK)
        (void)nxl_release_nowait(lock);
    free(name);
}

void run_waiters(struct job *job, await_start_fn await_start)
{
    nxl_client *client = open_client(job->url);
    char ticket_id[NXL_ID_SIZE];
    acquire_ticket(client, job->name_prefix, ticket_id);
    nxl_options options = make_options(job, job->shared);
    struct waiters waiters = {.expected_status = job->expect_timeouts ? NXL_BUSY : NXL_OK,
                              .pending_count = job->waiter_count};

    await_start(job);
    for (int64_t i = 0; i < job->waiter_count; i++)
        require_ok(nxl_acquire_async(client, job->name_prefix, job->wait_ms, &options, on_acquired,
                                     &waiters, nullptr));
    if (!job->expect_timeouts) {
        wait_for_earlier_acquires(client, job);
        /* If this fails under load, the waiters time out and count as failed. */
        (void)nxl_ticket_release(client, job->name_prefix, ticket_id);
    }
    while (waiters.pending_count)
        wait_and_dispatch(client);
    nxl_client_close(client);
    printf("done failed=%" PRId64 "\n", waiters.failed_count);
}
