/* The public calls that need no client. */
#include "util/text.h"
#include "api/validation.h"

const char *nxl_version()
{
    return NXL_VERSION;
}

const char *nxl_status_name(nxl_status status)
{
    static const char *const NAMES[] = {
        [NXL_OK] = "ok",
        [NXL_BUSY] = "busy",
        [NXL_LOST] = "lost",
        [NXL_UNAVAILABLE] = "unavailable",
        [NXL_DENIED] = "denied",
        [NXL_INVALID] = "invalid",
        [NXL_CANCELLED] = "cancelled",
        [NXL_CONFLICT] = "conflict",
        [NXL_NO_RESOURCES] = "no resources",
        [NXL_DONE] = "done",
        [NXL_ABORTED] = "aborted",
        [NXL_UNKNOWN] = "unknown",
    };
    return (size_t)status < sizeof NAMES / sizeof *NAMES ? NAMES[status] : "not a status";
}

nxl_status nxl_parse_time(const char *text, int64_t *ms)
{
    if (!text || !ms)
        return NXL_FAIL_NULL(text ? "ms" : "text");
    return nxl_parse_duration(text, ms, nxl_get_thread_error());
}
