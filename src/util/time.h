/* Instants and durations, in microseconds. Instants are on the client's monotonic clock. */
#ifndef NXL_UTIL_TIME_H
#define NXL_UTIL_TIME_H

#include <stdint.h>

typedef int64_t nxl_time;

constexpr nxl_time NXL_MS = 1000;
constexpr nxl_time NXL_SECOND = 1'000'000;
constexpr nxl_time NXL_NEVER = INT64_MAX;

static inline nxl_time nxl_min(nxl_time a, nxl_time b)
{
    return a < b ? a : b;
}

static inline nxl_time nxl_max(nxl_time a, nxl_time b)
{
    return a > b ? a : b;
}

/* Returns `start` plus `ms` milliseconds, saturating at NXL_NEVER. */
static inline nxl_time nxl_add_ms(nxl_time start, int64_t ms)
{
    return ms >= (NXL_NEVER - start) / NXL_MS ? NXL_NEVER : start + ms * NXL_MS;
}

#endif
