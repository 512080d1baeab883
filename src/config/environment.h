/* Loads a URL, taking missing settings from environment variables and the password file. */
#ifndef NXL_CONFIG_ENVIRONMENT_H
#define NXL_CONFIG_ENVIRONMENT_H

#include "config/url.h"

/* Parses `text`, or if it is null $NXLOCK_URL, falling back to $REDIS_URL. The password comes from
 * the URL, `password_file` or $REDISCLI_AUTH, in that order of precedence. On failure there is
 * nothing to free. url->password_file remains set only if the password came from it. */
[[nodiscard]] nxl_status nxl_load_url(const char *text, nxl_url *url, nxl_error *error);

/* Like nxl_load_url(), for a quorum specified as one URL per server. */
[[nodiscard]] nxl_status nxl_load_quorum_urls(const char *const *texts, size_t count, nxl_url *url,
                                              nxl_error *error);

/* Fails if the URL or one of its members has a user but no password. */
[[nodiscard]] nxl_status nxl_require_password(const nxl_url *url, nxl_error *error);

/* On success, replaces *password, which is null or must be freed with nxl_secret_free(). */
[[nodiscard]] nxl_status nxl_read_password_file(const char *path, char **password,
                                                nxl_error *error);

#endif
