/* A client's cache of host names. An entry outlives its connections, and keeps both the lookup in
 * progress and the last endpoints. Lookups start only when an entry is used. Not thread-safe.
 *
 *   lookup starts          0.5 s                          1 s
 *        |-------------------|-----------------------------|------------------------------>
 *         the result is used  a use starts the next lookup  a use waits for that lookup
 *
 * If a lookup fails, or the wait for it times out, the last endpoints remain valid: a resolver
 * outage must not cost a hold. */
#ifndef NXL_RUNTIME_LINUX_RESOLVER_H
#define NXL_RUNTIME_LINUX_RESOLVER_H

#include "runtime/linux/lookup.h"

typedef struct nxl_resolver {
    struct nxl_host *hosts;
    nxl_time request_timeout; /* set by the owner; internal waits are fractions of it */
} nxl_resolver;

/* Read-only outside resolver.c. */
typedef struct nxl_host {
    struct nxl_host *next;
    const nxl_resolver *resolver;
    nxl_address address;
    unsigned reference_count;
    nxl_time used_at;

    nxl_endpoint_list endpoints; /* of the last successful lookup */
    nxl_time first_resolved_at;
    nxl_time expires_at; /* of the last result; NXL_NEVER for an IP address */
    nxl_status status;   /* with `error`: the last result */
    nxl_error error;

    nxl_lookup *lookup; /* in progress, or null */
    nxl_time lookup_started_at;
    nxl_time wait_ends_at; /* when `lookup` counts as a resolver outage; 0 if not yet set */
} nxl_host;

/* Returns the entry for `address`, with a lookup in progress unless it is an IP address or none
 * can be started. Returns null if out of memory. */
[[nodiscard]] nxl_host *nxl_resolver_acquire_host(nxl_resolver *resolver,
                                                  const nxl_address *address, nxl_time now);

/* Accepts null. */
void nxl_resolver_release_host(nxl_host *host);

/* Whether any host name is still in its first lookup, or finished it after `since`. */
bool nxl_resolver_has_late_host(nxl_resolver *resolver, nxl_time since);

/* Never blocks. Accepts a zeroed struct. */
void nxl_resolver_destroy(nxl_resolver *resolver);

/* Applies the result of a finished lookup. */
void nxl_host_collect_result(nxl_host *host);

/* The same, and starts the next lookup if it is due. Returns the time until which host->endpoints
 * are valid. If that is before `now`, a lookup is in progress until host->wait_ends_at. */
nxl_time nxl_host_refresh(nxl_host *host, nxl_time now);

#endif
