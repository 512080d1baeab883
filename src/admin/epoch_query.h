/* Reads the epoch of a server for nxl_inspect() and nxl_doctor(), without writing. */
#ifndef NXL_ADMIN_EPOCH_QUERY_H
#define NXL_ADMIN_EPOCH_QUERY_H

#include "admin/deployment.h"
#include "admin/report_builder.h"

/* Sets the epoch fields of `state` from the servers that store `name`; a failed query leaves them
 * unchanged. On a quorum they describe the server that completes the earliest majority. */
void nxl_inspect_epoch(const nxl_deployment *deployment, const char *name, nxl_state *state);

/* Sets the epoch fields of `server`. `name` is a lock name that maps to `primary`. */
void nxl_probe_epoch(nxl_report_builder *builder, const nxl_deployment *deployment,
                     const nxl_primary *primary, const char *name, nxl_server_report *server);

#endif
