#include "support/cluster.h"

#include "support/replication.h"

#include <stdio.h>
#include <string.h>

constexpr int SLOT_COUNT = 16384;
constexpr int NODE_COUNT = SHARD_COUNT + 1;

static int get_first_slot(int shard)
{
    return shard * SLOT_COUNT / SHARD_COUNT;
}

/* A complete nodes.conf avoids waiting for CLUSTER MEET and gossip. Valkey needs shard ids to
 * publish; servers that predate them ignore the field. */
static void write_nodes_conf(test_server *const *nodes, int own_index)
{
    FILE *file = fopen(format_string("%s/nodes.conf", nodes[own_index]->directory), "we");
    require(file);
    for (int i = 0; i < NODE_COUNT; i++) {
        const char *role = i < SHARD_COUNT
                               ? format_string("master - 0 0 %d connected %d-%d", i + 1,
                                               get_first_slot(i), get_first_slot(i + 1) - 1)
                               : format_string("slave %040d 0 0 1 connected", 1);
        require(fprintf(file, "%040d 127.0.0.1:%d@%d,,shard-id=%040d %s%s\n", i + 1, nodes[i]->port,
                        nodes[i]->port + 10000, i % SHARD_COUNT + 1,
                        i == own_index ? "myself," : "", role) > 0);
    }
    require(fprintf(file, "vars currentEpoch %d lastVoteEpoch 0\n", SHARD_COUNT) > 0);
    require(fclose(file) == 0);
}

void cluster_wait_until_up(test_server *node)
{
    wait_until(strstr(server_query_string(node, "CLUSTER INFO"), "cluster_state:ok"));
}

test_cluster *cluster_start(const char *configuration)
{
    test_server *nodes[NODE_COUNT];
    for (int i = 0; i < NODE_COUNT; i++) {
        nodes[i] = server_create(SERVER_CLUSTER_NODE);
        server_configure(nodes[i],
                         "cluster-require-full-coverage no\n"
                         "cluster-replica-validity-factor 0\n%s\n%s",
                         is_redis_6_0() ? "" : "cluster-allow-replica-migration no", configuration);
    }
    for (int i = 0; i < NODE_COUNT; i++) {
        write_nodes_conf(nodes, i);
        server_launch(nodes[i]);
    }
    for (int i = 0; i < NODE_COUNT; i++)
        cluster_wait_until_up(nodes[i]);
    test_cluster *cluster = allocate_for_test(sizeof *cluster);
    for (int i = 0; i < SHARD_COUNT; i++)
        cluster->primaries[i] = nodes[i];
    cluster->replica = nodes[SHARD_COUNT];
    replica_wait_for_sync(cluster->replica, cluster->primaries[0]);
    return cluster;
}

int cluster_get_slot(test_cluster *cluster, const char *name)
{
    return (int)server_query_integer(cluster->primaries[SHARD_COUNT - 1], "CLUSTER KEYSLOT lock:%s",
                                     name);
}

const char *cluster_generate_name_on_shard(test_cluster *cluster, int shard)
{
    static int next_number;
    for (;;) {
        const char *name = format_string("job-%d", next_number++);
        int slot = cluster_get_slot(cluster, name);
        if (slot >= get_first_slot(shard) && slot < get_first_slot(shard + 1))
            return name;
    }
}

static const char *get_node_id(test_server *node)
{
    return server_query_string(node, "CLUSTER MYID");
}

test_migration migration_begin(test_cluster *cluster, const char *name, int source_shard,
                               int target_shard)
{
    test_migration migration = {cluster, cluster->primaries[source_shard],
                                cluster->primaries[target_shard], cluster_get_slot(cluster, name)};
    server_execute(migration.to, "CLUSTER SETSLOT %d IMPORTING %s", migration.slot,
                   get_node_id(migration.from));
    server_execute(migration.from, "CLUSTER SETSLOT %d MIGRATING %s", migration.slot,
                   get_node_id(migration.to));
    return migration;
}

static void move_key(const test_migration *migration, const char *key, size_t length)
{
    server_execute(migration->from, "MIGRATE 127.0.0.1 %d %b 0 %d", migration->to->port, key,
                   length, TEST_TIMEOUT_MS);
}

void migration_move_lock(const test_migration *migration, const char *name)
{
    const char *key = format_string("lock:%s", name);
    move_key(migration, key, strlen(key));
}

static bool is_slot_owner_propagated(const test_migration *migration)
{
    for (int i = 0; i < SHARD_COUNT; i++) {
        test_server *node = migration->cluster->primaries[i];
        const redisReply *ranges = server_query(node, "CLUSTER SLOTS");
        for (size_t r = 0; r < ranges->elements; r++) {
            redisReply **range = ranges->element[r]->element;
            if (range[0]->integer <= migration->slot && migration->slot <= range[1]->integer &&
                range[2]->element[1]->integer != migration->to->port)
                return false;
        }
    }
    return true;
}

void migration_move_keys(const test_migration *migration)
{
    for (;;) {
        const redisReply *keys =
            server_query(migration->from, "CLUSTER GETKEYSINSLOT %d 1", migration->slot);
        if (!keys->elements)
            break;
        move_key(migration, keys->element[0]->str, keys->element[0]->len);
    }
}

void migration_finish(const test_migration *migration)
{
    migration_move_keys(migration);
    const char *target = get_node_id(migration->to);
    server_execute(migration->to, "CLUSTER SETSLOT %d NODE %s", migration->slot, target);
    server_execute(migration->from, "CLUSTER SETSLOT %d NODE %s", migration->slot, target);
    wait_until(is_slot_owner_propagated(migration));
}

static bool has_discovered_replica(test_server *node, test_server *primary)
{
    return server_query(node, "CLUSTER REPLICAS %s", get_node_id(primary))->elements == 1;
}

void cluster_fail_over(test_cluster *cluster, test_server *replica, test_server *primary)
{
    replica_wait_for_sync(replica, primary);
    /* A node silently ignores a failover request from a node that it does not list as this
     * primary's replica, and the request is not retried. After an earlier failover, role changes
     * propagate only with cluster pings. */
    wait_until(has_discovered_replica(primary, primary));
    for (int shard = 1; shard < SHARD_COUNT; shard++)
        wait_until(has_discovered_replica(cluster->primaries[shard], primary));
    server_execute(replica, "CLUSTER FAILOVER");
    wait_until(is_primary(replica) && !is_primary(primary));
    /* Redis 6.2 would otherwise block the writes paused by the failover for 10 s. */
    server_execute(primary, "CLIENT UNPAUSE");
}
