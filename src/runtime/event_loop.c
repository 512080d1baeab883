#include "runtime/event_loop.h"

#include "runtime/address_check.h"
#include "runtime/callback_queue.h"
#include "runtime/cancel_token.h"
#include "runtime/credentials.h"
#include "runtime/linux/socket.h"
#include "util/list.h"

/* An event loop submits requests much faster than threads do, so it fills larger batches. */
constexpr size_t ASYNC_FLUSH_THRESHOLD = 64;

/* A server that never stops sending must not keep timers from firing. */
constexpr int MAX_CONSECUTIVE_READS = 16;

/* A caller's thread can stall at any point, in a signal handler or when it is preempted. While
 * other work depends on one, the background thread wakes at this interval and does that work
 * itself. */
constexpr nxl_time WATCHDOG_INTERVAL = 20 * NXL_MS;

static nxl_tls *select_tls(const nxl_client *client, const nxl_connection *connection)
{
    for (size_t i = 1; client->url.members && i < client->url.server_count; i++)
        if (nxl_address_equal(&client->url.servers[i], connection->address))
            return client->tls[i];
    return client->tls[0];
}

static void perform_socket_work(nxl_client *client, nxl_connection *connection)
{
    nxl_error error;
    nxl_status status = NXL_OK;
    nxl_socket *socket = connection->socket;
    if (connection->must_open || connection->is_awaiting_credentials)
        nxl_credential_refresher_notify(client, connection);
    if (connection->must_close) {
        nxl_socket_close(socket);
        socket = nullptr;
    }
    if (connection->must_open)
        status = nxl_socket_open(client->poller, &client->resolver, connection->address,
                                 select_tls(client, connection), connection->attempt_count - 1,
                                 connection, &socket, &error);
    connection->socket = status == NXL_OK ? socket : nullptr;
    connection->pending_connect_phase =
        connection->socket ? nxl_socket_get_pending_phase(socket) : nullptr;
    if (connection->must_open)
        connection->address_valid_until = 0;
    connection->must_close = false;
    connection->must_open = false;
    if (status == NXL_OK && connection->output.length)
        status =
            nxl_socket_send(socket, connection->output.data, connection->output.length, &error);
    nxl_buffer_clear(&connection->output);
    if (status != NXL_OK)
        nxl_connection_fail(connection, status, error.text);
}

static void read_socket(nxl_client *client, nxl_connection *connection)
{
    size_t length = sizeof client->read_buffer;
    for (int i = 0; i < MAX_CONSECUTIVE_READS && length == sizeof client->read_buffer; i++) {
        if (!connection->socket || connection->must_close)
            return;
        nxl_error error;
        size_t unsent_length = nxl_socket_get_unsent_length(connection->socket);
        nxl_status status = nxl_socket_read(connection->socket, client->read_buffer,
                                            sizeof client->read_buffer, &length, &error);
        connection->pending_connect_phase = nxl_socket_get_pending_phase(connection->socket);
        /* Updated after the read, so that no input has a timestamp before its arrival. */
        client->core.context.now = nxl_read_clock();
        size_t remaining_length = nxl_socket_get_unsent_length(connection->socket);
        if (remaining_length < unsent_length)
            nxl_connection_record_progress(connection, unsent_length - remaining_length);
        if (length && connection->handler->is_subscriber)
            nxl_check_subscriber_address(connection);
        if (status != NXL_OK)
            nxl_connection_handle_read_error(connection, status, error.text);
        else if (length)
            nxl_connection_receive(connection, client->read_buffer, length);
    }
}

void nxl_client_read_sockets(nxl_client *client, void *const *connections, size_t count)
{
    for (size_t i = 0; i < count; i++)
        read_socket(client, connections[i]);
}

/* The threads that one reply has woken return one by one with their next requests. Deferring the
 * flush to the last of them forms one batch, with no timer and no delay for a lone caller. */
static bool should_flush(nxl_client *client)
{
    size_t backlog = nxl_core_get_backlog(&client->core);
    if (backlog == 0)
        return false;
    atomic_store(&client->is_flush_deferred, true);
    return backlog >= NXL_FLUSH_THRESHOLD || atomic_load(&client->woken_thread_count) == 0;
}

static void start_inbox_requests(nxl_client *client)
{
    if (!atomic_load(&client->inbox))
        return;
    atomic_store(&client->inbox_length, 0);
    nxl_request *oldest_first = nullptr;
    nxl_request *request = atomic_exchange(&client->inbox, nullptr);
    while (request) {
        nxl_request *older = request->next;
        LL_PREPEND(oldest_first, request);
        request = older;
    }
    /* A request may have arrived after the clock was read, and a wait must not end early. */
    client->core.context.now = nxl_read_clock();
    LL_FOREACH (oldest_first, request)
        request->blocking.start(request->blocking.argument, &request->completion);
}

