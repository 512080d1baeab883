/* Collects the evidence that the epoch check (epoch.lua) requests because a script
 * cannot read it: the epochs of other Cluster nodes, the script cache, or a second look at the
 * replicas. The next epoch argument carries the result. */
#ifndef NXL_CONNECTION_EPOCH_EVIDENCE_H
#define NXL_CONNECTION_EPOCH_EVIDENCE_H

#include "connection/node.h"

/* Stores the request of `report`, and its verified slots. */
void nxl_evidence_apply_report(nxl_node *node, const nxl_epoch_report *report);

/* Whether the last report has listed `slot` as verified, or the node does not verify slots. */
static inline bool nxl_evidence_is_slot_verified(const nxl_node *node, uint16_t slot)
{
    const uint8_t *bitmap = node->evidence.verified_slots;
    return node->epoch.known.id &&
           (!node->epoch.known.slot_generation || (bitmap && bitmap[slot / 8] >> slot % 8 & 1));
}

/* If the last report has requested evidence that may be obtainable, defers `operation` until that
 * is collected and returns true. */
bool nxl_evidence_defer_operation(nxl_node *node, nxl_operation *operation);

/* Whether `operation` has asked a Cluster node on behalf of another, and found it in a delay. */
bool nxl_evidence_has_found_delayed_peer(const nxl_operation *operation);

void nxl_evidence_destroy(nxl_epoch_evidence *evidence);

#endif
