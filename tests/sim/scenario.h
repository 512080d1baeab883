/* A scenario concentrates schedules on one kind of race, which unconstrained schedules rarely
 * reach. Unlike a fixed seed, it keeps reaching the race when the code changes. */
#ifndef SIM_SCENARIO_H
#define SIM_SCENARIO_H

#include "simulation.h"

typedef struct scenario {
    const char *name;
    const struct deployment *deployment; /* null for any */
    unsigned workload_features;          /* Each is enabled, and others only rarely. */
    unsigned faults;                     /* bit set of fault_type: the only ones enabled */
    bool evicts_steadily;
    bool denies_info;
    bool has_mixed_restart_waits;
    bool has_long_leases;  /* A record lasts much longer than restart_wait. */
    bool has_short_leases; /* A lease outlasts a request timeout, but not a replaced primary. */
    bool is_crowded; /* the most clients and workers, and server clocks that tick in milliseconds */
} scenario;

extern const scenario SCENARIOS[];
extern const size_t SCENARIO_COUNT;

#endif
