#include "runtime/credentials.h"

#include "config/environment.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

constexpr nxl_time FILE_POLL_INTERVAL = 2 * NXL_SECOND;
constexpr nxl_time MIN_CALLBACK_INTERVAL = NXL_SECOND; /* after failures and denials */
constexpr unsigned MAX_BACKOFF_SHIFT = 4;

/* The credentials of one URL. */
typedef struct credential_source {
    nxl_url *url; /* owns the current user and password */
    char *path;   /* of the password file; nullptr with a callback, or for constant credentials */
    nxl_time due_at;
    nxl_time denied_at; /* when a denial last caused a callback */
    bool is_being_read;
    unsigned failure_count; /* consecutive */
    nxl_error failure;
} credential_source;

typedef struct nxl_credential_refresher {
    pthread_t thread;
    pthread_cond_t has_work;
    bool has_thread;
    bool is_stopping;
    size_t source_count;
    credential_source sources[];
} refresher;

/* ---- Reading a source, without the mutex ---- */

static nxl_status read_source(const nxl_client *client, size_t index, nxl_credentials *credentials,
                              nxl_error *error)
{
    const nxl_client_options *options = &client->options;
    *credentials = (nxl_credentials){};
    if (!options->get_credentials) {
        credentials->refresh_ms = FILE_POLL_INTERVAL / NXL_MS;
        return nxl_read_password_file(client->credential_refresher->sources[index].path,
                                      &credentials->password, error);
    }
    if (!options->get_credentials(credentials, index, options->user_data))
        return nxl_fail(error, NXL_ABORTED, "callback \"get_credentials\" returned false");
    if (!credentials->password)
        return nxl_fail(error, NXL_INVALID,
                        "callback \"get_credentials\" returned true without a successful call of "
                        "nxl_credentials_set()");
    return NXL_OK;
}

/* ---- Applying the result, with the mutex ---- */

/* If the strings differ, exchanges them and returns true. */
static bool swap_if_changed(char **current, char **replacement)
{
    char *previous = *current;
    if (!*replacement || (previous && strcmp(previous, *replacement) == 0))
        return false;
    *current = *replacement;
    *replacement = previous;
    return true;
}

/* Returns whether the credentials have changed. `credentials` then has the previous strings. */
static bool store_result(credential_source *source, nxl_status status, nxl_credentials *credentials,
                         nxl_time now)
{
    if (status != NXL_OK) {
        nxl_time backoff = MIN_CALLBACK_INTERVAL
                           << nxl_min(source->failure_count++, MAX_BACKOFF_SHIFT);
        source->due_at = nxl_min(source->due_at, now + backoff);
        return false;
    }
    source->failure_count = 0;
    if (credentials->refresh_ms)
        source->due_at = nxl_min(source->due_at, nxl_add_ms(now, credentials->refresh_ms));
    bool has_new_user = swap_if_changed(&source->url->user, &credentials->user);
    return swap_if_changed(&source->url->password, &credentials->password) || has_new_user;
}

void nxl_credentials_clear(nxl_credentials *credentials)
{
    nxl_secret_free(credentials->user);
    nxl_secret_free(credentials->password);
    *credentials = (nxl_credentials){};
}

static credential_source *find_source(const nxl_client *client, const nxl_connection *connection)
{
    refresher *self = client->credential_refresher;
    for (size_t i = 1; i < self->source_count; i++)
        if (nxl_address_equal(&client->url.servers[i], connection->address))
            return &self->sources[i];
    return self->sources;
}

static void end_credential_wait(const credential_source *source, nxl_connection *connection)
{
    nxl_connection_end_credential_wait(connection,
                                       source->failure_count ? source->failure.text : nullptr);
}

static void update_connections(nxl_client *client, const credential_source *source,
                               bool has_changed)
{
    for (nxl_node *node = client->core.pool.nodes; node; node = nxl_node_get_next(node)) {
        nxl_connection *const connections[] = {&node->connection, &node->subscriber.connection};
        for (size_t i = 0; i < 2 && find_source(client, connections[i]) == source; i++) {
            if (has_changed)
                nxl_connection_set_credentials(connections[i], source->url->user,
                                               source->url->password);
            else
                end_credential_wait(source, connections[i]);
        }
    }
}

/* Unlocks the mutex meanwhile. */
static void refresh_source(nxl_client *client, credential_source *source)
{
    refresher *self = client->credential_refresher;
    nxl_context *context = &client->core.context;
    nxl_credentials credentials;
    nxl_error error;
    source->due_at = NXL_NEVER;
    source->is_being_read = true;
    nxl_client_unlock(client);
    nxl_status status = read_source(client, (size_t)(source - self->sources), &credentials, &error);
    nxl_client_lock(client);
    source->is_being_read = false;
    if (status != NXL_OK)
        source->failure = error;
    if (status != NXL_OK && !source->failure_count)
        nxl_log(&context->log, NXL_LOG_WARNING, "%s; keeping the previous credentials", error.text);

    /* A denial that arrived during the read may be due to a later change. */
    bool is_read_again = source->due_at != NXL_NEVER;
    bool has_changed = store_result(source, status, &credentials, context->now);
    if (has_changed || !is_read_again)
        update_connections(client, source, has_changed);
    nxl_credentials_clear(&credentials);
    if (nxl_core_has_work(&client->core) || context->log.lines)
        nxl_poller_wake_background(client->poller);
}

