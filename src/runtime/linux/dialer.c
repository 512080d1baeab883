#include "runtime/linux/dialer.h"

#include "runtime/linux/system.h"
#include "runtime/linux/wakeup.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

static constexpr nxl_time MAX_ATTEMPT_DELAY = 250 * NXL_MS; /* as in RFC 8305 */

struct nxl_dialer {
    nxl_wakeup wakeup;
    nxl_host *host;       /* null for a Unix socket */
    unsigned first_index; /* modulo the endpoint count */
    nxl_endpoint_list tried_endpoints;
    nxl_peer attempts[NXL_MAX_ENDPOINT_COUNT]; /* in progress */
    size_t attempt_count;
    nxl_time next_attempt_at;
    int errnum; /* of a failed attempt, or 0 */
};

static nxl_status fail_to_connect(int errnum, nxl_error *error)
{
    return nxl_fail_errno(error, NXL_UNAVAILABLE, "cannot connect", errnum);
}

/* Prefers the IPv4 error: an IPv6 error often means only that this host has no IPv6. */
static void record_error(nxl_dialer *dialer, const nxl_peer *peer, int errnum)
{
    if (!dialer->errnum || peer->endpoint.generic.sa_family == AF_INET)
        dialer->errnum = errnum;
    dialer->next_attempt_at = 0;
}

static nxl_peer remove_attempt(nxl_dialer *dialer, size_t index)
{
    nxl_peer peer = dialer->attempts[index];
    dialer->attempts[index] = dialer->attempts[--dialer->attempt_count];
    return peer;
}

static void close_descriptor(const nxl_dialer *dialer, int fd)
{
    nxl_poller_unwatch(dialer->wakeup.poller, fd);
    close(fd);
}

/* An idle client sends no commands, so keepalive preserves NAT mappings and detects a dead peer. */
static void set_tcp_options(int fd)
{
    constexpr int IDLE_SECONDS = 15;
    constexpr int INTERVAL_SECONDS = 5;
    constexpr int PROBE_COUNT = 3;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &IDLE_SECONDS, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &INTERVAL_SECONDS, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &PROBE_COUNT, sizeof(int));
}

