/* Adapters for the cache and once recipes, in which a lookup replaces the acquire and there is no
 * release, and the refill workload. */
#include "client.h"
#include "support.h"
#include "thread_slot.h"
#include "workloads.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static void open_with_values(struct thread_slot *slots)
{
    static const char value[CACHED_VALUE_SIZE];
    lock_nxlock.open(slots);
    for (int64_t i = 0; i < slots->job->concurrency; i++) {
        nxl_lock *lock = nullptr;
        require_ok(nxl_acquire(slots->client, slots[i].names[0], NXL_FOREVER, nullptr, &lock));
        require_ok(nxl_cached_put(lock, value, sizeof value, ENTRY_TTL_MS, nullptr));
    }
}

static bool fail_on_miss([[maybe_unused]] nxl_draft *draft, [[maybe_unused]] const nxl_lock *lock,
                         [[maybe_unused]] void *user_data)
{
    errx(1, "unexpected cache miss");
}

static bool read_cached_value(struct thread_slot *slot)
{
    const nxl_value *value = nullptr;
    require_ok(nxl_cached(slot->client, slot->names[0], 0, ENTRY_TTL_MS, nullptr, fail_on_miss,
                          nullptr, &value));
    nxl_value_free(value);
    return true;
}

static void open_with_done_markers(struct thread_slot *slots)
{
    lock_nxlock.open(slots);
    for (int64_t i = 0; i < slots->job->concurrency; i++) {
        nxl_lock *lock = nullptr;
        require_ok(nxl_once_begin(slots->client, slots[i].names[0], ENTRY_TTL_MS, nullptr, &lock));
        require_ok(nxl_once_commit(lock));
    }
}

static bool check_duplicate(struct thread_slot *slot)
{
    nxl_lock *lock = nullptr;
    if (nxl_once_begin(slot->client, slot->names[0], ENTRY_TTL_MS, nullptr, &lock) != NXL_DONE)
        errx(1, "nxl_once_begin of '%s' did not return NXL_DONE", slot->names[0]);
    return true;
}

static void close_client(struct thread_slot *slots)
{
    lock_nxlock.close(slots);
}

const struct lock_adapter lock_nxlock_hit = {"nxlock-hit",      open_with_values,     close_client,
                                             read_cached_value, slot_release_nothing, nullptr};

const struct lock_adapter lock_nxlock_duplicate = {"nxlock-duplicate",   open_with_done_markers,
                                                   close_client,         check_duplicate,
                                                   slot_release_nothing, nullptr};

/* ---- Concurrent reads of one missing cache entry ---- */

struct refill {
    const struct job *job;
    nxl_client *client;
    /* Released when all threads have started and job->deadline_ns is set. */
    pthread_barrier_t start_barrier;
    atomic_int load_count;
    _Atomic int64_t max_lag_ns;
};

/* The cached value is the time at which the loader finished. */
static bool load_timestamp(nxl_draft *draft, [[maybe_unused]] const nxl_lock *lock, void *user_data)
{
    struct refill *refill = user_data;
    refill->load_count++;
    sleep_ns(refill->job->hold_us * NS_PER_US);
    int64_t ready_ns = get_time_ns();
    return nxl_draft_set(draft, &ready_ns, sizeof ready_ns) == NXL_OK;
}

static void *read_entry_once(void *argument)
{
    struct refill *refill = argument;
    const nxl_value *value = nullptr;
    pthread_barrier_wait(&refill->start_barrier);
    sleep_ns(refill->job->deadline_ns - get_time_ns());
    require_ok(nxl_cached(refill->client, refill->job->name_prefix, NXL_FOREVER, ENTRY_TTL_MS,
                          nullptr, load_timestamp, refill, &value));
    int64_t ready_ns = 0;
    memcpy(&ready_ns, value->data, sizeof ready_ns);
    int64_t lag_ns = get_time_ns() - ready_ns;
    int64_t max_ns = refill->max_lag_ns;
    while (lag_ns > max_ns && !atomic_compare_exchange_weak(&refill->max_lag_ns, &max_ns, lag_ns))
        continue;
    nxl_value_free(value);
    sleep_ns(refill->job->think_us * NS_PER_US);
    return nullptr;
}

void run_refill(struct job *job, await_start_fn await_start)
{
    struct refill refill = {.job = job, .client = open_client(job->url)};
    size_t thread_count = (size_t)job->concurrency;
    pthread_barrier_init(&refill.start_barrier, nullptr, (unsigned)thread_count + 1);
    pthread_t *threads = allocate_or_exit(thread_count, sizeof *threads);
    for (size_t i = 0; i < thread_count; i++)
        if (pthread_create(&threads[i], nullptr, read_entry_once, &refill) != 0)
            errx(1, "cannot start thread %zu", i);
    await_start(job);
    pthread_barrier_wait(&refill.start_barrier);
    for (size_t i = 0; i < thread_count; i++)
        pthread_join(threads[i], nullptr);
    free(threads);
    pthread_barrier_destroy(&refill.start_barrier);
    nxl_client_close(refill.client);
    printf("done load_count=%d lag_ns=%" PRId64 "\n", refill.load_count, refill.max_lag_ns);
}
