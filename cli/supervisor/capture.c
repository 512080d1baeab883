#include "supervisor/capture.h"

#include "signals.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

static void *read_output(void *argument)
{
    output_capture *self = argument;
    struct pollfd poll_fds[] = {{.fd = self->read_fd, .events = POLLIN},
                                {.fd = self->stop_eventfd, .events = POLLIN}};
    for (bool stopping = false; !stopping && self->size < self->max_size;) {
        if (poll(poll_fds, 2, -1) < 0)
            continue;
        /* One read after the stop event is enough: it drains the pipe. */
        stopping = poll_fds[1].revents;
        ssize_t length = read(self->read_fd, self->data + self->size, self->max_size - self->size);
        if (length > 0)
            self->size += (size_t)length;
        else if (errno != EAGAIN)
            stopping = self->read_failed = true;
    }
    close(self->read_fd);
    return nullptr;
}

bool capture_start(output_capture *self, size_t max_size)
{
    int pipe_fds[2] = {-1, -1};
    *self = (output_capture){
        .max_size = max_size, .data = malloc(max_size), .stop_eventfd = eventfd(0, EFD_CLOEXEC)};
    bool ready = self->data && self->stop_eventfd >= 0 && pipe2(pipe_fds, O_CLOEXEC) == 0 &&
                 fcntl(pipe_fds[0], F_SETFL, O_NONBLOCK) == 0;
    self->read_fd = pipe_fds[0];
    self->write_fd = pipe_fds[1];
    return ready && signals_start_blocked_thread(&self->thread, read_output, self);
}

void capture_finish(output_capture *self)
{
    eventfd_write(self->stop_eventfd, 1);
    pthread_join(self->thread, nullptr);
    close(self->write_fd);
    close(self->stop_eventfd);
}
