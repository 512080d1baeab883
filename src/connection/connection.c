#include "connection/connection.h"

#include "util/list.h"

#include <inttypes.h>

constexpr nxl_time INITIAL_BACKOFF = 10 * NXL_MS;
constexpr nxl_time MAX_BACKOFF = 250 * NXL_MS;
constexpr nxl_time AUTH_RETRY_INTERVAL = 2 * NXL_SECOND;

/* A transfer that moves fewer bytes than this in one timeout has stalled. */
constexpr size_t MIN_PROGRESS_BYTES = 16384;

constexpr unsigned MAX_CONSECUTIVE_REPLACEMENTS = 3;

static void schedule_output(nxl_connection *connection)
{
    if (!connection->has_output)
        LL_PREPEND2(connection->context->pending_outputs, connection, next_output);
    connection->has_output = true;
}

nxl_connection *nxl_connection_pop_output(nxl_context *context)
{
    nxl_connection *connection = context->pending_outputs;
    if (!connection)
        return nullptr;
    /* An incomplete request must never be sent. has_output is still set, so the failure does not
     * add the connection to the list again. */
    context->pending_outputs = connection->next_output;
    if (connection->output.failed)
        nxl_connection_fail(connection, NXL_NO_RESOURCES, "out of memory");
    connection->has_output = false;
    return connection;
}

static void close_socket(nxl_connection *connection)
{
    nxl_reply_reader_free(connection->reader);
    connection->reader = nullptr;
    nxl_buffer_clear(&connection->output);
    connection->must_close = true;
    connection->must_open = false;
    schedule_output(connection);
}

static void close_connection(nxl_connection *connection, nxl_status status, const char *cause,
                             bool is_timeout)
{
    nxl_context *context = connection->context;
    nxl_timer_set(&context->timers, &connection->timer, NXL_NEVER);
    if (connection->state == NXL_CONNECTION_DOWN)
        return;
    nxl_error message;
    nxl_connection_failure failure = {
        .status = nxl_fail(&message, status, "%s: %s", nxl_address_format(connection->address).text,
                           cause),
        .message = message.text,
        .was_ready = connection->state == NXL_CONNECTION_READY,
        .is_timeout = is_timeout,
        .unanswered_operations = connection->in_flight,
    };
    nxl_time backoff = connection->consecutive_failures
                           ? INITIAL_BACKOFF << nxl_min(connection->consecutive_failures - 1, 8)
                           : 0;
    connection->retry_at = context->now + nxl_min(backoff, MAX_BACKOFF);
    connection->consecutive_failures++;
    connection->state = NXL_CONNECTION_DOWN;
    connection->in_flight = nullptr;
    connection->in_flight_count = 0;
    connection->auth_operation = nullptr;
    connection->is_awaiting_credentials = false;
    close_socket(connection);
    connection->handler->on_down(connection, &failure);
}

void nxl_connection_fail(nxl_connection *connection, nxl_status status, const char *cause)
{
    close_connection(connection, status, cause, false);
}

void nxl_connection_replace(nxl_connection *connection, const char *cause)
{
    /* If each connection is replaced before its first request, the operations must still end. */
    close_connection(connection, NXL_UNAVAILABLE, cause,
                     connection->consecutive_failures > MAX_CONSECUTIVE_REPLACEMENTS);
}

static void start_reply_timeout(nxl_connection *connection)
{
    nxl_context *context = connection->context;
    nxl_timer_set_if_earlier(&context->timers, &connection->timer,
                             context->now + context->url->timeout);
    schedule_output(connection);
}

static void begin_handshake(nxl_connection *connection)
{
    connection->probe_sent_at = connection->context->now;
    connection->must_open = true;
    connection->is_awaiting_credentials = false;
    connection->are_credentials_outdated = false;
    connection->reauthenticate_at = NXL_NEVER;
    nxl_handshake_begin(&connection->handshake, &connection->login, &connection->output);
    connection->reader = nxl_reply_reader_create();
    connection->output.failed |= !connection->reader;
    start_reply_timeout(connection);
}

