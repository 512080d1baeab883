/* Detects an address that leads to several independent servers, for nxl_doctor(). Call without the
 * client mutex. */
#ifndef NXL_ADMIN_ROUTING_PROBE_H
#define NXL_ADMIN_ROUTING_PROBE_H

#include "admin/deployment.h"

/* Reconnects several times, and returns true if one connection finds no holder of `name`, whose
 * record must last until `valid_until`. Returns false if the client is busy with other calls. */
[[nodiscard]] bool nxl_probe_inconsistent_routing(const nxl_deployment *deployment,
                                                  const char *name, nxl_time valid_until);

#endif
