/* Error reporting: messages on stderr, and exit statuses. */
#ifndef NXLOCK_CLI_OUTPUT_REPORT_H
#define NXLOCK_CLI_OUTPUT_REPORT_H

#include <nxlock.h>

enum : int {
    EXIT_BUSY = 1,
    EXIT_USAGE = 64,
    EXIT_UNAVAILABLE = 69,
    EXIT_SYSTEM = 71,
    EXIT_OUTPUT = 74,
    EXIT_LOST = 75,
    EXIT_DENIED = 77,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL = 128 /* plus the signal number */
};

/* User input that is safe to print: escaped, truncated, and without anything that may be a URL
 * password. Use it as a temporary: report_message("%s", sanitize_argument(name).text). */
typedef struct sanitized_argument {
    char text[256];
} sanitized_argument;

[[nodiscard]] sanitized_argument sanitize_argument(const char *text);

/* Prints "nxlock: ..." as one line on stderr. Thread-safe. */
[[gnu::format(printf, 1, 2)]]
void report_message(const char *format, ...);

/* Prints `context` followed by the description of errno. */
void report_errno(const char *context);

[[nodiscard]] int get_exit_status(nxl_status status);

/* Reports nxl_last_error(), if `status` is a failure, and returns the exit status for it. */
int report_status(nxl_status status);

/* Flushes stdout. Returns 0, or reports the error and returns EXIT_OUTPUT. */
[[nodiscard]] int flush_stdout(void);

/* Returns `memory`, or exits if it is null. Use only while no lock is held. */
[[gnu::returns_nonnull]]
void *check_allocation(void *memory);

#endif
