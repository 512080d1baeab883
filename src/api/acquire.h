/* Acquires with parameters that have been validated. */
#ifndef NXL_API_ACQUIRE_H
#define NXL_API_ACQUIRE_H

#include "lock/acquire_parameters.h"

nxl_status nxl_acquire_validated(nxl_client *client, const char *const *names, size_t count,
                                 int64_t wait_ms, const nxl_acquire_parameters *parameters,
                                 nxl_lock **lock);

nxl_status nxl_acquire_validated_async(nxl_client *client, const char *const *names, size_t count,
                                       int64_t wait_ms, const nxl_acquire_parameters *parameters,
                                       nxl_acquire_fn callback, void *user_data,
                                       nxl_request **request);

#endif
