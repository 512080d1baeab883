/* A client reads large cached values continuously while it holds unrelated locks. */
#include "client.h"
#include "held_locks.h"
#include "support.h"
#include "workloads.h"

#include <inttypes.h>
#include <stdio.h>

constexpr int VALUE_TTL_MS = 600000;

struct value_reads {
    const struct job *job;
    nxl_client *client;
    char *value;
    int64_t active_count, failed_count;
};

struct reader {
    struct value_reads *reads;
    char *name;
};

static void start_read(struct reader *reader);

static void finish_read(nxl_status status, void *user_data)
{
    struct reader *reader = user_data;
    reader->reads->failed_count += status != NXL_OK;
    if (job_get_remaining_ms(reader->reads->job))
        start_read(reader);
    else
        reader->reads->active_count--;
}

static void on_value(nxl_status status, const nxl_value *value, nxl_lock *lock, void *user_data)
{
    const struct value_reads *reads = ((struct reader *)user_data)->reads;
    nxl_value_free(value);
    if (lock)
        require_ok(nxl_cached_put_async(lock, reads->value, (size_t)reads->job->value_size,
                                        VALUE_TTL_MS, nullptr, finish_read, user_data));
    else
        finish_read(status, user_data);
}

static void start_read(struct reader *reader)
{
    require_ok(nxl_cached_get_async(reader->reads->client, reader->name,
                                    reader->reads->job->wait_ms, nullptr, on_value, reader,
                                    nullptr));
}

void run_value_reads(struct job *job, await_start_fn await_start)
{
    const int64_t reader_count = job->concurrency;
    struct value_reads reads = {.job = job,
                                .client = open_client(job->url),
                                .value = allocate_or_exit((size_t)job->value_size, 1),
                                .active_count = reader_count};
    struct reader *readers = allocate_or_exit((size_t)reader_count, sizeof *readers);
    nxl_lock **locks = acquire_held_locks(reads.client, job);

    await_start(job);
    for (int64_t i = 0; i < reader_count; i++) {
        readers[i] = (struct reader){&reads, job_format_name(job, job->first_slot + i)};
        start_read(&readers[i]);
    }
    while (reads.active_count)
        wait_and_dispatch(reads.client);

    int64_t lost_count = release_held_locks(reads.client, job, locks);
    nxl_client_close(reads.client);
    for (int64_t i = 0; i < reader_count; i++)
        free(readers[i].name);
    free(readers);
    free(reads.value);
    printf("done lost=%" PRId64 " failed=%" PRId64 "\n", lost_count, reads.failed_count);
}
