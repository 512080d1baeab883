/* Each test acts as the server, on loopback. All waits use the poller, so a missed event hangs the
 * test. */
#include "runtime/linux/socket.h"

#include "unit.h"

#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

static nxl_poller *poller;
static nxl_resolver resolver = {.request_timeout = NXL_SECOND};
static nxl_socket *client;
static nxl_address address;
static nxl_error error;
static int listen_fd;
static char reply[64];

static int set_up_sockets([[maybe_unused]] void **state)
{
    struct sockaddr_in local_address = {.sin_family = AF_INET,
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    listen_fd = socket(AF_INET, SOCK_STREAM, 0);
    if (listen_fd < 0)
        return -1;
    assert_int_equal(bind(listen_fd, (struct sockaddr *)&local_address, sizeof local_address), 0);
    assert_int_equal(getsockname(listen_fd, (struct sockaddr *)&local_address,
                                 &(socklen_t){sizeof local_address}),
                     0);
    address.port = ntohs(local_address.sin_port);
    client = nullptr;
    return (int)nxl_poller_open(&poller, &error);
}

static int tear_down_sockets([[maybe_unused]] void **state)
{
    nxl_socket_close(client);
    nxl_resolver_destroy(&resolver);
    nxl_poller_close(poller);
    return close(listen_fd);
}

static nxl_status open_client(const char *host, unsigned attempt)
{
    (void)snprintf(address.host, sizeof address.host, "%s", host);
    return nxl_socket_open(poller, &resolver, &address, nullptr, attempt, &address, &client,
                           &error);
}

static size_t count_ready_sockets(bool block)
{
    void *owners[NXL_POLLER_BATCH];
    return nxl_poller_poll_sockets(poller, block ? NXL_NEVER : 0, owners);
}

static nxl_status poll_and_read()
{
    assert_int_not_equal(count_ready_sockets(true), 0);
    size_t length;
    nxl_status status = nxl_socket_read(client, reply, sizeof reply - 1, &length, &error);
    reply[length] = '\0';
    return status;
}

/* Returns the server's descriptor for the connection. */
static int finish_connecting()
{
    while (nxl_socket_get_pending_phase(client))
        assert_int_equal(poll_and_read(), NXL_OK);
    return accept(listen_fd, nullptr, nullptr);
}

static void host_name_connects_from_any_start_index([[maybe_unused]] void **state)
{
    listen(listen_fd, 1);
    for (unsigned attempt = 0; attempt < 3; attempt++) {
        assert_int_equal(open_client("localhost", attempt), NXL_OK);
        assert_int_equal(nxl_socket_send(client, "early", 6, &error), NXL_OK);
        int server = finish_connecting();
        assert_int_equal(recv(server, reply, 6, MSG_WAITALL), 6);
        assert_string_equal(reply, "early");
        assert_int_equal(count_ready_sockets(false), 0);
        nxl_socket_close(client);
        client = nullptr;
        close(server);
    }
}

static void close_cancels_pending_lookup([[maybe_unused]] void **state)
{
    for (int i = 0; i < 20; i++) {
        assert_int_equal(open_client("localhost", 0), NXL_OK);
        nxl_socket_close(client);
        client = nullptr;
        assert_int_equal(count_ready_sockets(false), 0);
    }
}

static void closed_port_is_unavailable([[maybe_unused]] void **state)
{
    nxl_status status = open_client("127.0.0.1", 0);
    while (status == NXL_OK)
        status = poll_and_read();
    assert_int_equal(status, NXL_UNAVAILABLE);
    assert_contains(error.text, "refused");
}

static void slow_reader_receives_all_bytes_in_order([[maybe_unused]] void **state)
{
    constexpr size_t WORDS_PER_CHUNK = 1024;
    constexpr size_t CHUNK_COUNT = 2048;
    listen(listen_fd, 1);
    assert_int_equal(open_client("127.0.0.1", 0), NXL_OK);
    int server = finish_connecting();
    constexpr size_t CHUNK_SIZE = WORDS_PER_CHUNK * sizeof(uint64_t);
    uint64_t chunk[WORDS_PER_CHUNK];
    for (uint64_t i = 0; i < CHUNK_COUNT; i++) {
        for (size_t word = 0; word < WORDS_PER_CHUNK; word++)
            chunk[word] = i;
        assert_int_equal(nxl_socket_send(client, (char *)chunk, CHUNK_SIZE, &error), NXL_OK);
    }
    for (uint64_t i = 0; i < CHUNK_COUNT; i++) {
        for (size_t received_length = 0; received_length < CHUNK_SIZE;) {
            ssize_t count = recv(server, (char *)chunk + received_length,
                                 CHUNK_SIZE - received_length, MSG_DONTWAIT);
            if (count > 0)
                received_length += (size_t)count;
            else if (count_ready_sockets(false))
                assert_int_equal(poll_and_read(), NXL_OK);
        }
        assert_true(chunk[0] == i && chunk[WORDS_PER_CHUNK - 1] == i);
    }
    assert_int_equal(count_ready_sockets(false), 0);
    close(server);
}

static void final_reply_is_delivered_after_epipe([[maybe_unused]] void **state)
{
    listen(listen_fd, 1);
    assert_int_equal(open_client("127.0.0.1", 0), NXL_OK);
    int server = finish_connecting();
    assert_int_equal(write(server, "full", 4), 4);
    close(server);
    for (int i = 0; i < 10; i++)
        assert_int_equal(nxl_socket_send(client, "x", 1, &error), NXL_OK);
    assert_int_equal(poll_and_read(), NXL_OK);
    assert_string_equal(reply, "full");
    assert_int_equal(poll_and_read(), NXL_UNAVAILABLE);
    assert_string_equal(error.text, "the server closed the connection");
}

#define SOCKET_TEST(name) cmocka_unit_test_setup_teardown(name, set_up_sockets, tear_down_sockets)

int main()
{
    const struct CMUnitTest tests[] = {
        SOCKET_TEST(host_name_connects_from_any_start_index),
        SOCKET_TEST(close_cancels_pending_lookup),
        SOCKET_TEST(closed_port_is_unavailable),
        SOCKET_TEST(slow_reader_receives_all_bytes_in_order),
        SOCKET_TEST(final_reply_is_delivered_after_epipe),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
