/* Interrupting and closing a client, and its effects on the host process: signals, fork and
 * descriptors. */
#include "async_call.h"
#include "worker_group.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr int DESCRIPTOR_SCAN_LIMIT = 256;

static nxl_client *_Atomic client_to_interrupt;

static void interrupt_client([[maybe_unused]] int signal_number)
{
    nxl_client_interrupt(client_to_interrupt);
}

static void test_interrupt_from_signal_handler_cancels_waits_and_keeps_holds()
{
    test_server *server = server_start();
    server_execute(server, "SET lock:job theirs");
    nxl_client *client = client_open_default(server);
    client_to_interrupt = client;
    nxl_lock *held = acquire_lock(client, "held", OPTIONS(.lease_ms = 1000));
    test_waiter *waiters[] = {waiter_start(client, "job", NXL_FOREVER, nullptr),
                              waiter_start(client, "job", NXL_FOREVER, nullptr),
                              waiter_start(client, "job", NXL_FOREVER, OPTIONS(.shared = true))};
    wait_until(server_count_waiters(server, "job") == 2);

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt_client}, nullptr);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 50000}, nullptr);
    assert_status(try_acquire_and_release_within(client, "job", TEST_TIMEOUT_MS, nullptr),
                  NXL_CANCELLED);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        assert_status(waiter_await_status(waiters[i]), NXL_CANCELLED);
    assert_status(try_acquire_and_release_within(client, "free", NXL_FOREVER, nullptr),
                  NXL_CANCELLED);

    assert_remains_true(1100, nxl_is_held(held));
    assert_int_equal(server_count_waiters(server, "job"), 0);
    assert_ok(nxl_release(held));
}

static void ignore_signal([[maybe_unused]] int signal_number)
{
}

static void test_other_signals_do_not_cancel_wait()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    test_waiter *waiter = waiter_start(client, "job", NXL_FOREVER, nullptr);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore_signal}, nullptr);

    assert_remains_true(200, pthread_kill(waiter->thread, SIGUSR1) == 0 && !waiter->done);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_close_releases_holds_and_cancels_waits()
{
    test_server *server = server_start();
    nxl_lock *other_lock = acquire_lock(client_open_default(server), "theirs", nullptr);
    nxl_client *client = client_open_default(server);
    nxl_lock *held[] = {acquire_lock(client, "job", nullptr),
                        acquire_lock(client, "read", OPTIONS(.shared = true)),
                        acquire_lock(client, "pool", OPTIONS(.permits = 2))};
    test_waiter *waiters[] = {waiter_start(client, "theirs", NXL_FOREVER, nullptr),
                              waiter_start(client, "job", NXL_FOREVER, nullptr)};
    wait_until(server_count_waiters(server, "theirs") == 1 &&
               server_count_waiters(server, "job") == 1);

    run_cleanup(client);
    assert_int_equal(server_count_leftover_keys(server), 1);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        assert_status(waiter_await_status(waiters[i]), NXL_CANCELLED);
    for (size_t i = 0; i < COUNT_OF(held); i++) {
        assert_false(nxl_is_held(held[i]));
        assert_int_equal(nxl_lock_loss(held[i]), NXL_LOSS_CLOSED);
        assert_status(nxl_release(held[i]), NXL_LOST);
    }
    assert_ok(nxl_release(other_lock));
}

static void test_close_times_out_on_unresponsive_server()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, "timeout=500ms"));
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 60000));
    process_suspend(server->process);

    int64_t start_ms = now_ms();
    run_cleanup(client);
    assert_in_range(now_ms() - start_ms, 0, TEST_TIMEOUT_MS);
    assert_status(nxl_release(lock), NXL_LOST);
}

/* The release and the close time out in quick succession, so the background thread wakes twice just
 * as it signals the closing thread to return. */
static bool close_while_partitioned(fault_proxy *proxy, const char *name)
{
    nxl_client *client = nullptr;
    nxl_lock *lock = nullptr;
    bool held = nxl_client_open(proxy_get_url(proxy, "timeout=50ms"), &client) == NXL_OK &&
                nxl_acquire(client, name, 0, nullptr, &lock) == NXL_OK;
    proxy_drop_traffic(proxy, PROXY_REQUESTS);
    nxl_release_nowait(lock);
    nxl_client_close(client);
    proxy_clear_faults(proxy);
    return held;
}

/* A lost wakeup hangs this test. Under load an attempt may time out before it acquires the lock,
 * and is then repeated. */
static void test_close_returns_when_release_and_close_both_time_out()
{
    fault_proxy *proxy = proxy_start(server_start()->port);
    int name_index = 0;
    for (int iteration = 0; iteration < 40; iteration++)
        wait_until(close_while_partitioned(proxy, format_string("job-%d", name_index++)));
}

