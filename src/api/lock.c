/* The lifetime of a lock handle: its creation, its loss, and the public calls that release it. */
#include "api/lock.h"

#include "api/validation.h"
#include "runtime/async_call.h"
#include "runtime/blocking_call.h"
#include "runtime/event_loop.h"
#include "runtime/events.h"

#include <stdlib.h>

/* The state for on_lost and on_event. It is allocated separately, to keep other handles small. */
typedef struct nxl_lock_monitor {
    nxl_request loss_request;
    nxl_finish_hook loss_hook;
    nxl_lock *lock;
    void (*on_lost)(nxl_lock *lock, void *user_data);
    void *user_data;
    nxl_time acquired_at;
    /* An asynchronous release that waits for on_lost to return. */
    nxl_reference_action release_action;
    nxl_request *release_request;
} nxl_lock_monitor;

static void deliver_loss(nxl_request *request, [[maybe_unused]] nxl_status status)
{
    const nxl_lock_monitor *monitor = NXL_CONTAINER_OF(request, nxl_lock_monitor, loss_request);
    nxl_lock_loss(monitor->lock); /* for nxl_last_error() */
    monitor->on_lost(monitor->lock, monitor->user_data);
}

static nxl_event build_event(const nxl_lock *lock, nxl_event_type type)
{
    nxl_error message;
    return (nxl_event){.type = type,
                       .status = type == NXL_EVENT_RELEASE && nxl_lock_get_remaining_time(lock)
                                     ? NXL_OK
                                     : NXL_LOST,
                       .loss = nxl_lock_get_loss(lock, &message),
                       .name = nxl_reference_get_name(&lock->references[lock->first_name_index]),
                       .hold_us = lock->client->core.context.now - lock->monitor->acquired_at};
}

static void report_loss(nxl_finish_hook *hook, [[maybe_unused]] nxl_status status)
{
    const nxl_lock *lock = NXL_CONTAINER_OF(hook, nxl_lock_monitor, loss_hook)->lock;
    nxl_event event = build_event(lock, NXL_EVENT_LOSS);
    nxl_event_emit(lock->client, &event);
}

void nxl_lock_start_hold_time(nxl_lock *lock)
{
    if (lock->monitor)
        lock->monitor->acquired_at = lock->client->core.context.now;
}

void nxl_lock_report_release(const nxl_lock *lock, nxl_request *request)
{
    /* A ticket outlives its handle. */
    if (!nxl_client_has_events(lock->client) || lock->references[0].hold->policy.is_ticket)
        return;
    nxl_event event = build_event(lock, NXL_EVENT_RELEASE);
    if (request)
        nxl_event_emit_on_finish(request, &event);
    else
        nxl_event_emit(lock->client, &event);
}

static nxl_lock_monitor *create_monitor(nxl_lock *lock, const nxl_acquire_parameters *parameters,
                                        bool on_event_loop)
{
    nxl_lock_monitor *monitor = malloc(sizeof *monitor);
    if (!monitor)
        return nullptr;
    *monitor = (nxl_lock_monitor){.loss_hook.run = report_loss,
                                  .lock = lock,
                                  .on_lost = parameters->on_lost,
                                  .user_data = parameters->user_data};
    nxl_async_init(&monitor->loss_request, lock->client, monitor->on_lost ? deliver_loss : nullptr);
    monitor->loss_request.async.on_event_loop = on_event_loop;
    if (nxl_client_has_events(lock->client))
        monitor->loss_request.finish_hook = &monitor->loss_hook;
    return monitor;
}

nxl_lock *nxl_lock_create(nxl_client *client, size_t count,
                          const nxl_acquire_parameters *parameters, bool on_event_loop)
{
    nxl_lock *lock = malloc(sizeof *lock + count * sizeof *lock->references);
    if (!lock)
        return nullptr;
    *lock = (nxl_lock){.client = client,
                       .count = (uint16_t)count,
                       .may_be_retained = parameters->policy.retain_ms != 0};
    memset(lock->references, 0, count * sizeof *lock->references);
    if (parameters->on_lost || nxl_client_has_events(client)) {
        lock->monitor = create_monitor(lock, parameters, on_event_loop);
        if (!lock->monitor) {
            free(lock);
            return nullptr;
        }
    }
    nxl_client_ref(client);
    return lock;
}

