/* Runs the programs in examples/ and checks their output. */
#include "support/support.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

constexpr int MAX_OUTPUT_SIZE = 4096;
constexpr int LEADER_LEASE_MS = 2000;

typedef struct example_process {
    test_process *process;
    const char *output_path;
} example_process;

static example_process start_example(const test_server *server, const char *program,
                                     const char *first_argument, const char *second_argument)
{
    const char *argv[] = {format_string("%s/%s", EXAMPLES_DIRECTORY, program), first_argument,
                          second_argument, nullptr};
    const char *environment[] = {format_string("NXLOCK_URL=%s", server_get_url(server, "")),
                                 nullptr};
    const char *output_path = create_temp_file("");
    return (example_process){process_start(argv, environment, output_path), output_path};
}

static const char *read_output(example_process example)
{
    char *text = allocate_for_test(MAX_OUTPUT_SIZE);
    FILE *file = fopen(example.output_path, "re");
    require(file && fread(text, 1, MAX_OUTPUT_SIZE - 1, file) < MAX_OUTPUT_SIZE - 1);
    fclose(file);
    return text;
}

static const char *wait_for_output(example_process example, int expected_exit_code)
{
    if (process_wait(example.process) != expected_exit_code)
        fail_with("example exited with code %d, expected %d: %s", process_wait(example.process),
                  expected_exit_code, read_output(example));
    return read_output(example);
}

static void test_basic_acquires_or_reports_holder()
{
    test_server *server = server_start();
    assert_contains(wait_for_output(start_example(server, "basic", "job", nullptr), 0),
                    "working with fence");
    assert_int_equal(server_count_leftover_keys(server), 0);

    nxl_lock *lock = acquire_lock(client_open_default(server), "job", OPTIONS(.label = "backup"));
    assert_contains(wait_for_output(start_example(server, "basic", "job", nullptr), 1), "backup");
    assert_ok(nxl_release(lock));
}

static void test_event_loop_is_not_blocked_by_busy_lock()
{
    test_server *server = server_start();
    nxl_lock *lock = acquire_lock(client_open_default(server), "slow", nullptr);
    example_process loop = start_example(server, "event_loop", "slow", "quick");
    wait_until(server_count_waiters(server, "slow") == 1);
    wait_until(server_count_calls(server, "del") == 1);
    assert_ok(nxl_release(lock));

    const char *output = wait_for_output(loop, 0);
    assert_contains(strstr(output, "quick has fence"), "slow has fence");
    assert_no_leftover_keys(server);
}

static void test_cpp_lock_releases_on_exception()
{
    test_server *server = server_start();
    const char *output = wait_for_output(start_example(server, "sale", "job", nullptr), 0);
    assert_contains(strstr(output, "the sale failed"), "acquired again");
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static bool has_become_leader(example_process candidate)
{
    return strstr(read_output(candidate), "leading") != nullptr;
}

static void test_leader_fails_over_on_sigterm_and_crash()
{
    test_server *server = server_start();
    example_process candidates[4];
    for (int i = 0; i < 4; i++) {
        candidates[i] = start_example(server, "leader", "group", format_string("host-%d:80", i));
        wait_until(has_become_leader(candidates[0]) && server_count_waiters(server, "group") == i);
    }
    assert_false(has_become_leader(candidates[1]));

    process_signal(candidates[0].process, SIGTERM);
    assert_contains(wait_for_output(candidates[0], 0), "asked to stop");
    assert_int_equal(server_count_waiters(server, "group"), 2);
    wait_until(has_become_leader(candidates[1]));
    assert_false(has_become_leader(candidates[2]));
    wait_until(strstr(read_output(candidates[3]), "the leader is at host-1:80"));

    process_kill(candidates[1].process);
    assert_true(server_query_integer(server, "PTTL lock:group") <= LEADER_LEASE_MS);
    wait_until(has_become_leader(candidates[2]));

    process_signal(candidates[3].process, SIGTERM);
    assert_not_contains(wait_for_output(candidates[3], 0), "leading");
}

static void test_flash_sale_oversells_only_without_lock()
{
    test_server *server = server_start();
    const char *output =
        wait_for_output(start_example(server, "flash_sale", server->socket_path, nullptr), 0);
    const char *output_with_lock = strstr(output, "With nxlock");
    assert_contains(output, "OVERSOLD");
    assert_not_contains(output_with_lock, "SOLD");
    assert_contains(strstr(output, "was killed;"), "sold 200 of 200");
}

/* Returns the body of the response to a GET request for /metrics. */
static const char *fetch_metrics(int port)
{
    constexpr size_t MAX_RESPONSE_SIZE = 65536;
    static const char REQUEST[] = "GET /metrics HTTP/1.0\r\n\r\n";
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    require(write(fd, REQUEST, sizeof REQUEST - 1) == sizeof REQUEST - 1);
    char *response = allocate_for_test(MAX_RESPONSE_SIZE);
    require(recv(fd, response, MAX_RESPONSE_SIZE - 1, MSG_WAITALL) > 0);
    close(fd);
    assert_contains(response, "200 OK");
    return strstr(response, "\r\n\r\n") + 4;
}

static void test_metrics_pass_promtool()
{
    example_process example = start_example(server_start(), "metrics", "job", "0");
    wait_until(strstr(read_output(example), "/metrics"));
    int port = (int)strtol(strrchr(read_output(example), ':') + 1, nullptr, 10);
    wait_until(!strstr(fetch_metrics(port), "nxlock_hold_seconds_count 0\n"));
    const char *metrics = fetch_metrics(port);
    assert_contains(metrics, "nxlock_events_total{type=\"acquire\",status=\"ok\"} ");
    assert_contains(metrics, "nxlock_wait_seconds_bucket{le=\"+Inf\"} ");

    const char *argv[] = {"sh", "-c", "promtool check metrics <\"$0\"", create_temp_file(metrics),
                          nullptr};
    const char *output_path = create_temp_file("");
    wait_for_output((example_process){process_start(argv, nullptr, output_path), output_path}, 0);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_basic_acquires_or_reports_holder),
        TEST(test_event_loop_is_not_blocked_by_busy_lock),
        TEST(test_cpp_lock_releases_on_exception),
        TEST(test_leader_fails_over_on_sigterm_and_crash),
        TEST(test_flash_sale_oversells_only_without_lock),
        TEST(test_metrics_pass_promtool),
    };
    return run_all_tests(tests);
}