static void wait_for_work(nxl_client *client, nxl_time deadline)
{
    refresher *self = client->credential_refresher;
    if (deadline == NXL_NEVER) {
        pthread_cond_wait(&self->has_work, &client->mutex);
        return;
    }
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    nxl_time delay = nxl_max(deadline - nxl_read_clock(), 0) + end.tv_nsec / 1000;
    end = (struct timespec){end.tv_sec + delay / NXL_SECOND, delay % NXL_SECOND * 1000};
    pthread_cond_clockwait(&self->has_work, &client->mutex, CLOCK_MONOTONIC, &end);
}

static void *run_refresher_thread(void *argument)
{
    nxl_client *client = argument;
    refresher *self = client->credential_refresher;
    nxl_client_lock(client);
    while (!self->is_stopping) {
        credential_source *earliest = self->sources;
        for (size_t i = 1; i < self->source_count; i++)
            if (self->sources[i].due_at < earliest->due_at)
                earliest = &self->sources[i];
        if (earliest->due_at <= nxl_read_clock())
            refresh_source(client, earliest);
        else
            wait_for_work(client, earliest->due_at);
    }
    nxl_client_unlock(client);
    return nullptr;
}

void nxl_credential_refresher_notify(nxl_client *client, nxl_connection *connection)
{
    if (!client->credential_refresher)
        return;
    credential_source *source = find_source(client, connection);
    nxl_time now = client->core.context.now;
    bool should_call_back = client->options.get_credentials &&
                            connection->is_awaiting_credentials &&
                            now - source->denied_at >= MIN_CALLBACK_INTERVAL;
    if (should_call_back)
        source->denied_at = now;
    if (should_call_back || source->path) {
        source->due_at = now;
        pthread_cond_signal(&client->credential_refresher->has_work);
    } else if (!source->is_being_read && source->due_at > now) {
        end_credential_wait(source, connection);
    }
}

/* ---- Opening and closing ---- */

static nxl_status open_source(nxl_client *client, size_t index, nxl_error *error)
{
    credential_source *source = &client->credential_refresher->sources[index];
    nxl_url *url = client->url.members ? &client->url.members[index] : &client->url;
    *source = (credential_source){.url = url, .due_at = NXL_NEVER};
    /* The first connection starts the polling of a file. */
    if (!client->options.get_credentials)
        return url->password_file
                   ? nxl_get_reloadable_path(url->password_file, &source->path, error)
                   : NXL_OK;
    nxl_credentials credentials;
    nxl_status status = read_source(client, index, &credentials, error);
    store_result(source, status, &credentials, nxl_read_clock());
    nxl_credentials_clear(&credentials);
    return status;
}

nxl_status nxl_credential_refresher_open(nxl_client *client, nxl_error *error)
{
    size_t count = client->url.members ? client->url.server_count : 1;
    bool has_source = client->options.get_credentials != nullptr;
    nxl_status status = has_source ? NXL_OK : nxl_require_password(&client->url, error);
    for (size_t i = 0; i < count; i++)
        has_source |= nxl_url_get_member(&client->url, i)->password_file != nullptr;
    if (status != NXL_OK || !has_source)
        return status;
    refresher *self = calloc(1, sizeof *self + count * sizeof *self->sources);
    if (!self)
        return nxl_fail_out_of_memory(error);
    pthread_cond_init(&self->has_work, nullptr);
    self->source_count = count;
    client->credential_refresher = self;
    client->core.context.has_credential_source = true;
    for (size_t i = 0; i < count && status == NXL_OK; i++)
        status = open_source(client, i, error);
    return status;
}

nxl_status nxl_credential_refresher_start(nxl_client *client, nxl_error *error)
{
    refresher *self = client->credential_refresher;
    if (!self)
        return NXL_OK;
    nxl_status status = nxl_thread_start(&self->thread, run_refresher_thread, client, error);
    self->has_thread = status == NXL_OK;
    return status;
}

bool nxl_credential_refresher_is_current_thread(const nxl_client *client)
{
    const struct nxl_credential_refresher *self = client->credential_refresher;
    return self && self->has_thread && pthread_equal(self->thread, pthread_self());
}

void nxl_credential_refresher_close(nxl_client *client)
{
    refresher *self = client->credential_refresher;
    if (!self)
        return;
    nxl_client_lock(client);
    self->is_stopping = true;
    pthread_cond_signal(&self->has_work);
    nxl_client_unlock(client);
    if (self->has_thread)
        pthread_join(self->thread, nullptr);

    nxl_client_lock(client);
    client->credential_refresher = nullptr;
    nxl_client_unlock(client);
    for (size_t i = 0; i < self->source_count; i++)
        free(self->sources[i].path);
    pthread_cond_destroy(&self->has_work);
    free(self);
}