void nxl_connection_open(nxl_connection *connection)
{
    nxl_context *context = connection->context;
    if (connection->state != NXL_CONNECTION_DOWN)
        return;
    if (context->now < connection->retry_at) {
        nxl_timer_set(&context->timers, &connection->timer, connection->retry_at);
        return;
    }
    connection->state = NXL_CONNECTION_HANDSHAKING;
    connection->attempt_count++;
    connection->has_renewed_credentials = false;
    begin_handshake(connection);
}

void nxl_connection_handle_read_error(nxl_connection *connection, nxl_status status,
                                      const char *cause)
{
    /* The socket reports only a rejected certificate as a denial. */
    if (status == NXL_DENIED)
        connection->context->denial = NXL_DENIAL_CERTIFICATE;
    if (status != NXL_UNAVAILABLE || connection->state != NXL_CONNECTION_HANDSHAKING ||
        connection->pending_connect_phase) {
        nxl_connection_fail(connection, status, cause);
        return;
    }
    nxl_error error;
    status = nxl_handshake_handle_close(&connection->handshake, cause, &error);
    if (status == NXL_OK) {
        close_socket(connection);
        begin_handshake(connection);
    } else {
        nxl_connection_fail(connection, status, error.text);
    }
}

void nxl_connection_send(nxl_connection *connection, nxl_operation *operations)
{
    uint16_t count = 0;
    nxl_operation *operation = nullptr;
    DL_FOREACH (operations, operation) {
        operation->routing.sent_at = connection->context->now;
        count++;
    }
    if (operations)
        operations->routing.batch_size = count;
    connection->in_flight_count += count;
    DL_CONCAT(connection->in_flight, operations);
    start_reply_timeout(connection);
}

nxl_operation *nxl_connection_send_internal(nxl_connection *connection)
{
    nxl_operation *request = nullptr;
    nxl_operation *operation =
        nxl_operation_create(connection->context, NXL_OPERATION_COMMAND, nullptr, nullptr);
    if (operation)
        DL_APPEND(request, operation);
    connection->output.failed |= !operation;
    nxl_connection_send(connection, request);
    return operation;
}

/* ---- Credentials ---- */

static bool has_credential_source(const nxl_connection *connection)
{
    return connection->context->has_credential_source &&
           !connection->handler->has_fixed_credentials;
}

/* A subscribed connection cannot run AUTH, so it is closed and its users open it again. */
static void reauthenticate(nxl_connection *connection)
{
    if (connection->handler->is_subscriber) {
        nxl_connection_fail(connection, NXL_UNAVAILABLE, "the credentials have changed");
    } else if (!connection->auth_operation) {
        connection->are_credentials_outdated = false;
        nxl_handshake_write_auth(&connection->handshake, &connection->login, &connection->output);
        connection->auth_operation = nxl_connection_send_internal(connection);
    }
}

/* Continues with credentials that have changed since AUTH was written, once the state allows it. */
static void apply_credentials(nxl_connection *connection)
{
    if (!connection->are_credentials_outdated)
        return;
    if (connection->state == NXL_CONNECTION_READY) {
        reauthenticate(connection);
    } else if (connection->is_awaiting_credentials) {
        connection->has_renewed_credentials = true;
        begin_handshake(connection);
    }
}

void nxl_connection_set_credentials(nxl_connection *connection, const char *user,
                                    const char *password)
{
    connection->login.user = user;
    connection->login.password = password;
    connection->are_credentials_outdated = true;
    connection->reauthenticate_at = NXL_NEVER;
    apply_credentials(connection);
}

void nxl_connection_end_credential_wait(nxl_connection *connection, const char *source_error)
{
    if (!connection->is_awaiting_credentials)
        return;
    nxl_error error = connection->denial;
    if (source_error)
        nxl_fail(&error, NXL_UNAVAILABLE, "%s; and the previous credentials are rejected: %s",
                 source_error, connection->denial.text);
    nxl_connection_fail(connection, source_error ? NXL_UNAVAILABLE : NXL_DENIED, error.text);
}

static void handle_rejected_credentials(nxl_connection *connection, const nxl_error *denial)
{
    connection->context->denial = NXL_DENIAL_CREDENTIALS;
    if (!has_credential_source(connection) || connection->has_renewed_credentials) {
        nxl_connection_fail(connection, NXL_DENIED, denial->text);
        return;
    }
    connection->denial = *denial;
    connection->is_awaiting_credentials = true;
    close_socket(connection);
    apply_credentials(connection);
}

