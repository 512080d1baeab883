/* Eviction under maxmemory. All servers of a schedule have the same policy. */
#ifndef SIM_EVICTION_H
#define SIM_EVICTION_H

#include "model/server.h"

/* Selects the initial policy, and whether the servers evict steadily. */
void eviction_init();

/* Called after each script. */
void evict_steadily(server *host);

/* Both return false if the current state does not permit the fault. */
bool evict_in_burst(server *host);
bool change_eviction_policy();

/* Returns true if a server may have reported `policy` since `start`. */
bool was_policy_in_effect(eviction_policy policy, nxl_time start);

#endif
