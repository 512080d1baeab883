/* Delivers requests to user callbacks: outside the mutex, and never on the background thread, so
 * that a slow callback delays no renewal. Requests for an event loop run in nxl_client_dispatch().
 * The others, and log lines, run on a callback thread that starts on first use.
 *
 * Unless stated otherwise, these functions are called with the client's mutex. */
#ifndef NXL_RUNTIME_CALLBACK_QUEUE_H
#define NXL_RUNTIME_CALLBACK_QUEUE_H

#include "runtime/client.h"

/* Both are called without the mutex. Close the queue even if opening it fails. */
[[nodiscard]] nxl_status nxl_callback_queue_open(nxl_client *client, nxl_error *error);
void nxl_callback_queue_close(nxl_client *client);

/* Called without the mutex. Starts the callback thread, unless it is running. */
[[nodiscard]] nxl_status nxl_callback_queue_start_thread(nxl_client *client, nxl_error *error);

void nxl_callback_queue_push(nxl_request *request);

/* Ensures that the request's callback will not start. It may be running on another thread: call one
 * of the next two functions before freeing the request. */
void nxl_callback_queue_remove(nxl_request *request);

/* Waits for that callback to return. Unlocks the mutex meanwhile. */
void nxl_callback_queue_wait(const nxl_request *request);

/* Called with the mutex, which it must unlock. */
typedef void (*nxl_continuation)(void *argument);

/* Makes that callback's thread run `continuation` afterwards. Returns false, and does nothing, if
 * the callback is not running. */
[[nodiscard]] bool nxl_callback_queue_defer(const nxl_request *request,
                                            nxl_continuation continuation, void *argument);

void nxl_callback_queue_wake_thread(nxl_client *client);

/* Runs the event-loop callbacks that are queued at the time of the call, and sets *count. Returns
 * false, without the mutex, in a child process that a callback has forked. */
[[nodiscard]] bool nxl_callback_queue_run(nxl_client *client, int *count);

/* Whether the calling thread is inside nxl_callback_queue_run(). */
bool nxl_callback_queue_is_dispatching(const nxl_client *client);

/* Whether the calling thread is that, or the callback thread. */
bool nxl_callback_queue_is_in_callback(const nxl_client *client);

/* Called without the mutex. Waits for callbacks on other threads, and makes the callback thread
 * exit once its queue is empty. */
void nxl_callback_queue_stop(nxl_client *client);

#endif