static void run_until_idle(nxl_client *client, bool (*flush_predicate)(nxl_client *client))
{
    nxl_core *core = &client->core;
    start_inbox_requests(client);
    do {
        nxl_core_process_queues(core);
        if (flush_predicate(client)) {
            atomic_store(&client->is_flush_deferred, false);
            nxl_check_node_addresses(core);
            nxl_core_flush(core);
        }
        for (nxl_connection *connection; (connection = nxl_connection_pop_output(&core->context));)
            perform_socket_work(client, connection);
    } while (nxl_core_has_work(core));
    if (core->context.log.lines)
        nxl_callback_queue_wake_thread(client);
}

static bool always_flush([[maybe_unused]] nxl_client *client)
{
    return true;
}

static void wake_background_by(nxl_client *client, nxl_time deadline)
{
    if (deadline < client->timer_deadline) {
        client->timer_deadline = deadline;
        nxl_poller_set_timer(client->poller, deadline);
    }
}

/* The timer and the socket watch stay unchanged if that costs only a spurious wake-up, so a lone
 * caller makes neither system call. */
static void arm_poller(nxl_client *client)
{
    const nxl_context *context = &client->core.context;
    if (atomic_load(&client->is_closed))
        return;
    nxl_time watchdog_deadline =
        atomic_load(&client->woken_thread_count) ? context->now + WATCHDOG_INTERVAL : NXL_NEVER;
    wake_background_by(
        client, nxl_min(nxl_timer_heap_get_next_deadline(&context->timers), watchdog_deadline));
    if (client->driver || context->outstanding_count || context->retained_count)
        nxl_poller_watch_in_background(client->poller, !client->driver);
}

void nxl_client_run_core(nxl_client *client)
{
    run_until_idle(client, should_flush);
}

void nxl_client_arm_and_unlock(nxl_client *client)
{
    arm_poller(client);
    nxl_client_unlock(client);
}

void nxl_client_flush_and_unlock(nxl_client *client)
{
    nxl_client_run_core(client);
    nxl_client_arm_and_unlock(client);
}

/* Inside nxl_client_dispatch(), requests are sent when it returns. Otherwise the first request of a
 * burst is sent at once, and the background thread sends the rest. */
static bool should_flush_async(nxl_client *client)
{
    size_t backlog = nxl_core_get_backlog(&client->core);
    if (!backlog)
        return false;
    atomic_store(&client->is_flush_deferred, true);
    if (backlog >= ASYNC_FLUSH_THRESHOLD)
        return true;
    if (nxl_callback_queue_is_dispatching(client))
        return false;
    if (!nxl_core_has_requests_in_flight(&client->core))
        return true;
    if (!client->is_background_wake_pending)
        nxl_poller_wake_background(client->poller);
    client->is_background_wake_pending = true;
    return false;
}

void nxl_client_unlock_deferring_flush(nxl_client *client)
{
    run_until_idle(client, should_flush_async);
    nxl_client_arm_and_unlock(client);
}

static void read_in_background(nxl_client *client)
{
    void *connections[NXL_POLLER_BATCH];
    nxl_client_read_sockets(client, connections,
                            nxl_poller_poll_sockets(client->poller, 0, connections));
    /* That poll may have consumed the event that was to wake the driver. */
    if (client->driver && client->driver->is_finished)
        nxl_poller_wake_driver(client->poller);
}

static void run_background_step(nxl_client *client)
{
    nxl_core *core = &client->core;
    read_in_background(client);
    nxl_client_apply_interrupt(client);
    nxl_client_apply_cancellations(client);
    client->is_background_wake_pending = false;
    bool are_timers_due = client->timer_deadline <= core->context.now;
    if (are_timers_due) {
        client->timer_deadline = NXL_NEVER;
        nxl_core_fire_timers(core);
    }
    /* A renewal must not wait for a woken thread to send it, or for the driver to read its reply.
     */
    run_until_idle(client, are_timers_due ? always_flush : should_flush);
    if (client->driver && nxl_core_has_requests_in_flight(core))
        wake_background_by(client, core->context.now + WATCHDOG_INTERVAL);
    nxl_poller_watch_in_background(client->poller, !client->driver);
}

void *nxl_client_run_background_thread(void *argument)
{
    nxl_client *client = argument;
    for (bool is_open = true; is_open;) {
        nxl_poller_wait_in_background(client->poller);
        nxl_client_lock(client);
        is_open = !atomic_load(&client->is_closed);
        if (is_open)
            run_background_step(client);
        nxl_client_arm_and_unlock(client);
    }
    return nullptr;
}
