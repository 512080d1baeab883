/* The public calls that change a held lock: its mode, its fixed lease, or its label. */
#include "api/lock.h"
#include "api/validation.h"
#include "runtime/async_call.h"
#include "runtime/blocking_call.h"
#include "runtime/event_loop.h"

typedef struct lock_change {
    nxl_lock *lock;
    nxl_change_type type;
    int64_t lease_ms;
    const char *label;
} lock_change;

static nxl_status validate_change(const lock_change *change)
{
    nxl_status status = nxl_validate_lock(change->lock);
    if (status == NXL_OK && change->type == NXL_CHANGE_EXTEND)
        status = nxl_validate_lease("lease_ms", change->lease_ms);
    return status == NXL_OK ? nxl_validate_label(change->label) : status;
}

/* Every name is checked first, so that a rejected change has no effect on any. */
static void start_change(void *argument, nxl_completion *completion)
{
    const lock_change *change = argument;
    nxl_lock *lock = change->lock;
    /* A put that is in progress reads the owner id without the mutex, and needs it unchanged. */
    if (lock->is_releasing || nxl_lock_is_released(lock)) {
        nxl_completion_fail(&lock->client->core.context, completion, NXL_LOST,
                            "the lock has been released");
        return;
    }
    for (size_t i = 0; i < lock->count; i++)
        if (!nxl_reference_check_change(&lock->references[i], change->type, completion))
            return;
    nxl_completion_reset(completion, lock->count);
    for (size_t i = 0; i < lock->count; i++) {
        nxl_hold_reference *reference = &lock->references[i];
        if (change->type == NXL_CHANGE_DOWNGRADE)
            nxl_reference_downgrade(reference, completion);
        else if (change->type == NXL_CHANGE_EXTEND)
            nxl_reference_extend(reference, (uint32_t)change->lease_ms, completion);
        else
            nxl_reference_set_label(reference, change->label, completion);
    }
}

static nxl_status run_change(lock_change change)
{
    nxl_status status = validate_change(&change);
    return status == NXL_OK ? nxl_blocking_run(change.lock->client, start_change, &change) : status;
}

static nxl_status run_change_async(lock_change change, nxl_done_fn callback, void *user_data)
{
    nxl_status status = callback ? validate_change(&change) : NXL_FAIL_NULL("callback");
    if (status != NXL_OK)
        return status;
    nxl_client *client = change.lock->client;
    if (nxl_async_lock_client(client) != NXL_OK)
        return NXL_LOST;
    nxl_request *request = nxl_async_create(client, callback, user_data);
    if (request)
        start_change(&change, &request->completion);
    nxl_client_unlock_deferring_flush(client);
    return request ? NXL_OK : NXL_NO_RESOURCES;
}

nxl_status nxl_downgrade(nxl_lock *lock)
{
    return run_change((lock_change){.lock = lock, .type = NXL_CHANGE_DOWNGRADE});
}

nxl_status nxl_downgrade_async(nxl_lock *lock, nxl_done_fn callback, void *user_data)
{
    return run_change_async((lock_change){.lock = lock, .type = NXL_CHANGE_DOWNGRADE}, callback,
                            user_data);
}

nxl_status nxl_extend(nxl_lock *lock, int64_t lease_ms)
{
    return run_change((lock_change){.lock = lock, .type = NXL_CHANGE_EXTEND, .lease_ms = lease_ms});
}

nxl_status nxl_extend_async(nxl_lock *lock, int64_t lease_ms, nxl_done_fn callback, void *user_data)
{
    return run_change_async(
        (lock_change){.lock = lock, .type = NXL_CHANGE_EXTEND, .lease_ms = lease_ms}, callback,
        user_data);
}

nxl_status nxl_set_label(nxl_lock *lock, const char *label)
{
    return run_change((lock_change){.lock = lock, .type = NXL_CHANGE_LABEL, .label = label});
}

nxl_status nxl_set_label_async(nxl_lock *lock, const char *label, nxl_done_fn callback,
                               void *user_data)
{
    return run_change_async((lock_change){.lock = lock, .type = NXL_CHANGE_LABEL, .label = label},
                            callback, user_data);
}
