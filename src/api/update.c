/* Optimistic update, as a compare-and-set. WATCH is unusable, since callers share a connection.
 *
 *   READ --change--> WRITE --key changed--> BACKOFF --> READ ...
 *
 * Each step is one request. Between steps the caller's thread, or the event loop, runs
 * advance_update() without the mutex. A WRITE is never cancelled, so that NXL_CANCELLED means
 * nothing was written. */
#include "api/recipe.h"
#include "api/sized_struct.h"
#include "api/value.h"
#include "engine/command_submission.h"
#include "runtime/async_call.h"
#include "runtime/blocking_call.h"
#include "runtime/cancel_token.h"
#include "runtime/delay.h"
#include "runtime/event_loop.h"
#include "util/text.h"

#include <stdlib.h>

constexpr nxl_time MAX_BACKOFF = 50 * NXL_MS;

typedef struct update_call {
    nxl_client *client;
    const char *key;
    nxl_update_fn change;
    void *user_data;
    nxl_cancel_token *token;
    nxl_time started_at;
    nxl_time deadline;

    enum : uint8_t { READ, WRITE, BACKOFF, FINISHED } step;
    nxl_command command;
    nxl_time backoff;

    /* Accessed with the mutex. */
    nxl_completion *completion;
    nxl_operation *read_operation; /* valid while `completion` is pending; or nullptr */
    nxl_delay delay;
    nxl_cancel_listener cancel_listener;
    nxl_finish_hook finish_hook;
    bool is_cancelled;
} update_call;

static void cancel_update(update_call *self)
{
    self->is_cancelled = true;
    if (self->read_operation && self->completion->pending_count)
        nxl_cancel_command(self->read_operation);
    nxl_delay_cancel(&self->delay);
}

static void on_token_cancelled(nxl_cancel_listener *listener)
{
    cancel_update(NXL_CONTAINER_OF(listener, update_call, cancel_listener));
}

static void on_step_finish(nxl_finish_hook *hook, [[maybe_unused]] nxl_status status)
{
    update_call *self = NXL_CONTAINER_OF(hook, update_call, finish_hook);
    self->read_operation = nullptr;
    nxl_cancel_listener_unregister(&self->cancel_listener);
}

static void start_step(void *argument, nxl_completion *completion)
{
    update_call *self = argument;
    nxl_context *context = &self->client->core.context;
    self->completion = completion;
    nxl_set_finish_hook(completion, &self->finish_hook);
    if (self->is_cancelled)
        nxl_completion_fail(context, completion, NXL_CANCELLED, "the call was cancelled");
    if (self->is_cancelled ||
        !nxl_cancel_listener_register(&self->cancel_listener, self->client, self->token,
                                      on_token_cancelled, completion))
        nxl_buffer_free(&self->command.text);
    else if (self->step == BACKOFF)
        nxl_delay_start(&self->delay, self->client, self->backoff, completion);
    else if (self->step == READ)
        self->read_operation = nxl_submit_command(context, &self->command, completion);
    else
        nxl_submit_command(context, &self->command, completion);
}

static void prepare_read(update_call *self)
{
    self->step = READ;
    self->command = nxl_build_update_read_command(self->key);
}

static void prepare_write(update_call *self, const nxl_value *old_value, const nxl_draft *draft)
{
    const nxl_value *value = draft->value || draft->is_deleted ? draft->value : old_value;
    self->step = WRITE;
    self->command = nxl_build_update_write_command(self->key, nxl_value_get_bytes(old_value),
                                                   nxl_value_get_bytes(value), draft->ttl_ms);
    /* A retry could mistake the first attempt for another client's write, or apply it twice. */
    self->command.is_non_idempotent = true;
}

static nxl_status handle_read_result(update_call *self, nxl_status status)
{
    const nxl_value *old_value = nullptr;
    nxl_draft draft = {};
    if (status != NXL_OK) {
        nxl_reply_free(self->command.reply); /* nxl_cancel() may have followed the reply. */
        return status;
    }
    status = nxl_recipe_decode_result(self->client, self->key, &self->command, status, &old_value);
    if (status == NXL_OK)
        status = nxl_draft_get_status(&draft, self->change(old_value, &draft, self->user_data),
                                      self->key);
    /* The callback may have forked. */
    if (status == NXL_OK)
        status = nxl_recipe_validate(self->client, self->key);
    if (status == NXL_OK && (draft.value || draft.is_deleted || (draft.ttl_ms && old_value)))
        prepare_write(self, old_value, &draft);
    nxl_value_free(draft.value);
    nxl_value_free(old_value);
    return status;
}

/* Without jitter, contenders would retry at the same time, and again only one would succeed. */
static nxl_time apply_jitter(nxl_time max_duration)
{
    uint16_t fraction = UINT16_MAX;
    (void)nxl_random_fill(&fraction, sizeof fraction);
    return max_duration * fraction / UINT16_MAX;
}

