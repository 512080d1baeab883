/* Global state of a schedule: true time, timers, random numbers, the trace and the result. */
#ifndef SIM_SIMULATION_H
#define SIM_SIMULATION_H

#include "util/error.h"
#include "util/list.h"
#include "util/timer_heap.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

typedef struct simulation_state {
    nxl_time now; /* True time, which no client or server can read. */
    nxl_timer_heap timers;
    uint64_t random_state;
    bool is_tracing;
    char failure[1024]; /* the first failure message; empty if there is none */
} simulation_state;

extern simulation_state simulation;

void simulation_init(uint64_t seed, bool is_tracing);
void simulation_destroy();

/* Advances time to the next timer and fires it. Returns false if no timer is due by `limit`, or if
 * the schedule has failed. */
bool simulation_run_step(nxl_time limit);

void simulation_run_until(nxl_time end);

void simulation_fail(const char *format, ...) NXL_PRINTF(1);

/* Prints one trace line. The arguments are evaluated only if tracing is enabled. */
#define TRACE(...) (simulation.is_tracing ? simulation_trace(__VA_ARGS__) : (void)0)
void simulation_trace(const char *source, const char *format, ...) NXL_PRINTF(2);

/* Formats RESP as one abbreviated line. The result is valid until the next call. */
const char *format_resp(const char *bytes, size_t length);

/* Returns zeroed memory. Aborts if the allocation fails. */
void *allocate_zeroed(size_t size);

void sim_timer_init(nxl_timer *timer, void (*fire)(nxl_timer *timer));
void sim_timer_set(nxl_timer *timer, nxl_time deadline);
void sim_timer_destroy(nxl_timer *timer);

/* ---- Randomness ---- */

int64_t random_between(int64_t min, int64_t max);
size_t random_below(size_t count);
bool random_one_in(size_t count);
bool random_fill(void *bytes, size_t length);

/* Returns an approximately log-uniform value, so that races on the scale of microseconds and of
 * seconds both occur. */
nxl_time random_log_uniform(nxl_time min, nxl_time max);

/* ---- Per-machine clocks ---- */

typedef struct sim_clock {
    nxl_time offset;
    int64_t drift_ppm; /* positive if the clock runs fast */
} sim_clock;

/* The rates of any two clocks differ by less than the 1% that nxlock tolerates. */
sim_clock clock_create_random(nxl_time offset);
nxl_time clock_read(const sim_clock *clock);

/* Returns the earliest true time at which `clock` reads `reading`. */
nxl_time clock_to_true_time(const sim_clock *clock, nxl_time reading);

#endif
