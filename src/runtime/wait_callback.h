/* The callback of nxl_call_with_wait_callback(), which a blocking call runs while it waits. */
#ifndef NXL_RUNTIME_WAIT_CALLBACK_H
#define NXL_RUNTIME_WAIT_CALLBACK_H

#include "runtime/client.h"

/* Returns the time by which this thread's callback is next due, or NXL_NEVER if it has none. */
nxl_time nxl_wait_callback_get_deadline();

/* Called without the mutex, by a thread that is neither the driver nor parked, since the callback
 * may use or close `client`. Does not return in a child process that the callback has forked. */
void nxl_wait_callback_run(const nxl_client *client);

#endif
