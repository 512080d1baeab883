#include "runtime/linux/socket.h"

#include "runtime/linux/dialer.h"
#include "runtime/linux/system.h"
#include "runtime/linux/tls_stream.h"
#include "runtime/linux/wakeup.h"
#include "util/buffer.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

struct nxl_socket {
    nxl_wakeup wakeup;
    nxl_host *host;     /* null for a Unix socket */
    nxl_dialer *dialer; /* until connected */
    nxl_peer peer;      /* once connected */
    nxl_tls_stream *tls;
    nxl_buffer send_buffer; /* already encrypted, with TLS */
    bool is_watching_writes;
    bool may_require_tls; /* plain TCP, and nothing has been received yet */
};

nxl_status nxl_socket_open(nxl_poller *poller, nxl_resolver *resolver, const nxl_address *address,
                           nxl_tls *tls, unsigned attempt, void *owner, nxl_socket **socket,
                           nxl_error *error)
{
    nxl_socket *created = malloc(sizeof *created);
    *socket = nullptr;
    if (!created)
        return nxl_fail_out_of_memory(error);
    *created = (nxl_socket){.wakeup = {.poller = poller, .owner = owner},
                            .peer.fd = -1,
                            .is_watching_writes = true,
                            .may_require_tls = !tls && address->port};

    if (address->port)
        created->host = nxl_resolver_acquire_host(resolver, address, nxl_read_clock());
    nxl_status status = address->port && !created->host
                            ? nxl_fail_out_of_memory(error)
                            : nxl_dialer_open(poller, created->host, address->host, attempt, owner,
                                              &created->dialer, error);
    if (status == NXL_OK && tls)
        status =
            nxl_tls_stream_open(tls, address->host, &created->send_buffer, &created->tls, error);
    if (status == NXL_OK)
        *socket = created;
    else
        nxl_socket_close(created);
    return status;
}

static nxl_status watch_writes(nxl_socket *socket, bool watch, nxl_error *error)
{
    if (watch != socket->is_watching_writes &&
        !nxl_poller_watch(socket->wakeup.poller, socket->peer.fd, watch, socket->wakeup.owner))
        return nxl_fail_errno(error, NXL_UNAVAILABLE, "cannot watch the connection", errno);
    socket->is_watching_writes = watch;
    return NXL_OK;
}

static nxl_status send_bytes(int fd, const char *bytes, size_t length, size_t *sent_length,
                             nxl_error *error)
{
    ssize_t count = send(fd, bytes, length, MSG_NOSIGNAL);
    *sent_length = count > 0 ? (size_t)count : 0;
    if (count >= 0 || errno == EAGAIN || errno == EINTR)
        return NXL_OK;
    if (errno != EPIPE && errno != ECONNRESET)
        return nxl_fail_errno(error, NXL_UNAVAILABLE, "cannot send", errno);
    /* The server closed the connection. Discard the data and let the read path report the error,
     * after it has delivered any final reply that explains it. */
    *sent_length = length;
    return NXL_OK;
}

static nxl_status flush_send_buffer(nxl_socket *socket, nxl_error *error)
{
    nxl_buffer *send_buffer = &socket->send_buffer;
    if (send_buffer->failed)
        return nxl_fail_out_of_memory(error);
    if (socket->dialer)
        return NXL_OK;
    if (send_buffer->length) {
        size_t sent_length;
        nxl_status status = send_bytes(socket->peer.fd, send_buffer->data, send_buffer->length,
                                       &sent_length, error);
        if (status != NXL_OK)
            return status;
        send_buffer->length -= sent_length;
        if (sent_length)
            memmove(send_buffer->data, send_buffer->data + sent_length, send_buffer->length);
        if (!send_buffer->length)
            nxl_buffer_clear(send_buffer);
    }
    return watch_writes(socket, send_buffer->length > 0, error);
}

nxl_status nxl_socket_send(nxl_socket *socket, const char *bytes, size_t length, nxl_error *error)
{
    if (!length)
        return NXL_OK;
    nxl_status status = NXL_OK;
    if (socket->tls) {
        status = nxl_tls_stream_write(socket->tls, bytes, length, error);
        return status == NXL_OK ? flush_send_buffer(socket, error) : status;
    }
    size_t sent_length = 0;
    if (!socket->dialer && !socket->send_buffer.length)
        status = send_bytes(socket->peer.fd, bytes, length, &sent_length, error);
    if (status != NXL_OK || sent_length == length)
        return status;
    nxl_buffer_append(&socket->send_buffer, bytes + sent_length, length - sent_length);
    return flush_send_buffer(socket, error);
}

