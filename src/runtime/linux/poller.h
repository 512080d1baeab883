/* Waits for sockets, a timer and wakeups from other threads, using two nested epoll sets.
 *
 *   outer set (the background thread blocks here)
 *    |- timerfd (CLOCK_BOOTTIME, which includes system suspend)
 *    |- background eventfd
 *    `- inner set, disabled while an application thread (the driver) blocks on it directly
 *        |- sockets
 *        `- driver eventfd
 *
 * The functions that block or wake are thread-safe; the caller must serialize the others. */
#ifndef NXL_RUNTIME_LINUX_POLLER_H
#define NXL_RUNTIME_LINUX_POLLER_H

#include "util/error.h"
#include "util/time.h"

typedef struct nxl_poller nxl_poller;

constexpr int NXL_POLLER_BATCH = 16; /* maximum number of events per poll */

[[nodiscard]] nxl_status nxl_poller_open(nxl_poller **poller, nxl_error *error);
void nxl_poller_close(nxl_poller *poller);

/* Reports `owner` while `fd` is readable or has an error and, with `writable`, while it is
 * writable. Call it again to change `writable`. On failure, returns false and sets errno. */
[[nodiscard]] bool nxl_poller_watch(nxl_poller *poller, int fd, bool writable, void *owner);

/* Call before closing `fd`: a forked child's copy would keep it in the set. */
void nxl_poller_unwatch(nxl_poller *poller, int fd);

/* Stores the owners of the ready sockets and returns their count. Waits until a socket is ready,
 * nxl_poller_wake_driver() is called, a signal arrives or `deadline` passes; with 0, not at all. */
size_t nxl_poller_poll_sockets(nxl_poller *poller, nxl_time deadline,
                               void *owners[NXL_POLLER_BATCH]);
void nxl_poller_wake_driver(nxl_poller *poller);

/* Blocks until the timer expires, nxl_poller_wake_background() is called or, if enabled by
 * nxl_poller_watch_in_background(), a socket is ready. */
void nxl_poller_wait_in_background(nxl_poller *poller);
void nxl_poller_watch_in_background(nxl_poller *poller, bool watch);
void nxl_poller_set_timer(nxl_poller *poller, nxl_time deadline);

/* Async-signal-safe. */
void nxl_poller_wake_background(nxl_poller *poller);

#endif
