/* A non-blocking byte stream to one server: name resolution, connect, TLS and send buffering. Not
 * thread-safe. It has no timeouts; the owner enforces them by closing the socket. */
#ifndef NXL_RUNTIME_LINUX_SOCKET_H
#define NXL_RUNTIME_LINUX_SOCKET_H

#include "runtime/linux/poller.h"
#include "runtime/linux/resolver.h"
#include "runtime/linux/tls.h"

typedef struct nxl_socket nxl_socket;

/* Starts connecting. The poller reports `owner` whenever nxl_socket_read() can make progress. `tls`
 * may be null. A host's addresses are tried in order, starting at index `attempt` modulo their
 * count, so that an unresponsive address is not always first. Error messages omit the address. */
[[nodiscard]] nxl_status nxl_socket_open(nxl_poller *poller, nxl_resolver *resolver,
                                         const nxl_address *address, nxl_tls *tls, unsigned attempt,
                                         void *owner, nxl_socket **socket, nxl_error *error);

/* Sends as much as possible without blocking and buffers the rest. May be called while
 * connecting. */
nxl_status nxl_socket_send(nxl_socket *socket, const char *bytes, size_t length, nxl_error *error);

/* Advances connecting and sending, then reads. Sets `*length` to 0 if no data is available. If it
 * fills `bytes`, call it again; otherwise the poller reports further data. May be called at any
 * time. Returns NXL_UNAVAILABLE at the end of the stream, and NXL_DENIED for a rejected
 * certificate. */
nxl_status nxl_socket_read(nxl_socket *socket, char *bytes, size_t size, size_t *length,
                           nxl_error *error);

typedef enum nxl_peer_state : uint8_t {
    NXL_PEER_VALID,
    NXL_PEER_UNKNOWN, /* until the lookup in progress finishes */
    NXL_PEER_REMOVED,
} nxl_peer_state;

/* Returns whether the IP address of a connected socket is still one of its host name's, and sets
 * `*valid_until`, to NXL_NEVER if there is no host name. With `should_wait`, the poller reports the
 * owner once NXL_PEER_UNKNOWN may have changed; nxl_socket_read() cancels that. */
nxl_peer_state nxl_socket_check_peer(nxl_socket *socket, nxl_time now, bool should_wait,
                                     nxl_time *valid_until);

/* Describes the unfinished connect phase, for a timeout message. Returns null once connected. */
const char *nxl_socket_get_pending_phase(const nxl_socket *socket);

/* Never blocks, even during name resolution. Accepts null. */
void nxl_socket_close(nxl_socket *socket);

/* The number of bytes that the kernel has not accepted yet. nxl_socket_read() sends them. */
size_t nxl_socket_get_unsent_length(const nxl_socket *socket);

#endif
