/* The public calls that store and delete a cached value. */
#include "api/cache.h"
#include "api/lock.h"
#include "api/recipe.h"
#include "api/value.h"
#include "engine/command_submission.h"
#include "lock/lease.h"
#include "runtime/async_call.h"
#include "runtime/blocking_call.h"
#include "runtime/delay.h"
#include "runtime/event_loop.h"
#include "util/text.h"

#include <stdlib.h>

constexpr nxl_time RETRY_INTERVAL = 100 * NXL_MS;

/* A put is retried through an outage while its lock is held, since the next caller would otherwise
 * load the value again. */
typedef struct put_request {
    nxl_request request;
    nxl_lock *lock; /* Its release has begun. */
    nxl_bytes value;
    int64_t ttl_ms;
    int64_t stale_ms;

    nxl_completion step_completion; /* of `command` or `delay` */
    nxl_command command;
    nxl_delay delay;
    nxl_time retry_until; /* 0 before the first failure */

    const nxl_value *value_copy; /* This and the rest are for an asynchronous call. */
    nxl_done_fn callback;
    void *user_data;
} put_request;

static void submit_put(put_request *self);

static void build_put_command(put_request *self)
{
    const nxl_hold_reference *reference = self->lock->references;
    self->command = nxl_build_cache_put_command(
        &self->lock->client->core.context.keyspace, nxl_reference_get_name(reference),
        nxl_reference_get_owner_id(reference), self->value, self->ttl_ms, self->stale_ms);
}

/* The release is sent after the reply, since a script that gets NOSCRIPT is sent again and would
 * otherwise execute after the release. */
static void finish_put(put_request *self)
{
    nxl_lock_report_release(self->lock, &self->request);
    nxl_completion_succeed(&self->request.client->core.context, &self->request.completion);
    nxl_reference_set_backoff(self->lock->references, 0);
    nxl_reference_release(self->lock->references, nullptr);
}

static void on_delay_complete(nxl_completion *completion)
{
    put_request *self = NXL_CONTAINER_OF(completion, put_request, step_completion);
    bool can_retry = completion->status == NXL_OK && nxl_lock_get_remaining_time(self->lock);
    nxl_completion_clear_result(completion);
    if (can_retry) {
        build_put_command(self);
        submit_put(self);
    } else {
        finish_put(self);
    }
}

/* As for an acquire, a permanent error on the first request is reported at once. */
static bool should_retry(put_request *self)
{
    const nxl_context *context = &self->request.client->core.context;
    if (self->request.completion.status != NXL_UNAVAILABLE)
        return false;
    if (!self->retry_until && !self->command.is_permanent_failure)
        self->retry_until =
            context->now + nxl_compute_validity_time(
                               context->url, self->lock->references[0].hold->policy.lease_ms);
    return context->now < self->retry_until;
}

static void on_put_complete(nxl_completion *completion)
{
    put_request *self = NXL_CONTAINER_OF(completion, put_request, step_completion);
    nxl_client *client = self->request.client;
    bool is_done = nxl_reply_get_integer(self->command.reply, 0) == NXL_VALUES_DONE;
    nxl_reply_free(self->command.reply);
    if (completion->status == NXL_OK && !is_done) {
        nxl_error message;
        completion->status =
            nxl_fail(&message, NXL_LOST,
                     "the value of \"%s\" was not stored on %s: the caller had lost the lock",
                     nxl_escape_text(nxl_reference_get_name(self->lock->references)).text,
                     client->core.context.server.text);
        completion->message = strdup(message.text);
    }
    nxl_completion_move_result(&self->request.completion, completion);
    if (should_retry(self)) {
        *completion = (nxl_completion){.on_complete = on_delay_complete, .pending_count = 1};
        nxl_delay_start(&self->delay, client, RETRY_INTERVAL, completion);
    } else {
        finish_put(self);
    }
}

/* Called with the mutex. */
static void submit_put(put_request *self)
{
    self->step_completion = (nxl_completion){.on_complete = on_put_complete, .pending_count = 1};
    nxl_submit_command(&self->request.client->core.context, &self->command, &self->step_completion);
}

static nxl_status validate_loader_lock(const nxl_lock *lock)
{
    if (lock->count > 1 ||
        nxl_reference_get_owner_id(lock->references)[NXL_MODE_OFFSET] != NXL_MODE_EXCLUSIVE)
        return NXL_FAIL_INVALID("lock must be an exclusive lock on one name");
    /* This check also prevents a request on a closed client. */
    if (!nxl_is_held(lock)) {
        nxl_lock_loss(lock);
        return NXL_LOST;
    }
    return nxl_recipe_validate(lock->client, nxl_reference_get_name(lock->references));
}

