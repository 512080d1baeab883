/* Parses Cluster redirects, and the addresses that servers announce. */
#ifndef NXL_PROTOCOL_REDIRECT_H
#define NXL_PROTOCOL_REDIRECT_H

#include "config/url.h"

/* Converts an address that `source` announced; an empty host means that of `source`. Returns false
 * if it is not a valid address to connect to. */
bool nxl_parse_announced_address(const char *host, size_t host_length, int64_t port,
                                 const nxl_address *source, nxl_address *address);

typedef enum nxl_redirect_kind {
    NXL_REDIRECT_NONE,
    NXL_REDIRECT_MOVED,     /* The slot is at `address`. */
    NXL_REDIRECT_ASK,       /* The slot is migrating to `address`, and the keys are not here. */
    NXL_REDIRECT_TRY_AGAIN, /* The slot is migrating, and only some of the keys are here. */
    NXL_REDIRECT_PARTIALLY_APPLIED, /* The same, found by a script that may have written. */
    NXL_REDIRECT_CROSS_SLOT,        /* The keys must share a slot. */
    NXL_REDIRECT_DOWN,              /* The node cannot reach a majority of the primaries. */
} nxl_redirect_kind;

typedef struct nxl_redirect {
    nxl_redirect_kind kind;
    uint16_t slot;
    nxl_address address;
    bool is_target_unknown; /* MOVED or ASK named the host "?", and `address` is not set. */
    bool may_have_written;  /* A running script was stopped. */
} nxl_redirect;

/* Parses an error reply from `source`. */
nxl_redirect nxl_parse_redirect(const char *error, const nxl_address *source);

#endif
