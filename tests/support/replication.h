/* Replicas and Sentinels on loopback, and shared functions for restart and failover tests. */
#ifndef TEST_REPLICATION_H
#define TEST_REPLICATION_H

#include "support/fault_proxy.h"
#include "support/locks.h"
#include "support/server.h"

bool is_primary(test_server *server);

/* Starts a replica and waits until it is in sync with `primary`. It connects to `port`, which is
 * the primary's or a proxy's. */
test_server *replica_start(test_server *primary, int port);
void replica_wait_for_sync(test_server *replica, test_server *primary);

constexpr int SENTINEL_COUNT = 3;

typedef struct test_sentinels {
    test_server *primary, *replica; /* initial roles; not updated by a failover */
    test_server *sentinels[SENTINEL_COUNT];
} test_sentinels;

/* Starts Sentinels that know each other and monitor `primary` as "locks", appending `configuration`
 * to each one's file. `replica` must already be attached to `primary`. */
test_sentinels *sentinels_start(test_server *primary, test_server *replica,
                                const char *configuration);

/* Like sentinels_start(), with a new primary and replica. */
test_sentinels *sentinels_start_with_new_servers(const char *configuration);

/* Like server_get_url(), for a URL that lists the first `count` Sentinels. */
const char *sentinels_get_url(const test_sentinels *group, int count, const char *query);

/* Runs SENTINEL FAILOVER while the primary is up, and waits until the replica is promoted. */
void sentinels_force_failover(test_sentinels *group);

/* Waits until `waiter` has the lock, then asserts that `previous_lock` is lost and has a lower
 * fence. Releases both. */
void assert_granted_after_loss(test_waiter *waiter, nxl_lock *previous_lock);

/* Opens a client and counts in **delay_count its log lines that report a restart delay. */
nxl_client *client_open_counting_restart_delays(const char *url, atomic_int **delay_count);

#endif
