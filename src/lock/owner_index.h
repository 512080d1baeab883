/* Finds an owner's holds on a name in constant time, however many holders the name has. The links
 * are in the holds, so adding one cannot fail. */
#ifndef NXL_LOCK_OWNER_INDEX_H
#define NXL_LOCK_OWNER_INDEX_H

#include "lock/hold.h"

/* The holds that an owner's next acquire depends on. Other holds are not indexed. */
typedef enum nxl_owner_role : uint8_t {
    NXL_OWNER_UNINDEXED,
    NXL_OWNER_REENTRANT_WAITER,
    NXL_OWNER_REENTRANT_HOLDER,
    NXL_OWNER_SHARED_HOLDER, /* that is not reentrant */
} nxl_owner_role;

/* Both take a WAITING or HELD hold. Remove a hold before its state or mode changes. */
void nxl_owner_index_add(nxl_hold *hold);
void nxl_owner_index_remove(nxl_hold *hold);

/* Returns a hold on `entry` that has `role` and the owner of `policy`, or nullptr. */
nxl_hold *nxl_owner_index_find(const nxl_lock_entry *entry, const nxl_hold_policy *policy,
                               nxl_owner_role role);

#endif
