#include "config/address.h"

#include "config/url_error.h"
#include "util/text.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <uriparser/Uri.h>

nxl_address_text nxl_address_format(const nxl_address *address)
{
    char host[sizeof address->host];
    nxl_escape(host, sizeof host, address->host, strlen(address->host));

    nxl_address_text formatted;
    if (!address->port)
        (void)snprintf(formatted.text, sizeof formatted.text, "%s", host);
    else if (strchr(host, ':'))
        (void)snprintf(formatted.text, sizeof formatted.text, "[%s]:%d", host, address->port);
    else
        (void)snprintf(formatted.text, sizeof formatted.text, "%s:%d", host, address->port);
    return formatted;
}

bool nxl_address_equal(const nxl_address *a, const nxl_address *b)
{
    return a->port == b->port && strcmp(a->host, b->host) == 0;
}

bool nxl_address_has_dns_name(const nxl_address *address)
{
    const char *host = address->host;
    return address->port && !strchr(host, ':') && host[strspn(host, "0123456789.")] &&
           strcmp(host, "localhost") != 0;
}

static size_t get_range_length(UriTextRangeA range)
{
    return range.first ? (size_t)(range.afterLast - range.first) : 0;
}

/* Normalizes the host, so that duplicate servers compare equal. */
static bool copy_host(const UriUriA *uri, nxl_address *address)
{
    if (uri->hostData.ip6)
        return inet_ntop(AF_INET6, uri->hostData.ip6->data, address->host, sizeof address->host);
    size_t length = get_range_length(uri->hostText);
    if (!length || length >= sizeof address->host || uri->hostData.ipFuture.first)
        return false;
    memcpy(address->host, uri->hostText.first, length);
    address->host[length] = '\0';
    nxl_convert_to_lowercase(address->host);
    return strspn(address->host, "abcdefghijklmnopqrstuvwxyz0123456789.-_") == length;
}

static bool parse_port(UriTextRangeA port, nxl_address *address)
{
    return !port.first ||
           (nxl_parse_integer(port.first, get_range_length(port), UINT16_MAX, &address->port) &&
            address->port);
}

nxl_status nxl_address_parse(const char *text, int default_port, nxl_address *address,
                             nxl_error *error)
{
    if (!*text || *text == ':')
        return NXL_FAIL_INVALID_URL(error, "host is missing (enclose an IPv6 address in brackets)");

    char reference[sizeof address->host + 16];
    bool fits = snprintf(reference, sizeof reference, "//%s", text) < (int)sizeof reference;
    bool is_valid = false;
    UriUriA uri;
    *address = (nxl_address){.port = default_port};
    if (fits && uriParseSingleUriA(&uri, reference, nullptr) == URI_SUCCESS) {
        is_valid = copy_host(&uri, address) && parse_port(uri.portText, address);
        uriFreeUriMembersA(&uri);
    }
    if (!is_valid)
        return NXL_FAIL_INVALID_URL(
            error, "malformed host or port: expected host, host:port or [IPv6]:port, "
                   "in ASCII, with a port from 1 to 65535");
    return NXL_OK;
}
