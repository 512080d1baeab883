/* A binary min-heap of timers. nxl_timer_init() reserves each timer's entry, so setting a timer
 * never allocates and cannot fail. */
#ifndef NXL_UTIL_TIMER_HEAP_H
#define NXL_UTIL_TIMER_HEAP_H

#include "util/time.h"

#include <stddef.h>

typedef struct nxl_timer {
    void (*fire)(struct nxl_timer *timer);
    size_t heap_index; /* 1-based heap index; 0 while not set */
} nxl_timer;

typedef struct nxl_timer_heap {
    struct nxl_timer_entry *heap;
    size_t count;          /* timers that are set */
    size_t reserved_count; /* timers that are initialized */
    size_t capacity;
} nxl_timer_heap;

/* Returns false if out of memory. */
bool nxl_timer_init(nxl_timer_heap *timers, nxl_timer *timer, void (*fire)(nxl_timer *timer));

/* Cancels the timer and releases its reserved entry. Accepts a zero-initialized timer. */
void nxl_timer_destroy(nxl_timer_heap *timers, nxl_timer *timer);

/* Sets or moves the deadline. NXL_NEVER cancels the timer. */
void nxl_timer_set(nxl_timer_heap *timers, nxl_timer *timer, nxl_time deadline);

/* Sets the deadline unless the timer already has an earlier one. */
void nxl_timer_set_if_earlier(nxl_timer_heap *timers, nxl_timer *timer, nxl_time deadline);

/* Returns NXL_NEVER if no timer is set. */
nxl_time nxl_timer_heap_get_next_deadline(const nxl_timer_heap *timers);

/* If the earliest timer is due, removes it, invokes its callback and returns true. */
bool nxl_timer_heap_fire_next(nxl_timer_heap *timers, nxl_time now);

void nxl_timer_heap_free(nxl_timer_heap *timers);

#endif
