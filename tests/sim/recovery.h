/* A worker's counterpart of nxl_recover(), which a process calls after a suspension. */
#ifndef SIM_RECOVERY_H
#define SIM_RECOVERY_H

#include "worker.h"

/* Returns true if the worker has been notified of a loss, and may try to recover its hold. */
bool can_recover_hold(const worker *self);

/* Whatever the result, the worker's next hold action follows. */
void recover_hold(worker *self);

#endif
