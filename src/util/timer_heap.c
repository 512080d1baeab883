#include "util/timer_heap.h"

#include <stdlib.h>

/* The deadline is stored inline, so that a comparison does not dereference the timer. */
typedef struct nxl_timer_entry {
    nxl_time deadline;
    nxl_timer *timer;
} heap_entry;

static void store_entry(nxl_timer_heap *timers, size_t heap_index, heap_entry item)
{
    timers->heap[heap_index] = item;
    item.timer->heap_index = heap_index;
}

/* Inserts `item` at the vacant `heap_index`, sifting up or down to restore the heap order. */
static void sift_entry(nxl_timer_heap *timers, size_t heap_index, heap_entry item)
{
    const heap_entry *heap = timers->heap;
    for (; heap_index > 1 && item.deadline < heap[heap_index / 2].deadline; heap_index /= 2)
        store_entry(timers, heap_index, heap[heap_index / 2]);
    for (size_t child = heap_index * 2; child <= timers->count; child = heap_index * 2) {
        if (child < timers->count && heap[child + 1].deadline < heap[child].deadline)
            child++;
        if (heap[child].deadline >= item.deadline)
            break;
        store_entry(timers, heap_index, heap[child]);
        heap_index = child;
    }
    store_entry(timers, heap_index, item);
}

bool nxl_timer_init(nxl_timer_heap *timers, nxl_timer *timer, void (*fire)(nxl_timer *timer))
{
    if (timers->reserved_count + 1 >= timers->capacity) {
        size_t capacity = timers->capacity + timers->capacity / 2 + 16;
        heap_entry *heap = realloc(timers->heap, capacity * sizeof *heap);
        if (!heap)
            return false;
        timers->heap = heap;
        timers->capacity = capacity;
    }
    timers->reserved_count++;
    *timer = (nxl_timer){.fire = fire};
    return true;
}

void nxl_timer_destroy(nxl_timer_heap *timers, nxl_timer *timer)
{
    if (!timer->fire)
        return;
    nxl_timer_set(timers, timer, NXL_NEVER);
    timer->fire = nullptr;
    timers->reserved_count--;
}

void nxl_timer_set(nxl_timer_heap *timers, nxl_timer *timer, nxl_time deadline)
{
    size_t heap_index = timer->heap_index;
    if (deadline != NXL_NEVER) {
        sift_entry(timers, heap_index ? heap_index : ++timers->count,
                   (heap_entry){deadline, timer});
    } else if (heap_index) {
        heap_entry last = timers->heap[timers->count--];
        if (last.timer != timer)
            sift_entry(timers, heap_index, last);
        timer->heap_index = 0;
    }
}

void nxl_timer_set_if_earlier(nxl_timer_heap *timers, nxl_timer *timer, nxl_time deadline)
{
    if (!timer->heap_index || deadline < timers->heap[timer->heap_index].deadline)
        nxl_timer_set(timers, timer, deadline);
}

nxl_time nxl_timer_heap_get_next_deadline(const nxl_timer_heap *timers)
{
    return timers->count ? timers->heap[1].deadline : NXL_NEVER;
}

bool nxl_timer_heap_fire_next(nxl_timer_heap *timers, nxl_time now)
{
    if (nxl_timer_heap_get_next_deadline(timers) > now)
        return false;
    nxl_timer *timer = timers->heap[1].timer;
    nxl_timer_set(timers, timer, NXL_NEVER);
    timer->fire(timer);
    return true;
}

void nxl_timer_heap_free(nxl_timer_heap *timers)
{
    free(timers->heap);
    *timers = (nxl_timer_heap){};
}
