#include "runtime/linux/poller.h"

#include "runtime/linux/system.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum descriptor_index : uint8_t {
    OUTER_EPOLL,
    INNER_EPOLL,
    TIMERFD,
    BACKGROUND_EVENTFD,
    DRIVER_EVENTFD,
    DESCRIPTOR_COUNT
};

struct nxl_poller {
    int fd[DESCRIPTOR_COUNT];
    bool is_background_watching;
};

static bool update_epoll(int epoll_fd, int operation, int fd, uint32_t events, void *owner)
{
    struct epoll_event event = {.events = events, .data.ptr = owner};
    return epoll_ctl(epoll_fd, operation, fd, &event) == 0;
}

/* The timerfd and eventfds are edge-triggered, so they need no system call to drain them. */
static bool open_descriptors(int *fd)
{
    const uint32_t edge_triggered = EPOLLIN | EPOLLET;
    fd[OUTER_EPOLL] = epoll_create1(EPOLL_CLOEXEC);
    fd[INNER_EPOLL] = epoll_create1(EPOLL_CLOEXEC);
    fd[TIMERFD] = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK);
    fd[BACKGROUND_EVENTFD] = nxl_eventfd_open();
    fd[DRIVER_EVENTFD] = nxl_eventfd_open();
    for (int i = 0; i < DESCRIPTOR_COUNT; i++)
        if (fd[i] < 0)
            return false;
    return update_epoll(fd[OUTER_EPOLL], EPOLL_CTL_ADD, fd[TIMERFD], edge_triggered, nullptr) &&
           update_epoll(fd[OUTER_EPOLL], EPOLL_CTL_ADD, fd[BACKGROUND_EVENTFD], edge_triggered,
                        nullptr) &&
           update_epoll(fd[OUTER_EPOLL], EPOLL_CTL_ADD, fd[INNER_EPOLL], 0, nullptr) &&
           update_epoll(fd[INNER_EPOLL], EPOLL_CTL_ADD, fd[DRIVER_EVENTFD], edge_triggered,
                        nullptr);
}

nxl_status nxl_poller_open(nxl_poller **poller, nxl_error *error)
{
    *poller = calloc(1, sizeof **poller);
    if (!*poller)
        return nxl_fail_out_of_memory(error);
    if (open_descriptors((*poller)->fd))
        return NXL_OK;
    nxl_status status = nxl_fail_errno(error, NXL_NO_RESOURCES, "cannot create a poller", errno);
    nxl_poller_close(*poller);
    *poller = nullptr;
    return status;
}

void nxl_poller_close(nxl_poller *poller)
{
    if (!poller)
        return;
    for (int i = 0; i < DESCRIPTOR_COUNT; i++)
        if (poller->fd[i] >= 0)
            close(poller->fd[i]);
    free(poller);
}

bool nxl_poller_watch(nxl_poller *poller, int fd, bool writable, void *owner)
{
    uint32_t events = writable ? EPOLLIN | EPOLLOUT : EPOLLIN;
    return update_epoll(poller->fd[INNER_EPOLL], EPOLL_CTL_MOD, fd, events, owner) ||
           update_epoll(poller->fd[INNER_EPOLL], EPOLL_CTL_ADD, fd, events, owner);
}

void nxl_poller_unwatch(nxl_poller *poller, int fd)
{
    update_epoll(poller->fd[INNER_EPOLL], EPOLL_CTL_DEL, fd, 0, nullptr);
}

static int get_timeout_ms(nxl_time deadline)
{
    if (deadline == 0 || deadline == NXL_NEVER)
        return deadline ? -1 : 0;
    return (int)((nxl_max(deadline - nxl_read_clock(), 0) + NXL_MS - 1) / NXL_MS);
}

size_t nxl_poller_poll_sockets(nxl_poller *poller, nxl_time deadline,
                               void *owners[NXL_POLLER_BATCH])
{
    struct epoll_event events[NXL_POLLER_BATCH];
    int ready_count =
        epoll_wait(poller->fd[INNER_EPOLL], events, NXL_POLLER_BATCH, get_timeout_ms(deadline));
    size_t count = 0;
    for (int i = 0; i < ready_count; i++)
        if (events[i].data.ptr)
            owners[count++] = events[i].data.ptr;
    return count;
}

void nxl_poller_wake_driver(nxl_poller *poller)
{
    nxl_eventfd_signal(poller->fd[DRIVER_EVENTFD]);
}

void nxl_poller_wait_in_background(nxl_poller *poller)
{
    struct epoll_event events[3];
    epoll_wait(poller->fd[OUTER_EPOLL], events, 3, -1);
}

void nxl_poller_watch_in_background(nxl_poller *poller, bool watch)
{
    if (poller->is_background_watching != watch)
        update_epoll(poller->fd[OUTER_EPOLL], EPOLL_CTL_MOD, poller->fd[INNER_EPOLL],
                     watch ? EPOLLIN : 0, nullptr);
    poller->is_background_watching = watch;
}

void nxl_poller_set_timer(nxl_poller *poller, nxl_time deadline)
{
    deadline = nxl_max(deadline, 1); /* Zero would disarm it. */
    struct itimerspec expiration = {
        .it_value = {deadline / NXL_SECOND, deadline % NXL_SECOND * 1000}};
    timerfd_settime(poller->fd[TIMERFD], TFD_TIMER_ABSTIME, &expiration, nullptr);
}

void nxl_poller_wake_background(nxl_poller *poller)
{
    nxl_eventfd_signal(poller->fd[BACKGROUND_EVENTFD]);
}