/* After a failure the connection keeps its previous authentication, so it stays open: the source
 * may have the new password before the server does. */
static void handle_auth_reply(nxl_connection *connection, const nxl_reply *reply)
{
    nxl_context *context = connection->context;
    nxl_error error;
    bool is_retry = connection->reauthenticate_at != NXL_NEVER;
    connection->auth_operation = nullptr;
    connection->reauthenticate_at = NXL_NEVER;
    if (nxl_handshake_check_auth_reply(&connection->handshake, reply, &error) != NXL_OK) {
        if (!is_retry)
            nxl_log(&context->log, NXL_LOG_WARNING,
                    "%s: cannot authenticate with the new credentials: %s",
                    nxl_address_format(connection->address).text, error.text);
        connection->reauthenticate_at = context->now + AUTH_RETRY_INTERVAL;
        nxl_timer_set_if_earlier(&context->timers, &connection->timer,
                                 connection->reauthenticate_at);
    }
    apply_credentials(connection);
}

/* ---- Timeouts and replies ---- */

void nxl_connection_probe(nxl_connection *connection, nxl_time interval)
{
    if (connection->state != NXL_CONNECTION_READY || connection->probe_sent_at != NXL_NEVER ||
        connection->context->now - connection->alive_at < interval)
        return;
    nxl_resp_append_command(&connection->output, NXL_ARGV("PING"));
    connection->probe_sent_at = connection->context->now;
    start_reply_timeout(connection);
}

/* Requests and replies never postpone the timer, so this callback computes the actual deadline. */
static void on_timer(nxl_timer *timer)
{
    nxl_connection *connection = NXL_CONTAINER_OF(timer, nxl_connection, timer);
    nxl_context *context = connection->context;
    if (connection->state == NXL_CONNECTION_DOWN) {
        nxl_connection_open(connection);
        return;
    }
    if (context->now >= connection->reauthenticate_at)
        reauthenticate(connection);
    nxl_time oldest_sent_at =
        nxl_min(connection->probe_sent_at,
                connection->in_flight ? connection->in_flight->routing.sent_at : NXL_NEVER);
    nxl_time deadline =
        oldest_sent_at == NXL_NEVER
            ? NXL_NEVER
            : nxl_max(oldest_sent_at, connection->progress_at) + context->url->timeout;
    if (context->now < deadline) {
        nxl_timer_set(&context->timers, timer,
                      connection->auth_operation
                          ? deadline
                          : nxl_min(deadline, connection->reauthenticate_at));
    } else if (connection->is_awaiting_credentials) {
        nxl_connection_end_credential_wait(connection, "timed out waiting for new credentials");
    } else {
        nxl_error cause;
        nxl_fail(&cause, NXL_UNAVAILABLE, "timed out: no reply within %" PRId64 " ms%s%s",
                 context->url->timeout / NXL_MS, connection->pending_connect_phase ? "; " : "",
                 connection->pending_connect_phase ? connection->pending_connect_phase : "");
        close_connection(connection, NXL_UNAVAILABLE, cause.text, true);
    }
}

static void record_reply(nxl_connection *connection, nxl_time sent_at)
{
    connection->alive_at = sent_at;
    connection->context->round_trip = connection->context->now - sent_at;
    connection->probe_sent_at = NXL_NEVER;
}

static void handle_handshake_reply(nxl_connection *connection, const nxl_reply *reply)
{
    nxl_error error;
    nxl_status status = nxl_handshake_handle_reply(&connection->handshake, reply, &error);
    if (connection->handshake.are_credentials_rejected) {
        handle_rejected_credentials(connection, &error);
    } else if (status != NXL_OK) {
        nxl_connection_fail(connection, status, error.text);
    } else if (connection->handshake.pending_steps) {
        nxl_handshake_continue(&connection->handshake, &connection->login, &connection->output);
        if (connection->output.length || connection->output.failed)
            schedule_output(connection);
    } else if (connection->context->url->replicas &&
               nxl_is_restricted_proxy(&connection->handshake)) {
        nxl_connection_fail(connection, NXL_INVALID,
                            "it is a proxy that closes the connection on unsupported commands, and "
                            "the replicas key needs WAIT; remove that key from the URL");
    } else {
        connection->state = NXL_CONNECTION_READY;
        record_reply(connection, connection->probe_sent_at);
        connection->handler->on_ready(connection);
        apply_credentials(connection);
    }
}

