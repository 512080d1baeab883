/* The public calls that acquire a lock. */
#include "api/acquire.h"

#include "api/lock.h"
#include "api/validation.h"
#include "lock/multi_lock.h"
#include "runtime/async_call.h"
#include "runtime/blocking_call.h"
#include "runtime/callback_queue.h"
#include "runtime/cancel_token.h"
#include "runtime/event_loop.h"
#include "runtime/events.h"

#include <stdlib.h>

/* Fills in `parameters`, which points to `owner_id`. */
static nxl_status validate_arguments(const nxl_client *client, const char *const *names,
                                     size_t count, int64_t wait_ms, const nxl_options *options,
                                     nxl_acquire_parameters *parameters, char owner_id[NXL_ID_SIZE])
{
    nxl_status status = nxl_validate_client(client);
    if (status == NXL_OK && (!names || count < 1 || count > NXL_NAMES_MAX))
        return NXL_FAIL_INVALID("count (%zu) must be from 1 to %d names", names ? count : 0,
                                NXL_NAMES_MAX);
    for (size_t i = 0; status == NXL_OK && i < count; i++)
        status = nxl_validate_name(names[i]);
    if (status == NXL_OK)
        status = nxl_validate_wait(wait_ms);
    if (status == NXL_OK)
        status = nxl_validate_options(client, options, parameters, owner_id);
    if (status == NXL_OK && count > 1)
        status = nxl_reject_retention(parameters->policy.retain_ms, "several names");
    return status;
}

/* A multi-lock, and the handle whose references it fills. */
typedef struct pending_acquire {
    nxl_multi_lock *multi_lock;
    nxl_lock *lock;
    int64_t wait_ms;
    nxl_time started_at;
    nxl_cancel_listener cancel_listener;
    nxl_finish_hook finish_hook; /* only with a cancel token or on_event */
} pending_acquire;

static nxl_status prepare_acquire(pending_acquire *acquire, nxl_client *client,
                                  const char *const *names, size_t count,
                                  const nxl_acquire_parameters *parameters, bool on_event_loop)
{
    nxl_multi_lock *multi_lock =
        nxl_multi_lock_create(&client->core.lock_table, names, count, parameters);
    nxl_lock *lock = multi_lock ? nxl_lock_create(client, nxl_multi_lock_get_name_count(multi_lock),
                                                  parameters, on_event_loop)
                                : nullptr;
    if (!lock) {
        if (multi_lock)
            nxl_multi_lock_finish(multi_lock);
        nxl_fail_out_of_memory(nxl_get_thread_error());
        return NXL_NO_RESOURCES;
    }
    lock->first_name_index = (uint16_t)nxl_multi_lock_find_name(multi_lock, names[0]);
    acquire->multi_lock = multi_lock;
    acquire->lock = lock;
    return NXL_OK;
}

static void on_token_cancelled(nxl_cancel_listener *listener)
{
    nxl_multi_lock_cancel(NXL_CONTAINER_OF(listener, pending_acquire, cancel_listener)->multi_lock);
}

static void on_finish(nxl_finish_hook *hook, nxl_status status)
{
    pending_acquire *acquire = NXL_CONTAINER_OF(hook, pending_acquire, finish_hook);
    nxl_lock *lock = acquire->lock;
    nxl_cancel_listener_unregister(&acquire->cancel_listener);
    if (!nxl_multi_lock_get_parameters(acquire->multi_lock)->policy.attached_to_ticket)
        nxl_report_acquire(lock->client,
                           nxl_multi_lock_get_name(acquire->multi_lock, lock->first_name_index),
                           status, acquire->started_at);
    nxl_lock_start_hold_time(lock);
}

static void start_acquire(void *argument, nxl_completion *completion)
{
    pending_acquire *acquire = argument;
    nxl_client *client = acquire->lock->client;
    nxl_cancel_token *token = nxl_multi_lock_get_parameters(acquire->multi_lock)->cancel_token;
    nxl_client_apply_interrupt(client);
    if (token || nxl_client_has_events(client)) {
        acquire->started_at = client->core.context.now;
        acquire->finish_hook.run = on_finish;
        nxl_set_finish_hook(completion, &acquire->finish_hook);
        if (!nxl_cancel_listener_register(&acquire->cancel_listener, client, token,
                                          on_token_cancelled, completion))
            return;
    }
    nxl_multi_lock_start(acquire->multi_lock, acquire->lock->references, acquire->wait_ms,
                         completion, nxl_lock_get_loss_completion(acquire->lock));
}

/* Returns the handle, or nullptr after a failure. After a success, on_lost may already have freed
 * the handle, so it is not accessed. */
static nxl_lock *finish_acquire(const pending_acquire *acquire)
{
    if (nxl_multi_lock_finish(acquire->multi_lock))
        return acquire->lock;
    nxl_lock_free(acquire->lock);
    return nullptr;
}

