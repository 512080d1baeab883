/* Wrappers of nxlock calls that exit on failure. */
#ifndef BENCH_CLIENT_H
#define BENCH_CLIENT_H

#include "job.h"

#include <err.h>
#include <nxlock.h>
#include <poll.h>

static inline void require_ok(nxl_status status)
{
    if (status != NXL_OK)
        errx(1, "%s: %s", nxl_status_name(status), nxl_last_error());
}

/* Returns true for NXL_OK and false for NXL_BUSY. Exits on any other status. */
static inline bool check_granted(nxl_status status)
{
    if (status != NXL_BUSY)
        require_ok(status);
    return status == NXL_OK;
}

static inline nxl_client *open_client(const char *url)
{
    nxl_client *client = nullptr;
    require_ok(nxl_client_open(url, &client));
    return client;
}

static inline nxl_options make_options(const struct job *job, bool shared)
{
    nxl_options options = NXL_OPTIONS_INIT;
    options.shared = shared;
    options.permits = (int)job->permits;
#ifdef NXL_WEIGHT_MAX /* --compare also builds this against versions without weights. */
    options.weight = (int)job->weight;
#endif
    options.lease_ms = job->lease_ms;
    return options;
}

/* Holds `name` with a ticket, which, unlike a lock, needs no client resources. */
static inline void acquire_ticket(nxl_client *client, const char *name, char id[NXL_ID_SIZE])
{
    constexpr int LEASE_MS = 3600000;
    require_ok(nxl_ticket_acquire(client, name, NXL_FOREVER, LEASE_MS, nullptr, id));
}

/* Blocks until callbacks are pending, runs them, and returns their number. */
static inline int wait_and_dispatch(nxl_client *client)
{
    poll(&(struct pollfd){.fd = nxl_client_fd(client), .events = POLLIN}, 1, -1);
    return nxl_client_dispatch(client);
}

#endif
