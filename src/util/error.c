#include "util/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

nxl_status nxl_fail(nxl_error *error, nxl_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    (void)vsnprintf(error->text, sizeof error->text, format, args);
    va_end(args);
    return status;
}

nxl_status nxl_fail_out_of_memory(nxl_error *error)
{
    return nxl_fail(error, NXL_NO_RESOURCES, "out of memory");
}

nxl_status nxl_fail_errno(nxl_error *error, nxl_status status, const char *context, int errnum)
{
    char text[128];
    if (errnum == ENOMEM || errnum == EMFILE || errnum == ENFILE || errnum == ENOBUFS)
        status = NXL_NO_RESOURCES;
    return nxl_fail(error, status, "%s: %s", context, strerror_r(errnum, text, sizeof text));
}
