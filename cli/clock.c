#include "clock.h"

#include <poll.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

int64_t clock_get_time_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool clock_wait_until(int fd, int64_t deadline_ms)
{
    /* The timeout of poll() does not advance during system suspend, so a timerfd is used. If it
     * cannot be created, a 1 ms timeout keeps the caller from missing `deadline_ms`. */
    struct itimerspec expiry = {.it_value = {deadline_ms / 1000, deadline_ms % 1000 * 1000000 + 1}};
    int timer_fd = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
    bool timer_armed =
        timer_fd >= 0 && timerfd_settime(timer_fd, TFD_TIMER_ABSTIME, &expiry, nullptr) == 0;
    struct pollfd poll_fds[] = {{fd, POLLIN, 0}, {timer_fd, POLLIN, 0}};
    int ready_count = poll(poll_fds, 2, timer_armed ? -1 : 1);
    if (timer_fd >= 0)
        close(timer_fd);
    return ready_count > 0 && poll_fds[0].revents;
}
