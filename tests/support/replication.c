#include "support/replication.h"

#include <string.h>

bool is_primary(test_server *server)
{
    return strstr(server_query_string(server, "INFO replication"), "role:master");
}

void replica_wait_for_sync(test_server *replica, test_server *primary)
{
    wait_until(strstr(server_query_string(replica, "INFO replication"), "master_link_status:up"));
    /* The primary sends nothing until the replica's first acknowledgement. */
    long long offset = server_get_info_field(primary, "replication", "master_repl_offset:");
    wait_until(server_get_info_field(replica, "replication", "master_repl_offset:") >= offset &&
               strstr(server_query_string(primary, "INFO replication"), "state=online") &&
               server_query_integer(primary, "WAIT 1 100") >= 1);
}

test_server *replica_start(test_server *primary, int port)
{
    test_server *replica = server_start_with_config("replicaof 127.0.0.1 %d", port);
    replica_wait_for_sync(replica, primary);
    server_execute(primary, "SET replicated 1 PX 1");
    wait_until(server_query_integer(primary, "WAIT 1 100") >= 1);
    return replica;
}

static bool has_discovered_replica(test_server *sentinel)
{
    const redisReply *replicas = server_query(sentinel, "SENTINEL REPLICAS locks");
    const redisReply *fields = replicas->elements ? replicas->element[0] : replicas;
    for (size_t i = 0; i + 1 < fields->elements; i += 2)
        if (strcmp(fields->element[i]->str, "master-link-status") == 0)
            return strcmp(fields->element[i + 1]->str, "ok") == 0;
    return false;
}

test_sentinels *sentinels_start(test_server *primary, test_server *replica,
                                const char *configuration)
{
    test_sentinels *group = allocate_for_test(sizeof *group);
    group->primary = primary;
    group->replica = replica;
    for (int i = 0; i < SENTINEL_COUNT; i++)
        group->sentinels[i] = server_create(SERVER_SENTINEL);
    for (int i = 0; i < SENTINEL_COUNT; i++) {
        test_server *sentinel = group->sentinels[i];
        server_configure(sentinel,
                         "sentinel myid %040d\nsentinel monitor locks 127.0.0.1 %d 2\n"
                         "sentinel failover-timeout locks 3000\n%s",
                         i + 1, primary->port, configuration);
        for (int other = 0; other < SENTINEL_COUNT; other++)
            if (other != i)
                server_configure(sentinel, "sentinel known-sentinel locks 127.0.0.1 %d %040d",
                                 group->sentinels[other]->port, other + 1);
        server_launch(sentinel);
    }
    for (int i = 0; i < SENTINEL_COUNT; i++)
        wait_until(has_discovered_replica(group->sentinels[i]));
    return group;
}

test_sentinels *sentinels_start_with_new_servers(const char *configuration)
{
    test_server *primary = server_start();
    return sentinels_start(primary, replica_start(primary, primary->port), configuration);
}

const char *sentinels_get_url(const test_sentinels *group, int count, const char *query)
{
    const char *base = "redis-sentinel://";
    for (int i = 0; i < count; i++)
        base = format_string("%s%s127.0.0.1:%d", base, i ? "," : "", group->sentinels[i]->port);
    return format_string("%s#locks", append_url_query(base, query));
}

void sentinels_force_failover(test_sentinels *group)
{
    wait_until(server_query(group->sentinels[0], "SENTINEL FAILOVER locks")->type !=
               REDIS_REPLY_ERROR);
    wait_until(is_primary(group->replica));
}

void assert_granted_after_loss(test_waiter *waiter, nxl_lock *previous_lock)
{
    nxl_lock *next_lock = waiter_await_lock(waiter);
    require(!nxl_is_held(previous_lock));
    require(nxl_fence(next_lock) > nxl_fence(previous_lock));
    assert_status(nxl_release(previous_lock), NXL_LOST);
    assert_ok(nxl_release(next_lock));
}

static void count_restart_delay(nxl_log_level level, const char *line, void *user_data)
{
    if (level == NXL_LOG_NOTICE && strstr(line, "restart_wait"))
        ++*(atomic_int *)user_data;
}

nxl_client *client_open_counting_restart_delays(const char *url, atomic_int **delay_count)
{
    nxl_client_options options = NXL_CLIENT_OPTIONS_INIT;
    options.on_log = count_restart_delay;
    options.user_data = *delay_count = allocate_for_test(sizeof **delay_count);
    nxl_client *client = nullptr;
    assert_ok(nxl_client_open_with(url, &options, &client));
    return defer_client_close(client);
}
