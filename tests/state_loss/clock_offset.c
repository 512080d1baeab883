/* An LD_PRELOAD library that adds an offset to the wall clock. $CLOCK_OFFSET_FILE contains the
 * offset in seconds as an int64_t. It never allocates, unlike libfaketime, because the server's
 * allocator reads the clock. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static int64_t read_offset()
{
    const char *path = getenv("CLOCK_OFFSET_FILE");
    int descriptor = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return 0;
    int64_t offset_s = 0;
    bool is_complete = read(descriptor, &offset_s, sizeof offset_s) == sizeof offset_s;
    close(descriptor);
    return is_complete ? offset_s : 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc uses reserved names. */
[[gnu::visibility("default")]] int clock_gettime(clockid_t clock, struct timespec *result)
{
    int status = (int)syscall(SYS_clock_gettime, clock, result);
    if (status == 0 && clock == CLOCK_REALTIME)
        result->tv_sec += read_offset();
    return status;
}

[[gnu::visibility("default")]] int gettimeofday(struct timeval *result, [[maybe_unused]] void *zone)
{
    struct timespec now = {};
    int status = clock_gettime(CLOCK_REALTIME, &now);
    *result = (struct timeval){.tv_sec = now.tv_sec, .tv_usec = now.tv_nsec / 1000};
    return status;
}

[[gnu::visibility("default")]] time_t time(time_t *result)
{
    struct timespec now = {};
    clock_gettime(CLOCK_REALTIME, &now);
    if (result)
        *result = now.tv_sec;
    return now.tv_sec;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
