/* The public calls that read a cached value. */
#include "api/cache.h"

#include "api/lock.h"
#include "api/recipe.h"
#include "api/sized_struct.h"
#include "api/value.h"
#include "lock/acquire.h"
#include "runtime/async_call.h"
#include "runtime/blocking_call.h"
#include "runtime/callback_queue.h"
#include "runtime/cancel_token.h"
#include "runtime/event_loop.h"
#include "runtime/events.h"

#include <stdlib.h>

typedef struct cache_read {
    nxl_client *client;
    const char *name;
    int64_t wait_ms;
    nxl_time started_at;
    bool on_event_loop;
    nxl_acquire_parameters parameters;
    char owner_id[NXL_ID_SIZE];

    nxl_cache_waiter waiter;
    nxl_completion waiter_completion;
    nxl_cancel_listener cancel_listener;
    nxl_completion *completion; /* the caller's */
    nxl_lock *lock;             /* if the caller must load the value */
} cache_read;

nxl_status nxl_cache_validate_options(const nxl_cached_options *options, nxl_cached_options *result)
{
    *result = (nxl_cached_options)NXL_CACHED_OPTIONS_INIT;
    nxl_status status = nxl_copy_sized_struct(result, options, &NXL_CACHED_OPTIONS_LAYOUT);
    return status == NXL_OK ? nxl_validate_duration("stale_ms", result->stale_ms, 0) : status;
}

/* Creates a handle only for a waiter that got the lock, so that a cache hit allocates none. */
static void on_waiter_complete(nxl_completion *completion)
{
    cache_read *read = NXL_CONTAINER_OF(completion, cache_read, waiter_completion);
    nxl_context *context = &read->client->core.context;
    nxl_hold_reference *reference = &read->waiter.reference;
    nxl_cancel_listener_unregister(&read->cancel_listener);
    nxl_completion_move_result(read->completion, completion);
    if (reference->hold)
        read->lock = nxl_lock_create(read->client, 1, &read->parameters, read->on_event_loop);
    if (reference->hold && !read->lock) {
        nxl_reference_roll_back(reference);
        nxl_completion_fail_out_of_memory(context, read->completion);
    } else {
        nxl_completion_succeed(context, read->completion);
    }
    if (!read->waiter.value) {
        nxl_count_acquire(context, read->completion->status, read->started_at);
        nxl_report_acquire(read->client, read->name, read->completion->status, read->started_at);
    }
    if (read->lock) {
        nxl_lock_start_hold_time(read->lock);
        nxl_reference_move(read->lock->references, reference);
        nxl_reference_watch_loss(read->lock->references, nxl_lock_get_loss_completion(read->lock));
    }
}

static nxl_status prepare_read(cache_read *read, nxl_client *client, const char *name,
                               int64_t wait_ms, const nxl_cached_options *options)
{
    nxl_cached_options copy;
    nxl_status status = nxl_cache_validate_options(options, &copy);
    read->client = client;
    read->name = name;
    read->wait_ms = wait_ms;
    read->on_event_loop = false;
    read->lock = nullptr;
    read->cancel_listener = (nxl_cancel_listener){};
    read->waiter_completion =
        (nxl_completion){.on_complete = on_waiter_complete, .pending_count = 1};
    read->waiter = (nxl_cache_waiter){.completion = &read->waiter_completion,
                                      .parameters = &read->parameters,
                                      .stale_ms = copy.stale_ms};
    if (status == NXL_OK)
        status = nxl_recipe_validate(client, name);
    if (status == NXL_OK)
        status = nxl_validate_wait(wait_ms);
    if (status == NXL_OK)
        status = nxl_recipe_validate_options(client, copy.lock, &read->parameters, read->owner_id);
    return status;
}

static void on_token_cancelled(nxl_cancel_listener *listener)
{
    nxl_single_flight_cancel(&NXL_CONTAINER_OF(listener, cache_read, cancel_listener)->waiter);
}

static void start_read(void *argument, nxl_completion *completion)
{
    cache_read *read = argument;
    read->completion = completion;
    read->started_at = read->client->core.context.now;
    nxl_client_apply_interrupt(read->client);
    if (nxl_cancel_listener_register(&read->cancel_listener, read->client,
                                     read->parameters.cancel_token, on_token_cancelled,
                                     &read->waiter_completion))
        nxl_single_flight_join(&read->client->core.single_flights, read->name, read->wait_ms,
                               &read->waiter);
}

nxl_status nxl_cached_get(nxl_client *client, const char *name, int64_t wait_ms,
                          const nxl_cached_options *options, const nxl_value **value,
                          nxl_lock **lock)
{
    if (!value || !lock)
        return NXL_FAIL_NULL(value ? "lock" : "value");
    *value = nullptr;
    *lock = nullptr;
    cache_read read;
    nxl_status status = prepare_read(&read, client, name, wait_ms, options);
    if (status == NXL_OK && read.parameters.on_lost)
        status = nxl_callback_queue_start_thread(client, nxl_get_thread_error());
    if (status != NXL_OK)
        return status;
    status = nxl_blocking_run(client, start_read, &read);
    *value = read.waiter.value;
    *lock = read.lock;
    return status;
}

