#include "runtime/callback_queue.h"

#include "runtime/last_error.h"
#include "util/list.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Lives on the stack of the thread that runs the callback, since that may free its request. */
typedef struct nxl_running_callback {
    struct nxl_running_callback *prev, *next;
    const nxl_request *request;
    pthread_t thread;
    bool on_event_loop;
    bool has_waiter;
    nxl_continuation continuation; /* or nullptr */
    void *continuation_argument;
} running_callback;

static void dequeue_request(nxl_request *request)
{
    request->client->callbacks.event_loop_request_count -= request->async.on_event_loop;
    DL_DELETE(*request->async.queue, request);
    request->async.queue = nullptr;
}

static bool is_on_this_thread(const running_callback *callback)
{
    return pthread_equal(callback->thread, pthread_self());
}

/* Returns false, without the mutex, in a child process that the callback has forked. */
static bool invoke_callback(nxl_client *client, nxl_request *request)
{
    running_callback callback = {.request = request,
                                 .thread = pthread_self(),
                                 .on_event_loop = request->async.on_event_loop};
    dequeue_request(request);
    DL_APPEND(client->callbacks.running_callbacks, &callback);
    nxl_client_unlock(client);
    request->async.deliver(request, nxl_report_result(&request->completion));
    /* A child never reads running_callbacks, which it cannot change without the mutex. */
    if (nxl_client_is_inherited(client))
        return false; /* NOLINT(clang-analyzer-core.StackAddressEscape) */
    pthread_mutex_lock(&client->mutex);
    if (callback.continuation) {
        callback.request = nullptr; /* The continuation may free it. */
        client->core.context.now = nxl_read_clock();
        callback.continuation(callback.continuation_argument);
        pthread_mutex_lock(&client->mutex);
    }
    DL_DELETE(client->callbacks.running_callbacks, &callback);
    if (callback.has_waiter)
        pthread_cond_broadcast(&client->state_changed);
    return true;
}

/* Unlocks the mutex while it waits. May return spuriously. */
static void wait_for_callback(nxl_client *client, running_callback *callback)
{
    callback->has_waiter = true;
    pthread_cond_wait(&client->state_changed, &client->mutex);
    client->core.context.now = nxl_read_clock();
}

static void *run_callback_thread(void *argument)
{
    nxl_client *client = argument;
    nxl_callback_queue *queue = &client->callbacks;
    nxl_log_queue *log = &client->core.context.log;
    pthread_mutex_lock(&client->mutex);
    while (queue->thread_requests || log->lines || !queue->is_stopping) {
        if (queue->thread_requests) {
            if (!invoke_callback(client, queue->thread_requests))
                return nullptr;
        } else if (log->lines) {
            nxl_log_line *line = nxl_log_pop(log);
            nxl_client_unlock(client);
            client->options.on_log(line->level, line->text, client->options.user_data);
            free(line);
            pthread_mutex_lock(&client->mutex);
        } else {
            pthread_cond_wait(&queue->has_work, &client->mutex);
        }
    }
    nxl_client_unlock(client);
    return nullptr;
}

nxl_status nxl_callback_queue_start_thread(nxl_client *client, nxl_error *error)
{
    nxl_callback_queue *queue = &client->callbacks;
    nxl_status status = NXL_OK;
    pthread_mutex_lock(&client->mutex);
    if (!queue->has_thread && !queue->is_stopping) {
        status = nxl_thread_start(&queue->thread, run_callback_thread, client, error);
        queue->has_thread = status == NXL_OK;
    }
    nxl_client_unlock(client);
    return status;
}

nxl_status nxl_callback_queue_open(nxl_client *client, nxl_error *error)
{
    pthread_cond_init(&client->callbacks.has_work, nullptr);
    client->callbacks.eventfd = nxl_eventfd_open();
    if (client->callbacks.eventfd < 0)
        return nxl_fail_errno(error, NXL_NO_RESOURCES, "cannot create a descriptor", errno);
    return NXL_OK;
}

