/* The public calls that read a lock handle, or keep it readable after its release. */
#include "api/lock.h"
#include "api/validation.h"

#include <stdlib.h>

static bool is_usable(const nxl_lock *lock)
{
    return lock && !nxl_client_is_inherited(lock->client);
}

static nxl_time read_remaining_time(const nxl_lock *lock)
{
    if (!is_usable(lock))
        return 0;
    nxl_client_lock(lock->client);
    nxl_time remaining_time = nxl_lock_get_remaining_time(lock);
    nxl_client_unlock(lock->client);
    return remaining_time;
}

bool nxl_is_held(const nxl_lock *lock)
{
    return read_remaining_time(lock) > 0;
}

int64_t nxl_remaining_ms(const nxl_lock *lock)
{
    return read_remaining_time(lock) / NXL_MS;
}

nxl_loss nxl_lock_loss(const nxl_lock *lock)
{
    if (nxl_validate_lock(lock) != NXL_OK)
        return NXL_LOSS_CLOSED;
    nxl_client_lock(lock->client);
    nxl_loss loss = nxl_lock_get_loss(lock, nxl_get_thread_error());
    nxl_client_unlock(lock->client);
    return loss;
}

size_t nxl_reentry_count(const nxl_lock *lock)
{
    if (!is_usable(lock))
        return 0;
    nxl_client_lock(lock->client);
    size_t count = nxl_lock_get_remaining_time(lock)
                       ? nxl_reference_get_count(&lock->references[lock->first_name_index])
                       : 0;
    nxl_client_unlock(lock->client);
    return count;
}

/* Needs no mutex: without a snapshot, no other thread may be releasing the handle. */
static struct nxl_named_fence get_named_fence(const nxl_lock *lock, size_t index)
{
    const nxl_lock_snapshot *snapshot = lock->snapshot;
    if (snapshot)
        return snapshot->fences[index];
    return (struct nxl_named_fence){nxl_reference_get_name(&lock->references[index]),
                                    nxl_reference_get_fence(&lock->references[index])};
}

uint64_t nxl_fence(const nxl_lock *lock)
{
    return lock ? get_named_fence(lock, lock->first_name_index).fence : 0;
}

uint64_t nxl_fence_of(const nxl_lock *lock, const char *name)
{
    size_t low = 0;
    for (size_t high = lock && name ? lock->count : 0; low < high;) {
        size_t middle = (low + high) / 2;
        struct nxl_named_fence candidate = get_named_fence(lock, middle);
        int order = strcmp(name, candidate.name);
        if (order == 0)
            return candidate.fence;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return 0;
}

/* Returns nullptr if out of memory. */
static nxl_lock_snapshot *create_snapshot(const nxl_lock *lock)
{
    size_t size = sizeof(nxl_lock_snapshot) + lock->count * sizeof(struct nxl_named_fence);
    for (size_t i = 0; i < lock->count; i++)
        size += strlen(get_named_fence(lock, i).name) + 1;
    nxl_lock_snapshot *snapshot = malloc(size);
    if (!snapshot)
        return nullptr;
    atomic_init(&snapshot->reference_count, 1);
    char *text = (char *)(snapshot->fences + lock->count);
    for (size_t i = 0; i < lock->count; i++) {
        struct nxl_named_fence original = get_named_fence(lock, i);
        snapshot->fences[i] = (struct nxl_named_fence){text, original.fence};
        text = stpcpy(text, original.name) + 1;
    }
    return snapshot;
}

nxl_status nxl_lock_ref(nxl_lock *lock)
{
    if (!lock)
        return NXL_FAIL_NULL("lock");
    if (!lock->snapshot) {
        nxl_lock_snapshot *snapshot = create_snapshot(lock);
        nxl_lock_snapshot *expected = nullptr;
        if (!snapshot)
            return nxl_fail_out_of_memory(nxl_get_thread_error());
        if (!atomic_compare_exchange_strong(&lock->snapshot, &expected, snapshot))
            free(snapshot);
    }
    atomic_fetch_add(&atomic_load(&lock->snapshot)->reference_count, 1);
    return NXL_OK;
}