nxl_status nxl_acquire_validated(nxl_client *client, const char *const *names, size_t count,
                                 int64_t wait_ms, const nxl_acquire_parameters *parameters,
                                 nxl_lock **lock)
{
    pending_acquire acquire = {.wait_ms = wait_ms};
    nxl_status status = parameters->on_lost
                            ? nxl_callback_queue_start_thread(client, nxl_get_thread_error())
                            : NXL_OK;
    if (status == NXL_OK)
        status = prepare_acquire(&acquire, client, names, count, parameters, false);
    if (status != NXL_OK)
        return status;
    status = parameters->policy.retain_ms
                 ? nxl_blocking_run_unbatched(client, start_acquire, &acquire)
                 : nxl_blocking_run(client, start_acquire, &acquire);
    *lock = finish_acquire(&acquire);
    return status;
}

nxl_status nxl_acquire_all(nxl_client *client, const char *const *names, size_t count,
                           int64_t wait_ms, const nxl_options *options, nxl_lock **lock)
{
    if (!lock)
        return NXL_FAIL_NULL("lock");
    *lock = nullptr;
    nxl_acquire_parameters parameters;
    char owner_id[NXL_ID_SIZE];
    nxl_status status =
        validate_arguments(client, names, count, wait_ms, options, &parameters, owner_id);
    if (status != NXL_OK)
        return status;
    if (!parameters.policy.owner)
        parameters.policy.owner = nxl_get_thread_id();
    return nxl_acquire_validated(client, names, count, wait_ms, &parameters, lock);
}

nxl_status nxl_acquire(nxl_client *client, const char *name, int64_t wait_ms,
                       const nxl_options *options, nxl_lock **lock)
{
    return nxl_acquire_all(client, &name, 1, wait_ms, options, lock);
}

typedef struct acquire_request {
    nxl_request request;
    pending_acquire acquire;
    nxl_acquire_fn callback;
    void *user_data;
} acquire_request;

static void deliver_result(nxl_request *request, nxl_status status)
{
    acquire_request *self = NXL_CONTAINER_OF(request, acquire_request, request);
    self->callback(status, finish_acquire(&self->acquire), self->user_data);
    free(self);
}

static void cancel_acquire(nxl_request *request)
{
    const pending_acquire *acquire = &NXL_CONTAINER_OF(request, acquire_request, request)->acquire;
    if (request->is_finished && request->completion.status == NXL_OK)
        nxl_lock_report_release(acquire->lock, nullptr);
    nxl_lock_disable_on_lost(acquire->lock);
    nxl_multi_lock_cancel(acquire->multi_lock);
}

nxl_status nxl_acquire_validated_async(nxl_client *client, const char *const *names, size_t count,
                                       int64_t wait_ms, const nxl_acquire_parameters *parameters,
                                       nxl_acquire_fn callback, void *user_data,
                                       nxl_request **request)
{
    acquire_request *self = malloc(sizeof *self);
    if (!self)
        return nxl_fail_out_of_memory(nxl_get_thread_error());
    *self =
        (acquire_request){.acquire.wait_ms = wait_ms, .callback = callback, .user_data = user_data};
    nxl_status status = prepare_acquire(&self->acquire, client, names, count, parameters, true);
    if (status == NXL_OK) {
        status = nxl_async_lock_client(client);
        if (status != NXL_OK)
            finish_acquire(&self->acquire);
    }
    if (status != NXL_OK) {
        free(self);
        return status;
    }
    nxl_async_init(&self->request, client, deliver_result);
    self->request.async.cancel = cancel_acquire;
    if (request)
        *request = &self->request;
    start_acquire(&self->acquire, &self->request.completion);
    nxl_client_unlock_deferring_flush(client);
    return NXL_OK;
}

nxl_status nxl_acquire_all_async(nxl_client *client, const char *const *names, size_t count,
                                 int64_t wait_ms, const nxl_options *options,
                                 nxl_acquire_fn callback, void *user_data, nxl_request **request)
{
    if (request)
        *request = nullptr;
    if (!callback)
        return NXL_FAIL_NULL("callback");
    nxl_acquire_parameters parameters;
    char owner_id[NXL_ID_SIZE];
    nxl_status status =
        validate_arguments(client, names, count, wait_ms, options, &parameters, owner_id);
    if (status != NXL_OK)
        return status;
    if (parameters.policy.is_reentrant && !parameters.policy.owner)
        return NXL_FAIL_INVALID("an asynchronous acquire with reentrant must set owner, since an "
                                "event loop's thread runs unrelated tasks");
    return nxl_acquire_validated_async(client, names, count, wait_ms, &parameters, callback,
                                       user_data, request);
}

nxl_status nxl_acquire_async(nxl_client *client, const char *name, int64_t wait_ms,
                             const nxl_options *options, nxl_acquire_fn callback, void *user_data,
                             nxl_request **request)
{
    return nxl_acquire_all_async(client, &name, 1, wait_ms, options, callback, user_data, request);
}
