/* The address of a server: a host and port, or a Unix socket path. */
#ifndef NXL_CONFIG_ADDRESS_H
#define NXL_CONFIG_ADDRESS_H

#include "util/error.h"

typedef struct nxl_address {
    char host[256]; /* a lowercase host name, an IP address without brackets, or a socket path */
    int port;       /* 0 for a Unix socket */
} nxl_address;

typedef struct nxl_address_text {
    char text[272];
} nxl_address_text;

/* Parses "host", "host:port" or "[IPv6]:port" from a URL. The error message omits `text`, which may
 * be part of a password. */
[[nodiscard]] nxl_status nxl_address_parse(const char *text, int default_port, nxl_address *address,
                                           nxl_error *error);

/* Returns "host:port", "[IPv6]:port" or the socket path, escaped for use in a message. */
nxl_address_text nxl_address_format(const nxl_address *address);

/* Whether the host is neither an IP address, "localhost" nor a socket path. */
bool nxl_address_has_dns_name(const nxl_address *address);

bool nxl_address_equal(const nxl_address *a, const nxl_address *b);

#endif
