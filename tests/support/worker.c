/* A worker is this program re-executed with three arguments after WORKER_FLAG: the shared memory
 * descriptor, the offset of the worker's argument in that memory, and the offset of its entry point
 * from worker_start(). */
#include "support/harness.h"
#include "support/process.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

constexpr char WORKER_FLAG[] = "--test-worker";

constexpr int ARENA_SIZE = 64 << 20;
constexpr int ALIGNMENT = 64;

static struct {
    int descriptor;
    char *base;
    size_t used;
} arena;

static void map_arena(int descriptor)
{
    arena.descriptor = descriptor;
    arena.base = mmap(nullptr, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    require(arena.base != MAP_FAILED);
}

void *allocate_shared(size_t size)
{
    if (!arena.base) {
        int descriptor = memfd_create("test-arena", 0);
        require(descriptor >= 0 && ftruncate(descriptor, ARENA_SIZE) == 0);
        map_arena(descriptor);
    }
    void *memory = arena.base + arena.used;
    arena.used += (size / ALIGNMENT + 1) * ALIGNMENT;
    require(arena.used <= ARENA_SIZE);
    return memory;
}

test_process *worker_start_with_environment(void (*entry_point)(void *), void *shared,
                                            const char *const *environment)
{
    uintptr_t offset = (uintptr_t)shared - (uintptr_t)arena.base;
    require(offset < arena.used);
    const char *argv[] = {
        "/proc/self/exe",
        WORKER_FLAG,
        format_string("%d", arena.descriptor),
        format_string("%" PRIuPTR, offset),
        format_string("%" PRIuPTR, (uintptr_t)entry_point - (uintptr_t)worker_start),
        nullptr};
    return process_start(argv, environment, nullptr);
}

test_process *worker_start(void (*entry_point)(void *), void *shared)
{
    return worker_start_with_environment(entry_point, shared, nullptr);
}

void worker_join(test_process *worker)
{
    int exit_code = process_wait(worker);
    if (exit_code != 0)
        fail_with("worker %d exited with code %d", (int)process_get_pid(worker), exit_code);
}

/* Runs instead of main() in a worker. glibc passes argc and argv to constructors. */
__attribute__((constructor)) static void run_if_worker(int argc, char **argv)
{
    if (argc != 5 || strcmp(argv[1], WORKER_FLAG) != 0)
        return;
    /* Outside a running test, cmocka prints a failed assertion only if this variable is set. */
    setenv("CMOCKA_TEST_ABORT", "1", true);
    map_arena((int)strtol(argv[2], nullptr, 10));
    uintptr_t address = (uintptr_t)worker_start + strtoumax(argv[4], nullptr, 10);
    void (*entry_point)(void *) = (void (*)(void *))address; /* NOLINT(performance-no-int-to-ptr) */
    entry_point(arena.base + strtoumax(argv[3], nullptr, 10));
    run_all_cleanups();
    exit(EXIT_SUCCESS);
}
