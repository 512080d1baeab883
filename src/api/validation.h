/* Validates the arguments of public calls. A failure is NXL_INVALID, with its message in
 * nxl_last_error(). `parameter` is the name to use in that message. */
#ifndef NXL_API_VALIDATION_H
#define NXL_API_VALIDATION_H

#include "lock/acquire_parameters.h"
#include "runtime/last_error.h"

#define NXL_FAIL_INVALID(...) nxl_fail(nxl_get_thread_error(), NXL_INVALID, __VA_ARGS__)
#define NXL_FAIL_NULL(parameter) NXL_FAIL_INVALID("parameter \"%s\" is NULL", parameter)

[[nodiscard]] nxl_status nxl_validate_not_null(const void *pointer, const char *parameter);
[[nodiscard]] nxl_status nxl_validate_client(const nxl_client *client);
[[nodiscard]] nxl_status nxl_validate_name(const char *name);
[[nodiscard]] nxl_status nxl_validate_label(const char *label); /* accepts nullptr */
[[nodiscard]] nxl_status nxl_validate_wait(int64_t wait_ms);

/* Accepts `min_ms` to NXL_LEASE_MAX_MS. */
[[nodiscard]] nxl_status nxl_validate_duration(const char *parameter, int64_t value_ms,
                                               int64_t min_ms);

/* Accepts NXL_LEASE_MIN_MS to NXL_LEASE_MAX_MS. */
[[nodiscard]] nxl_status nxl_validate_lease(const char *parameter, int64_t value_ms);

/* Fills *parameters from `options`, which may be nullptr. parameters->owner_id points to
 * `id_buffer`. */
[[nodiscard]] nxl_status nxl_validate_options(const nxl_client *client, const nxl_options *options,
                                              nxl_acquire_parameters *parameters,
                                              char id_buffer[NXL_ID_SIZE]);

/* Fails if `retain_ms` is set and `conflict`, which names what prevents retention, is not nullptr.
 */
[[nodiscard]] nxl_status nxl_reject_retention(int64_t retain_ms, const char *conflict);

#endif