nxl_lock *nxl_lock_create_successor(const nxl_lock *lock)
{
    const nxl_lock_monitor *monitor = lock->monitor;
    nxl_acquire_parameters parameters = {.on_lost = monitor ? monitor->on_lost : nullptr,
                                         .user_data = monitor ? monitor->user_data : nullptr};
    nxl_lock *successor = nxl_lock_create(lock->client, lock->count, &parameters,
                                          monitor && monitor->loss_request.async.on_event_loop);
    if (successor)
        successor->first_name_index = lock->first_name_index;
    if (successor && successor->monitor && monitor)
        successor->monitor->acquired_at = monitor->acquired_at;
    return successor;
}

/* Returns whether that was the last reference to the handle. */
static bool unref_handle(nxl_lock *lock)
{
    nxl_lock_snapshot *snapshot = lock->snapshot;
    if (snapshot && atomic_fetch_sub(&snapshot->reference_count, 1) != 1)
        return false;
    free(snapshot);
    free(lock->monitor);
    free(lock);
    return true;
}

void nxl_lock_free(nxl_lock *lock)
{
    nxl_client *client = lock ? lock->client : nullptr;
    if (lock && unref_handle(lock))
        nxl_client_unref(client);
}

void nxl_lock_unref(nxl_lock *lock)
{
    if (!lock || !lock->snapshot)
        return;
    if (nxl_client_is_inherited(lock->client))
        unref_handle(lock);
    else
        nxl_lock_free(lock);
}

nxl_status nxl_validate_lock(const nxl_lock *lock)
{
    if (!lock)
        return NXL_FAIL_NULL("lock");
    if (nxl_client_is_inherited(lock->client))
        return nxl_fail(nxl_get_thread_error(), NXL_LOST, "the lock belongs to the parent process");
    return NXL_OK;
}

nxl_time nxl_lock_get_remaining_time(const nxl_lock *lock)
{
    if (nxl_lock_is_released(lock))
        return 0;
    nxl_time min_time = NXL_NEVER;
    for (size_t i = 0; i < lock->count; i++)
        min_time = nxl_min(min_time, nxl_reference_get_remaining_time(&lock->references[i]));
    return min_time;
}

/* A name that is lost takes precedence over one in its grace period. */
nxl_loss nxl_lock_get_loss(const nxl_lock *lock, nxl_error *message)
{
    if (nxl_lock_is_released(lock)) {
        nxl_fail(message, NXL_LOST, "the lock has been released");
        return NXL_LOSS_CLOSED;
    }
    nxl_loss worst_loss = NXL_LOSS_NONE;
    for (size_t i = 0; i < lock->count && worst_loss != NXL_LOSS_GONE; i++) {
        nxl_error name_message;
        nxl_loss loss = nxl_reference_get_loss(&lock->references[i], &name_message);
        if (loss > worst_loss || loss == NXL_LOSS_GONE) {
            worst_loss = loss;
            *message = name_message;
        }
    }
    return worst_loss;
}

nxl_completion *nxl_lock_get_loss_completion(const nxl_lock *lock)
{
    return lock->monitor ? &lock->monitor->loss_request.completion : nullptr;
}

void nxl_lock_disable_on_lost(nxl_lock *lock)
{
    if (!lock->monitor)
        return;
    for (size_t i = 0; i < lock->count; i++)
        lock->references[i].on_loss = nullptr;
    nxl_callback_queue_remove(&lock->monitor->loss_request);
}

void nxl_lock_run_after_on_lost(nxl_lock *lock, nxl_continuation continuation, void *argument)
{
    if (lock->monitor &&
        nxl_callback_queue_defer(&lock->monitor->loss_request, continuation, argument))
        nxl_client_unlock(lock->client);
    else
        continuation(argument);
}

static nxl_status begin_release(nxl_lock *lock, bool waits_for_on_lost)
{
    nxl_status status = nxl_validate_lock(lock);
    if (status == NXL_LOST && !lock->is_releasing) {
        lock->is_releasing = true;
        unref_handle(lock); /* The child must not destroy the parent's client. */
    }
    if (status != NXL_OK || (!lock->monitor && !lock->snapshot))
        return status;
    nxl_client_lock(lock->client);
    bool is_first_release = !lock->is_releasing;
    lock->is_releasing = true;
    if (is_first_release)
        nxl_lock_disable_on_lost(lock);
    if (is_first_release && waits_for_on_lost && lock->monitor)
        nxl_callback_queue_wait(&lock->monitor->loss_request);
    nxl_client_unlock(lock->client);
    return is_first_release
               ? NXL_OK
               : nxl_fail(nxl_get_thread_error(), NXL_LOST, "another thread is releasing the lock");
}

