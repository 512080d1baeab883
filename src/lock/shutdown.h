/* Operations on all the holds of a client. */
#ifndef NXL_LOCK_SHUTDOWN_H
#define NXL_LOCK_SHUTDOWN_H

#include "lock/lock_table.h"

/* Cancels every pending and future wait. */
void nxl_lock_table_interrupt(nxl_lock_table *table);

/* Also releases every hold. `completion`, which may be nullptr, is decremented when each release
 * has had one attempt. */
void nxl_lock_table_close(nxl_lock_table *table, nxl_completion *completion);

#endif
