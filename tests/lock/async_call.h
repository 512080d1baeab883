/* Asynchronous API calls that record the arguments of their callbacks. */
#ifndef TEST_ASYNC_CALL_H
#define TEST_ASYNC_CALL_H

#include "support/support.h"

typedef struct async_call {
    int callback_count; /* the callback sets this and the next three fields */
    nxl_status status;
    nxl_lock *lock;
    const char *error;
    nxl_request *request;
} async_call;

/* Callbacks whose `user_data` must come from async_call_create(). */
void record_acquire_result(nxl_status status, nxl_lock *lock, void *user_data);
void record_completion(nxl_status status, void *user_data);
async_call *async_call_create();

async_call *start_async_acquire(nxl_client *client, const char *name, int64_t wait_ms,
                                const nxl_options *options);

/* Runs one event loop iteration: calls nxl_client_dispatch() if the client's descriptor is
 * readable. Always returns true, for use in a wait_until() condition. */
bool run_loop_once(nxl_client *client);

/* Runs the loop until the callback has run, asserts that it ran once, and returns its status. */
nxl_status async_call_await_status(nxl_client *client, async_call *call);

/* Like async_call_await_status(), but returns the lock; any status but NXL_OK fails the test. */
nxl_lock *async_call_await_lock(nxl_client *client, async_call *call);

#endif
