/* A calling thread can be paused at any point by a signal handler, a garbage collector or the
 * scheduler. These tests stall one immediately before a selected system call in the library, or in
 * a callback. */
#include "async_call.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

typedef struct test_thread {
    nxl_client *client;
    void (*function)(nxl_client *client);
    const char *stall_point; /* null if the thread never stalls */
    atomic_bool is_stalled, may_resume, done;
    pthread_t thread;
} test_thread;

static thread_local test_thread *current_thread;

static void stall_if_selected(const char *point)
{
    if (!current_thread || !current_thread->stall_point ||
        strcmp(current_thread->stall_point, point) != 0)
        return;
    current_thread->is_stalled = true;
    while (!current_thread->may_resume)
        sleep_ms(1);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */

NXL_API int epoll_wait(int epoll_fd, struct epoll_event *events, int max_events, int timeout_ms)
{
    stall_if_selected("epoll_wait");
    if (timeout_ms)
        stall_if_selected("blocking epoll_wait");
    return epoll_pwait(epoll_fd, events, max_events, timeout_ms, nullptr);
}

NXL_API int eventfd_write(int fd, eventfd_t value)
{
    stall_if_selected("eventfd_write");
    require(write(fd, &value, sizeof value) == sizeof value);
    return 0;
}

NXL_API long syscall(long number, ...)
{
    stall_if_selected("syscall");
    long (*real_syscall)(long, ...) = nullptr;
    *(void **)&real_syscall = dlsym(RTLD_NEXT, "syscall");
    long syscall_arguments[6];
    va_list arguments;
    va_start(arguments, number);
    for (size_t i = 0; i < COUNT_OF(syscall_arguments); i++)
        syscall_arguments[i] = va_arg(arguments, long);
    va_end(arguments);
    return real_syscall(number, syscall_arguments[0], syscall_arguments[1], syscall_arguments[2],
                        syscall_arguments[3], syscall_arguments[4], syscall_arguments[5]);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void *run_test_thread(void *argument)
{
    current_thread = argument;
    current_thread->function(current_thread->client);
    current_thread->done = true;
    return nullptr;
}

static void resume_and_join_thread(void *object)
{
    test_thread *thread = object;
    thread->may_resume = true;
    wait_until(thread->done);
    pthread_join(thread->thread, nullptr);
    free(thread);
}

/* Runs function(client) on a new thread, and returns once it has stalled at `stall_point`, if that
 * is not null. run_cleanup() resumes and joins the thread. */
static test_thread *start_test_thread(void (*function)(nxl_client *), nxl_client *client,
                                      const char *stall_point)
{
    test_thread *thread = calloc(1, sizeof *thread);
    require(thread);
    *thread = (test_thread){.client = client, .function = function, .stall_point = stall_point};
    require(pthread_create(&thread->thread, nullptr, run_test_thread, thread) == 0);
    defer_cleanup(resume_and_join_thread, thread);
    wait_until(!stall_point || thread->is_stalled);
    return thread;
}

static nxl_client *open_unmanaged_client(const test_server *server)
{
    nxl_client *client = nullptr;
    assert_ok(nxl_client_open(server_get_url(server, "timeout=1"), &client));
    return client;
}

static void try_busy_lock(nxl_client *client)
{
    assert_status(try_acquire_and_release(client, "theirs", nullptr), NXL_BUSY);
}

static void wait_for_busy_lock(nxl_client *client)
{
    assert_status(try_acquire_and_release_within(client, "theirs", 500, nullptr), NXL_BUSY);
}

static void wait_until_cancelled(nxl_client *client)
{
    assert_status(try_acquire_and_release_within(client, "theirs", NXL_FOREVER, nullptr),
                  NXL_CANCELLED);
}

static test_server *start_server_with_held_lock()
{
    test_server *server = server_start();
    char id[NXL_ID_SIZE];
    nxl_client *client = client_open_default(server);
    assert_ok(nxl_ticket_acquire(client, "theirs", 0, 600000, nullptr, id));
    run_cleanup(client);
    return server;
}

static void test_stalled_io_thread_does_not_block_renewal()
{
    nxl_client *client = client_open_default(start_server_with_held_lock());
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 1000));
    test_thread *driver = start_test_thread(try_busy_lock, client, "epoll_wait");

    assert_remains_true(2000, nxl_is_held(lock));
    run_cleanup(driver);
    assert_ok(nxl_release(lock));
}

