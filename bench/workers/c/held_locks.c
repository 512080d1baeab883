#include "held_locks.h"

#include "client.h"
#include "support.h"

static int64_t get_max_in_flight(const struct job *job)
{
    constexpr int DEFAULT_IN_FLIGHT = 256;
    return job->concurrency > DEFAULT_IN_FLIGHT ? job->concurrency : DEFAULT_IN_FLIGHT;
}

static void store_lock(nxl_status status, nxl_lock *lock, void *output_lock)
{
    require_ok(status);
    *(nxl_lock **)output_lock = lock;
}

static void count_loss(nxl_status status, void *lost_count)
{
    *(int64_t *)lost_count += status != NXL_OK;
}

nxl_lock **acquire_held_locks(nxl_client *client, const struct job *job)
{
    nxl_lock **locks = (nxl_lock **)allocate_or_exit((size_t)job->held_count, sizeof(nxl_lock *));
    nxl_options options = make_options(job, job->shared);
    for (int64_t request_count = 0, reply_count = 0; reply_count < job->held_count;
         reply_count += wait_and_dispatch(client)) {
        for (; request_count < job->held_count &&
               request_count - reply_count < get_max_in_flight(job);
             request_count++) {
            char *name = job_format_name(job, request_count);
            require_ok(nxl_acquire_async(client, name, NXL_FOREVER, &options, store_lock,
                                         (void *)&locks[request_count], nullptr));
            free(name);
        }
    }
    return locks;
}

int64_t release_held_locks(nxl_client *client, const struct job *job, nxl_lock **locks)
{
    int64_t lost_count = 0;
    for (int64_t request_count = 0, reply_count = 0; reply_count < job->held_count;
         reply_count += wait_and_dispatch(client))
        for (; request_count < job->held_count &&
               request_count - reply_count < get_max_in_flight(job);
             request_count++)
            require_ok(nxl_release_async(locks[request_count], count_loss, &lost_count));
    free((void *)locks);
    return lost_count;
}
