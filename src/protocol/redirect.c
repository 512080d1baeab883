#include "protocol/redirect.h"

#include "protocol/reply.h"
#include "protocol/slot.h"
#include "util/text.h"

#include <string.h>

bool nxl_parse_announced_address(const char *host, size_t host_length, int64_t port,
                                 const nxl_address *source, nxl_address *address)
{
    if (port < 1 || port > UINT16_MAX || host_length >= sizeof address->host)
        return false;
    *address = *source;
    if (!host_length) {
        address->port = source->port ? (int)port : 0;
        return true;
    }
    address->port = (int)port;
    memcpy(address->host, host, host_length);
    address->host[host_length] = '\0';
    nxl_convert_to_lowercase(address->host);
    return strspn(address->host, "abcdefghijklmnopqrstuvwxyz0123456789.-_:") == host_length;
}

/* "<slot> <host>:<port>"; an IPv6 address has no brackets. */
static bool parse_target(const char *text, const nxl_address *source, nxl_redirect *redirect)
{
    const char *space = strchr(text, ' ');
    const char *colon = space ? strrchr(space, ':') : nullptr;
    int slot = 0;
    int port = 0;
    if (!colon || !nxl_parse_integer(text, (size_t)(space - text), NXL_SLOT_COUNT - 1, &slot) ||
        !nxl_parse_integer(colon + 1, strlen(colon + 1), UINT16_MAX, &port))
        return false;
    redirect->slot = (uint16_t)slot;
    redirect->is_target_unknown = space[1] == '?' && colon == space + 2;
    return redirect->is_target_unknown ||
           nxl_parse_announced_address(space + 1, (size_t)(colon - space - 1), port, source,
                                       &redirect->address);
}

/* Slot errors from inside a script have no code, nor do those of some proxies. */
static nxl_redirect_kind classify_by_text(const char *error)
{
    static const struct {
        const char *pattern;
        nxl_redirect_kind kind;
    } PATTERNS[] = {
        {"non local key", NXL_REDIRECT_PARTIALLY_APPLIED},
        {"during rehashing", NXL_REDIRECT_PARTIALLY_APPLIED},
        {"slot not served", NXL_REDIRECT_PARTIALLY_APPLIED},
        {"cluster is down", NXL_REDIRECT_PARTIALLY_APPLIED},
        {"same slot", NXL_REDIRECT_CROSS_SLOT},
        {"same hash slot", NXL_REDIRECT_CROSS_SLOT},
    };
    for (size_t i = 0; i < sizeof PATTERNS / sizeof *PATTERNS; i++)
        if (strcasestr(error, PATTERNS[i].pattern))
            return PATTERNS[i].kind;
    return NXL_REDIRECT_NONE;
}

nxl_redirect nxl_parse_redirect(const char *error, const nxl_address *source)
{
    static const struct {
        const char *code;
        nxl_redirect_kind kind;
    } CODES[] = {
        {"MOVED ", NXL_REDIRECT_MOVED},        {"ASK ", NXL_REDIRECT_ASK},
        {"TRYAGAIN ", NXL_REDIRECT_TRY_AGAIN}, {"CROSSSLOT ", NXL_REDIRECT_CROSS_SLOT},
        {"CLUSTERDOWN ", NXL_REDIRECT_DOWN},
    };
    nxl_redirect redirect = {.kind = NXL_REDIRECT_NONE};
    /* A proxy may put the generic code before the specific one. */
    if (strncmp(error, "ERR ", strlen("ERR ")) == 0)
        error += strlen("ERR ");
    for (size_t i = 0; i < sizeof CODES / sizeof *CODES; i++) {
        size_t length = strlen(CODES[i].code);
        nxl_redirect_kind kind = CODES[i].kind;
        bool has_target = kind == NXL_REDIRECT_MOVED || kind == NXL_REDIRECT_ASK;
        if (strncmp(error, CODES[i].code, length) == 0 &&
            (!has_target || parse_target(error + length, source, &redirect)))
            redirect.kind = kind;
    }
    if (!redirect.kind && nxl_classify_error(error) == NXL_ERROR_OTHER) {
        redirect.kind = classify_by_text(error);
        redirect.may_have_written = redirect.kind == NXL_REDIRECT_PARTIALLY_APPLIED ||
                                    (redirect.kind && strcasestr(error, "script attempted"));
    }
    return redirect;
}
