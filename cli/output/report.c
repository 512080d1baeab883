#include "output/report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns the length of the prefix of `text` that cannot contain a password. A mistyped command
 * line can put a URL in any argument, and the URL may be malformed, so the match is
 * conservative. */
static size_t get_safe_prefix_length(const char *text)
{
    size_t length = strcspn(text, ":");
    if (!strchr(text + length, '@'))
        length = strlen(text);
    const char *key = strcasestr(text, "password=");
    return key && (size_t)(key - text) < length ? (size_t)(key - text) : length;
}

sanitized_argument sanitize_argument(const char *text)
{
    sanitized_argument result;
    char escaped[sizeof result.text - sizeof "..."];
    size_t length = get_safe_prefix_length(text);
    (void)snprintf(result.text, sizeof result.text, "%s%s",
                   nxl_escape(escaped, sizeof escaped, text, length), text[length] ? "..." : "");
    return result;
}

void report_message(const char *format, ...)
{
    char line[2048];
    va_list format_arguments;
    va_start(format_arguments, format);
    (void)vsnprintf(line, sizeof line, format, format_arguments);
    va_end(format_arguments);
    (void)fprintf(stderr, "nxlock: %s\n", line);
}

void report_errno(const char *context)
{
    char text[128];
    report_message("%s: %s", context, strerror_r(errno, text, sizeof text));
}

int get_exit_status(nxl_status status)
{
    switch (status) {
    case NXL_OK:
        return 0;
    case NXL_BUSY:
    case NXL_DONE:
        return EXIT_BUSY;
    case NXL_LOST:
        return EXIT_LOST;
    case NXL_UNAVAILABLE:
    case NXL_UNKNOWN:
        return EXIT_UNAVAILABLE;
    case NXL_DENIED:
        return EXIT_DENIED;
    case NXL_INVALID:
    case NXL_CONFLICT:
        return EXIT_USAGE;
    default:
        return EXIT_SYSTEM;
    }
}

int report_status(nxl_status status)
{
    /* NXL_CANCELLED is caused only by a signal, which terminates the process silently. */
    if (status != NXL_OK && status != NXL_CANCELLED)
        report_message("%s", nxl_last_error());
    return get_exit_status(status);
}

int flush_stdout(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return 0;
    report_errno("cannot write to standard output");
    return EXIT_OUTPUT;
}

void *check_allocation(void *memory)
{
    if (!memory) {
        report_message("out of memory");
        exit(EXIT_SYSTEM);
    }
    return memory;
}
