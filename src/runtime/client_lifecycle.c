#include "runtime/client_lifecycle.h"

#include "runtime/async_call.h"
#include "runtime/callback_queue.h"
#include "runtime/credentials.h"
#include "runtime/event_loop.h"

#include <stdlib.h>
#include <unistd.h>

static nxl_status init_core(nxl_client *client, nxl_error *error)
{
    nxl_context *context = &client->core.context;
    char host[NXL_HOST_MAX + 1] = "";
    (void)gethostname(host, NXL_HOST_MAX);
    client->pid = getpid();
    nxl_origin_init(&context->origin, client->pid, host);
    context->url = &client->url;
    context->fill_random = nxl_random_fill;
    context->log.is_enabled = client->options.on_log != nullptr;
    context->skip_restart_delay = client->options.skip_restart_pause;
    context->now = nxl_read_clock();
    return nxl_core_init(&client->core, error);
}

static nxl_status open_tls(nxl_client *client, nxl_error *error)
{
    nxl_status status = NXL_OK;
    size_t count = client->url.members ? client->url.server_count : 1;
    for (size_t i = 0; i < count && status == NXL_OK; i++) {
        const nxl_url *url = nxl_url_get_member(&client->url, i);
        if (url->tls)
            status = nxl_tls_open(url, &client->tls[i], error);
    }
    return status;
}

static void close_descriptors(nxl_client *client)
{
    nxl_callback_queue_close(client);
    nxl_resolver_destroy(&client->resolver);
    nxl_poller_close(client->poller);
    for (size_t i = 0; i < NXL_SERVERS_MAX; i++)
        nxl_tls_close(client->tls[i]);
}

nxl_status nxl_client_start(nxl_url *url, const nxl_client_options *options, nxl_client **result,
                            nxl_error *error)
{
    nxl_client *client = calloc(1, sizeof *client);
    if (!client) {
        nxl_url_free(url);
        return nxl_fail_out_of_memory(error);
    }
    client->url = *url;
    client->options = *options;
    client->resolver.request_timeout = url->timeout;
    client->reference_count = 1;
    client->timer_deadline = NXL_NEVER;
    client->mutex = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    pthread_cond_init(&client->state_changed, nullptr);

    nxl_status status = nxl_callback_queue_open(client, error);
    if (status == NXL_OK)
        status = nxl_fork_detector_create(&client->fork_detector, error);
    if (status == NXL_OK)
        status = nxl_credential_refresher_open(client, error);
    if (status == NXL_OK)
        status = init_core(client, error);
    if (status == NXL_OK)
        status = open_tls(client, error);
    if (status == NXL_OK)
        status = nxl_poller_open(&client->poller, error);
    if (status == NXL_OK)
        status = nxl_credential_refresher_start(client, error);
    if (status == NXL_OK)
        status = nxl_thread_start(&client->background_thread, nxl_client_run_background_thread,
                                  client, error);
    if (status == NXL_OK) {
        *result = client;
        return NXL_OK;
    }
    nxl_credential_refresher_close(client);
    close_descriptors(client);
    nxl_client_unref(client);
    return status;
}

void nxl_client_stop(nxl_client *client)
{
    nxl_client_lock(client);
    nxl_core_stop(&client->core);
    nxl_client_run_core(client);
    atomic_store(&client->is_closed, true);
    nxl_poller_wake_background(client->poller);
    while (client->driver)
        pthread_cond_wait(&client->state_changed, &client->mutex);
    nxl_client_unlock(client);

    pthread_join(client->background_thread, nullptr);
    nxl_credential_refresher_close(client);
    nxl_callback_queue_stop(client);
    while (nxl_async_dispatch(client))
        continue;
    if (client->callbacks.has_thread)
        pthread_join(client->callbacks.thread, nullptr);
    while (atomic_load(&client->interrupter_count))
        nxl_sleep(NXL_MS);
    close_descriptors(client);
    nxl_client_unref(client);
}