/* The authentication has expired, or the handshake had no command that requires it. Returns true
 * if the connection was closed, so that the requests are repeated after a new handshake. */
static bool handle_noauth_reply(nxl_connection *connection, const nxl_reply *reply)
{
    const char *error = nxl_reply_get_error(reply);
    if (!error || strncmp(error, "NOAUTH", strlen("NOAUTH")) != 0)
        return false;
    connection->context->denial = NXL_DENIAL_CREDENTIALS;
    if (!has_credential_source(connection))
        return false;
    nxl_connection_fail(connection, NXL_DENIED, "the authentication has expired (NOAUTH)");
    return true;
}

static void handle_reply(nxl_connection *connection, nxl_reply **reply)
{
    nxl_operation *operations = nullptr;
    if (handle_noauth_reply(connection, *reply))
        return;
    if (connection->probe_sent_at != NXL_NEVER) {
        /* Only subscribers are probed, and any input shows that the connection works. */
        record_reply(connection, connection->probe_sent_at);
    } else if (connection->in_flight) {
        record_reply(connection, connection->in_flight->routing.sent_at);
        for (unsigned remaining_count = connection->in_flight->routing.batch_size; remaining_count;
             remaining_count--) {
            nxl_operation *operation = nxl_operation_pop(&connection->in_flight);
            DL_APPEND(operations, operation);
            connection->in_flight_count--;
        }
    } else if (!connection->handler->is_subscriber) {
        nxl_connection_fail(connection, NXL_UNAVAILABLE, "protocol error: unsolicited reply");
        return;
    }
    /* Not reset by the handshake, so that back-off applies to a server that closes right after it.
     */
    connection->consecutive_failures = 0;
    if (operations && operations == connection->auth_operation) {
        nxl_operation_free(operations);
        handle_auth_reply(connection, *reply);
    } else {
        connection->handler->on_reply(connection, operations, reply);
    }
}

void nxl_connection_record_progress(nxl_connection *connection, size_t length)
{
    connection->progress_bytes += length;
    if (connection->progress_bytes >= MIN_PROGRESS_BYTES && connection->in_flight) {
        connection->progress_at = connection->context->now;
        connection->progress_bytes = 0;
    }
}

void nxl_connection_receive(nxl_connection *connection, const char *bytes, size_t length)
{
    /* Bytes from a socket that is about to be closed belong to no request. */
    if (connection->must_close || !connection->reader)
        return;
    nxl_connection_record_progress(connection, length);
    nxl_error error;
    nxl_status status = nxl_reply_reader_feed(connection->reader, bytes, length, &error);
    while (status == NXL_OK && !connection->must_close) {
        nxl_reply *reply = nullptr;
        status = nxl_reply_reader_read_next(connection->reader, &reply, &error);
        if (!reply)
            break;
        if (connection->state == NXL_CONNECTION_HANDSHAKING)
            handle_handshake_reply(connection, reply);
        else
            handle_reply(connection, &reply);
        nxl_reply_free(reply);
    }
    if (status != NXL_OK)
        nxl_connection_fail(connection, status, error.text);
}

bool nxl_connection_init(nxl_connection *connection, nxl_context *context,
                         const nxl_connection_handler *handler, const nxl_address *address,
                         nxl_login login)
{
    *connection = (nxl_connection){.context = context,
                                   .handler = handler,
                                   .address = address,
                                   .login = login,
                                   .address_valid_until = NXL_NEVER};
    return nxl_timer_init(&context->timers, &connection->timer, on_timer);
}

void nxl_connection_destroy(nxl_connection *connection)
{
    if (connection->context)
        nxl_timer_destroy(&connection->context->timers, &connection->timer);
    nxl_buffer_free(&connection->output);
}
