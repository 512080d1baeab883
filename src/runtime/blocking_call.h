/* Requests that the calling thread waits for. A context switch costs more than the rest of a call,
 * so there are three ways to wait:
 *
 *   no driver               The caller becomes the driver, and polls the sockets itself.
 *   another thread drives   The caller starts its request, and parks.
 *   other threads are awake The caller leaves its request in the inbox for the last one, and parks.
 */
#ifndef NXL_RUNTIME_BLOCKING_CALL_H
#define NXL_RUNTIME_BLOCKING_CALL_H

#include "runtime/client.h"

/* Called without the mutex: a complete blocking call. `start` may run on another thread. A failure
 * is left in nxl_last_error(). */
nxl_status nxl_blocking_run(nxl_client *client, nxl_start_callback start, void *argument);

/* The same for a call that will probably send no request: it never parks to join a batch. */
nxl_status nxl_blocking_run_unbatched(nxl_client *client, nxl_start_callback start, void *argument);

/* The same in steps: init, nxl_client_lock(), start the work, await. The completion has a countdown
 * of 1. The request keeps a reference to the client until it has been awaited. */
void nxl_blocking_init(nxl_request *request, nxl_client *client);

/* Called with the mutex, which it unlocks. */
nxl_status nxl_blocking_await(nxl_request *request);

/* Called without the mutex: executes one command. */
nxl_status nxl_blocking_run_command(nxl_client *client, nxl_command *command);

#endif