void nxl_callback_queue_close(nxl_client *client)
{
    if (client->callbacks.eventfd >= 0)
        close(client->callbacks.eventfd);
    client->callbacks.eventfd = -1;
}

void nxl_callback_queue_wake_thread(nxl_client *client)
{
    pthread_cond_signal(&client->callbacks.has_work);
}

static void update_eventfd(nxl_callback_queue *queue)
{
    bool has_requests = queue->event_loop_requests != nullptr;
    if (has_requests && !queue->is_eventfd_signaled)
        nxl_eventfd_signal(queue->eventfd);
    if (!has_requests && queue->is_eventfd_signaled)
        nxl_eventfd_drain(queue->eventfd);
    queue->is_eventfd_signaled = has_requests;
}

void nxl_callback_queue_push(nxl_request *request)
{
    nxl_callback_queue *queue = &request->client->callbacks;
    bool on_event_loop = request->async.on_event_loop;
    request->async.queue = on_event_loop ? &queue->event_loop_requests : &queue->thread_requests;
    DL_APPEND(*request->async.queue, request);
    queue->event_loop_request_count += on_event_loop;
    if (on_event_loop)
        update_eventfd(queue);
    else
        nxl_callback_queue_wake_thread(request->client);
}

static running_callback *find_running_callback(const nxl_client *client, const nxl_request *request)
{
    running_callback *callback = nullptr;
    DL_SEARCH_SCALAR(client->callbacks.running_callbacks, callback, request, request);
    return callback;
}

void nxl_callback_queue_remove(nxl_request *request)
{
    if (request->async.queue)
        dequeue_request(request);
    /* A watch is queued repeatedly, so several of its callbacks may be running. */
    running_callback *callback = nullptr;
    DL_FOREACH (request->client->callbacks.running_callbacks, callback)
        if (callback->request == request && is_on_this_thread(callback))
            callback->request = nullptr; /* Its memory may be reused for another request. */
}

void nxl_callback_queue_wait(const nxl_request *request)
{
    for (running_callback *callback; (callback = find_running_callback(request->client, request));)
        wait_for_callback(request->client, callback);
}

bool nxl_callback_queue_defer(const nxl_request *request, nxl_continuation continuation,
                              void *argument)
{
    running_callback *callback = find_running_callback(request->client, request);
    if (callback) {
        callback->continuation = continuation;
        callback->continuation_argument = argument;
    }
    return callback != nullptr;
}

bool nxl_callback_queue_run(nxl_client *client, int *count)
{
    nxl_callback_queue *queue = &client->callbacks;
    /* Without this bound, callbacks that complete each other's calls would starve the event loop.
     */
    int queued_count = (int)queue->event_loop_request_count;
    for (*count = 0; *count < queued_count && queue->event_loop_requests;) {
        ++*count;
        if (!invoke_callback(client, queue->event_loop_requests))
            return false;
    }
    update_eventfd(queue);
    return true;
}

bool nxl_callback_queue_is_dispatching(const nxl_client *client)
{
    const running_callback *callback = nullptr;
    DL_FOREACH (client->callbacks.running_callbacks, callback)
        if (callback->on_event_loop && is_on_this_thread(callback))
            return true;
    return false;
}

bool nxl_callback_queue_is_in_callback(const nxl_client *client)
{
    const nxl_callback_queue *queue = &client->callbacks;
    return (queue->has_thread && pthread_equal(queue->thread, pthread_self())) ||
           nxl_callback_queue_is_dispatching(client);
}

static running_callback *find_callback_on_other_thread(const nxl_callback_queue *queue)
{
    running_callback *callback = queue->running_callbacks;
    while (callback && is_on_this_thread(callback))
        callback = callback->next;
    return callback;
}

void nxl_callback_queue_stop(nxl_client *client)
{
    pthread_mutex_lock(&client->mutex);
    client->callbacks.is_stopping = true;
    nxl_callback_queue_wake_thread(client);
    for (running_callback *callback;
         (callback = find_callback_on_other_thread(&client->callbacks));)
        wait_for_callback(client, callback);
    nxl_client_unlock(client);
}
