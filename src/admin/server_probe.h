/* Reads one server's version and configuration for nxl_doctor(). Call without the client mutex. */
#ifndef NXL_ADMIN_SERVER_PROBE_H
#define NXL_ADMIN_SERVER_PROBE_H

#include "admin/deployment.h"
#include "admin/report_builder.h"

/* Initializes `server`. If `primary` is unreachable, sets `server->error`. */
void nxl_probe_server(nxl_report_builder *builder, const nxl_deployment *deployment,
                      const nxl_primary *primary, nxl_server_report *server);

#endif
