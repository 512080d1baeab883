/* Error messages, returned to the caller alongside an nxl_status. */
#ifndef NXL_UTIL_ERROR_H
#define NXL_UTIL_ERROR_H

#include <nxlock.h>

#define NXL_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

typedef struct nxl_error {
    char text[512];
} nxl_error;

/* Formats the message, truncated to fit, and returns `status`. Pass untrusted text through
 * nxl_escape_text() first. */
[[gnu::format(printf, 3, 4)]]
nxl_status nxl_fail(nxl_error *error, nxl_status status, const char *format, ...);

nxl_status nxl_fail_out_of_memory(nxl_error *error);

/* Formats "<context>: <description of errnum>". Returns NXL_NO_RESOURCES if `errnum` indicates
 * resource exhaustion, otherwise `status`. */
nxl_status nxl_fail_errno(nxl_error *error, nxl_status status, const char *context, int errnum);

#endif