static void test_thread_stalled_before_epoll_wait_does_not_miss_wakeup()
{
    test_server *server = start_server_with_held_lock();
    nxl_client *client = open_unmanaged_client(server);
    test_thread *driver = start_test_thread(wait_until_cancelled, client, "blocking epoll_wait");
    test_thread *closer = start_test_thread(nxl_client_close, client, nullptr);

    wait_until(server_get_info_field(server, "clients", "connected_clients:") == 1);
    run_cleanup(driver);
    run_cleanup(closer);
}

static void test_stalled_woken_thread_does_not_block_other_calls()
{
    test_server *server = start_server_with_held_lock();
    nxl_client *client = client_open_default(server);
    test_thread *driver = start_test_thread(wait_until_cancelled, client, nullptr);
    wait_until(server_count_waiters(server, "theirs") == 1);
    test_thread *woken = start_test_thread(wait_for_busy_lock, client, "syscall");
    wait_until(get_counters(client).busy == 1);

    /* 30 acquires would exceed TEST_TIMEOUT_MS if each had to wait for an unrelated timer. */
    wait_until(try_acquire_and_release(client, "job", nullptr) == NXL_OK &&
               get_counters(client).acquired == 30);
    run_cleanup(woken);
    nxl_client_interrupt(client);
    run_cleanup(driver);
}

static void test_close_waits_for_concurrent_interrupt()
{
    nxl_client *client = open_unmanaged_client(start_server_with_held_lock());
    test_thread *interrupter = start_test_thread(nxl_client_interrupt, client, "eventfd_write");
    wait_until_cancelled(client);
    test_thread *closer = start_test_thread(nxl_client_close, client, nullptr);

    assert_remains_true(300, !closer->done);
    run_cleanup(interrupter);
    run_cleanup(closer);
}

static void stall_in_callback(nxl_status status, [[maybe_unused]] void *user_data)
{
    assert_ok(status);
    stall_if_selected("callback");
}

static void release_and_dispatch(nxl_client *client)
{
    assert_ok(nxl_release_async(acquire_lock(client, "job", nullptr), stall_in_callback, nullptr));
    wait_until(nxl_client_dispatch(client) == 1);
}

static void test_close_waits_for_callback_on_other_thread()
{
    nxl_client *client = open_unmanaged_client(server_start());
    test_thread *dispatcher = start_test_thread(release_and_dispatch, client, "callback");
    test_thread *closer = start_test_thread(nxl_client_close, client, nullptr);

    assert_remains_true(300, !closer->done);
    run_cleanup(dispatcher);
    run_cleanup(closer);
}

static bool stall_in_listing([[maybe_unused]] const nxl_state *state,
                             [[maybe_unused]] void *user_data)
{
    stall_if_selected("listing");
    return true;
}

static void list_locks(nxl_client *client)
{
    nxl_status status = nxl_list(client, nullptr, stall_in_listing, nullptr);
    require(status == NXL_OK || status == NXL_CANCELLED);
}

static void test_list_survives_concurrent_close()
{
    test_server *server = server_start();
    server_execute(server, "EVAL %s 0",
                   "for i = 1, 3000 do redis.call('SET', 'lock:' .. i, 'x') end");
    nxl_client *client = open_unmanaged_client(server);
    test_thread *lister = start_test_thread(list_locks, client, "listing");
    nxl_client_close(client);
    run_cleanup(lister);
}

static bool acquire_and_await_async_release(nxl_client *client, test_server *server)
{
    assert_ok(nxl_release_async(acquire_lock(client, "job", nullptr), record_completion,
                                async_call_create()));
    wait_until(server_query_integer(server, "EXISTS lock:job") == 0);
    return true;
}

static void test_slow_callback_does_not_block_other_threads()
{
    test_server *server = server_start();
    nxl_client *client = open_unmanaged_client(server);
    test_thread *dispatcher = start_test_thread(release_and_dispatch, client, "callback");

    wait_until(acquire_and_await_async_release(client, server) &&
               get_counters(client).acquired == 30);
    run_cleanup(dispatcher);
    nxl_client_close(client);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_stalled_io_thread_does_not_block_renewal),
        TEST(test_thread_stalled_before_epoll_wait_does_not_miss_wakeup),
        TEST(test_stalled_woken_thread_does_not_block_other_calls),
        TEST(test_close_waits_for_concurrent_interrupt),
        TEST(test_close_waits_for_callback_on_other_thread),
        TEST(test_list_survives_concurrent_close),
        TEST(test_slow_callback_does_not_block_other_threads),
    };
    return run_all_tests(tests);
}
