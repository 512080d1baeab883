/* Formats the error messages of holds. */
#ifndef NXL_LOCK_MESSAGES_H
#define NXL_LOCK_MESSAGES_H

#include "lock/hold.h"

/* For NXL_BUSY and NXL_DONE. */
void nxl_describe_busy(const nxl_hold *hold, const nxl_result *result, nxl_error *message);
void nxl_describe_conflict(const nxl_hold *hold, const char *holder_id, nxl_error *message);
void nxl_describe_loss(const nxl_hold *hold, nxl_loss loss, nxl_error *message);
void nxl_describe_lost_ticket(const nxl_hold *hold, bool is_revoked, nxl_error *message);

#endif