nxl_status nxl_lock_begin_release(nxl_lock *lock)
{
    return begin_release(lock, true);
}

nxl_status nxl_lock_begin_release_async(nxl_lock *lock)
{
    return begin_release(lock, false);
}

/* Called with the mutex. `request` may be nullptr. */
static void release_references(nxl_lock *lock, nxl_reference_action release, nxl_request *request)
{
    nxl_completion *completion = request ? &request->completion : nullptr;
    nxl_lock_report_release(lock, request);
    if (completion)
        nxl_completion_reset(completion, lock->count);
    for (size_t i = 0; i < lock->count; i++)
        release(&lock->references[i], completion);
}

typedef struct blocking_release {
    nxl_lock *lock;
    nxl_reference_action action;
} blocking_release;

static void start_blocking_release(void *argument, nxl_completion *completion)
{
    const blocking_release *self = argument;
    release_references(self->lock, self->action, nxl_get_request(completion));
}

nxl_status nxl_lock_release_with(nxl_lock *lock, nxl_reference_action release)
{
    nxl_status status = nxl_lock_begin_release(lock);
    if (status != NXL_OK)
        return status;
    blocking_release call = {lock, release};
    status = lock->may_be_retained
                 ? nxl_blocking_run_unbatched(lock->client, start_blocking_release, &call)
                 : nxl_blocking_run(lock->client, start_blocking_release, &call);
    nxl_lock_free(lock);
    return status;
}

nxl_status nxl_release(nxl_lock *lock)
{
    return lock ? nxl_lock_release_with(lock, nxl_reference_release) : NXL_OK;
}

/* Unlocks the mutex and frees the handle. */
static void release_and_unlock(void *argument)
{
    nxl_lock *lock = argument;
    release_references(lock, nxl_reference_release, nullptr);
    nxl_client_flush_and_unlock(lock->client);
    nxl_lock_free(lock);
}

void nxl_lock_discard(nxl_lock *lock)
{
    if (!lock)
        return;
    nxl_client_lock(lock->client);
    nxl_lock_run_after_on_lost(lock, release_and_unlock, lock);
}

nxl_status nxl_release_nowait(nxl_lock *lock)
{
    if (!lock)
        return NXL_OK;
    nxl_status status = nxl_lock_begin_release(lock);
    if (status != NXL_OK)
        return status;
    nxl_client_lock(lock->client);
    if (!nxl_lock_get_remaining_time(lock)) {
        status = NXL_LOST;
        nxl_lock_get_loss(lock, nxl_get_thread_error());
    }
    release_and_unlock(lock);
    return status;
}

/* Unlocks the mutex and frees the handle. */
static void start_async_release(nxl_lock *lock, nxl_reference_action release, nxl_request *request)
{
    release_references(lock, release, request);
    nxl_client_unlock_deferring_flush(lock->client);
    nxl_lock_free(lock);
}

static void resume_async_release(void *argument)
{
    const nxl_lock_monitor *monitor = argument;
    start_async_release(monitor->lock, monitor->release_action, monitor->release_request);
}

nxl_status nxl_lock_release_with_async(nxl_lock *lock, nxl_reference_action release,
                                       nxl_done_fn callback, void *user_data)
{
    nxl_status status = nxl_lock_begin_release_async(lock);
    if (status != NXL_OK)
        return status;
    nxl_request *request = nullptr;
    nxl_client_lock(lock->client);
    if (lock->client->core.context.is_closing) {
        status = nxl_fail(nxl_get_thread_error(), NXL_LOST, "the client was closed");
    } else if (callback) {
        request = nxl_async_create(lock->client, callback, user_data);
        status = request ? NXL_OK : NXL_NO_RESOURCES;
    }
    if (lock->monitor) {
        lock->monitor->release_action = release;
        lock->monitor->release_request = request;
        nxl_lock_run_after_on_lost(lock, resume_async_release, lock->monitor);
    } else {
        start_async_release(lock, release, request);
    }
    return status;
}

nxl_status nxl_release_async(nxl_lock *lock, nxl_done_fn callback, void *user_data)
{
    return nxl_lock_release_with_async(lock, nxl_reference_release, callback, user_data);
}
