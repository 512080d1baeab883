/* The worker actions that are commands and not lock requests. */
#ifndef SIM_COMMANDS_H
#define SIM_COMMANDS_H

#include "worker.h"

/* As nxl_cached_put(): stores a value, and then releases the loader's lock. */
void store_cached_value(worker *self);

/* As nxl_fenced_set(), with the fence of the worker's hold, even if that hold is lost. */
void write_fenced_value(worker *self);

/* As nxl_break(), on all holders of a random name. */
void break_lock(worker *self);

#endif
