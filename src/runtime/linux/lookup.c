#include "runtime/linux/lookup.h"

#include "runtime/linux/system.h"

#include <errno.h>
#include <netdb.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static constexpr char ERROR_PREFIX[] = "cannot resolve the host name";

struct nxl_lookup {
    atomic_int reference_count; /* held by the caller and the thread */
    atomic_bool is_done;        /* publishes `result` to the caller */
    int event_fd;
    nxl_address address;
    nxl_lookup_result result;
};

bool nxl_endpoint_list_contains(const nxl_endpoint_list *list, const nxl_endpoint *endpoint)
{
    for (size_t i = 0; i < list->count; i++)
        if (memcmp(&list->items[i].ipv6, &endpoint->ipv6, sizeof endpoint->ipv6) == 0)
            return true;
    return false;
}

/* Appends the first entry at or after `entry` that has `family`, and returns its successor. */
static const struct addrinfo *append_next_of_family(const struct addrinfo *entry, int family,
                                                    nxl_endpoint_list *list)
{
    while (entry && entry->ai_family != family)
        entry = entry->ai_next;
    if (!entry || list->count == NXL_MAX_ENDPOINT_COUNT)
        return nullptr;
    nxl_endpoint endpoint = {};
    memcpy(&endpoint, entry->ai_addr, (size_t)nxl_min(entry->ai_addrlen, sizeof endpoint));
    if (!nxl_endpoint_list_contains(list, &endpoint))
        list->items[list->count++] = endpoint;
    return entry->ai_next;
}

/* The families alternate (RFC 8305), so that a broken one delays a connection by one attempt. */
static nxl_status resolve_address(const nxl_address *address, int flags, nxl_endpoint_list *list,
                                  nxl_error *error)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags};
    char port[16];
    (void)snprintf(port, sizeof port, "%d", address->port);
    struct addrinfo *entries = nullptr;
    int result_code = getaddrinfo(address->host, port, &hints, &entries);
    if (result_code == EAI_SYSTEM)
        return nxl_fail_errno(error, NXL_UNAVAILABLE, ERROR_PREFIX, errno);
    if (result_code)
        return nxl_fail(error, NXL_UNAVAILABLE, "%s: %s", ERROR_PREFIX, gai_strerror(result_code));

    bool prefers_ipv6 = entries->ai_family == AF_INET6;
    list->count = 0;
    for (const struct addrinfo *preferred = entries, *other = entries; preferred || other;) {
        preferred = append_next_of_family(preferred, prefers_ipv6 ? AF_INET6 : AF_INET, list);
        other = append_next_of_family(other, prefers_ipv6 ? AF_INET : AF_INET6, list);
    }
    freeaddrinfo(entries);
    return NXL_OK;
}

bool nxl_resolve_numeric_address(const nxl_address *address, nxl_endpoint_list *endpoints)
{
    nxl_error error;
    return resolve_address(address, AI_NUMERICHOST, endpoints, &error) == NXL_OK;
}

static void destroy_lookup(nxl_lookup *lookup)
{
    if (lookup->event_fd >= 0)
        close(lookup->event_fd);
    free(lookup);
}

static void *run_lookup_thread(void *argument)
{
    nxl_lookup *lookup = argument;
    nxl_lookup_result *result = &lookup->result;
    result->status = resolve_address(&lookup->address, 0, &result->endpoints, &result->error);
    result->finished_at = nxl_read_clock();
    lookup->is_done = true;
    nxl_eventfd_signal(lookup->event_fd);
    nxl_lookup_close(lookup);
    return nullptr;
}

nxl_status nxl_lookup_start(const nxl_address *address, nxl_lookup **lookup, nxl_error *error)
{
    *lookup = nullptr;
    nxl_lookup *created = malloc(sizeof *created);
    if (!created)
        return nxl_fail_out_of_memory(error);
    *created =
        (nxl_lookup){.reference_count = 2, .event_fd = nxl_eventfd_open(), .address = *address};
    pthread_t thread = {};
    nxl_status status = created->event_fd < 0
                            ? nxl_fail_errno(error, NXL_NO_RESOURCES, ERROR_PREFIX, errno)
                            : nxl_thread_start(&thread, run_lookup_thread, created, error);
    if (status != NXL_OK) {
        destroy_lookup(created);
        return status;
    }
    pthread_detach(thread);
    *lookup = created;
    return NXL_OK;
}

int nxl_lookup_get_fd(const nxl_lookup *lookup)
{
    return lookup->event_fd;
}

const nxl_lookup_result *nxl_lookup_get_result(const nxl_lookup *lookup)
{
    return lookup->is_done ? &lookup->result : nullptr;
}

void nxl_lookup_close(nxl_lookup *lookup)
{
    if (lookup && --lookup->reference_count == 0)
        destroy_lookup(lookup);
}
