/* A schedule is the execution that one seed determines. This header declares its configuration and
 * the statistics over all schedules. */
#ifndef SIM_SCHEDULE_H
#define SIM_SCHEDULE_H

#include "scenario.h"

/* "a" and "b" are locks, "p" is a semaphore, "o" is a `once`, and "c" is a cached value. */
enum name_index { NAME_A, NAME_B, NAME_P, NAME_O, NAME_C, NAME_COUNT };
extern const char *const NAMES[NAME_COUNT];
extern const char *const KEYS[NAME_COUNT];

/* The key of fenced writes. It is in the slot of the lock "a", and migrates with it. */
constexpr char FENCED_KEY[] = "{lock:a}data";

constexpr int MAX_CLIENTS = 4;
constexpr int MAX_WORKERS = 3;

typedef struct schedule_config {
    const struct deployment *deployment;
    const scenario *scenario; /* without a name if the schedule is unconstrained */
    const char *base_url;     /* without the query string */
    bool requires_replica;    /* replicas=1 */
    nxl_time timeout;
    nxl_time restart_wait; /* the smallest among the clients */
    nxl_time max_restart_wait;
    nxl_time old_primary_window; /* for how long clients allow that an old primary still serves */
    nxl_time latency;            /* maximum, one way */
    int64_t lease_ms;            /* default lease of the workers */
    int permits;
    size_t client_count;
    unsigned workload_features; /* bit set of workload_feature */
    nxl_time fault_period;      /* from the start of the workload to faults_end_at */
    nxl_time faults_end_at;     /* No fault is injected after this time. 0 before the workload. */
} schedule_config;

extern schedule_config config;

typedef struct sim_statistics {
    uint64_t holds;
    uint64_t faults;
    uint64_t scripts;
    uint64_t losses;
    uint64_t recoveries;
    uint64_t local_handoffs;
    uint64_t retained_handoffs; /* those after the window of a record that is not retained */
    uint64_t order_checks;
    uint64_t evictions;
} sim_statistics;

extern sim_statistics statistics;

typedef struct schedule_options {
    const struct deployment *deployment; /* If null, the scenario or the seed selects one. */
    const scenario *scenario;            /* If null, the seed selects one or none. */
    bool is_tracing;
} schedule_options;

/* Returns the failure message, or nullptr on success. */
const char *schedule_run(uint64_t seed, const schedule_options *options);

#endif
