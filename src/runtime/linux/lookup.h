/* One call of getaddrinfo(), on a thread of its own. */
#ifndef NXL_RUNTIME_LINUX_LOOKUP_H
#define NXL_RUNTIME_LINUX_LOOKUP_H

#include "config/address.h"
#include "util/time.h"

#include <netinet/in.h>

constexpr size_t NXL_MAX_ENDPOINT_COUNT = 64;

/* An IP address and a port. Unused bytes are zero. */
typedef union nxl_endpoint {
    struct sockaddr_in6 ipv6;
    struct sockaddr_in ipv4;
    struct sockaddr generic;
} nxl_endpoint;

typedef struct nxl_endpoint_list {
    nxl_endpoint items[NXL_MAX_ENDPOINT_COUNT];
    size_t count;
} nxl_endpoint_list;

bool nxl_endpoint_list_contains(const nxl_endpoint_list *list, const nxl_endpoint *endpoint);

/* Never blocks. Returns false if the host of `address` is not an IP address. */
bool nxl_resolve_numeric_address(const nxl_address *address, nxl_endpoint_list *endpoints);

typedef struct nxl_lookup nxl_lookup;

typedef struct nxl_lookup_result {
    nxl_status status;
    nxl_error error;
    nxl_endpoint_list endpoints; /* in order of preference, with the address families alternating */
    nxl_time finished_at;
} nxl_lookup_result;

[[nodiscard]] nxl_status nxl_lookup_start(const nxl_address *address, nxl_lookup **lookup,
                                          nxl_error *error);

/* Returns an eventfd that becomes readable on completion. */
int nxl_lookup_get_fd(const nxl_lookup *lookup);

/* Returns null while the lookup is in progress. The result is owned by `lookup`. */
const nxl_lookup_result *nxl_lookup_get_result(const nxl_lookup *lookup);

/* Never blocks: if the thread is still running, it frees the lookup when it finishes. Accepts
 * null. */
void nxl_lookup_close(nxl_lookup *lookup);

#endif
