#include "injector.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static atomic_long countdowns[RESOURCE_COUNT];
static atomic_bool is_persistent, fault_injected;
static thread_local bool thread_is_exempt;
static atomic_long block_count, allocated_bytes, base_bytes, peak_bytes;

void start_fault_injection(resource_kind resource, long request_number, bool persistent)
{
    fault_injected = false;
    is_persistent = persistent;
    countdowns[resource] = request_number;
}

bool was_fault_injected()
{
    return fault_injected;
}

void stop_fault_injection()
{
    for (int resource = 0; resource < RESOURCE_COUNT; resource++)
        countdowns[resource] = 0;
}

void set_thread_exempt(bool is_exempt)
{
    thread_is_exempt = is_exempt;
}

long get_heap_block_count()
{
    return block_count;
}

size_t get_and_reset_peak_heap_growth()
{
    long current_bytes = allocated_bytes;
    return (size_t)(atomic_exchange(&peak_bytes, current_bytes) -
                    atomic_exchange(&base_bytes, current_bytes));
}

static bool should_fail_request(resource_kind resource)
{
    long remaining = thread_is_exempt ? 0 : countdowns[resource];
    while (remaining && !(remaining == 1 && is_persistent) &&
           !atomic_compare_exchange_weak(&countdowns[resource], &remaining, remaining - 1))
        continue;
    if (remaining == 1) {
        fault_injected = true;
        errno = ENOMEM;
    }
    return remaining == 1;
}

/* Updates peak_bytes for a request of `size` bytes. Returns false if the request must fail. */
static bool admit_allocation(size_t size)
{
    long requested_bytes = allocated_bytes + (long)size;
    for (long peak = peak_bytes; requested_bytes > peak;)
        if (atomic_compare_exchange_weak(&peak_bytes, &peak, requested_bytes))
            break;
    return !should_fail_request(RESOURCE_MEMORY);
}

/* Adds `block` to the heap counters (`sign` is 1) or subtracts it (-1). Returns `block`. */
static void *track_block(void *block, int sign)
{
    if (block) {
        block_count += sign;
        allocated_bytes += sign * (long)malloc_usable_size(block);
    }
    return block;
}

/* Declares __real_NAME and begins the definition of __wrap_NAME. CMakeLists.txt lists the wrapped
 * names for the linker. */
#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size)
{
    return admit_allocation(size) ? track_block(__real_malloc(size), 1) : nullptr;
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return admit_allocation(count * size) ? track_block(__real_calloc(count, size), 1) : nullptr;
}

WRAP(void *, realloc, void *block, size_t size)
{
    return admit_allocation(size) ? track_block(__real_realloc(track_block(block, -1), size), 1)
                                  : nullptr;
}

WRAP(void *, reallocarray, void *block, size_t count, size_t size)
{
    return __wrap_realloc(block, count * size);
}

WRAP(void, free, void *block)
{
    __real_free(track_block(block, -1));
}

WRAP(char *, strdup, const char *text)
{
    return admit_allocation(strlen(text)) ? track_block(__real_strdup(text), 1) : nullptr;
}

WRAP(char *, strndup, const char *text, size_t max_length)
{
    return admit_allocation(strnlen(text, max_length))
               ? track_block(__real_strndup(text, max_length), 1)
               : nullptr;
}

WRAP(int, vasprintf, char **text, const char *pattern, va_list arguments)
{
    int length = admit_allocation(0) ? __real_vasprintf(text, pattern, arguments) : -1;
    if (length >= 0)
        track_block(*text, 1);
    return length;
}

WRAP(int, asprintf, char **text, const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    int length = __wrap_vasprintf(text, pattern, arguments);
    va_end(arguments);
    return length;
}

WRAP(void *, mmap64, void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
    return should_fail_request(RESOURCE_MEMORY)
               ? MAP_FAILED
               : __real_mmap64(address, size, protection, flags, fd, offset);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
     void *argument)
{
    return should_fail_request(RESOURCE_THREADS)
               ? EAGAIN
               : __real_pthread_create(thread, attributes, run, argument);
}
