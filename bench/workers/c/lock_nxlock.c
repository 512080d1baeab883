/* Adapters for nxlock, with default options unless their names say otherwise. */
#include "client.h"
#include "support.h"
#include "thread_slot.h"

static int64_t active_slot_count;

static void open_shared_client(struct thread_slot *slots)
{
    const struct job *job = slots->job;
    nxl_client *client = open_client(job->url);
    for (int64_t i = 0; i < job->concurrency; i++)
        slots[i].client = client;
}

static void close_shared_client(struct thread_slot *slots)
{
    nxl_client_close(slots->client);
}

static void open_client_per_thread(struct thread_slot *slots)
{
    for (int64_t i = 0; i < slots->job->concurrency; i++)
        slots[i].client = open_client(slots->job->url);
}

static void close_client_per_thread(struct thread_slot *slots)
{
    for (int64_t i = 0; i < slots->job->concurrency; i++)
        nxl_client_close(slots[i].client);
}

static bool acquire_with_options(struct thread_slot *slot, nxl_options options)
{
    const struct job *job = slot->job;
    nxl_lock *lock = nullptr;
    nxl_status status =
        job->names_per_lock == 1
            ? nxl_acquire(slot->client, slot->names[0], job_get_remaining_ms(job), &options, &lock)
            : nxl_acquire_all(slot->client, (const char *const *)slot->names,
                              (size_t)job->names_per_lock, job_get_remaining_ms(job), &options,
                              &lock);
    slot->handle = lock;
    return check_granted(status);
}

static bool acquire_lock(struct thread_slot *slot)
{
    return acquire_with_options(slot, make_options(slot->job, slot->iteration.shared));
}

static void release_lock(struct thread_slot *slot)
{
    require_ok(nxl_release(slot->handle));
}

static void release_lock_nowait(struct thread_slot *slot)
{
    require_ok(nxl_release_nowait(slot->handle));
}

static void on_acquired(nxl_status status, nxl_lock *lock, void *slot);

static void on_released(nxl_status status, void *user_data)
{
    struct thread_slot *slot = user_data;
    require_ok(status);
    if (!slot_begin_iteration(slot)) {
        active_slot_count--;
        return;
    }
    nxl_options options = make_options(slot->job, slot->iteration.shared);
    require_ok(nxl_acquire_async(slot->client, slot->names[0], job_get_remaining_ms(slot->job),
                                 &options, on_acquired, slot, nullptr));
}

static void on_acquired(nxl_status status, nxl_lock *lock, void *slot)
{
    if (slot_finish_acquire(slot, check_granted(status)))
        require_ok(nxl_release_async(lock, on_released, slot));
    else
        active_slot_count--;
}

static void run_async(struct thread_slot *slots)
{
    active_slot_count = slots->job->concurrency;
    for (int64_t i = 0; i < slots->job->concurrency; i++)
        on_released(NXL_OK, &slots[i]);
    while (active_slot_count)
        wait_and_dispatch(slots->client);
}

const struct lock_adapter lock_nxlock = {"nxlock",     open_shared_client, close_shared_client,
                                         acquire_lock, release_lock,       run_async};

const struct lock_adapter lock_nxlock_nowait = {"nxlock-nowait",     open_shared_client,
                                                close_shared_client, acquire_lock,
                                                release_lock_nowait, nullptr};

/* One client per thread, so that every waiter queues on the server like a separate process. */
const struct lock_adapter lock_nxlock_per_thread = {
    "nxlock-per-thread", open_client_per_thread, close_client_per_thread,
    acquire_lock,        release_lock,           nullptr};

#ifdef NXL_RETAINED_LABEL_MAX /* --compare also builds this against versions without retain_ms. */
static bool acquire_retained_lock(struct thread_slot *slot)
{
    nxl_options options = make_options(slot->job, false);
    options.retain_ms = 1000;
    return acquire_with_options(slot, options);
}

const struct lock_adapter lock_nxlock_retained = {"nxlock-retained",   open_shared_client,
                                                  close_shared_client, acquire_retained_lock,
                                                  release_lock,        nullptr};
#endif
