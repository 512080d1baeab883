/* The thread-local state behind nxl_last_error(), nxl_last_busy_ms() and nxl_last_denial(). */
#ifndef NXL_RUNTIME_LAST_ERROR_H
#define NXL_RUNTIME_LAST_ERROR_H

#include "engine/completion.h"

/* Returns the calling thread's message buffer, for writing. */
nxl_error *nxl_get_thread_error();

/* For an NXL_BUSY that no hold has caused. */
void nxl_clear_busy_ms();

/* Returns the status of `completion`. Moves a failure to the calling thread's state. */
nxl_status nxl_report_result(nxl_completion *completion);

void nxl_set_last_denial(nxl_denial denial);

#endif
