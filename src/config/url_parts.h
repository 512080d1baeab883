/* Helpers shared by the parsers of a URL and of its query. */
#ifndef NXL_CONFIG_URL_PARTS_H
#define NXL_CONFIG_URL_PARTS_H

#include "config/url.h"

/* Terminates `text` at the first `separator` and returns the remainder, or null if there is
 * none. */
char *nxl_url_split(char *text, char separator);

/* Decodes percent-escapes in place. A % that does not start an escape is literal. */
[[nodiscard]] nxl_status nxl_url_unescape(char *text, nxl_error *error);

/* Stores a newly allocated copy of `text` in `*field`. */
[[nodiscard]] nxl_status nxl_url_store_string(const char *text, char **field, nxl_error *error);

/* Parses `text` and appends it to `url->servers`. */
[[nodiscard]] nxl_status nxl_url_add_server(const char *text, int default_port, nxl_url *url,
                                            nxl_error *error);

/* Parses `text` into `url->database`, which must be negative (not yet set). */
[[nodiscard]] nxl_status nxl_url_set_database(const char *text, nxl_url *url, nxl_error *error);

#endif