static void start_attempt(nxl_dialer *dialer, nxl_peer peer, const struct sockaddr *target,
                          socklen_t length)
{
    peer.fd = socket(target->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (peer.fd < 0) {
        record_error(dialer, &peer, errno);
        return;
    }
    if (target->sa_family != AF_UNIX)
        set_tcp_options(peer.fd);
    if ((connect(peer.fd, target, length) == 0 || errno == EINPROGRESS) &&
        nxl_poller_watch(dialer->wakeup.poller, peer.fd, true, dialer->wakeup.owner)) {
        dialer->attempts[dialer->attempt_count++] = peer;
        return;
    }
    record_error(dialer, &peer, errno);
    close_descriptor(dialer, peer.fd);
}

static nxl_status dial_path(nxl_dialer *dialer, const char *path, nxl_error *error)
{
    struct sockaddr_un target = {.sun_family = AF_UNIX};
    if (!memccpy(target.sun_path, path, '\0', sizeof target.sun_path))
        return fail_to_connect(ENAMETOOLONG, error);
    start_attempt(dialer, (nxl_peer){}, (const struct sockaddr *)&target, sizeof target);
    return dialer->attempt_count ? NXL_OK : fail_to_connect(dialer->errnum, error);
}

static const nxl_endpoint *find_untried_endpoint(const nxl_dialer *dialer)
{
    const nxl_endpoint_list *endpoints = &dialer->host->endpoints;
    if (dialer->tried_endpoints.count == NXL_MAX_ENDPOINT_COUNT)
        return nullptr;
    for (size_t i = 0; i < endpoints->count; i++) {
        const nxl_endpoint *endpoint =
            &endpoints->items[(dialer->first_index + i) % endpoints->count];
        if (!nxl_endpoint_list_contains(&dialer->tried_endpoints, endpoint))
            return endpoint;
    }
    return nullptr;
}

/* Starts the attempt that is due, and sets the wakeup for the next one. */
static nxl_status dial_host(nxl_dialer *dialer, nxl_error *error)
{
    nxl_host *host = dialer->host;
    nxl_host_collect_result(host);
    nxl_time now = nxl_read_clock();
    nxl_time delay = nxl_min(MAX_ATTEMPT_DELAY, host->resolver->request_timeout / 8);
    if (!dialer->tried_endpoints.count)
        dialer->next_attempt_at = host->lookup ? host->lookup_started_at + delay / 2 : 0;

    const nxl_endpoint *endpoint = find_untried_endpoint(dialer);
    for (; endpoint && now >= dialer->next_attempt_at; endpoint = find_untried_endpoint(dialer)) {
        dialer->tried_endpoints.items[dialer->tried_endpoints.count++] = *endpoint;
        dialer->next_attempt_at = now + delay;
        bool is_ipv6 = endpoint->generic.sa_family == AF_INET6;
        start_attempt(dialer, (nxl_peer){.endpoint = *endpoint, .valid_until = host->expires_at},
                      &endpoint->generic, is_ipv6 ? sizeof endpoint->ipv6 : sizeof endpoint->ipv4);
    }
    if (!dialer->attempt_count && !host->lookup)
        return dialer->errnum ? fail_to_connect(dialer->errnum, error)
                              : nxl_fail(error, host->status, "%s", host->error.text);
    if (!nxl_wakeup_set(&dialer->wakeup, endpoint ? dialer->next_attempt_at : NXL_NEVER,
                        host->lookup))
        return fail_to_connect(errno, error);
    return NXL_OK;
}

nxl_status nxl_dialer_open(nxl_poller *poller, nxl_host *host, const char *path, unsigned attempt,
                           void *owner, nxl_dialer **dialer, nxl_error *error)
{
    *dialer = malloc(sizeof **dialer);
    if (!*dialer)
        return nxl_fail_out_of_memory(error);
    **dialer = (nxl_dialer){
        .wakeup = {.poller = poller, .owner = owner}, .host = host, .first_index = attempt};
    nxl_status status = host ? dial_host(*dialer, error) : dial_path(*dialer, path, error);
    if (status != NXL_OK) {
        nxl_dialer_close(*dialer);
        *dialer = nullptr;
    }
    return status;
}

bool nxl_dialer_is_resolving(const nxl_dialer *dialer)
{
    return !dialer->attempt_count;
}

/* Returns 0 once `fd` is connected, otherwise EINPROGRESS or the cause of the failure. */
static int get_connect_result(int fd)
{
    if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 0) <= 0)
        return EINPROGRESS;
    int errnum = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &errnum, &(socklen_t){sizeof errnum});
    /* A server that accepted and immediately closed may have sent an error, which must be read. */
    return errnum == ECONNRESET || errnum == EPIPE ? 0 : errnum;
}

nxl_status nxl_dialer_advance(nxl_dialer *dialer, nxl_peer *peer, nxl_error *error)
{
    for (size_t i = 0; i < dialer->attempt_count;) {
        int errnum = get_connect_result(dialer->attempts[i].fd);
        if (errnum == EINPROGRESS) {
            i++;
        } else if (errnum) {
            record_error(dialer, &dialer->attempts[i], errnum);
            close_descriptor(dialer, remove_attempt(dialer, i).fd);
        } else {
            *peer = remove_attempt(dialer, i);
            return NXL_OK;
        }
    }
    if (dialer->host)
        return dial_host(dialer, error);
    return dialer->attempt_count ? NXL_OK : fail_to_connect(dialer->errnum, error);
}

void nxl_dialer_close(nxl_dialer *dialer)
{
    if (!dialer)
        return;
    while (dialer->attempt_count)
        close_descriptor(dialer, remove_attempt(dialer, 0).fd);
    nxl_wakeup_cancel(&dialer->wakeup);
    free(dialer);
}
