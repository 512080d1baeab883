/* Finds missing ACL permissions for nxl_doctor(). Call without the client mutex. */
#ifndef NXL_ADMIN_ACL_PROBE_H
#define NXL_ADMIN_ACL_PROBE_H

#include "admin/deployment.h"
#include "admin/report_builder.h"

/* Sends a side-effect-free form of each command that nxlock uses to `primary`, and records the
 * denied ones in `server`. `name` must be an unused lock name that maps to `primary`. */
void nxl_probe_permissions(nxl_report_builder *builder, const nxl_deployment *deployment,
                           const nxl_primary *primary, const char *name, nxl_server_report *server);

#endif
