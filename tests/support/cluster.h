/* A Redis Cluster of three shards on loopback. */
#ifndef TEST_CLUSTER_H
#define TEST_CLUSTER_H

#include "support/server.h"

constexpr int SHARD_COUNT = 3;

typedef struct test_cluster {
    test_server *primaries[SHARD_COUNT]; /* the initial primaries; not updated by a failover */
    test_server *replica;                /* of the first primary */
} test_cluster;

/* Starts three primaries and one replica, appending `configuration` to each redis.conf, and waits
 * until every node reports cluster_state:ok. */
test_cluster *cluster_start(const char *configuration);

/* Waits until `node` reports cluster_state:ok. */
void cluster_wait_until_up(test_server *node);

int cluster_get_slot(test_cluster *cluster, const char *name);

/* Returns a new lock name whose key, under the default prefix, is initially served by `shard`. */
const char *cluster_generate_name_on_shard(test_cluster *cluster, int shard);

/* A migration of the slot of one lock, run step by step. */
typedef struct test_migration {
    test_cluster *cluster;
    test_server *from, *to;
    int slot;
} test_migration;

test_migration migration_begin(test_cluster *cluster, const char *name, int source_shard,
                               int target_shard);
void migration_move_lock(const test_migration *migration, const char *name);
void migration_move_keys(const test_migration *migration);
void migration_finish(const test_migration *migration); /* also moves the remaining keys */

/* Runs CLUSTER FAILOVER on `replica` and waits until it and `primary` have swapped roles. */
void cluster_fail_over(test_cluster *cluster, test_server *replica, test_server *primary);

#endif
