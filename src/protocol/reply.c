#include "protocol/reply.h"

#include <stdlib.h>
#include <string.h>

/* NOLINTNEXTLINE(misc-no-recursion): the reader limits the depth. */
void nxl_reply_free(nxl_reply *reply)
{
    for (size_t i = 0; i < nxl_reply_get_count(reply); i++)
        nxl_reply_free(reply->elements[i]);
    free(reply);
}

size_t nxl_reply_get_count(const nxl_reply *reply)
{
    return reply && reply->type == NXL_REPLY_ARRAY ? reply->length : 0;
}

const nxl_reply *nxl_reply_get_element(const nxl_reply *reply, size_t index)
{
    return index < nxl_reply_get_count(reply) ? reply->elements[index] : nullptr;
}

const nxl_reply *nxl_reply_get_field(const nxl_reply *reply, const char *name)
{
    for (size_t i = 0; i < nxl_reply_get_count(reply); i += 2)
        if (nxl_reply_equals(nxl_reply_get_element(reply, i), name))
            return nxl_reply_get_element(reply, i + 1);
    return nullptr;
}

const char *nxl_reply_get_text(const nxl_reply *reply)
{
    bool has_text = reply && (reply->type == NXL_REPLY_STRING || reply->type == NXL_REPLY_STATUS);
    return has_text ? reply->text : nullptr;
}

bool nxl_reply_equals(const nxl_reply *reply, const char *text)
{
    const char *actual = nxl_reply_get_text(reply);
    return actual && strcmp(actual, text) == 0;
}

int64_t nxl_reply_get_integer(const nxl_reply *reply, int64_t default_value)
{
    return reply && reply->type == NXL_REPLY_INTEGER ? reply->integer : default_value;
}

const char *nxl_reply_get_error(const nxl_reply *reply)
{
    return reply && reply->type == NXL_REPLY_ERROR ? reply->text : nullptr;
}

bool nxl_is_permission_error(const char *error)
{
    return strstr(error, "NOPERM") || strstr(error, "ACL failure") ||
           strstr(error, "user executing the script");
}

bool nxl_is_unknown_command_error(const char *error)
{
    return strcasestr(error, "unknown command") || strcasestr(error, "unsupported command");
}

bool nxl_is_pattern_error(const char *error)
{
    return strstr(error, "to access");
}

/* Searches the whole text, because Redis 6 wraps a script's error in a sentence. Denials come
 * first, because only they quote a key, whose name could contain a code. */
nxl_error_class nxl_classify_error(const char *error)
{
    static const struct {
        const char *pattern;
        nxl_error_class error_class;
    } PATTERNS[] = {
        {"NOAUTH", NXL_ERROR_DENIED},
        {"WRONGPASS", NXL_ERROR_DENIED},
        {"DENIED", NXL_ERROR_DENIED},
        {"NOSCRIPT", NXL_ERROR_NO_SCRIPT},
        {"READONLY", NXL_ERROR_READ_ONLY},
        {"LOADING", NXL_ERROR_TRANSIENT},
        {"BUSY", NXL_ERROR_TRANSIENT},
        {"MASTERDOWN", NXL_ERROR_TRANSIENT},
        {"CLUSTERDOWN", NXL_ERROR_TRANSIENT},
        {"TRYAGAIN", NXL_ERROR_TRANSIENT},
        {"max number of clients", NXL_ERROR_TRANSIENT},
    };
    if (nxl_is_permission_error(error))
        return NXL_ERROR_DENIED;
    for (size_t i = 0; i < sizeof PATTERNS / sizeof *PATTERNS; i++)
        if (strstr(error, PATTERNS[i].pattern))
            return PATTERNS[i].error_class;
    return NXL_ERROR_OTHER;
}
