/* Non-blocking connect. The attempts on a host's endpoints overlap, each starting a short delay
 * after the previous one, so an endpoint that drops packets costs only that delay. The first to
 * connect is used. If the resolver is slow, the endpoints of its last result are tried meanwhile.
 */
#ifndef NXL_RUNTIME_LINUX_DIALER_H
#define NXL_RUNTIME_LINUX_DIALER_H

#include "runtime/linux/poller.h"
#include "runtime/linux/resolver.h"

typedef struct nxl_dialer nxl_dialer;

typedef struct nxl_peer {
    int fd;
    nxl_endpoint endpoint;
    nxl_time valid_until; /* when the last lookup that returned `endpoint` expires */
} nxl_peer;

/* Starts connecting to `host` or, if that is null, to the Unix socket `path`. The poller reports
 * `owner` whenever nxl_dialer_advance() can make progress. For `attempt`, see nxl_socket_open(). */
[[nodiscard]] nxl_status nxl_dialer_open(nxl_poller *poller, nxl_host *host, const char *path,
                                         unsigned attempt, void *owner, nxl_dialer **dialer,
                                         nxl_error *error);

/* Sets `*peer` once connected. The caller then owns its descriptor, which remains registered with
 * the poller for reading and writing. */
[[nodiscard]] nxl_status nxl_dialer_advance(nxl_dialer *dialer, nxl_peer *peer, nxl_error *error);

/* Whether it has only a lookup to wait for. */
bool nxl_dialer_is_resolving(const nxl_dialer *dialer);

/* Accepts null. */
void nxl_dialer_close(nxl_dialer *dialer);

#endif
