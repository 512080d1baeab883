#include "runtime/linux/resolver.h"

#include "util/list.h"

#include <stdlib.h>

/* The restart delay of a host name is longer by this time. */
static constexpr nxl_time RESULT_LIFETIME = NXL_SECOND;
static constexpr nxl_time REFRESH_LEAD_TIME = RESULT_LIFETIME / 2;
static constexpr nxl_time UNUSED_HOST_LIFETIME = 3600 * NXL_SECOND;

/* At most REFRESH_LEAD_TIME, so that the frequent renewals of a short lease never wait. */
static nxl_time get_max_wait(const nxl_host *host)
{
    return nxl_min(REFRESH_LEAD_TIME, host->resolver->request_timeout / 2);
}

static void start_lookup(nxl_host *host, nxl_time now)
{
    host->lookup_started_at = now;
    host->status = nxl_lookup_start(&host->address, &host->lookup, &host->error);
    if (host->status != NXL_OK)
        host->expires_at = now + RESULT_LIFETIME;
}

void nxl_host_collect_result(nxl_host *host)
{
    const nxl_lookup_result *result = host->lookup ? nxl_lookup_get_result(host->lookup) : nullptr;
    if (!result)
        return;
    host->status = result->status;
    host->error = result->error;
    if (result->status == NXL_OK) {
        if (!host->endpoints.count)
            host->first_resolved_at = result->finished_at;
        host->endpoints = result->endpoints;
    }
    /* Measured from the start: the record may have changed just after it was read. */
    host->expires_at = host->lookup_started_at + RESULT_LIFETIME;
    /* After a slow lookup the outage continues, and nothing waits for the next one. */
    if (result->finished_at - host->lookup_started_at < get_max_wait(host))
        host->wait_ends_at = 0;
    nxl_lookup_close(host->lookup);
    host->lookup = nullptr;
}

static void record_use(nxl_host *host, nxl_time now)
{
    /* After a gap the wait starts again: the process may have been suspended during a lookup. */
    if (now - host->used_at > RESULT_LIFETIME)
        host->wait_ends_at = 0;
    host->used_at = now;
    nxl_host_collect_result(host);
}

nxl_time nxl_host_refresh(nxl_host *host, nxl_time now)
{
    record_use(host, now);
    if (!host->lookup && now >= host->expires_at - REFRESH_LEAD_TIME)
        start_lookup(host, now);
    if (!host->lookup)
        return host->expires_at;
    if (!host->wait_ends_at)
        host->wait_ends_at = now + get_max_wait(host);
    return now >= host->wait_ends_at ? nxl_max(host->expires_at, now) : host->expires_at;
}

static void remove_host(nxl_resolver *resolver, nxl_host *host)
{
    LL_DELETE(resolver->hosts, host);
    nxl_lookup_close(host->lookup);
    free(host);
}

static nxl_host *add_host(nxl_resolver *resolver, const nxl_address *address, nxl_time now)
{
    nxl_host *host = nullptr;
    nxl_host *next = nullptr;
    LL_FOREACH_SAFE (resolver->hosts, host, next)
        if (!host->reference_count &&
            (host->expires_at == NXL_NEVER || now - host->used_at > UNUSED_HOST_LIFETIME))
            remove_host(resolver, host);

    host = malloc(sizeof *host);
    if (!host)
        return nullptr;
    *host = (nxl_host){.resolver = resolver, .address = *address};
    if (nxl_resolve_numeric_address(address, &host->endpoints))
        host->expires_at = NXL_NEVER;
    LL_PREPEND(resolver->hosts, host);
    return host;
}

nxl_host *nxl_resolver_acquire_host(nxl_resolver *resolver, const nxl_address *address,
                                    nxl_time now)
{
    nxl_host *host = resolver->hosts;
    while (host && !nxl_address_equal(&host->address, address))
        host = host->next;
    if (!host)
        host = add_host(resolver, address, now);
    if (!host)
        return nullptr;
    host->reference_count++;
    record_use(host, now);
    /* Even if the last result is recent: a failover may be the reason for the new connection. */
    if (!host->lookup && host->expires_at != NXL_NEVER)
        start_lookup(host, now);
    return host;
}

void nxl_resolver_release_host(nxl_host *host)
{
    if (host)
        host->reference_count--;
}

bool nxl_resolver_has_late_host(nxl_resolver *resolver, nxl_time since)
{
    for (nxl_host *host = resolver->hosts; host; host = host->next) {
        nxl_host_collect_result(host);
        if (host->endpoints.count ? host->first_resolved_at > since : host->lookup != nullptr)
            return true;
    }
    return false;
}

void nxl_resolver_destroy(nxl_resolver *resolver)
{
    while (resolver->hosts)
        remove_host(resolver, resolver->hosts);
}
