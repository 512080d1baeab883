/* Waiting behind foreign clients, which neither publish their releases nor queue. The waiter tracks
 * the key, or polls it. The client also caches the name, so that later waiters request yield
 * windows too: the server drops that state whenever the queue is empty. */
#ifndef NXL_LOCK_FOREIGN_CLIENTS_H
#define NXL_LOCK_FOREIGN_CLIENTS_H

#include "lock/hold.h"

/* Records a busy result. Returns true if the waiter should retry at once, to start key tracking. */
bool nxl_foreign_record_result(nxl_hold *hold, const nxl_result *result);

/* Returns the nxl_lock_flag values to add to the waiter's next request. */
unsigned nxl_foreign_get_flags(const nxl_hold *hold);

#endif
