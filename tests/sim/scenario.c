#include "scenario.h"

#include "deployment.h"
#include "faults.h"

const scenario SCENARIOS[] = {
    {"cancellation", &SINGLE, FEATURE_CANCELLATION | FEATURE_SHARED, .faults = 0},
    {"contention", &SINGLE, FEATURE_SHORT_DELAYS | FEATURE_SHARED, .is_crowded = true},
    {"downgrade", &SINGLE, FEATURE_DOWNGRADE | FEATURE_SHARED | FEATURE_SHORT_DELAYS,
     .is_crowded = true},
    {"hold-limits", &SINGLE, FEATURE_MAX_HOLD | FEATURE_MIN_HOLD | FEATURE_VARIED_OPTIONS,
     .faults = 0},
    {"weights", &SINGLE, FEATURE_PERMITS | FEATURE_WEIGHTS | FEATURE_CANCELLATION, .faults = 0,
     .is_crowded = true},
    {"groups", &SENTINEL, FEATURE_MULTI_LOCK | FEATURE_SHARED | FEATURE_CANCELLATION,
     .faults = 1 << FAULT_LATE_REQUESTS | 1 << FAULT_DELAY_NOTIFICATIONS | 1 << FAULT_EVICT_KEYS,
     .is_crowded = true},
    {"hold-changes", nullptr,
     FEATURE_LABELS | FEATURE_MAX_HOLD | FEATURE_EXPLICIT_OWNER | FEATURE_SHARED,
     .faults = 1 << FAULT_LATE_REQUESTS | 1 << FAULT_FLUSH_DATA},
    {"retention", nullptr, FEATURE_RETENTION | FEATURE_SHORT_DELAYS, .faults = 0},
    {"retention-with-faults", nullptr, FEATURE_RETENTION | FEATURE_SHORT_DELAYS | FEATURE_BREAK,
     .faults = 1 << FAULT_DELAY_NOTIFICATIONS | 1 << FAULT_PARTITION_CLIENT |
               1 << FAULT_FLUSH_DATA | 1 << FAULT_FAIL_OVER | 1 << FAULT_MIGRATE_SLOT},
    {"retention-with-groups", nullptr,
     FEATURE_RETENTION | FEATURE_MULTI_LOCK | FEATURE_SHORT_DELAYS | FEATURE_CANCELLATION |
         FEATURE_SHARED | FEATURE_LABELS | FEATURE_EXPLICIT_OWNER | FEATURE_BREAK,
     .faults = 1 << FAULT_DELAY_NOTIFICATIONS | 1 << FAULT_LATE_REQUESTS | 1 << FAULT_EVICT_KEYS |
               1 << FAULT_FLUSH_DATA | 1 << FAULT_FAIL_OVER | 1 << FAULT_MIGRATE_SLOT,
     .is_crowded = true},
    {"late-requests", nullptr, FEATURE_FENCED_WRITES,
     .faults =
         1 << FAULT_LATE_REQUESTS | 1 << FAULT_FLUSH_SCRIPTS | 1 << FAULT_DELAY_NOTIFICATIONS},
    {"lost-acquires", &SINGLE, FEATURE_SHORT_DELAYS, .faults = 1 << FAULT_LATE_REQUESTS},
    {"late-requests-in-migration", &CLUSTER, FEATURE_CANCELLATION,
     .faults = 1 << FAULT_LATE_REQUESTS | 1 << FAULT_MIGRATE_SLOT},
    {"migration", &CLUSTER, FEATURE_SHORT_DELAYS, .faults = 1 << FAULT_MIGRATE_SLOT,
     .is_crowded = true},
    {"break-in-migration", &CLUSTER, FEATURE_BREAK | FEATURE_SHARED | FEATURE_LABELS,
     .faults = 1 << FAULT_MIGRATE_SLOT},
    {"eviction-in-migration", &CLUSTER,
     FEATURE_BREAK | FEATURE_SHARED | FEATURE_MIN_HOLD | FEATURE_ONCE | FEATURE_TICKETS,
     .faults = 1 << FAULT_MIGRATE_SLOT, .evicts_steadily = true},
    {"release-after-migration", &CLUSTER, FEATURE_SHORT_DELAYS, .faults = 1 << FAULT_MIGRATE_SLOT},
    {"data-loss-in-migration", &CLUSTER, 0,
     .faults = 1 << FAULT_MIGRATE_SLOT | 1 << FAULT_FLUSH_DATA | 1 << FAULT_CRASH_SERVER |
               1 << FAULT_FAIL_OVER},
    {"failover", nullptr, 0, .faults = 1 << FAULT_FAIL_OVER | 1 << FAULT_LAG_REPLICA},
    {"failover-with-short-leases", &CLUSTER, FEATURE_SHARED,
     .faults = 1 << FAULT_FAIL_OVER | 1 << FAULT_BLACKHOLE_CONNECTION, .has_short_leases = true},
    {"failover-without-info", nullptr, 0, .faults = 1 << FAULT_FAIL_OVER, .denies_info = true},
    {"tickets-in-failover", nullptr, FEATURE_TICKETS | FEATURE_SHORT_DELAYS,
     .faults = 1 << FAULT_FAIL_OVER | 1 << FAULT_LAG_REPLICA | 1 << FAULT_CRASH_SERVER},
    {"fenced-eviction", nullptr, FEATURE_FENCED_WRITES,
     .faults = 1 << FAULT_EVICT_KEYS | 1 << FAULT_DELAY_REQUESTS | 1 << FAULT_LATE_REQUESTS,
     .evicts_steadily = true},
    {"frozen-primary", nullptr, 0, .faults = 1 << FAULT_REPLACE_FROZEN_PRIMARY},
    {"eviction", nullptr, FEATURE_TICKETS | FEATURE_ONCE | FEATURE_BREAK | FEATURE_FENCED_WRITES,
     .faults = 1 << FAULT_EVICT_KEYS | 1 << FAULT_LATE_REQUESTS, .evicts_steadily = true},
    {"contended-eviction", &SINGLE, FEATURE_SHORT_DELAYS, .evicts_steadily = true,
     .is_crowded = true},
    {"contended-policy-change", &SINGLE, FEATURE_SHORT_DELAYS, .faults = 1 << FAULT_CHANGE_POLICY,
     .evicts_steadily = true, .is_crowded = true},
    {"ticket-eviction", &SINGLE, FEATURE_TICKETS, .evicts_steadily = true, .denies_info = true,
     .has_long_leases = true},
    {"suspension", nullptr, FEATURE_SHARED | FEATURE_MULTI_LOCK,
     .faults = 1 << FAULT_PAUSE_CLIENT | 1 << FAULT_FLUSH_DATA | 1 << FAULT_REPLACE_SERVER |
               1 << FAULT_FAIL_OVER,
     .has_long_leases = true},
    {"policy-change", nullptr, 0, .faults = 1 << FAULT_EVICT_KEYS | 1 << FAULT_CHANGE_POLICY},
    {"mixed-restart-waits", nullptr, 0,
     .faults = 1 << FAULT_FLUSH_DATA | 1 << FAULT_FAIL_OVER | 1 << FAULT_PARTITION_CLIENT,
     .has_mixed_restart_waits = true},
};

const size_t SCENARIO_COUNT = COUNT_OF(SCENARIOS);
