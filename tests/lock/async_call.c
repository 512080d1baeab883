#include "async_call.h"

#include <poll.h>

void record_acquire_result(nxl_status status, nxl_lock *lock, void *user_data)
{
    async_call *call = user_data;
    require((status == NXL_OK) == (lock != nullptr));
    call->lock = lock;
    record_completion(status, call);
}

void record_completion(nxl_status status, void *user_data)
{
    async_call *call = user_data;
    call->callback_count++;
    call->status = status;
    call->error = status == NXL_OK ? "" : format_string("%s", nxl_last_error());
}

async_call *async_call_create()
{
    /* The record must outlive the client, because nxl_client_close() runs pending callbacks. */
    return allocate_shared(sizeof(async_call));
}

async_call *start_async_acquire(nxl_client *client, const char *name, int64_t wait_ms,
                                const nxl_options *options)
{
    async_call *call = async_call_create();
    assert_ok(nxl_acquire_async(client, name, wait_ms, options, record_acquire_result, call,
                                &call->request));
    return call;
}

bool run_loop_once(nxl_client *client)
{
    if (poll(&(struct pollfd){.fd = nxl_client_fd(client), .events = POLLIN}, 1, 0) == 1)
        nxl_client_dispatch(client);
    return true;
}

nxl_status async_call_await_status(nxl_client *client, async_call *call)
{
    wait_until(run_loop_once(client) && call->callback_count > 0);
    assert_int_equal(call->callback_count, 1);
    return call->status;
}

nxl_lock *async_call_await_lock(nxl_client *client, async_call *call)
{
    if (async_call_await_status(client, call) != NXL_OK)
        fail_with("asynchronous acquire failed: %s", call->error);
    return call->lock;
}
