/* The I/O path that every thread uses: read the sockets, process the core's queues, flush. Except
 * for the thread function, these are called with the client's mutex. */
#ifndef NXL_RUNTIME_EVENT_LOOP_H
#define NXL_RUNTIME_EVENT_LOOP_H

#include "runtime/client.h"

/* Reads the sockets of the connections that the poller has reported. */
void nxl_client_read_sockets(nxl_client *client, void *const *connections, size_t count);

/* Processes the core's queues, and performs the socket operations that result. */
void nxl_client_run_core(nxl_client *client);

/* Ensures that some thread will handle the next timer and the next reply, and unlocks the mutex. */
void nxl_client_arm_and_unlock(nxl_client *client);

/* nxl_client_run_core() followed by nxl_client_arm_and_unlock(). */
void nxl_client_flush_and_unlock(nxl_client *client);

/* The same, but requests may be left for the background thread, to form a larger batch. */
void nxl_client_unlock_deferring_flush(nxl_client *client);

void *nxl_client_run_background_thread(void *argument);

#endif
