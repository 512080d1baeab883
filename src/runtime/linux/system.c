#include "runtime/linux/system.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

nxl_time nxl_read_clock()
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * NXL_SECOND + now.tv_nsec / 1000;
}

void nxl_sleep(nxl_time duration)
{
    struct timespec remaining = {duration / NXL_SECOND, duration % NXL_SECOND * 1000};
    while (nanosleep(&remaining, &remaining) != 0 && errno == EINTR)
        continue;
}

bool nxl_random_fill(void *bytes, size_t length)
{
    return getentropy(bytes, length) == 0;
}

nxl_status nxl_thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                            nxl_error *error)
{
    sigset_t all_signals;
    sigset_t previous_mask;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
    int errnum = pthread_create(thread, nullptr, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    if (errnum)
        return nxl_fail_errno(error, NXL_NO_RESOURCES, "cannot start a thread", errnum);
    return NXL_OK;
}

uint64_t nxl_get_thread_id()
{
    /* A kernel thread id has 22 bits and is reused, but not within one millisecond. */
    static thread_local uint64_t id;
    if (!id)
        id = (uint64_t)(nxl_read_clock() / NXL_MS) << 22 | (uint64_t)gettid();
    return id;
}

/* It has a page of its own, which MADV_WIPEONFORK zeroes in a child. Without that, a child has
 * another process id or, should the id recur, another fork_depth. */
struct nxl_fork_detector {
    bool is_wiped_on_fork;
    pid_t process_id;
    unsigned fork_depth;
};

static atomic_uint fork_depth;

static void increment_fork_depth()
{
    fork_depth++;
}

/* If this fails, the process id alone detects a fork. */
static void register_fork_handler()
{
    (void)pthread_atfork(nullptr, nullptr, increment_fork_depth);
}

nxl_status nxl_fork_detector_create(nxl_fork_detector **detector, nxl_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    void *page = mmap(nullptr, sizeof **detector, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *detector = page == MAP_FAILED ? nullptr : page;
    if (!*detector)
        return nxl_fail_errno(error, NXL_NO_RESOURCES, "cannot map a page", errno);
    bool is_wiped_on_fork = madvise(page, sizeof **detector, MADV_WIPEONFORK) == 0;
    if (!is_wiped_on_fork)
        pthread_once(&once, register_fork_handler);
    **detector = (nxl_fork_detector){is_wiped_on_fork, getpid(), fork_depth};
    return NXL_OK;
}

bool nxl_is_forked_child(const nxl_fork_detector *detector)
{
    return !detector->is_wiped_on_fork &&
           (detector->fork_depth != fork_depth || detector->process_id != getpid());
}

void nxl_fork_detector_free(nxl_fork_detector *detector)
{
    if (detector)
        munmap(detector, sizeof *detector);
}

static bool has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

nxl_status nxl_get_reloadable_path(const char *path, char **absolute_path, nxl_error *error)
{
    struct stat file_status;
    char directory[PATH_MAX] = "";
    *absolute_path = nullptr;
    if (has_prefix(path, "/dev/fd/") || has_prefix(path, "/dev/std") ||
        has_prefix(path, "/proc/") || stat(path, &file_status) != 0 ||
        !S_ISREG(file_status.st_mode) || (*path != '/' && !getcwd(directory, sizeof directory)))
        return NXL_OK;
    if (asprintf(absolute_path, "%s%s%s", directory, *directory ? "/" : "", path) >= 0)
        return NXL_OK;
    *absolute_path = nullptr;
    return nxl_fail_out_of_memory(error);
}

int nxl_eventfd_open()
{
    return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void nxl_eventfd_signal(int event_fd)
{
    int saved_errno = errno;
    (void)eventfd_write(event_fd, 1);
    errno = saved_errno;
}

void nxl_eventfd_drain(int event_fd)
{
    eventfd_t count;
    (void)eventfd_read(event_fd, &count);
}
