#include "support/fault_proxy.h"

#include "support/harness.h"
#include "support/server.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

enum { REQUESTS, REPLIES, DIRECTION_COUNT };
constexpr int MAX_CONNECTIONS = 256;
constexpr int READ_SIZE = 65536;
constexpr int STALL_MS = 3600000;

/* The bytes of one read. A length of 0 marks the end of the stream. */
typedef struct chunk {
    struct chunk *prev, *next;
    int64_t arrived_us;
    size_t length, sent;
    char bytes[];
} chunk;

typedef struct stream {
    int source_fd; /* the destination is the other direction's source_fd */
    bool at_eof, is_discarding;
    chunk *chunks;
} stream;

typedef struct proxy_connection {
    bool is_open, is_subscriber, drops_reply;
    stream streams[DIRECTION_COUNT];
} proxy_connection;

typedef struct fault {
    int64_t delay_ms;
    bool should_drop;
} fault;

struct fault_proxy {
    int port, listen_fd, wakeup_eventfd;
    pthread_t thread;
    pthread_mutex_t mutex; /* protects the fields below */
    int server_port;
    bool stopping, refusing, drop_next_reply;
    fault faults[2][DIRECTION_COUNT]; /* indexed by is_subscriber, then direction */
    proxy_counters counters;
    proxy_connection connections[MAX_CONNECTIONS];
};