static nxl_status handle_write_result(update_call *self, nxl_status status)
{
    /* A reply takes precedence over an nxl_cancel() that followed it. */
    status = nxl_recipe_decode_result(self->client, self->key, &self->command,
                                      self->command.reply ? NXL_OK : status, nullptr);
    if (status != NXL_LOST)
        return status;
    nxl_time now = nxl_read_clock();
    bool is_interrupted = atomic_load(&self->client->is_interrupted);
    if (now >= self->deadline || is_interrupted) {
        nxl_clear_busy_ms();
        return nxl_fail(nxl_get_thread_error(), is_interrupted ? NXL_CANCELLED : NXL_BUSY,
                        "\"%s\" on %s was not updated: others changed it, and the %s",
                        nxl_escape_text(self->key).text,
                        nxl_client_get_server_name(self->client).text,
                        is_interrupted ? "client was interrupted" : "wait timed out");
    }
    self->step = BACKOFF;
    self->backoff =
        apply_jitter(nxl_min(nxl_min(now - self->started_at, MAX_BACKOFF), self->deadline - now));
    return NXL_OK;
}

/* Takes the result of a step, and selects the next. With FINISHED, returns the call's result. */
static nxl_status advance_update(update_call *self, nxl_status status)
{
    typeof(self->step) step = self->step;
    self->step = FINISHED;
    if (step == READ)
        return handle_read_result(self, status);
    if (step == WRITE)
        return handle_write_result(self, status);
    if (status == NXL_OK)
        prepare_read(self);
    return status;
}

/* Fills *self, which borrows `key` and the cancel token. */
static nxl_status prepare_update(update_call *self, nxl_client *client, const char *key,
                                 int64_t wait_ms, const nxl_options *given_options,
                                 nxl_update_fn change, void *user_data)
{
    nxl_options options = NXL_OPTIONS_INIT;
    nxl_status status = change ? nxl_recipe_validate(client, key) : NXL_FAIL_NULL("change");
    if (status == NXL_OK)
        status = nxl_validate_wait(wait_ms);
    if (status == NXL_OK)
        status = nxl_copy_sized_struct(&options, given_options, &NXL_OPTIONS_LAYOUT);
    nxl_time now = nxl_read_clock();
    *self = (update_call){.client = client,
                          .key = key,
                          .change = change,
                          .user_data = user_data,
                          .token = options.cancel_token,
                          .started_at = now,
                          .deadline = status == NXL_OK ? nxl_add_ms(now, wait_ms) : now,
                          .finish_hook.run = on_step_finish};
    return status;
}

nxl_status nxl_update_with(nxl_client *client, const char *key, int64_t wait_ms,
                           const nxl_options *options, nxl_update_fn change, void *user_data)
{
    update_call self;
    nxl_status status = prepare_update(&self, client, key, wait_ms, options, change, user_data);
    if (status != NXL_OK)
        return status;
    /* Between two steps, another thread may close the client or destroy the token. */
    nxl_client_ref(client);
    nxl_cancel_token_ref(self.token);
    prepare_read(&self);
    while (self.step != FINISHED)
        status = advance_update(&self, nxl_blocking_run(client, start_step, &self));
    nxl_cancel_token_destroy(self.token);
    nxl_client_unref(client);
    return status;
}

nxl_status nxl_update(nxl_client *client, const char *key, int64_t wait_ms, nxl_update_fn change,
                      void *user_data)
{
    return nxl_update_with(client, key, wait_ms, nullptr, change, user_data);
}

typedef struct update_request {
    nxl_request request;
    update_call call;
    nxl_done_fn callback;
    char key[];
} update_request;

static void deliver_step_result(nxl_request *request, nxl_status status);

static void cancel_request(nxl_request *request)
{
    cancel_update(&NXL_CONTAINER_OF(request, update_request, request)->call);
}

static void free_request(update_request *self)
{
    nxl_buffer_free(&self->call.command.text);
    nxl_cancel_token_destroy(self->call.token);
    nxl_completion_clear_result(&self->request.completion); /* from nxl_cancel() in `change` */
    free(self);
}

static nxl_status start_async_step(update_request *self)
{
    nxl_client *client = self->call.client;
    nxl_status status = nxl_async_lock_client(client);
    if (status != NXL_OK)
        return status;
    nxl_completion_clear_result(&self->request.completion);
    nxl_async_init(&self->request, client, deliver_step_result);
    self->request.async.cancel = cancel_request;
    start_step(&self->call, &self->request.completion);
    nxl_client_unlock_deferring_flush(client);
    return NXL_OK;
}

static void deliver_step_result(nxl_request *request, nxl_status status)
{
    update_request *self = NXL_CONTAINER_OF(request, update_request, request);
    status = advance_update(&self->call, status);
    if (self->call.step != FINISHED) {
        status = start_async_step(self);
        if (status == NXL_OK)
            return;
    }
    self->callback(status, self->call.user_data);
    free_request(self);
}

nxl_status nxl_update_async(nxl_client *client, const char *key, int64_t wait_ms,
                            const nxl_options *options, nxl_update_fn change, nxl_done_fn callback,
                            void *user_data, nxl_request **request)
{
    if (request)
        *request = nullptr;
    if (!callback)
        return NXL_FAIL_NULL("callback");
    update_call call;
    nxl_status status = prepare_update(&call, client, key, wait_ms, options, change, user_data);
    if (status != NXL_OK)
        return status;
    update_request *self = malloc(sizeof *self + strlen(key) + 1);
    if (!self)
        return nxl_fail_out_of_memory(nxl_get_thread_error());
    *self = (update_request){.call = call, .callback = callback};
    stpcpy(self->key, key);
    self->call.key = self->key;
    nxl_cancel_token_ref(call.token);
    prepare_read(&self->call);
    if (request)
        *request = &self->request;
    status = start_async_step(self);
    if (status != NXL_OK) {
        if (request)
            *request = nullptr;
        free_request(self);
    }
    return status;
}
