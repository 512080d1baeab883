/* Captures a command's output through a pipe, on a separate thread because the supervisor
 * occupies the main thread. */
#ifndef NXLOCK_CLI_SUPERVISOR_CAPTURE_H
#define NXLOCK_CLI_SUPERVISOR_CAPTURE_H

#include <pthread.h>
#include <stddef.h>

typedef struct output_capture {
    int write_fd; /* the command's stdout */
    char *data;   /* freed by the caller, also after a failure */
    size_t size;
    bool read_failed; /* if true, `data` is incomplete */

    size_t max_size;
    int read_fd;
    int stop_eventfd;
    pthread_t thread;
} output_capture;

/* Starts the reader thread. It closes the pipe after `max_size` bytes, so that a command with
 * unbounded output gets SIGPIPE. Returns false with errno set on failure. */
[[nodiscard]] bool capture_start(output_capture *self, size_t max_size);

/* Call after the command has exited. Drains the pipe without waiting for EOF, since a daemon may
 * still have the write end open. */
void capture_finish(output_capture *self);

#endif
