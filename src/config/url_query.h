/* Parses the query of a URL: the scope, syntax and default of each key. */
#ifndef NXL_CONFIG_URL_QUERY_H
#define NXL_CONFIG_URL_QUERY_H

#include "config/url.h"

/* Applies `query` to `url`, and sets the defaults of absent keys. `query` may be null, and is
 * modified in place. */
[[nodiscard]] nxl_status nxl_url_parse_query(char *query, nxl_url *url, nxl_error *error);

#endif
