/* Determines for nxl_doctor() which guarantees hold on a deployment. */
#ifndef NXL_ADMIN_GUARANTEES_H
#define NXL_ADMIN_GUARANTEES_H

#include "admin/deployment.h"
#include "admin/report_builder.h"

/* Sets the report's `promises` and `healthy` from its `servers` and `lock_status`, and adds notes.
 */
void nxl_evaluate_guarantees(nxl_report_builder *builder, const nxl_deployment *deployment);

#endif
