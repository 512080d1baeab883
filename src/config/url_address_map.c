#include "config/url_address_map.h"

#include "config/url_error.h"
#include "config/url_parts.h"

#include <stdlib.h>
#include <string.h>

static const nxl_address_mapping *find_mapping(const nxl_url *url, const nxl_address *announced)
{
    for (size_t i = 0; i < url->mapping_count; i++)
        if (nxl_address_equal(&url->mappings[i].announced, announced))
            return &url->mappings[i];
    return nullptr;
}

static nxl_status add_mapping(char *text, nxl_url *url, nxl_error *error)
{
    const char *reachable = nxl_url_split(text, '=');
    size_t position = url->mapping_count + 1;
    nxl_address_mapping mapping;
    if (!reachable || nxl_address_parse(text, 0, &mapping.announced, error) != NXL_OK ||
        nxl_address_parse(reachable, 0, &mapping.reachable, error) != NXL_OK ||
        !mapping.announced.port != !mapping.reachable.port)
        return NXL_FAIL_INVALID_URL(error,
                                    "entry %zu of address_map must be HOST:PORT=HOST:PORT or "
                                    "HOST=HOST, with the announced address first",
                                    position);
    if (find_mapping(url, &mapping.announced))
        return NXL_FAIL_INVALID_URL(error, "entry %zu of address_map repeats an announced address",
                                    position);
    nxl_address_mapping *mappings = reallocarray(url->mappings, position, sizeof *mappings);
    if (!mappings)
        return nxl_fail_out_of_memory(error);
    url->mappings = mappings;
    mappings[url->mapping_count++] = mapping;
    return NXL_OK;
}

nxl_status nxl_url_parse_address_map(const char *value, nxl_url *url, nxl_error *error)
{
    char *copy = nullptr;
    nxl_status status = nxl_url_store_string(value, &copy, error);
    for (char *rest = copy; rest && status == NXL_OK;)
        status = add_mapping(strsep(&rest, ","), url, error);
    free(copy);
    return status;
}

void nxl_url_map_address(const nxl_url *url, nxl_address *address)
{
    nxl_address host = *address;
    host.port = 0;
    const nxl_address_mapping *mapping = find_mapping(url, address);
    if (!mapping)
        mapping = find_mapping(url, &host);
    if (!mapping)
        return;
    memcpy(address->host, mapping->reachable.host, sizeof address->host);
    if (mapping->reachable.port)
        address->port = mapping->reachable.port;
}

bool nxl_url_has_address(const nxl_url *url, const nxl_address *address)
{
    for (size_t i = 0; i < url->server_count; i++)
        if (nxl_address_equal(&url->servers[i], address))
            return true;
    for (size_t i = 0; i < url->mapping_count; i++) {
        const nxl_address *target = &url->mappings[i].reachable;
        if (strcmp(target->host, address->host) == 0 &&
            (!target->port || target->port == address->port))
            return true;
    }
    return false;
}
