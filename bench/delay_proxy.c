/* delay_proxy ROUND_TRIP_US PORT...
 *
 * A TCP proxy that adds ROUND_TRIP_US to each round trip to each loopback PORT. It prints its own
 * listening ports, replies to each line on stdin with the number of Redis requests received, and
 * exits at the end of stdin.
 *
 * Only the client-to-server direction is delayed. To a client that equals half the delay in each
 * direction, and it halves the timer wake-ups on the cores that the proxy shares with clients. */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <utlist.h>

#include "support.h"

constexpr int READ_SIZE = 65536;
constexpr int MAX_EVENTS = 128;
constexpr int MAX_DESCRIPTORS = 8192;

enum role : uint8_t { CONTROL, LISTENER, CLIENT, SERVER };

/* Parser state within a request: `*count CRLF ($length CRLF bytes CRLF)...`. */
struct resp_scanner {
    char line_type;
    size_t length;
    size_t skip_size;
};

struct endpoint {
    enum role role;
    int fd;
    uint16_t server_port;  /* LISTENER only */
    struct endpoint *peer; /* CLIENT and SERVER only */
    struct resp_scanner resp_scanner;
};

/* Delayed client-to-server data. A chunk of size 0 marks the end of the stream. */
struct chunk {
    struct chunk *prev, *next;
    struct endpoint *client;
    int64_t due_ns;
    size_t size;
    char bytes[];
};

struct proxy {
    int epoll_fd;
    int64_t delay_ns;
    struct chunk *chunks; /* sorted by due_ns, because delay_ns is constant */
    unsigned long request_count;
    struct endpoint endpoints[MAX_DESCRIPTORS];
};

static int check_result(int result, const char *operation)
{
    if (result < 0)
        err(1, "%s", operation);
    return result;
}

static unsigned long count_requests(struct resp_scanner *resp_scanner, const char *bytes,
                                    size_t size)
{
    unsigned long request_count = 0;
    for (size_t i = 0; i < size; i++) {
        if (resp_scanner->skip_size) {
            size_t step = resp_scanner->skip_size < size - i ? resp_scanner->skip_size : size - i;
            resp_scanner->skip_size -= step;
            i += step - 1;
        } else if (!resp_scanner->line_type) {
            resp_scanner->line_type = bytes[i];
            request_count += bytes[i] == '*';
        } else if (bytes[i] == '\n') {
            size_t skip_size = resp_scanner->line_type == '$' ? resp_scanner->length + 2 : 0;
            *resp_scanner = (struct resp_scanner){.skip_size = skip_size};
        } else if (bytes[i] != '\r') {
            resp_scanner->length = resp_scanner->length * 10 + (size_t)(bytes[i] - '0');
        }
    }
    return request_count;
}

