/* A public call in progress, or a pending on_lost. A blocking call waits for its request
 * (blocking_call.h); any other request is delivered to a callback (async_call.h). */
#ifndef NXL_RUNTIME_REQUEST_H
#define NXL_RUNTIME_REQUEST_H

#include "engine/completion.h"
#include "util/list.h"

/* Called with the client's mutex. Starts work that will complete `completion`. */
typedef void (*nxl_start_callback)(void *argument, nxl_completion *completion);

/* Called without the mutex, with the result also in nxl_last_error(). It runs the user's callback,
 * and may free the request. */
typedef void (*nxl_deliver_callback)(nxl_request *request, nxl_status status);

/* Runs with the client's mutex when a request finishes, before its result is delivered. */
typedef struct nxl_finish_hook {
    void (*run)(struct nxl_finish_hook *hook, nxl_status status);
} nxl_finish_hook;

struct nxl_request {
    nxl_client *client;
    nxl_completion completion;
    nxl_request *prev, *next;     /* in a callback queue, or in the client's inbox */
    nxl_finish_hook *finish_hook; /* or nullptr */
    bool is_finished;

    union {
        struct {
            nxl_start_callback start;
            void *argument;
            struct nxl_parked_thread *parked_thread; /* or nullptr */
            bool is_polling;                         /* Its thread is in the poller. */
        } blocking;
        struct {
            nxl_deliver_callback deliver; /* If nullptr, the request is not queued. */
            /* Optional, called with the mutex: rolls back the work, whether or not it has finished.
             */
            void (*cancel)(nxl_request *request);
            nxl_request **queue; /* the callback queue that contains it, or nullptr */
            bool on_event_loop;  /* Otherwise it is delivered on the callback thread. */
        } async;
    };
};

static inline nxl_request *nxl_get_request(nxl_completion *completion)
{
    return NXL_CONTAINER_OF(completion, nxl_request, completion);
}

/* `completion` is that of a request. */
static inline void nxl_set_finish_hook(nxl_completion *completion, nxl_finish_hook *hook)
{
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): false positive for NXL_CONTAINER_OF. */
    nxl_get_request(completion)->finish_hook = hook;
}

static inline void nxl_request_finish(nxl_request *request)
{
    if (request->finish_hook)
        request->finish_hook->run(request->finish_hook, request->completion.status);
    request->is_finished = true;
}

#endif
