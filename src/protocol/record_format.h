/* What the URL's `format` changes outside the Lua record modules. */
#ifndef NXL_PROTOCOL_RECORD_FORMAT_H
#define NXL_PROTOCOL_RECORD_FORMAT_H

#include "config/url.h"
#include "protocol/lock_request.h"
#include "protocol/resp.h"

/* Returns lock.lua, built with the record module of url->format. */
const nxl_script *nxl_format_get_lock_script(const nxl_url *url);

/* Returns why `request` is unsafe beside the format's own clients, or nullptr if it is safe. */
const char *nxl_format_check_request(const nxl_url *url, const nxl_lock_request *request,
                                     bool is_cluster);

#endif
