/* Parses a URL. */
#ifndef NXL_CONFIG_URL_PARSER_H
#define NXL_CONFIG_URL_PARSER_H

#include "config/url.h"

/* Parses `text` into `*url` and applies the defaults. An error message never contains any part of a
 * password. On failure there is nothing to free. */
[[nodiscard]] nxl_status nxl_url_parse(const char *text, nxl_url *url, nxl_error *error);

#endif
