/* The public calls on a client. */
#include "runtime/client.h"
#include "api/sized_struct.h"
#include "api/validation.h"
#include "config/environment.h"
#include "connection/node_epoch.h"
#include "lock/lease.h"
#include "runtime/async_call.h"
#include "runtime/blocking_call.h"
#include "runtime/callback_queue.h"
#include "runtime/cancel_token.h"
#include "runtime/client_lifecycle.h"
#include "runtime/credentials.h"
#include "runtime/delay.h"
#include "runtime/event_loop.h"

/* Opening has two cancellable steps: connecting, and waiting for the restart delay. */
typedef struct open_call {
    nxl_client *client;
    nxl_completion *completion;
    int64_t restart_delay_ms;
    nxl_delay delay;
    nxl_cancel_listener cancel_listener;
    nxl_finish_hook finish_hook;
} open_call;

static void on_token_cancelled(nxl_cancel_listener *listener)
{
    open_call *call = NXL_CONTAINER_OF(listener, open_call, cancel_listener);
    nxl_delay_cancel(&call->delay);
    nxl_core_stop(&call->client->core);
}

static void on_step_finish(nxl_finish_hook *hook, nxl_status status)
{
    open_call *call = NXL_CONTAINER_OF(hook, open_call, finish_hook);
    call->restart_delay_ms = status == NXL_OK ? call->completion->remaining_ms : 0;
    nxl_cancel_listener_unregister(&call->cancel_listener);
}

static void start_open_step(void *argument, nxl_completion *completion)
{
    open_call *call = argument;
    nxl_client *client = call->client;
    nxl_context *context = &client->core.context;
    call->completion = completion;
    nxl_set_finish_hook(completion, &call->finish_hook);
    if (!nxl_cancel_listener_register(&call->cancel_listener, client, client->options.cancel_token,
                                      on_token_cancelled, completion))
        return;
    if (call->restart_delay_ms) {
        nxl_log_restart_delay(context, context->server.text, call->restart_delay_ms * NXL_MS);
        nxl_delay_start(&call->delay, client, call->restart_delay_ms * NXL_MS, completion);
    } else {
        nxl_core_open(&client->core, completion);
    }
}

/* Repeats an attempt that a slow first lookup has used up. glibc queries the second name server
 * after 5 s and the third after 10 s, and a new client would start again from the first. */
static nxl_status open_core(open_call *call)
{
    nxl_client *client = call->client;
    constexpr int MAX_TIMEOUT_COUNT = 6;
    nxl_time timeout = client->url.timeout;
    nxl_time deadline = nxl_read_clock() + MAX_TIMEOUT_COUNT * timeout;
    for (;;) {
        nxl_time started_at = nxl_read_clock();
        nxl_status status = nxl_blocking_run(client, start_open_step, call);
        if (status != NXL_UNAVAILABLE || nxl_read_clock() >= deadline)
            return status;
        nxl_client_lock(client);
        bool was_lookup_slow =
            nxl_resolver_has_late_host(&client->resolver, started_at + timeout / 2);
        nxl_client_unlock(client);
        if (!was_lookup_slow)
            return status;
    }
}

static void report_denial(nxl_client *client)
{
    nxl_client_lock(client);
    nxl_denial denial = client->core.context.denial;
    nxl_client_unlock(client);
    nxl_set_last_denial(denial ? denial : NXL_DENIAL_PERMISSION);
}

static nxl_status connect_client(nxl_client *client)
{
    open_call call = {.client = client, .finish_hook.run = on_step_finish};
    nxl_status status = NXL_OK;
    if (client->options.on_log || client->options.on_event)
        status = nxl_callback_queue_start_thread(client, nxl_get_thread_error());
    if (status == NXL_OK)
        status = open_core(&call);
    /* A delay can start over, for example when replicas acknowledge the epoch. */
    constexpr int MAX_DELAY_COUNT = 3;
    for (int i = 0; i < MAX_DELAY_COUNT && status == NXL_OK && call.restart_delay_ms; i++) {
        status = nxl_blocking_run(client, start_open_step, &call);
        if (status == NXL_OK)
            status = open_core(&call);
    }
    if (nxl_cancel_token_is_cancelled(client->options.cancel_token))
        return nxl_fail(nxl_get_thread_error(), NXL_CANCELLED,
                        "opening the client for %s was cancelled",
                        nxl_client_get_server_name(client).text);
    return status;
}

/* `status` is the result of loading *url. Takes ownership of *url. */
static nxl_status open_client(nxl_status status, nxl_url *url,
                              const nxl_client_options *given_options, nxl_client **result)
{
    nxl_set_last_denial(NXL_DENIAL_NONE);
    if (!result) {
        nxl_url_free(url);
        return NXL_FAIL_NULL("client");
    }
    *result = nullptr;
    nxl_client_options options = NXL_CLIENT_OPTIONS_INIT;
    if (status == NXL_OK)
        status = nxl_copy_sized_struct(&options, given_options, &NXL_CLIENT_OPTIONS_LAYOUT);
    if (status != NXL_OK) {
        nxl_url_free(url);
        return status;
    }
    nxl_client *client = nullptr;
    status = nxl_client_start(url, &options, &client, nxl_get_thread_error());
    if (status != NXL_OK)
        return status;
    status = connect_client(client);
    if (status == NXL_DENIED)
        report_denial(client);
    if (status == NXL_OK)
        *result = client;
    else
        nxl_client_stop(client);
    return status;
}

