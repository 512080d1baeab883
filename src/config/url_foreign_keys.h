/* The query keys of other Redis clients, so that one REDIS_URL can serve them and nxlock. */
#ifndef NXL_CONFIG_URL_FOREIGN_KEYS_H
#define NXL_CONFIG_URL_FOREIGN_KEYS_H

#include "config/url.h"

/* The last key that disables a certificate check, and the last that requires one; or null. */
typedef struct nxl_verification_keys {
    const char *disabling_key;
    const char *requiring_key;
} nxl_verification_keys;

/* Returns nxlock's key with the same meaning as `name`, or `name` itself. */
const char *nxl_url_translate_key(const char *name);

/* Validates a key that nxlock has no equivalent of. `value` may be null. Returns false if the key
 * is unknown, and otherwise sets `*status`. */
bool nxl_url_parse_foreign_key(const char *name, const char *value, const nxl_url *url,
                               nxl_verification_keys *keys, nxl_status *status, nxl_error *error);

/* Fails unless `keys` agree with url->insecure, which alone can disable verification. */
[[nodiscard]] nxl_status nxl_url_check_verification_keys(const nxl_verification_keys *keys,
                                                         const nxl_url *url, nxl_error *error);

#endif
