/* nxl_recover(): moves the holds of a lost handle to a new one, so that a handle that is not held
 * never becomes held again. */
#include "api/lock.h"
#include "api/validation.h"
#include "lock/recovery.h"
#include "runtime/blocking_call.h"
#include "runtime/event_loop.h"

static void start_recovery(void *argument, nxl_completion *completion)
{
    nxl_lock *lock = argument;
    nxl_completion_reset(completion, lock->count);
    for (size_t i = 0; i < lock->count; i++)
        nxl_recovery_start(&lock->references[i], completion);
}

/* Called with the mutex. Moves the references to `successor`, if all of them are confirmed. */
static nxl_status finish_recovery(nxl_lock *lock, nxl_lock *successor)
{
    for (size_t i = 0; i < lock->count; i++)
        if (!nxl_recovery_is_confirmed(&lock->references[i]))
            return nxl_fail(nxl_get_thread_error(), NXL_UNAVAILABLE,
                            "the confirmation of \"%s\" expired before it could be used",
                            nxl_escape_text(nxl_reference_get_name(&lock->references[i])).text);
    for (size_t i = 0; i < lock->count; i++) {
        nxl_hold_reference *reference = &successor->references[i];
        nxl_reference_move(reference, &lock->references[i]);
        nxl_recovery_finish(reference);
        nxl_reference_watch_loss(reference, nxl_lock_get_loss_completion(successor));
    }
    return NXL_OK;
}

/* Called between nxl_lock_begin_release() and the end of that release, which a failure cancels. */
static nxl_status recover_holds(nxl_lock *lock, nxl_lock *successor)
{
    nxl_status status = nxl_blocking_run(lock->client, start_recovery, lock);
    nxl_client_lock(lock->client);
    if (status == NXL_OK)
        status = finish_recovery(lock, successor);
    lock->is_releasing = status == NXL_OK;
    nxl_client_flush_and_unlock(lock->client);
    return status;
}

nxl_status nxl_recover(nxl_lock *lock, nxl_lock **recovered)
{
    if (!recovered)
        return NXL_FAIL_NULL("recovered");
    *recovered = nullptr;
    nxl_status status = nxl_validate_lock(lock);
    if (status != NXL_OK)
        return status;
    nxl_lock *successor = nxl_lock_create_successor(lock);
    if (!successor)
        return nxl_fail_out_of_memory(nxl_get_thread_error());
    status = nxl_lock_begin_release(lock);
    if (status == NXL_OK)
        status = recover_holds(lock, successor);
    if (status == NXL_OK)
        *recovered = successor;
    nxl_lock_free(status == NXL_OK ? lock : successor);
    return status;
}
