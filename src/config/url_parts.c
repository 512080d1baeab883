#include "config/url_parts.h"

#include "config/url_error.h"
#include "util/text.h"

#include <limits.h>
#include <string.h>
#include <uriparser/Uri.h>

char *nxl_url_split(char *text, char separator)
{
    char *found = strchr(text, separator);
    if (!found)
        return nullptr;
    *found = '\0';
    return found + 1;
}

nxl_status nxl_url_unescape(char *text, nxl_error *error)
{
    const char *end = uriUnescapeInPlaceA(text);
    if (end != text + strlen(text))
        return NXL_FAIL_INVALID_URL(error,
                                    "contains an escaped NUL byte; encode a percent sign as %%25");
    return NXL_OK;
}

nxl_status nxl_url_store_string(const char *text, char **field, nxl_error *error)
{
    *field = strdup(text);
    return *field ? NXL_OK : nxl_fail_out_of_memory(error);
}

nxl_status nxl_url_add_server(const char *text, int default_port, nxl_url *url, nxl_error *error)
{
    if (url->server_count == NXL_SERVERS_MAX)
        return NXL_FAIL_INVALID_URL(error, "more than %d servers are listed", NXL_SERVERS_MAX);
    nxl_address *address = &url->servers[url->server_count];
    nxl_status status = nxl_address_parse(text, default_port, address, error);
    if (status != NXL_OK)
        return status;
    for (size_t i = 0; i < url->server_count; i++)
        if (nxl_address_equal(&url->servers[i], address))
            return NXL_FAIL_INVALID_URL(error,
                                        "the same server is named twice, at positions %zu and %zu",
                                        i + 1, url->server_count + 1);
    url->server_count++;
    return NXL_OK;
}

nxl_status nxl_url_set_database(const char *text, nxl_url *url, nxl_error *error)
{
    if (url->database >= 0)
        return NXL_FAIL_INVALID_URL(error, "database is specified twice");
    if (!nxl_parse_integer(text, strlen(text), INT_MAX, &url->database))
        return NXL_FAIL_INVALID_URL(error, "database must be an integer from 0 to %d", INT_MAX);
    return NXL_OK;
}