typedef struct read_request {
    nxl_request request;
    cache_read read;
    nxl_cached_fn callback;
    void *user_data;
    char name[];
} read_request;

static void deliver_result(nxl_request *request, nxl_status status)
{
    read_request *self = NXL_CONTAINER_OF(request, read_request, request);
    self->callback(status, self->read.waiter.value, self->read.lock, self->user_data);
    free(self);
}

/* The client is open or closing, so the handle does not have its last reference. */
static void cancel_read(nxl_request *request)
{
    cache_read *read = &NXL_CONTAINER_OF(request, read_request, request)->read;
    if (read->lock) {
        nxl_lock_report_release(read->lock, nullptr);
        nxl_lock_disable_on_lost(read->lock);
        nxl_reference_roll_back(read->lock->references);
        nxl_lock_free(read->lock);
        read->lock = nullptr;
    }
    nxl_single_flight_cancel(&read->waiter);
}

nxl_status nxl_cached_get_async(nxl_client *client, const char *name, int64_t wait_ms,
                                const nxl_cached_options *options, nxl_cached_fn callback,
                                void *user_data, nxl_request **request)
{
    if (request)
        *request = nullptr;
    if (!callback)
        return NXL_FAIL_NULL("callback");
    size_t name_size = name ? strnlen(name, NXL_NAME_MAX) + 1 : 0;
    read_request *self = malloc(sizeof *self + name_size);
    if (!self)
        return nxl_fail_out_of_memory(nxl_get_thread_error());
    nxl_status status = prepare_read(&self->read, client, name, wait_ms, options);
    if (status == NXL_OK)
        status = nxl_async_lock_client(client);
    if (status != NXL_OK) {
        free(self);
        return status;
    }
    self->callback = callback;
    self->user_data = user_data;
    stpcpy(self->name, self->read.name);
    self->read.name = self->name;
    self->read.on_event_loop = true;
    nxl_async_init(&self->request, client, deliver_result);
    self->request.async.cancel = cancel_read;
    if (request)
        *request = &self->request;
    start_read(&self->read, &self->request.completion);
    nxl_client_unlock_deferring_flush(client);
    return NXL_OK;
}

/* Releases and frees the lock, whatever the result. */
static nxl_status store_draft(nxl_lock *lock, const char *name, const nxl_cached_options *options,
                              const nxl_draft *draft, bool fill_result)
{
    nxl_status status = nxl_draft_get_status(draft, fill_result, name);
    if (status == NXL_OK && draft->value)
        return nxl_cached_put(lock, draft->value->data, draft->value->size, draft->ttl_ms, options);
    if (status == NXL_OK)
        status = NXL_FAIL_INVALID("fill set no value: call nxl_draft_set(), or return false");
    if (nxl_lock_begin_release(lock) == NXL_OK)
        nxl_lock_discard(lock);
    return status;
}

static bool has_backoff(const nxl_lock *lock)
{
    return lock->references[0].hold->policy.backoff_ms != 0;
}

/* After a failed fill, whose back-off makes the lock busy. The value is read again, since it may
 * have expired or been invalidated during the fill. Without one, the result stays NXL_ABORTED. */
static nxl_status read_stale_value(nxl_client *client, const char *name,
                                   const nxl_cached_options *options, const nxl_value **value)
{
    nxl_error fill_error = *nxl_get_thread_error();
    nxl_lock *lock = nullptr;
    nxl_cached_get(client, name, 0, options, value, &lock);
    nxl_release_nowait(lock);
    *nxl_get_thread_error() = fill_error;
    return *value ? NXL_OK : NXL_ABORTED;
}

nxl_status nxl_cached(nxl_client *client, const char *name, int64_t wait_ms, int64_t ttl_ms,
                      const nxl_cached_options *options, nxl_fill_fn fill, void *user_data,
                      const nxl_value **value)
{
    if (value)
        *value = nullptr;
    if (!fill || !value)
        return NXL_FAIL_NULL(fill ? "value" : "fill");
    nxl_lock *lock = nullptr;
    nxl_status status = nxl_validate_duration("ttl_ms", ttl_ms, 1);
    if (status == NXL_OK)
        status = nxl_cached_get(client, name, wait_ms, options, value, &lock);
    if (!lock)
        return status;

    nxl_draft draft = {.ttl_ms = ttl_ms};
    bool has_stale_value = has_backoff(lock);
    nxl_client_ref(client); /* Another thread may close it during the fill. */
    status = store_draft(lock, name, options, &draft, fill(&draft, lock, user_data));
    if (status == NXL_OK)
        *value = draft.value;
    else
        nxl_value_free(draft.value);
    if (status == NXL_ABORTED && has_stale_value)
        status = read_stale_value(client, name, options, value);
    nxl_client_unref(client);
    return status;
}
