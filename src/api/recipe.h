/* Functions that the recipes share. A failure has its message in nxl_last_error(). */
#ifndef NXL_API_RECIPE_H
#define NXL_API_RECIPE_H

#include "api/validation.h"
#include "protocol/value_commands.h"

/* Validates a name or a key, and a client whose topology can store values. */
[[nodiscard]] nxl_status nxl_recipe_validate(const nxl_client *client, const char *name);

/* nxl_validate_options() for a recipe, which selects the kind of lock itself. */
[[nodiscard]] nxl_status nxl_recipe_validate_options(const nxl_client *client,
                                                     const nxl_options *options,
                                                     nxl_acquire_parameters *parameters,
                                                     char id_buffer[NXL_ID_SIZE]);

/* Converts the result of a script on one of the caller's keys, which completed with `status`, and
 * takes ownership of its reply. With `value` it is a read; otherwise a write, which may return
 * NXL_UNKNOWN. If the script rejected the request, the result is NXL_LOST and the caller must set
 * the message. Called without the mutex. */
nxl_status nxl_recipe_decode_result(nxl_client *client, const char *key, const nxl_command *command,
                                    nxl_status status, const nxl_value **value);

#endif
