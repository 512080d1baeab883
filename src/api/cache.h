/* Shared by the calls that read and write cached values. */
#ifndef NXL_API_CACHE_H
#define NXL_API_CACHE_H

#include <nxlock.h>

/* Fills *result from `options`, which may be nullptr. */
[[nodiscard]] nxl_status nxl_cache_validate_options(const nxl_cached_options *options,
                                                    nxl_cached_options *result);

#endif
