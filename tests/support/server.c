#include "support/server.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr int CLUSTER_BUS_OFFSET = 10000;

static const char *get_file_path(const test_server *server, const char *file)
{
    return format_string("%s/%s", server->directory, file);
}

bool is_redis_6_0()
{
    static int result = -1;
    if (result < 0)
        result = getenv("REDIS_SERVER") &&
                 strstr(server_query_string(server_start(), "INFO server"), "redis_version:6.0.");
    return result;
}

/* Skips the test if `text` has an ACL rule for channels, which Redis 6.0 lacks. */
static void skip_without_channel_rules(const char *text)
{
    if ((strstr(text, " &") || strstr(text, " resetchannels") || strstr(text, " allchannels")) &&
        is_redis_6_0())
        skip();
}

static void append_configuration(test_server *server, const char *lines, va_list arguments)
{
    char *text = nullptr;
    require(vasprintf(&text, lines, arguments) >= 0);
    skip_without_channel_rules(defer_cleanup(free, text));
    FILE *file = fopen(get_file_path(server, "redis.conf"), "ae");
    require(file && fputs(text, file) >= 0);
    require(fputc('\n', file) != EOF && fclose(file) == 0);
}

void server_configure(test_server *server, const char *lines, ...)
{
    va_list arguments;
    va_start(arguments, lines);
    append_configuration(server, lines, arguments);
    va_end(arguments);
}

static void close_connection(void *object)
{
    test_server *server = object;
    redisFree(server->connection);
    server->connection = nullptr;
}

test_server *server_create(server_role role)
{
    test_server *server = defer_cleanup(close_connection, allocate_for_test(sizeof *server));
    server->role = role;
    server->directory = create_temp_directory();
    server->socket_path = get_file_path(server, "redis.sock");
    do
        server->port = reserve_port();
    while (role == SERVER_CLUSTER_NODE &&
           !reserve_specific_port(server->port + CLUSTER_BUS_OFFSET));

    server_configure(server, "bind 127.0.0.1\nport %d\nunixsocket %s\ndir %s", server->port,
                     server->socket_path, server->directory);
    if (role != SERVER_SENTINEL)
        server_configure(server, "save \"\"\nrepl-diskless-sync-delay 0");
    if (role == SERVER_CLUSTER_NODE)
        server_configure(server, "cluster-enabled yes");
    return server;
}

/* hiredis writes without MSG_NOSIGNAL. SIGPIPE is ignored only during this call, so that one raised
 * by the library under test still terminates the program. */
static redisReply *send_command(redisContext *connection, const char *command, va_list arguments)
{
    struct sigaction previous_action;
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, &previous_action);
    va_list copy;
    va_copy(copy, arguments);
    redisReply *reply = redisvCommand(connection, command, copy);
    va_end(copy);
    sigaction(SIGPIPE, &previous_action, nullptr);
    return reply;
}

/* Connects over the Unix socket, which is unaffected by faults on the TCP port. */
static bool reopen_connection(test_server *server)
{
    close_connection(server);
    server->connection = redisConnectUnix(server->socket_path);
    require(server->connection);
    if (server->connection->err)
        return false;
    redisSetTimeout(server->connection, (struct timeval){.tv_sec = TEST_TIMEOUT_MS / 1000});
    redisReply *reply = server->password
                            ? redisCommand(server->connection, "AUTH %s", server->password)
                            : redisCommand(server->connection, "PING");
    bool has_replied = reply != nullptr;
    freeReplyObject(reply);
    return has_replied;
}

static bool is_server_ready(test_server *server)
{
    if (process_is_running(server->process))
        return reopen_connection(server);
    const char *print_log_argv[] = {"cat", get_file_path(server, "log"), nullptr};
    process_wait(process_start(print_log_argv, nullptr, nullptr));
    fail_with("server exited during startup with code %d", process_wait(server->process));
}

void server_launch(test_server *server)
{
    const char *binary = getenv("REDIS_SERVER");
    /* setarch restores address randomization, which a run under TSan disables. */
    const char *argv[] = {"setarch",
                          "linux64",
                          binary ? binary : "redis-server",
                          get_file_path(server, "redis.conf"),
                          server->role == SERVER_SENTINEL ? "--sentinel" : nullptr,
                          nullptr};
    server->process = process_start(argv, nullptr, get_file_path(server, "log"));
    wait_until(is_server_ready(server));
}

test_server *server_start()
{
    test_server *server = server_create(SERVER_STANDALONE);
    server_launch(server);
    return server;
}

test_server *server_start_with_config(const char *configuration, ...)
{
    test_server *server = server_create(SERVER_STANDALONE);
    va_list arguments;
    va_start(arguments, configuration);
    append_configuration(server, configuration, arguments);
    va_end(arguments);
    server_launch(server);
    return server;
}

void server_stop(test_server *server)
{
    process_signal(server->process, SIGTERM);
    process_wait(server->process);
}

void server_kill(test_server *server)
{
    process_kill(server->process);
}

void server_restart(test_server *server)
{
    server_kill(server);
    server_launch(server);
}

const char *append_url_query(const char *base, const char *query)
{
    if (strstr(query, "restart_wait="))
        return format_string("%s?%s", base, query);
    return format_string("%s?restart_wait=0%s%s", base, *query ? "&" : "", query);
}

const char *format_loopback_url(int port, const char *query)
{
    return append_url_query(format_string("redis://127.0.0.1:%d", port), query);
}

const char *server_get_url(const test_server *server, const char *query)
{
    return format_loopback_url(server->port, query);
}

static redisReply *query_with_retry(test_server *server, const char *command, va_list arguments)
{
    redisReply *reply = nullptr;
    if (server->connection && !server->connection->err)
        reply = send_command(server->connection, command, arguments);
    /* Failovers and CLIENT KILL drop this connection too. */
    if (!reply && reopen_connection(server))
        reply = send_command(server->connection, command, arguments);
    if (!reply)
        fail_with("%s: %s", command, server->connection->errstr);
    return defer_cleanup(freeReplyObject, reply);
}

static const redisReply *require_no_error(const redisReply *reply, const char *command)
{
    if (reply->type == REDIS_REPLY_ERROR)
        fail_with("%s: %s", command, reply->str);
    return reply;
}

redisReply *server_query(test_server *server, const char *command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    redisReply *reply = query_with_retry(server, command, arguments);
    va_end(arguments);
    return reply;
}

void server_execute(test_server *server, const char *command, ...)
{
    skip_without_channel_rules(command);
    va_list arguments;
    va_start(arguments, command);
    require_no_error(query_with_retry(server, command, arguments), command);
    va_end(arguments);
}

long long server_query_integer(test_server *server, const char *command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    const redisReply *reply =
        require_no_error(query_with_retry(server, command, arguments), command);
    va_end(arguments);
    require(reply->type == REDIS_REPLY_INTEGER);
    return reply->integer;
}

const char *server_query_string(test_server *server, const char *command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    const redisReply *reply =
        require_no_error(query_with_retry(server, command, arguments), command);
    va_end(arguments);
    return reply->str;
}