/* Fills *self, which borrows `data`. */
static nxl_status prepare_put(put_request *self, nxl_lock *lock, const void *data, size_t size,
                              int64_t ttl_ms, const nxl_cached_options *given_options)
{
    nxl_cached_options options;
    nxl_status status = nxl_cache_validate_options(given_options, &options);
    *self = (put_request){.lock = lock, .ttl_ms = ttl_ms, .stale_ms = options.stale_ms};
    if (status == NXL_OK)
        status = nxl_validate_duration("ttl_ms", ttl_ms, 1);
    if (status == NXL_OK)
        status = nxl_value_validate(data, size, &self->value);
    if (status == NXL_OK)
        status = validate_loader_lock(lock);
    if (status == NXL_OK)
        build_put_command(self);
    return status;
}

nxl_status nxl_cached_put(nxl_lock *lock, const void *data, size_t size, int64_t ttl_ms,
                          const nxl_cached_options *options)
{
    nxl_status status = nxl_lock_begin_release(lock);
    if (status != NXL_OK)
        return status;
    put_request self;
    status = prepare_put(&self, lock, data, size, ttl_ms, options);
    if (status != NXL_OK) {
        nxl_lock_discard(lock);
        return status;
    }
    nxl_blocking_init(&self.request, lock->client);
    nxl_client_lock(lock->client);
    submit_put(&self);
    status = nxl_blocking_await(&self.request);
    nxl_lock_free(lock);
    return status;
}

static void deliver_put_result(nxl_request *request, nxl_status status)
{
    put_request *self = NXL_CONTAINER_OF(request, put_request, request);
    nxl_lock_free(self->lock);
    nxl_value_free(self->value_copy);
    if (self->callback)
        self->callback(status, self->user_data);
    free(self);
}

static void start_async_put(void *argument)
{
    put_request *self = argument;
    submit_put(self);
    nxl_client_unlock_deferring_flush(self->request.client);
}

/* Returns an allocated copy that does not borrow its value, or nullptr if out of memory. */
static put_request *copy_put_request(const put_request *original)
{
    put_request *self = malloc(sizeof *self);
    const nxl_value *value = self ? nxl_value_copy_bytes(original->value) : nullptr;
    if (!value) {
        free(self);
        return nullptr;
    }
    *self = *original;
    self->value_copy = value;
    self->value = nxl_value_get_bytes(value);
    return self;
}

nxl_status nxl_cached_put_async(nxl_lock *lock, const void *data, size_t size, int64_t ttl_ms,
                                const nxl_cached_options *options, nxl_done_fn callback,
                                void *user_data)
{
    nxl_status status = nxl_lock_begin_release_async(lock);
    if (status != NXL_OK)
        return status;
    put_request prepared;
    status = prepare_put(&prepared, lock, data, size, ttl_ms, options);
    put_request *self = status == NXL_OK ? copy_put_request(&prepared) : nullptr;
    if (status == NXL_OK)
        status = self ? nxl_async_lock_client(lock->client)
                      : nxl_fail_out_of_memory(nxl_get_thread_error());
    if (!self || status != NXL_OK) {
        nxl_value_free(self ? self->value_copy : nullptr);
        free(self);
        nxl_buffer_free(&prepared.command.text);
        nxl_lock_discard(lock);
        return status;
    }
    self->callback = callback;
    self->user_data = user_data;
    nxl_async_init(&self->request, lock->client, deliver_put_result);
    nxl_lock_run_after_on_lost(lock, start_async_put, self);
    return NXL_OK;
}

static nxl_status prepare_delete(const nxl_client *client, const char *name, const void *data,
                                 size_t size, nxl_command *command)
{
    nxl_bytes expected = {};
    nxl_status status = nxl_recipe_validate(client, name);
    if (status == NXL_OK && (data || size))
        status = nxl_value_validate(data, size, &expected);
    if (status == NXL_OK)
        *command = nxl_build_cache_delete_command(&client->core.context.keyspace, name, expected);
    return status;
}

nxl_status nxl_cached_invalidate(nxl_client *client, const char *name, const void *data,
                                 size_t size)
{
    nxl_command command = {};
    nxl_status status = prepare_delete(client, name, data, size, &command);
    if (status == NXL_OK)
        status = nxl_blocking_run_command(client, &command);
    nxl_reply_free(command.reply);
    return status;
}

typedef struct delete_request {
    nxl_request request;
    nxl_command command;
    nxl_done_fn callback;
    void *user_data;
} delete_request;

static void deliver_delete_result(nxl_request *request, nxl_status status)
{
    delete_request *self = NXL_CONTAINER_OF(request, delete_request, request);
    nxl_reply_free(self->command.reply);
    self->callback(status, self->user_data);
    free(self);
}

nxl_status nxl_cached_invalidate_async(nxl_client *client, const char *name, const void *data,
                                       size_t size, nxl_done_fn callback, void *user_data)
{
    if (!callback)
        return NXL_FAIL_NULL("callback");
    delete_request *self = malloc(sizeof *self);
    if (!self)
        return nxl_fail_out_of_memory(nxl_get_thread_error());
    *self = (delete_request){.callback = callback, .user_data = user_data};
    nxl_status status = prepare_delete(client, name, data, size, &self->command);
    if (status == NXL_OK)
        status =
            nxl_async_run_command(&self->request, client, &self->command, deliver_delete_result);
    if (status != NXL_OK)
        free(self);
    return status;
}
