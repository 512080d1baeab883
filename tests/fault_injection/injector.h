/* Counts allocations and injects allocation and thread creation failures into nxlock and hiredis.
 * The linker's --wrap option redirects their calls here, so the library needs no test hooks. */
#ifndef TEST_INJECTOR_H
#define TEST_INJECTOR_H

#include <stddef.h>

typedef enum resource_kind : int {
    RESOURCE_MEMORY,
    RESOURCE_THREADS,
    RESOURCE_COUNT
} resource_kind;

/* Fails request `request_number` for `resource`, counting from 1 at this call. If `persistent`, all
 * later requests fail too. */
void start_fault_injection(resource_kind resource, long request_number, bool persistent);

/* Returns true if a request has failed since start_fault_injection(). */
bool was_fault_injected();

void stop_fault_injection();

/* While `is_exempt` is true, no fault is injected into the calling thread. For allocations made by
 * the test itself. */
void set_thread_exempt(bool is_exempt);

/* Returns the number of allocated heap blocks. */
long get_heap_block_count();

/* Returns the peak of allocated plus requested bytes since the previous call, minus the bytes
 * allocated at that call. */
size_t get_and_reset_peak_heap_growth();

#endif
