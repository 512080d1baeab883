#include "runtime/linux/wakeup.h"

#include <fcntl.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* Takes ownership of `fd`, which is -1 if it could not be opened. */
static bool watch_descriptor(nxl_wakeup *wakeup, int fd)
{
    if (fd < 0)
        return false;
    wakeup->fds[wakeup->fd_count++] = fd;
    return nxl_poller_watch(wakeup->poller, fd, false, wakeup->owner);
}

static int open_timer(nxl_time deadline)
{
    int fd = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK);
    struct itimerspec expiration = {
        .it_value = {deadline / NXL_SECOND, deadline % NXL_SECOND * 1000}};
    if (fd >= 0)
        timerfd_settime(fd, TFD_TIMER_ABSTIME, &expiration, nullptr);
    return fd;
}

bool nxl_wakeup_set(nxl_wakeup *wakeup, nxl_time deadline, const nxl_lookup *lookup)
{
    nxl_wakeup_cancel(wakeup);
    /* Several sockets may wait for one lookup, and a descriptor has only one owner. */
    return (deadline == NXL_NEVER || watch_descriptor(wakeup, open_timer(deadline))) &&
           (!lookup ||
            watch_descriptor(wakeup, fcntl(nxl_lookup_get_fd(lookup), F_DUPFD_CLOEXEC, 0)));
}

void nxl_wakeup_cancel(nxl_wakeup *wakeup)
{
    while (wakeup->fd_count) {
        int fd = wakeup->fds[--wakeup->fd_count];
        nxl_poller_unwatch(wakeup->poller, fd);
        close(fd);
    }
}
