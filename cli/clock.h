/* The clock that leases are measured on (CLOCK_BOOTTIME): monotonic, and running during system
 * suspend. All functions are async-signal-safe. */
#ifndef NXLOCK_CLI_CLOCK_H
#define NXLOCK_CLI_CLOCK_H

#include <stdint.h>

int64_t clock_get_time_ms(void);

/* Blocks until `fd` (which may be -1) is readable or the clock reaches `deadline_ms`. Returns
 * true if `fd` is readable. May return early. */
bool clock_wait_until(int fd, int64_t deadline_ms);

static inline int64_t min_ms(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max_ms(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

#endif
