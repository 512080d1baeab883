/* A Redis server process on loopback, from $REDIS_SERVER or else redis-server. Persistence is off
 * unless configured. Use it only from the test's main thread. */
#ifndef TEST_SERVER_H
#define TEST_SERVER_H

#include "support/harness.h"
#include "support/process.h"

#include <hiredis/hiredis.h>

typedef enum server_role { SERVER_STANDALONE, SERVER_SENTINEL, SERVER_CLUSTER_NODE } server_role;

typedef struct test_server {
    server_role role;
    int port; /* stays reserved while the server is down */
    const char *directory;
    const char *socket_path;
    const char *password;  /* if set, the direct commands below send AUTH */
    test_process *process; /* replaced by each server_launch() */
    redisContext *connection;
} test_server;

/* Start a server with the default configuration, or with `configuration` appended to redis.conf. */
test_server *server_start();
test_server *server_start_with_config(const char *configuration, ...) PRINTF_LIKE(1);

/* The same in steps: server_create(), server_configure(), then server_launch(). */
test_server *server_create(server_role role);
void server_configure(test_server *server, const char *lines, ...) PRINTF_LIKE(2);

/* Starts or restarts the server process, and waits until it replies. */
void server_launch(test_server *server);

void server_stop(test_server *server);    /* SIGTERM: a clean shutdown */
void server_kill(test_server *server);    /* SIGKILL */
void server_restart(test_server *server); /* server_kill(), then server_launch() */

/* "redis://127.0.0.1:PORT?QUERY", with restart_wait=0 unless `query` sets it. */
const char *server_get_url(const test_server *server, const char *query);
const char *format_loopback_url(int port, const char *query);

/* Appends `query` to `base`, with the same default for restart_wait. */
const char *append_url_query(const char *base, const char *query);

/* ---- Direct commands, in hiredis's format (%s and %b are one argument each) ---- */

/* Returns the reply, which may be an error reply. */
redisReply *server_query(test_server *server, const char *command, ...);

/* These fail the test on an error reply. server_query_string() returns nullptr for a nil reply. */
void server_execute(test_server *server, const char *command, ...);
long long server_query_integer(test_server *server, const char *command, ...);
const char *server_query_string(test_server *server, const char *command, ...);

/* Returns the number after `label` (e.g. "connected_clients:") in an INFO section, or 0 if
 * absent. */
long long server_get_info_field(test_server *server, const char *section, const char *label);

bool is_redis_6_0();

/* Skips the test on Redis 6. */
void skip_before_redis_7();

/* Return the call count of `command` (in lower case), and that of EVAL plus EVALSHA. */
long long server_count_calls(test_server *server, const char *command);
long long server_count_script_calls(test_server *server);

/* ---- State stored by nxlock under the default prefix ---- */

/* Returns the number of entries in the wait queue of `name`. */
long long server_count_waiters(test_server *server, const char *name);

/* Returns the number of those entries whose client has subscribed, and therefore does not poll. */
long long server_count_subscribed_waiters(test_server *server, const char *name);

/* Returns the number of pub/sub channels that have a subscriber. */
size_t server_count_channels(test_server *server);

/* Returns the number of keys other than those that outlive every lock: fence counters, epoch
 * records and stale-request watermarks. */
size_t server_count_leftover_keys(test_server *server);

/* Waits until server_count_leftover_keys() is 0; on timeout, fails the test and names one key. */
void assert_no_leftover_keys(test_server *server);

#endif