static void test_release_nowait_needs_no_reply_and_preserves_order()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, "timeout=60"));
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 600000));

    proxy_stall_traffic(proxy, PROXY_REPLIES);
    assert_ok(nxl_release_nowait(lock));
    assert_no_leftover_keys(server);
    proxy_clear_faults(proxy);

    for (int i = 0; i < 200; i++) {
        assert_ok(nxl_acquire(client, "job", 0, nullptr, &lock));
        assert_ok(nxl_release_nowait(lock));
    }
    run_cleanup(client);
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static bool are_inherited_handles_disabled(nxl_client *client, nxl_lock *lock)
{
    nxl_lock *other_lock;
    bool are_disabled = !nxl_is_held(lock) && nxl_remaining_ms(lock) == 0 &&
                        nxl_lock_loss(lock) == NXL_LOSS_CLOSED &&
                        nxl_acquire(client, "other", 0, nullptr, &other_lock) == NXL_INVALID &&
                        nxl_release(lock) == NXL_LOST;
    nxl_client_interrupt(client);
    nxl_client_close(client);
    return are_disabled;
}

static void fork_while_holding_lock(void *argument)
{
    const worker_group *group = argument;
    nxl_client *client = client_open(group->url);
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 1500));
    /* The sanitizers' allocators are not fork-safe while another thread is allocating. */
    sleep_ms(100);
    pid_t child = fork();
    if (child == 0) {
        require(are_inherited_handles_disabled(client, lock));
#ifndef __SANITIZE_THREAD__ /* TSan does not support threads started after a fork */
        nxl_client *child_client = client_open(group->url);
        assert_status(try_acquire_and_release(child_client, "job", nullptr), NXL_BUSY);
        assert_ok(try_acquire_and_release(child_client, "other", nullptr));
#endif
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_remains_true(1600, nxl_is_held(lock));
    assert_ok(try_acquire_and_release_within(client, "other", TEST_TIMEOUT_MS, nullptr));
    assert_ok(nxl_release(lock));
    assert_int_equal(get_counters(client).reconnects, 0);
}

static void test_forked_child_does_not_affect_parent()
{
    worker_join(worker_start(fork_while_holding_lock,
                             worker_group_create(server_get_url(server_start(), ""))));
}

static void fork_in_callback(nxl_status status, void *child)
{
    assert_ok(status);
    *(pid_t *)child = fork();
}

static void fork_in_first_of_two_callbacks(void *argument)
{
    const worker_group *group = argument;
    async_call *second = allocate_for_test(sizeof *second);
    nxl_client *client = client_open(group->url);
    nxl_lock *locks[] = {acquire_lock(client, "first", nullptr),
                         acquire_lock(client, "second", nullptr)};
    pid_t child = -1;
    assert_ok(nxl_release_async(locks[0], fork_in_callback, &child));
    assert_ok(nxl_release_async(locks[1], record_completion, second));
    assert_ok(try_acquire_and_release(client, "third", nullptr)); /* Replies arrive in order. */
    sleep_ms(100);                                                /* for the sanitizers, as above */

    int count = nxl_client_dispatch(client);
    if (child == 0)
        _exit(count);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), 1);
    assert_int_equal(second->callback_count, 1);
}

static void test_child_forked_in_callback_skips_parent_callbacks()
{
    worker_group *group = worker_group_create(server_get_url(server_start(), ""));
    worker_join(worker_start(fork_in_first_of_two_callbacks, group));
}

static int count_descriptors(int excluded_flags)
{
    int count = 0;
    for (int descriptor = 0; descriptor < DESCRIPTOR_SCAN_LIMIT; descriptor++) {
        int flags = fcntl(descriptor, F_GETFD);
        count += flags >= 0 && !(flags & excluded_flags);
    }
    return count;
}

static void test_descriptors_are_close_on_exec_and_not_leaked()
{
    test_server *server = server_start();
    server_execute(server, "SET lock:job theirs");
    int total_count = count_descriptors(0);
    int inheritable_count = count_descriptors(FD_CLOEXEC);

    nxl_client *client = client_open_default(server);
    test_waiter *waiter = waiter_start(client, "job", NXL_FOREVER, nullptr);
    wait_until(server_count_channels(server) > 0);
    assert_true(nxl_client_fd(client) >= 0);
    assert_int_equal(count_descriptors(FD_CLOEXEC), inheritable_count);
    run_cleanup(client);
    assert_status(waiter_await_status(waiter), NXL_CANCELLED);
    wait_until(count_descriptors(0) == total_count);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_interrupt_from_signal_handler_cancels_waits_and_keeps_holds),
        TEST(test_other_signals_do_not_cancel_wait),
        TEST(test_close_releases_holds_and_cancels_waits),
        TEST(test_close_times_out_on_unresponsive_server),
        TEST(test_close_returns_when_release_and_close_both_time_out),
        TEST(test_release_nowait_needs_no_reply_and_preserves_order),
        TEST(test_forked_child_does_not_affect_parent),
        TEST(test_child_forked_in_callback_skips_parent_callbacks),
        TEST(test_descriptors_are_close_on_exec_and_not_leaked),
    };
    return run_all_tests(tests);
}