static nxl_status receive_bytes(nxl_socket *socket, char *bytes, size_t size, size_t *length,
                                nxl_error *error)
{
    ssize_t count = recv(socket->peer.fd, bytes, size, 0);
    if (count > 0) {
        *length = (size_t)count;
        socket->may_require_tls = false;
        return NXL_OK;
    }
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return NXL_OK;
    if (count < 0 && errno != ECONNRESET)
        return nxl_fail_errno(error, NXL_UNAVAILABLE, "cannot receive", errno);
    return nxl_fail(error, NXL_UNAVAILABLE, "the server closed the connection%s",
                    socket->may_require_tls ? " without replying (if it expects TLS, use rediss://)"
                                            : "");
}

/* Data received before a failure is returned first; the next call reports the failure. */
static nxl_status receive_tls(nxl_socket *socket, char *bytes, size_t size, size_t *length,
                              nxl_error *error)
{
    size_t received_length = 0;
    nxl_status receive_status = receive_bytes(socket, bytes, size, &received_length, error);
    nxl_status status =
        nxl_tls_stream_read(socket->tls, bytes, received_length, size, length, error);
    if (!*length && (status != NXL_OK || receive_status != NXL_OK))
        return status != NXL_OK ? status : receive_status;
    /* The poller cannot detect data or an error buffered in OpenSSL, so request a writable
     * event. */
    if (status != NXL_OK || *length == size)
        return watch_writes(socket, true, error);
    return flush_send_buffer(socket, error);
}

nxl_status nxl_socket_read(nxl_socket *socket, char *bytes, size_t size, size_t *length,
                           nxl_error *error)
{
    *length = 0;
    nxl_wakeup_cancel(&socket->wakeup);
    if (socket->dialer) {
        nxl_status status = nxl_dialer_advance(socket->dialer, &socket->peer, error);
        if (socket->peer.fd < 0)
            return status;
        nxl_dialer_close(socket->dialer);
        socket->dialer = nullptr;
    }
    if (socket->tls)
        return receive_tls(socket, bytes, size, length, error);
    nxl_status status = flush_send_buffer(socket, error);
    return status == NXL_OK ? receive_bytes(socket, bytes, size, length, error) : status;
}

nxl_peer_state nxl_socket_check_peer(nxl_socket *socket, nxl_time now, bool should_wait,
                                     nxl_time *valid_until)
{
    nxl_host *host = socket->host;
    nxl_peer *peer = &socket->peer;
    nxl_time host_valid_until = host ? nxl_host_refresh(host, now) : NXL_NEVER;
    /* Without a descriptor to wait on, continue as during a resolver outage. */
    if (host && should_wait && now > host_valid_until && !socket->wakeup.fd_count &&
        !nxl_wakeup_set(&socket->wakeup, host->wait_ends_at, host->lookup)) {
        nxl_wakeup_cancel(&socket->wakeup);
        host_valid_until = now;
    }
    if (!host || nxl_endpoint_list_contains(&host->endpoints, &peer->endpoint))
        peer->valid_until = host_valid_until;
    *valid_until = peer->valid_until;
    if (now <= peer->valid_until)
        return NXL_PEER_VALID;
    return now <= host_valid_until ? NXL_PEER_REMOVED : NXL_PEER_UNKNOWN;
}

size_t nxl_socket_get_unsent_length(const nxl_socket *socket)
{
    return socket->send_buffer.length;
}

const char *nxl_socket_get_pending_phase(const nxl_socket *socket)
{
    if (socket->dialer)
        return nxl_dialer_is_resolving(socket->dialer) ? "host name resolution has not finished"
                                                       : "the connection was not accepted";
    if (socket->tls && !nxl_tls_stream_is_ready(socket->tls))
        return "the TLS handshake has not finished (if the server has no TLS, use redis://)";
    return nullptr;
}

void nxl_socket_close(nxl_socket *socket)
{
    if (!socket)
        return;
    nxl_dialer_close(socket->dialer);
    nxl_wakeup_cancel(&socket->wakeup);
    nxl_resolver_release_host(socket->host);
    nxl_tls_stream_close(socket->tls);
    if (socket->peer.fd >= 0) {
        /* Redis logs an error for each TLS connection that ends without close_notify. */
        if (socket->tls && !socket->send_buffer.failed)
            (void)send(socket->peer.fd, socket->send_buffer.data, socket->send_buffer.length,
                       MSG_NOSIGNAL);
        nxl_poller_unwatch(socket->wakeup.poller, socket->peer.fd);
        close(socket->peer.fd);
    }
    nxl_buffer_free(&socket->send_buffer);
    free(socket);
}
