#include "runtime/async_call.h"

#include "engine/command_submission.h"
#include "runtime/callback_queue.h"
#include "runtime/event_loop.h"
#include "runtime/last_error.h"

#include <stdlib.h>

nxl_status nxl_async_lock_client(nxl_client *client)
{
    nxl_client_lock(client);
    if (!client->core.context.is_closing)
        return NXL_OK;
    nxl_client_unlock(client);
    return nxl_fail(nxl_get_thread_error(), NXL_CANCELLED, "the client was closed");
}

static void on_complete(nxl_completion *completion)
{
    nxl_request *request = nxl_get_request(completion);
    nxl_request_finish(request);
    if (request->async.deliver)
        nxl_callback_queue_push(request);
}

void nxl_async_init(nxl_request *request, nxl_client *client, nxl_deliver_callback deliver)
{
    *request = (nxl_request){.client = client,
                             .completion = {.on_complete = on_complete, .pending_count = 1},
                             .async = {.deliver = deliver, .on_event_loop = true}};
}

typedef struct done_request {
    nxl_request request;
    nxl_done_fn callback;
    void *user_data;
} done_request;

static void deliver_done(nxl_request *request, nxl_status status)
{
    done_request *self = NXL_CONTAINER_OF(request, done_request, request);
    self->callback(status, self->user_data);
    free(self);
}

nxl_request *nxl_async_create(nxl_client *client, nxl_done_fn callback, void *user_data)
{
    done_request *self = malloc(sizeof *self);
    if (!self) {
        nxl_fail_out_of_memory(nxl_get_thread_error());
        return nullptr;
    }
    *self = (done_request){.callback = callback, .user_data = user_data};
    nxl_async_init(&self->request, client, deliver_done);
    return &self->request;
}

nxl_status nxl_async_run_command(nxl_request *request, nxl_client *client, nxl_command *command,
                                 nxl_deliver_callback deliver)
{
    nxl_status status = nxl_async_lock_client(client);
    if (status != NXL_OK) {
        nxl_buffer_free(&command->text);
        return status;
    }
    nxl_async_init(request, client, deliver);
    nxl_submit_command(&client->core.context, command, &request->completion);
    nxl_client_unlock_deferring_flush(client);
    return NXL_OK;
}

void nxl_async_cancel(nxl_request *request)
{
    nxl_completion *completion = &request->completion;
    if (!request->async.cancel)
        return;
    request->async.cancel(request);
    if (request->is_finished && completion->status != NXL_CANCELLED) {
        nxl_completion_clear_result(completion);
        completion->status = NXL_CANCELLED;
        completion->message = strdup("the call was cancelled");
    }
}

void nxl_async_cancel_undelivered(nxl_client *client)
{
    /* Cancelling a request may remove other requests from the queue, but never that request. */
    for (nxl_request *request = client->callbacks.event_loop_requests; request;
         request = request->next)
        nxl_async_cancel(request);
}

int nxl_async_dispatch(nxl_client *client)
{
    int count = 0;
    nxl_client_ref(client); /* Another thread may close the client meanwhile. */
    pthread_mutex_lock(&client->mutex);
    if (!nxl_callback_queue_run(client, &count))
        return count;
    client->core.context.now = nxl_read_clock();
    nxl_client_flush_and_unlock(client);
    nxl_client_unref(client);
    return count;
}