static struct sockaddr_in make_loopback_address(int port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static void enable_socket_option(int descriptor, int level, int option)
{
    require(setsockopt(descriptor, level, option, &(int){1}, sizeof(int)) == 0);
}

static void discard_first_chunk(fault_proxy *proxy, stream *stream)
{
    chunk *first = stream->chunks;
    DL_DELETE(stream->chunks, first);
    free(first);
    proxy->counters.delayed_chunk_count--;
}

static void close_connection(fault_proxy *proxy, proxy_connection *connection)
{
    for (int direction = 0; connection->is_open && direction < DIRECTION_COUNT; direction++) {
        stream *stream = &connection->streams[direction];
        /* close() alone sends no FIN while poll() or a forked child holds a reference to the
         * socket. */
        shutdown(stream->source_fd, SHUT_RDWR);
        close(stream->source_fd);
        while (stream->chunks)
            discard_first_chunk(proxy, stream);
    }
    *connection = (proxy_connection){};
}

static void close_all_connections(fault_proxy *proxy)
{
    for (int i = 0; i < MAX_CONNECTIONS; i++)
        close_connection(proxy, &proxy->connections[i]);
}

static void accept_connection(fault_proxy *proxy)
{
    int client_fd = accept4(proxy->listen_fd, nullptr, nullptr, SOCK_CLOEXEC);
    if (client_fd < 0)
        return;
    int server_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(server_fd >= 0);
    enable_socket_option(client_fd, IPPROTO_TCP, TCP_NODELAY);
    enable_socket_option(server_fd, IPPROTO_TCP, TCP_NODELAY);
    proxy->counters.accepted_count++;

    proxy_connection *connection = proxy->connections;
    while (connection->is_open)
        require(++connection < proxy->connections + MAX_CONNECTIONS);
    *connection = (proxy_connection){
        .is_open = true, .streams = {{.source_fd = client_fd}, {.source_fd = server_fd}}};
    struct sockaddr_in address = make_loopback_address(proxy->server_port);
    if (proxy->refusing || connect(server_fd, (struct sockaddr *)&address, sizeof address) != 0)
        close_connection(proxy, connection);
}

static void inspect_request(fault_proxy *proxy, proxy_connection *connection, const char *bytes,
                            size_t length)
{
    if (memmem(bytes, length, "SUBSCRIBE\r\n", strlen("SUBSCRIBE\r\n")))
        connection->is_subscriber = true;
    if (proxy->drop_next_reply && memmem(bytes, length, "\nEVAL", strlen("\nEVAL"))) {
        proxy->drop_next_reply = false;
        connection->drops_reply = true;
    }
}

static void receive_chunk(fault_proxy *proxy, proxy_connection *connection, int direction)
{
    stream *stream = &connection->streams[direction];
    char bytes[READ_SIZE];
    /* NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): MSG_DONTWAIT never blocks. */
    ssize_t received = recv(stream->source_fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (received < 0 && errno == EAGAIN)
        return;
    size_t length = received > 0 ? (size_t)received : 0;
    stream->at_eof = length == 0;

    if (direction == REQUESTS) {
        inspect_request(proxy, connection, bytes, length);
    } else if (connection->drops_reply && !connection->streams[REQUESTS].chunks) {
        proxy->counters.dropped_reply_count++;
        close_connection(proxy, connection);
        return;
    }
    stream->is_discarding |= proxy->faults[connection->is_subscriber][direction].should_drop;
    if (stream->is_discarding)
        return;

    chunk *new_chunk = malloc(sizeof *new_chunk + length);
    require(new_chunk);
    *new_chunk = (chunk){.arrived_us = now_us(), .length = length};
    memcpy(new_chunk->bytes, bytes, length);
    DL_APPEND(stream->chunks, new_chunk);
    proxy->counters.delayed_chunk_count++;
}

static void forward_due_chunks(fault_proxy *proxy, proxy_connection *connection, int direction)
{
    stream *stream = &connection->streams[direction];
    int64_t due_us = now_us() - proxy->faults[connection->is_subscriber][direction].delay_ms * 1000;
    while (stream->chunks && stream->chunks->arrived_us <= due_us) {
        chunk *first = stream->chunks;
        ssize_t sent = send(connection->streams[!direction].source_fd, first->bytes + first->sent,
                            first->length - first->sent, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno == EAGAIN)
            return;
        if (sent <= 0) {
            close_connection(proxy, connection);
            return;
        }
        first->sent += (size_t)sent;
        if (first->sent == first->length)
            discard_first_chunk(proxy, stream);
    }
}

/* Releases the mutex and blocks until a descriptor is readable or a buffered chunk may be due. */
static void wait_for_traffic(fault_proxy *proxy)
{
    struct pollfd poll_fds[2 + MAX_CONNECTIONS * DIRECTION_COUNT] = {
        {.fd = proxy->wakeup_eventfd, .events = POLLIN},
        {.fd = proxy->listen_fd, .events = POLLIN}};
    nfds_t count = 2;
    for (proxy_connection *connection = proxy->connections;
         connection < proxy->connections + MAX_CONNECTIONS; connection++)
        for (int direction = 0; connection->is_open && direction < DIRECTION_COUNT; direction++)
            if (!connection->streams[direction].at_eof)
                poll_fds[count++] =
                    (struct pollfd){connection->streams[direction].source_fd, POLLIN, 0};
    int timeout_ms = proxy->counters.delayed_chunk_count > 0 ? 1 : -1;

    pthread_mutex_unlock(&proxy->mutex);
    poll(poll_fds, count, timeout_ms);
    eventfd_read(proxy->wakeup_eventfd, &(eventfd_t){0});
    pthread_mutex_lock(&proxy->mutex);
}

static void *run_proxy(void *argument)
{
    fault_proxy *proxy = argument;
    pthread_mutex_lock(&proxy->mutex);
    for (; !proxy->stopping; wait_for_traffic(proxy)) {
        accept_connection(proxy);
        for (proxy_connection *connection = proxy->connections;
             connection < proxy->connections + MAX_CONNECTIONS; connection++) {
            for (int direction = 0; connection->is_open && direction < DIRECTION_COUNT;
                 direction++) {
                if (!connection->streams[direction].at_eof)
                    receive_chunk(proxy, connection, direction);
                forward_due_chunks(proxy, connection, direction);
            }
        }
    }
    close_all_connections(proxy);
    pthread_mutex_unlock(&proxy->mutex);
    return nullptr;
}

static void lock_proxy(fault_proxy *proxy)
{
    pthread_mutex_lock(&proxy->mutex);
}

static void unlock_and_wake_proxy(fault_proxy *proxy)
{
    pthread_mutex_unlock(&proxy->mutex);
    eventfd_write(proxy->wakeup_eventfd, 1);
}

static void stop_proxy(void *object)
{
    fault_proxy *proxy = object;
    lock_proxy(proxy);
    proxy->stopping = true;
    unlock_and_wake_proxy(proxy);
    pthread_join(proxy->thread, nullptr);
    close(proxy->listen_fd);
    close(proxy->wakeup_eventfd);
}

fault_proxy *proxy_start(int server_port)
{
    fault_proxy *proxy = allocate_for_test(sizeof *proxy);
    proxy->server_port = server_port;
    proxy->port = reserve_port();
    proxy->wakeup_eventfd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    proxy->listen_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    require(proxy->listen_fd >= 0);
    enable_socket_option(proxy->listen_fd, SOL_SOCKET, SO_REUSEADDR);
    struct sockaddr_in address = make_loopback_address(proxy->port);
    require(bind(proxy->listen_fd, (struct sockaddr *)&address, sizeof address) == 0);
    require(listen(proxy->listen_fd, SOMAXCONN) == 0);
    pthread_mutex_init(&proxy->mutex, nullptr);
    require(pthread_create(&proxy->thread, nullptr, run_proxy, proxy) == 0);
    return defer_cleanup(stop_proxy, proxy);
}

int proxy_get_port(const fault_proxy *proxy)
{
    return proxy->port;
}

const char *proxy_get_url(const fault_proxy *proxy, const char *query)
{
    return format_loopback_url(proxy->port, query);
}

static void set_fault(fault_proxy *proxy, int traffic, fault new_fault)
{
    lock_proxy(proxy);
    for (int is_subscriber = !!(traffic & PROXY_SUBSCRIBERS_ONLY); is_subscriber < 2;
         is_subscriber++) {
        if (traffic & PROXY_REQUESTS)
            proxy->faults[is_subscriber][REQUESTS] = new_fault;
        if (traffic & PROXY_REPLIES)
            proxy->faults[is_subscriber][REPLIES] = new_fault;
    }
    unlock_and_wake_proxy(proxy);
}

void proxy_delay_traffic(fault_proxy *proxy, int traffic, int64_t delay_ms)
{
    set_fault(proxy, traffic, (fault){.delay_ms = delay_ms});
}

void proxy_stall_traffic(fault_proxy *proxy, int traffic)
{
    proxy_delay_traffic(proxy, traffic, STALL_MS);
}

void proxy_drop_traffic(fault_proxy *proxy, int traffic)
{
    set_fault(proxy, traffic, (fault){.should_drop = true});
}

void proxy_refuse_connections(fault_proxy *proxy)
{
    lock_proxy(proxy);
    proxy->refusing = true;
    close_all_connections(proxy);
    unlock_and_wake_proxy(proxy);
}

void proxy_clear_faults(fault_proxy *proxy)
{
    lock_proxy(proxy);
    proxy->refusing = false;
    memset(proxy->faults, 0, sizeof proxy->faults);
    unlock_and_wake_proxy(proxy);
}

void proxy_close_connections(fault_proxy *proxy)
{
    lock_proxy(proxy);
    close_all_connections(proxy);
    unlock_and_wake_proxy(proxy);
}

void proxy_blackhole_connections(fault_proxy *proxy)
{
    lock_proxy(proxy);
    for (proxy_connection *connection = proxy->connections;
         connection < proxy->connections + MAX_CONNECTIONS; connection++)
        connection->streams[REQUESTS].is_discarding = connection->streams[REPLIES].is_discarding =
            connection->is_open;
    unlock_and_wake_proxy(proxy);
}

void proxy_drop_next_reply(fault_proxy *proxy)
{
    lock_proxy(proxy);
    proxy->drop_next_reply = true;
    unlock_and_wake_proxy(proxy);
}

void proxy_set_server_port(fault_proxy *proxy, int server_port)
{
    lock_proxy(proxy);
    proxy->server_port = server_port;
    unlock_and_wake_proxy(proxy);
}

proxy_counters proxy_get_counters(fault_proxy *proxy)
{
    pthread_mutex_lock(&proxy->mutex);
    proxy_counters counters = proxy->counters;
    pthread_mutex_unlock(&proxy->mutex);
    return counters;
}
