#include "mock_server.h"

#include "support/server.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

constexpr int MAX_SENT_BYTES = 1 << 30;

typedef struct mock_server {
    mock_reply reply;
    int listen_fd;
    pthread_t thread;
    char filler_buffer[1 << 16];
} mock_server;

static bool send_text(int connection, const char *text)
{
    return send(connection, text, strlen(text), MSG_NOSIGNAL) >= 0;
}

/* Treats each read() as one request: the client sends the next request only after a reply. */
static void serve_connection(const mock_server *server, int connection)
{
    char request[1 << 16];
    for (ssize_t length; (length = read(connection, request, sizeof request)) > 0;) {
        if (!server->reply.replaces_handshake && memmem(request, (size_t)length, "HELLO", 5)) {
            send_text(connection, "*2\r\n+version\r\n+7.0.0\r\n");
            continue;
        }
        send_text(connection, server->reply.prefix);
        for (size_t sent_bytes = 0; *server->filler_buffer && sent_bytes < MAX_SENT_BYTES &&
                                    send_text(connection, server->filler_buffer);)
            sent_bytes += sizeof server->filler_buffer;
    }
}

static void *accept_connections(void *argument)
{
    const mock_server *server = argument;
    for (int connection; (connection = accept(server->listen_fd, nullptr, nullptr)) >= 0;
         close(connection))
        serve_connection(server, connection);
    return nullptr;
}

static void stop_mock_server(void *argument)
{
    mock_server *server = argument;
    shutdown(server->listen_fd, SHUT_RDWR);
    pthread_join(server->thread, nullptr);
    close(server->listen_fd);
}

const char *start_mock_server(mock_reply reply)
{
    mock_server *server = allocate_for_test(sizeof *server);
    server->reply = reply;
    for (char *end = server->filler_buffer;
         reply.filler &&
         end + strlen(reply.filler) < server->filler_buffer + sizeof server->filler_buffer;)
        end = stpcpy(end, reply.filler);

    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    server->listen_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(server->listen_fd >= 0);
    require(bind(server->listen_fd, (struct sockaddr *)&address, size) == 0);
    require(getsockname(server->listen_fd, (struct sockaddr *)&address, &size) == 0);
    require(listen(server->listen_fd, SOMAXCONN) == 0);
    require(pthread_create(&server->thread, nullptr, accept_connections, server) == 0);
    defer_cleanup(stop_mock_server, server);
    return format_loopback_url(ntohs(address.sin_port), "timeout=1h");
}