nxl_status nxl_client_open_with(const char *url_text, const nxl_client_options *options,
                                nxl_client **client)
{
    nxl_url url;
    return open_client(nxl_load_url(url_text, &url, nxl_get_thread_error()), &url, options, client);
}

nxl_status nxl_client_open_quorum(const char *const *url_texts, size_t count,
                                  const nxl_client_options *options, nxl_client **client)
{
    nxl_url url;
    nxl_status status = nxl_load_quorum_urls(url_texts, count, &url, nxl_get_thread_error());
    return open_client(status, &url, options, client);
}

nxl_status nxl_client_open(const char *url, nxl_client **client)
{
    return nxl_client_open_with(url, nullptr, client);
}

nxl_status nxl_client_try_close(nxl_client *client)
{
    if (!client || nxl_client_is_inherited(client))
        return NXL_OK;
    nxl_client_lock(client);
    if (nxl_callback_queue_is_in_callback(client) ||
        nxl_credential_refresher_is_current_thread(client)) {
        nxl_client_unlock(client);
        return NXL_FAIL_INVALID("the client was not closed: closing waits for its callbacks, so it "
                                "cannot be done from one of them");
    }
    nxl_request request;
    nxl_blocking_init(&request, client);
    nxl_async_cancel_undelivered(client);
    nxl_client_cancel_delays(client);
    nxl_core_close(&client->core, &request.completion);
    nxl_blocking_await(&request);
    nxl_client_stop(client);
    return NXL_OK;
}

void nxl_client_close(nxl_client *client)
{
    if (nxl_client_try_close(client) == NXL_OK)
        return;
    nxl_client_lock(client);
    /* An on_log that closes the client would otherwise be called again for every line. */
    if (!client->has_logged_rejected_close)
        nxl_log(&client->core.context.log, NXL_LOG_WARNING, "%s", nxl_last_error());
    client->has_logged_rejected_close = true;
    nxl_callback_queue_wake_thread(client);
    nxl_client_unlock(client);
}

int64_t nxl_client_trust_ms(const nxl_client *client, int64_t lease_ms)
{
    if (!client || lease_ms < 0)
        return 0;
    lease_ms = lease_ms ? nxl_min(lease_ms, NXL_LEASE_MAX_MS) : NXL_LEASE_DEFAULT_MS;
    return nxl_max(nxl_compute_validity_time(&client->url, lease_ms) / NXL_MS, 0);
}

/* Returns NXL_BUSY while a release is pending. */
static nxl_status check_releases(nxl_client *client)
{
    nxl_lock_table *table = &client->core.lock_table;
    nxl_client_lock(client);
    nxl_status status = table->releasing_count ? NXL_BUSY : NXL_OK;
    if (status == NXL_OK && table->has_failed_release) {
        table->has_failed_release = false;
        status = nxl_fail(nxl_get_thread_error(), NXL_UNKNOWN,
                          "%s did not confirm a release or commit, which is not retried further",
                          client->core.context.server.text);
    }
    nxl_client_unlock(client);
    return status;
}

nxl_status nxl_client_await_releases(nxl_client *client, int64_t wait_ms)
{
    constexpr nxl_time POLL_INTERVAL = 5 * NXL_MS;
    nxl_status status = nxl_validate_client(client);
    if (status == NXL_OK)
        status = nxl_validate_wait(wait_ms);
    if (status != NXL_OK)
        return status;
    nxl_client_ref(client); /* Another thread may close the client meanwhile. */
    nxl_time deadline = nxl_add_ms(nxl_read_clock(), wait_ms);
    while ((status = check_releases(client)) == NXL_BUSY && !client->is_interrupted &&
           nxl_read_clock() < deadline)
        nxl_sleep(POLL_INTERVAL);
    if (status == NXL_BUSY)
        status = nxl_fail(
            nxl_get_thread_error(), client->is_interrupted ? NXL_CANCELLED : NXL_UNAVAILABLE,
            "%s has not confirmed a release or commit", nxl_client_get_server_name(client).text);
    nxl_client_unref(client);
    return status;
}

void nxl_client_counters(nxl_client *client, nxl_counters *counters)
{
    if (!counters || counters->size < NXL_COUNTERS_LAYOUT.min_size ||
        nxl_validate_client(client) != NXL_OK)
        return;
    size_t size = counters->size;
    nxl_client_lock(client);
    memcpy(counters, &client->core.context.counters,
           size < sizeof *counters ? size : sizeof *counters);
    nxl_client_unlock(client);
    counters->size = size;
}

int nxl_client_fd(const nxl_client *client)
{
    return nxl_validate_client(client) == NXL_OK ? client->callbacks.eventfd : -1;
}

int nxl_client_dispatch(nxl_client *client)
{
    return nxl_validate_client(client) == NXL_OK ? nxl_async_dispatch(client) : 0;
}

void nxl_cancel(nxl_request *request)
{
    if (!request || nxl_client_is_inherited(request->client))
        return;
    nxl_client *client = request->client;
    nxl_client_lock(client);
    nxl_async_cancel(request);
    nxl_client_unlock_deferring_flush(client);
}
