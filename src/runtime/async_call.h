/* Requests that are delivered to a callback:
 *
 *   nxl_async_lock_client(), nxl_async_init(), start the work, nxl_client_unlock_deferring_flush()
 *
 * Closing the client delivers every request, so a request needs no reference to the client. */
#ifndef NXL_RUNTIME_ASYNC_CALL_H
#define NXL_RUNTIME_ASYNC_CALL_H

#include "runtime/client.h"

/* Locks the mutex, or fails with NXL_CANCELLED if the client is closing. Otherwise a callback that
 * retries on every failure would keep nxl_client_close() from returning. */
[[nodiscard]] nxl_status nxl_async_lock_client(nxl_client *client);

/* Prepares a request for the event loop, whose completion has a countdown of 1. */
void nxl_async_init(nxl_request *request, nxl_client *client, nxl_deliver_callback deliver);

/* The same for a request that is allocated here, and freed after `callback`.
 * Returns nullptr, with the message in nxl_last_error(), if out of memory. */
[[nodiscard]] nxl_request *nxl_async_create(nxl_client *client, nxl_done_fn callback,
                                            void *user_data);

/* Called without the mutex: a complete call that executes one command. Takes ownership of
 * command->text. After a failure the request is not delivered. */
[[nodiscard]] nxl_status nxl_async_run_command(nxl_request *request, nxl_client *client,
                                               nxl_command *command, nxl_deliver_callback deliver);

/* Called with the mutex. Makes a request that has a `cancel` function report NXL_CANCELLED. */
void nxl_async_cancel(nxl_request *request);

/* Called with the mutex. Cancels the requests that have finished but were not delivered. */
void nxl_async_cancel_undelivered(nxl_client *client);

/* Called without the mutex. Runs the queued event-loop callbacks, and returns their number. */
int nxl_async_dispatch(nxl_client *client);

#endif
