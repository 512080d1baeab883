/* Decides whether to restore a record that is missing on a server outside a restart delay, which
 * has another epoch than the one that last confirmed the hold.
 *
 * No server can decide that. The renewal may have been delayed until after the end of its hold. On
 * a Cluster, the hold may have been broken, or its ticket released, on the node that its slot has
 * left. A restore would revive such a hold, and start a restart delay on a healthy server. So the
 * hold must still be valid, and counts as ended if that other node has kept its epoch. */
#ifndef NXL_CONNECTION_MISSING_RECORD_H
#define NXL_CONNECTION_MISSING_RECORD_H

#include "connection/node.h"

/* Repeats an extension whose result has `is_missing`, or completes it as NXL_LOST. */
void nxl_missing_record_handle(nxl_node *node, nxl_operation *operation);

/* Whether `operation`, which `node` is about to send, needs NXL_LOCK_FORCE_RESTORE. */
bool nxl_missing_record_should_restore(const nxl_node *node, const nxl_operation *operation);

#endif
