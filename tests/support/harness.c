#include "support/harness.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <utlist.h>

int run_filtered_tests(const struct CMUnitTest *tests, size_t count)
{
    cmocka_set_test_filter(getenv("TEST_FILTER"));
    return _cmocka_run_group_tests(program_invocation_short_name, tests, count, nullptr, nullptr);
}

void fail_at(const char *file, int line, const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    print_error("%s:%d: ", file, line);
    vprint_error(pattern, arguments);
    print_error("\n");
    va_end(arguments);
    _fail(file, line);
    abort();
}

void check_contains(const char *text, const char *substring, bool is_expected, const char *file,
                    int line)
{
    if (!text)
        fail_at(file, line, "cannot search for \"%s\": text is NULL", substring);
    if ((strstr(text, substring) != nullptr) != is_expected)
        fail_at(file, line, "\"%s\" %s \"%s\"", text, is_expected ? "does not contain" : "contains",
                substring);
}

typedef struct cleanup_entry {
    void (*cleanup)(void *);
    void *object;
    struct cleanup_entry *next;
} cleanup_entry;

static cleanup_entry *cleanup_stack;
static pthread_mutex_t cleanup_mutex = PTHREAD_MUTEX_INITIALIZER;

void *defer_cleanup(void (*cleanup)(void *), void *object)
{
    cleanup_entry *entry = malloc(sizeof *entry);
    require(entry && object);
    *entry = (cleanup_entry){cleanup, object, nullptr};
    pthread_mutex_lock(&cleanup_mutex);
    LL_PREPEND(cleanup_stack, entry);
    pthread_mutex_unlock(&cleanup_mutex);
    return object;
}

/* Runs the most recent cleanup of `object`, or of any object if it is null. Returns false if there
 * is none. */
static bool pop_and_run_cleanup(const void *object)
{
    pthread_mutex_lock(&cleanup_mutex);
    cleanup_entry **link = &cleanup_stack;
    while (*link && object && (*link)->object != object)
        link = &(*link)->next;
    cleanup_entry *entry = *link;
    if (entry)
        *link = entry->next;
    pthread_mutex_unlock(&cleanup_mutex);
    if (!entry)
        return false;
    entry->cleanup(entry->object);
    free(entry);
    return true;
}

void run_cleanup(void *object)
{
    require(object && pop_and_run_cleanup(object));
}

void run_all_cleanups()
{
    while (pop_and_run_cleanup(nullptr))
        continue;
}

void run_test_function(void **state)
{
    (*(test_function *)*state)();
}

int tear_down_test([[maybe_unused]] void **state)
{
    run_all_cleanups();
    return 0;
}

void *allocate_for_test(size_t size)
{
    return defer_cleanup(free, calloc(1, size));
}

char *format_string(const char *pattern, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, pattern);
    int length = vasprintf(&text, pattern, arguments);
    va_end(arguments);
    require(length >= 0);
    return defer_cleanup(free, text);
}

char *repeat_char(char character, size_t length)
{
    return memset(allocate_for_test(length + 1), character, length);
}

static int remove_entry(const char *path, [[maybe_unused]] const struct stat *status,
                        [[maybe_unused]] int type, [[maybe_unused]] struct FTW *walk)
{
    return remove(path);
}

static void remove_tree(void *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *create_temp_directory()
{
    /* $TMPDIR is not used, because a Unix socket path is limited to about 100 bytes. */
    return defer_cleanup(remove_tree, mkdtemp(format_string("/tmp/nxlock-test-XXXXXX")));
}

const char *create_temp_file(const char *text)
{
    const char *path = format_string("%s/file", create_temp_directory());
    FILE *file = fopen(path, "we");
    require(file && fputs(text, file) >= 0 && fclose(file) == 0);
    return path;
}

static void close_descriptor(void *descriptor)
{
    close(*(int *)descriptor);
}

static int open_test_socket()
{
    int *socket_fd = allocate_for_test(sizeof *socket_fd);
    *socket_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(*socket_fd >= 0);
    defer_cleanup(close_descriptor, socket_fd);
    return *socket_fd;
}

/* Returns the bound port, or 0 on failure. bind() without SO_REUSEADDR fails if the port is in use.
 * Setting the option afterwards lets the test's server bind the port, while the kernel does not
 * assign it as an ephemeral port. */
static int bind_loopback_port(int port)
{
    int socket_fd = open_test_socket();
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    if (bind(socket_fd, (struct sockaddr *)&address, size) != 0)
        return 0;
    require(setsockopt(socket_fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0);
    require(getsockname(socket_fd, (struct sockaddr *)&address, &size) == 0);
    return ntohs(address.sin_port);
}

int reserve_port()
{
    int port = bind_loopback_port(0);
    require(port != 0);
    return port;
}

bool reserve_specific_port(int port)
{
    return port <= UINT16_MAX && bind_loopback_port(port) == port;
}

int reserve_unresponsive_port()
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *target = (struct sockaddr *)&address;
    int listener = open_test_socket();
    require(bind(listener, target, sizeof address) == 0 && listen(listener, 0) == 0);
    require(getsockname(listener, target, &(socklen_t){sizeof address}) == 0);
    require(connect(open_test_socket(), target, sizeof address) == 0);
    return ntohs(address.sin_port);
}

void run_on_threads(int count, void *(*thread_function)(void *), void *argument)
{
    pthread_t *threads = allocate_for_test((size_t)count * sizeof *threads);
    for (int i = 0; i < count; i++)
        require(pthread_create(&threads[i], nullptr, thread_function, argument) == 0);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], nullptr);
}

int64_t now_us()
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t now_ms()
{
    return now_us() / 1000;
}

void sleep_ms(int64_t ms)
{
    struct timespec remaining = {ms / 1000, ms % 1000 * 1000000};
    while (nanosleep(&remaining, &remaining) != 0 && errno == EINTR)
        continue;
}

void sleep_or_time_out(int64_t deadline_ms, const char *condition, const char *file, int line)
{
    if (now_ms() > deadline_ms)
        fail_at(file, line, "timed out waiting for: %s", condition);
    sleep_ms(2);
}
