/* Makes the poller report a socket's owner at a deadline, or when a lookup finishes. */
#ifndef NXL_RUNTIME_LINUX_WAKEUP_H
#define NXL_RUNTIME_LINUX_WAKEUP_H

#include "runtime/linux/lookup.h"
#include "runtime/linux/poller.h"

/* Initialize `poller` and `owner`, and zero the rest. */
typedef struct nxl_wakeup {
    nxl_poller *poller;
    void *owner;
    int fds[2];
    size_t fd_count; /* 0 while it is not set */
} nxl_wakeup;

/* Replaces the previous setting. `deadline` may be NXL_NEVER and `lookup` null. Once due, the owner
 * is reported until the wakeup is cancelled. On failure, returns false and sets errno. */
[[nodiscard]] bool nxl_wakeup_set(nxl_wakeup *wakeup, nxl_time deadline, const nxl_lookup *lookup);

void nxl_wakeup_cancel(nxl_wakeup *wakeup);

#endif
