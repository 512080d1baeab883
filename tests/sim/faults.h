/* Fault injection. Most faults are injected just after a request is sent or executed, where races
 * are most likely; the others at random times. */
#ifndef SIM_FAULTS_H
#define SIM_FAULTS_H

#include "network.h"

typedef enum fault_type : uint8_t {
    FAULT_DELAY_REQUESTS,
    FAULT_DELAY_REPLIES,
    FAULT_DELAY_NOTIFICATIONS,
    FAULT_DROP_REPLIES,
    FAULT_BLACKHOLE_CONNECTION,
    FAULT_RESET_CONNECTION,
    FAULT_LATE_REQUESTS,
    FAULT_PARTITION_CLIENT,
    FAULT_PAUSE_CLIENT,
    FAULT_KILL_CLIENT,
    FAULT_CLOSE_CLIENT,
    FAULT_FREEZE_SERVER,
    FAULT_FLUSH_SCRIPTS,
    FAULT_LAG_REPLICA,
    FAULT_ATTACH_FIRST_REPLICA,
    FAULT_CHANGE_POLICY,
    FAULT_EVICT_KEYS,
    FAULT_FLUSH_DATA,
    FAULT_REPLACE_SERVER,
    FAULT_REPLACE_FROZEN_PRIMARY,
    FAULT_CRASH_SERVER,
    FAULT_FAIL_OVER,
    FAULT_MIGRATE_SLOT,
} fault_type;

void faults_init();

/* Reports traffic on `target`, which may trigger a fault on it. */
void faults_on_traffic(connection *target);

/* Whether the limits permit a loss of a server's state at this time. */
bool faults_may_lose_state();
void faults_on_state_loss();

#endif
