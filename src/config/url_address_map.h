/* The address_map key: where to connect for an address that a Cluster or a Sentinel announces. */
#ifndef NXL_CONFIG_URL_ADDRESS_MAP_H
#define NXL_CONFIG_URL_ADDRESS_MAP_H

#include "config/url.h"

/* Appends the mappings in "ANNOUNCED=REACHABLE,..." to url->mappings. */
[[nodiscard]] nxl_status nxl_url_parse_address_map(const char *value, nxl_url *url,
                                                   nxl_error *error);

/* Replaces an announced address that has a mapping. One with a port precedes one without. */
void nxl_url_map_address(const nxl_url *url, nxl_address *address);

/* Whether `address` is one of the URL's servers, or the target of a mapping. */
bool nxl_url_has_address(const nxl_url *url, const nxl_address *address);

#endif
