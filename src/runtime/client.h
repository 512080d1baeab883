/* A client: a core behind one mutex, and the state of the threads that run it.
 *
 * Every thread uses the same I/O path: read the sockets, process the queues, flush. If no thread is
 * polling the sockets, a blocking caller becomes the driver and polls them itself, which saves two
 * context switches for each request. Otherwise the background thread polls. Only the background
 * thread fires timers. The mutex is never held during a wait or a user callback. */
#ifndef NXL_RUNTIME_CLIENT_H
#define NXL_RUNTIME_CLIENT_H

#include "core/core.h"
#include "runtime/linux/parking.h"
#include "runtime/linux/poller.h"
#include "runtime/linux/resolver.h"
#include "runtime/linux/system.h"
#include "runtime/linux/tls.h"
#include "runtime/request.h"

#include <stdatomic.h>

/* This many requests are sent as a batch at once, even if woken threads are about to add more. */
constexpr unsigned NXL_FLUSH_THRESHOLD = 20;

/* callback_queue.h has its functions. */
typedef struct nxl_callback_queue {
    nxl_request *event_loop_requests;
    size_t event_loop_request_count;
    nxl_request *thread_requests;
    struct nxl_running_callback *running_callbacks;
    int eventfd; /* readable while event_loop_requests is not empty */
    bool is_eventfd_signaled;
    pthread_cond_t has_work;
    pthread_t thread;
    bool has_thread;
    bool is_stopping;
} nxl_callback_queue;

struct nxl_client {
    /* Constant once the client is open. */
    nxl_fork_detector *fork_detector;
    pid_t pid;
    nxl_url url; /* except the users and passwords, which need the mutex */
    nxl_client_options options;
    nxl_poller *poller;
    nxl_tls *tls[NXL_SERVERS_MAX]; /* one, or one for each of url.members */
    pthread_t background_thread;
    struct nxl_credential_refresher *credential_refresher; /* or nullptr */

    atomic_uint reference_count; /* the open client, lock handles, and blocking calls */
    atomic_bool is_interrupted;
    atomic_uint interrupter_count;  /* callers of nxl_client_interrupt() that may use the poller */
    atomic_bool is_closed;          /* set under the mutex */
    atomic_uint woken_thread_count; /* threads that were woken, and will soon submit more work */
    atomic_bool is_flush_deferred;  /* to the last of those threads */
    _Atomic(nxl_request *) inbox;   /* requests for that thread to start, newest first */
    atomic_uint inbox_length;
    atomic_bool has_low_latency;
    atomic_uint queued_event_count;
    _Atomic(struct nxl_cancel_listener *) notified_listeners; /* a stack; see cancel_token.c */

    pthread_mutex_t mutex;
    pthread_cond_t state_changed; /* A callback has returned, or the driver has left. */
    nxl_core core;
    nxl_resolver resolver;
    nxl_callback_queue callbacks;
    struct nxl_cancel_listener *cancelled_listeners; /* taken from notified_listeners */
    struct nxl_delay *delays;
    struct nxl_watched_lock *watched_locks; /* a hash table by key; see admin/watch.c */
    nxl_time timer_deadline;                /* of the poller's timer */
    nxl_request *driver;
    nxl_parking parking;
    unsigned spin_skip_count; /* requests until the driver next tries to spin */
    unsigned spin_miss_count; /* consecutive */
    bool is_background_wake_pending;
    bool has_logged_rejected_close;
    char read_buffer[64 * 1024];
};

void nxl_client_ref(nxl_client *client);

/* Must not be called with the mutex, unless another reference is certain to remain. */
void nxl_client_unref(nxl_client *client);

/* In a forked child the mutex may be locked permanently, and the sockets belong to the parent. */
bool nxl_client_is_inherited(const nxl_client *client);

/* Locks the mutex and updates context.now. */
void nxl_client_lock(nxl_client *client);

/* Unlocks the mutex without running the core; event_loop.h has the variants that run it. */
void nxl_client_unlock(nxl_client *client);

/* Called without the mutex. Returns the deployment's name in messages, which a failover can change.
 */
nxl_address_text nxl_client_get_server_name(nxl_client *client);

/* Called with the mutex. Applies a pending nxl_client_interrupt() to the lock table. */
void nxl_client_apply_interrupt(nxl_client *client);

#endif
