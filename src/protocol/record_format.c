#include "protocol/record_format.h"

#include <string.h>

extern const nxl_script nxl_script_lock, nxl_script_lock_redisson;

const nxl_script *nxl_format_get_lock_script(const nxl_url *url)
{
    return url->format == NXL_FORMAT_REDISSON ? &nxl_script_lock_redisson : &nxl_script_lock;
}

/* Redisson treats any "{" as the start of a hash tag, and otherwise wraps the key in braces. */
static bool has_single_redisson_slot(const char *key)
{
    const char *opening_brace = strchr(key, '{');
    const char *closing_brace = strchr(opening_brace ? opening_brace : key, '}');
    return opening_brace ? closing_brace && closing_brace > opening_brace + 1 : !closing_brace;
}

const char *nxl_format_check_request(const nxl_url *url, const nxl_lock_request *request,
                                     bool is_cluster)
{
    if (url->format != NXL_FORMAT_REDISSON || request->action != NXL_ACTION_ACQUIRE)
        return nullptr;
    if (request->owner_id[NXL_MODE_OFFSET] == NXL_MODE_PERMIT)
        return "format=redisson has no semaphore: Redisson's does not store its number of permits, "
               "and expires them by each client's own clock; use the string format for this name";
    if (is_cluster && !has_single_redisson_slot(request->key))
        return "with format=redisson on a Cluster, braces in a name must form a hash tag, as in "
               "{a}b: otherwise Redisson puts the lock's keys in different slots";
    return nullptr;
}
