/* Wrappers for the clock, randomness, threads, fork detection, paths and eventfds. */
#ifndef NXL_RUNTIME_LINUX_SYSTEM_H
#define NXL_RUNTIME_LINUX_SYSTEM_H

#include "util/error.h"
#include "util/time.h"

#include <pthread.h>

/* Reads CLOCK_BOOTTIME, which is monotonic and includes system suspend. */
nxl_time nxl_read_clock();

/* Sleeps for the whole `duration`, resuming after signals. */
void nxl_sleep(nxl_time duration);

/* `length` must be at most 256. */
bool nxl_random_fill(void *bytes, size_t length);

/* Starts a thread with all signals blocked. */
[[nodiscard]] nxl_status nxl_thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                                          nxl_error *error);

/* Returns a nonzero id that, unlike pthread_self(), is not reused by a later thread. */
uint64_t nxl_get_thread_id();

typedef struct nxl_fork_detector nxl_fork_detector;

[[nodiscard]] nxl_status nxl_fork_detector_create(nxl_fork_detector **detector, nxl_error *error);

/* Whether the caller is a descendant of the process that created `detector`. Async-signal-safe. It
 * makes a system call only if the kernel lacks MADV_WIPEONFORK. */
bool nxl_is_forked_child(const nxl_fork_detector *detector);

/* Accepts null. */
void nxl_fork_detector_free(nxl_fork_detector *detector);

/* Sets *absolute_path, which the caller must free, to a path under which the file can be read again
 * after a chdir(). Symbolic links stay unresolved, since a rotation may replace them. Sets null for
 * a pipe, or a path such as /dev/fd/3 that may later name another file. */
[[nodiscard]] nxl_status nxl_get_reloadable_path(const char *path, char **absolute_path,
                                                 nxl_error *error);

/* Returns a non-blocking eventfd, readable from signal until drain, or -1 with errno set. */
int nxl_eventfd_open();
void nxl_eventfd_signal(int event_fd);
void nxl_eventfd_drain(int event_fd);

#endif