static struct endpoint *register_endpoint(struct proxy *proxy, enum role role, int fd)
{
    if (fd >= MAX_DESCRIPTORS)
        errx(1, "descriptor %d is not below the limit of %d", fd, MAX_DESCRIPTORS);
    struct endpoint *endpoint = &proxy->endpoints[fd];
    *endpoint = (struct endpoint){.role = role, .fd = fd};
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = endpoint};
    check_result(epoll_ctl(proxy->epoll_fd, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
    return endpoint;
}

static struct sockaddr_in make_loopback_address(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

/* Sets TCP_NODELAY, which accepted sockets inherit. */
static int open_socket()
{
    int fd = check_result(socket(AF_INET, SOCK_STREAM, 0), "socket");
    check_result(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "TCP_NODELAY");
    return fd;
}

static uint16_t open_listener(struct proxy *proxy, uint16_t server_port)
{
    int fd = open_socket();
    struct sockaddr_in address = make_loopback_address(0);
    socklen_t size = sizeof address;
    check_result(bind(fd, (struct sockaddr *)&address, size), "bind");
    check_result(listen(fd, SOMAXCONN), "listen");
    check_result(getsockname(fd, (struct sockaddr *)&address, &size), "getsockname");
    register_endpoint(proxy, LISTENER, fd)->server_port = server_port;
    return ntohs(address.sin_port);
}

static void accept_client(struct proxy *proxy, const struct endpoint *listener)
{
    struct sockaddr_in address = make_loopback_address(listener->server_port);
    int upstream = open_socket();
    check_result(connect(upstream, (struct sockaddr *)&address, sizeof address), "connect");
    struct endpoint *client = register_endpoint(
        proxy, CLIENT, check_result(accept(listener->fd, nullptr, nullptr), "accept"));
    client->peer = register_endpoint(proxy, SERVER, upstream);
    client->peer->peer = client;
}

/* Blocks until all bytes are sent. A send error surfaces as EOF on that socket. */
static void forward_to_peer(const struct endpoint *source, const char *bytes, size_t size)
{
    (void)send(source->peer->fd, bytes, size, MSG_NOSIGNAL);
}

static void enqueue_chunk(struct proxy *proxy, struct endpoint *client, const char *bytes,
                          size_t size)
{
    struct chunk *chunk = allocate_or_exit(1, sizeof *chunk + size);
    *chunk =
        (struct chunk){.client = client, .due_ns = get_time_ns() + proxy->delay_ns, .size = size};
    memcpy(chunk->bytes, bytes, size);
    DL_APPEND(proxy->chunks, chunk);
    proxy->request_count += count_requests(&client->resp_scanner, bytes, size);
}

static void forward_due_chunks(struct proxy *proxy)
{
    struct chunk *chunk = nullptr;
    struct chunk *next = nullptr;
    DL_FOREACH_SAFE (proxy->chunks, chunk, next) {
        if (chunk->due_ns > get_time_ns())
            return;
        struct endpoint *client = chunk->client;
        if (chunk->size) {
            forward_to_peer(client, chunk->bytes, chunk->size);
        } else {
            close(client->peer->fd);
            close(client->fd);
        }
        DL_DELETE(proxy->chunks, chunk);
        free(chunk);
    }
}

/* Returns false at the end of stdin. */
static bool handle_input(struct proxy *proxy, struct endpoint *endpoint)
{
    char bytes[READ_SIZE];
    ssize_t result = read(endpoint->fd, bytes, sizeof bytes);
    size_t size = result > 0 ? (size_t)result : 0;
    if (endpoint->role == CONTROL)
        return size && dprintf(STDOUT_FILENO, "%lu\n", proxy->request_count) > 0;
    if (!size)
        epoll_ctl(proxy->epoll_fd, EPOLL_CTL_DEL, endpoint->fd, nullptr);
    if (endpoint->role == CLIENT)
        enqueue_chunk(proxy, endpoint, bytes, size);
    else if (size)
        forward_to_peer(endpoint, bytes, size);
    else
        shutdown(endpoint->peer->fd, SHUT_RDWR);
    return true;
}

static bool run_loop_once(struct proxy *proxy)
{
    struct epoll_event events[MAX_EVENTS];
    struct timespec timeout =
        make_timespec(proxy->chunks ? proxy->chunks->due_ns - get_time_ns() : NS_PER_S);
    int event_count = epoll_pwait2(proxy->epoll_fd, events, MAX_EVENTS, &timeout, nullptr);
    if (event_count < 0 && errno != EINTR)
        err(1, "epoll_pwait2");
    for (int i = 0; i < event_count; i++) {
        struct endpoint *endpoint = events[i].data.ptr;
        if (endpoint->role == LISTENER)
            accept_client(proxy, endpoint);
        else if (!handle_input(proxy, endpoint))
            return false;
    }
    forward_due_chunks(proxy);
    return true;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: delay_proxy ROUND_TRIP_US PORT...");
    struct proxy proxy = {.epoll_fd = check_result(epoll_create1(0), "epoll_create1"),
                          .delay_ns = parse_number(argv[1]) * NS_PER_US};
    check_result(prctl(PR_SET_TIMERSLACK, 1), "PR_SET_TIMERSLACK");
    register_endpoint(&proxy, CONTROL, STDIN_FILENO);
    for (int i = 2; i < argc; i++)
        dprintf(STDOUT_FILENO, "%d%c", open_listener(&proxy, (uint16_t)parse_number(argv[i])),
                i + 1 < argc ? ' ' : '\n');
    while (run_loop_once(&proxy))
        continue;
    return 0;
}
