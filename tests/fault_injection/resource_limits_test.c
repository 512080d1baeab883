/* Exhaustion of file descriptors and threads. */
#include "sweep.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

constexpr int DESCRIPTOR_LIMIT = 64;

/* A hostname makes the client start a DNS resolver thread, which needs its own descriptors. */
static const char *build_hostname_url(const test_server *server)
{
    return format_string("redis://localhost:%d?restart_wait=0", server->port);
}

static void ignore_loss([[maybe_unused]] nxl_lock *lock, [[maybe_unused]] void *user_data)
{
}

static void start_all_library_threads(sweep_fixture *fixture)
{
    nxl_client *client = nullptr;
    nxl_lock *lock = nullptr;
    nxl_status status = nxl_client_open(fixture->url, &client);
    if (status == NXL_OK)
        status = nxl_acquire(client, "job", 0, OPTIONS(.on_lost = ignore_loss), &lock);
    if (!expect_ok(status)) {
        assert_fails(status, NXL_NO_RESOURCES, "cannot start a thread");
        require(!has_lock_record(fixture, "job"));
    }
    expect_ok(nxl_release(lock));
    nxl_client_close(client);
}

static void test_thread_creation_failures()
{
    test_server *server = server_start();
    run_fault_sweep((sweep_fixture){.url = build_hostname_url(server), .servers = {server}},
                    RESOURCE_THREADS, start_all_library_threads);
}

static int count_open_descriptors()
{
    int count = 0;
    for (int descriptor = 0; descriptor < DESCRIPTOR_LIMIT; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

typedef struct descriptor_reservation {
    struct rlimit original_limit;
    int descriptors[DESCRIPTOR_LIMIT];
    int count;
} descriptor_reservation;

static void release_one_descriptor(descriptor_reservation *reservation)
{
    require(reservation->count > 0);
    close(reservation->descriptors[--reservation->count]);
}

static void release_all_descriptors(void *argument)
{
    descriptor_reservation *reservation = argument;
    while (reservation->count)
        release_one_descriptor(reservation);
    setrlimit(RLIMIT_NOFILE, &reservation->original_limit);
}

/* Lowers RLIMIT_NOFILE to DESCRIPTOR_LIMIT and opens descriptors until none is left. */
static descriptor_reservation *exhaust_descriptors()
{
    descriptor_reservation *reservation = allocate_for_test(sizeof *reservation);
    require(getrlimit(RLIMIT_NOFILE, &reservation->original_limit) == 0);
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTOR_LIMIT,
                                                      reservation->original_limit.rlim_max}) == 0);
    for (int descriptor; (descriptor = dup(STDERR_FILENO)) >= 0;)
        reservation->descriptors[reservation->count++] = descriptor;
    return defer_cleanup(release_all_descriptors, reservation);
}

static void open_with_increasing_free_descriptors(const char *url)
{
    descriptor_reservation *reservation = exhaust_descriptors();
    for (int expected_count = DESCRIPTOR_LIMIT;; expected_count--) {
        nxl_status status = try_open_client(url);
        wait_until(count_open_descriptors() == expected_count);
        if (status == NXL_OK)
            break;
        assert_fails(status, NXL_NO_RESOURCES, "Too many open files");
        release_one_descriptor(reservation);
    }
    run_cleanup(reservation);
}

static void test_open_reports_descriptor_exhaustion()
{
    test_server *server = server_start();
    open_with_increasing_free_descriptors(server_get_url(server, ""));
    open_with_increasing_free_descriptors(build_hostname_url(server));
    open_with_increasing_free_descriptors(
        format_string("unix://%s?restart_wait=0", server->socket_path));
}

static void test_waiter_without_subscriber_connection_is_granted()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", nullptr);
    server_execute(server, "PING");
    exhaust_descriptors();
    test_waiter *waiter = waiter_start(client, "job", TEST_TIMEOUT_MS, nullptr);
    wait_until(server_count_waiters(server, "job") == 1);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_failed_reconnect_reports_loss_and_client_recovers()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_options *options = OPTIONS(.lease_ms = 1000);
    loss_record *loss = record_losses(options);
    nxl_lock *lock = acquire_lock(client, "job", options);
    server_execute(server, "PING");
    descriptor_reservation *reservation = exhaust_descriptors();
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, reservation->original_limit.rlim_max}) ==
            0);
    server_execute(server, "CLIENT KILL TYPE normal");
    wait_until(loss->call_count == 1);
    assert_status(nxl_release(lock), NXL_LOST);
    assert_fails(try_acquire_and_release(client, "other", nullptr), NXL_NO_RESOURCES,
                 "Too many open files");
    run_cleanup(reservation);
    assert_ok(try_acquire_and_release_within(client, "job", TEST_TIMEOUT_MS, nullptr));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_thread_creation_failures),
        TEST(test_open_reports_descriptor_exhaustion),
        TEST(test_waiter_without_subscriber_connection_is_granted),
        TEST(test_failed_reconnect_reports_loss_and_client_recovers),
    };
    return run_all_tests(tests);
}
