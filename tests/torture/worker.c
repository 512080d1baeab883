/* torture_worker HISTORY URL COUNTER_URL ITERATIONS_PER_SECOND SEED [PORT]...
 *
 * Acquires locks on several threads until end of file on stdin. Connects to each PORT through a
 * fault proxy, which the commands on stdin control (see proxies.h). */
#include "history.h"
#include "proxies.h"
#include "support/locks.h"
#include "workload.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ARG_HISTORY = 1, ARG_URL, ARG_COUNTER_URL, ARG_RATE, ARG_SEED, ARG_FIRST_PORT };

constexpr unsigned FAST_THREAD_COUNT = 4;
constexpr unsigned SLOW_THREAD_COUNT = 2;
constexpr int TICK_MS = 100;

static char **arguments;
static atomic_bool stop_requested;
static nxl_client *_Atomic shared_client;

/* Every thread of every worker starts on the same tick, so they contend even at a low rate. */
static void *run_worker_thread(void *argument)
{
    worker_thread *thread = argument;
    long rate = strtol(arguments[ARG_RATE], nullptr, 10);
    long iterations_per_tick = thread->is_slow ? 1 : 1 + rate * TICK_MS / 1000 / FAST_THREAD_COUNT;
    while (!stop_requested && !history_is_full()) {
        for (long i = 0; i < iterations_per_tick && !stop_requested; i++)
            run_iteration(thread);
        if (thread->is_async)
            history_record_heap_size();
        sleep_ms(TICK_MS - now_ms() % TICK_MS);
    }
    return nullptr;
}

/* Retries while the servers are unavailable. Returns nullptr if a stop is requested first. */
static nxl_client *open_client_with_retry(const char *url)
{
    nxl_client *client = nullptr;
    for (nxl_status status; !stop_requested && (status = nxl_client_open(url, &client));
         sleep_ms(TICK_MS))
        assert_status(status, NXL_UNAVAILABLE);
    return client;
}

static void *run_workload([[maybe_unused]] void *argument)
{
    nxl_client *counter_client = open_client_with_retry(arguments[ARG_COUNTER_URL]);
    nxl_client *client = open_client_with_retry(arguments[ARG_URL]);
    shared_client = client;
    worker_thread workers[FAST_THREAD_COUNT + SLOW_THREAD_COUNT];
    pthread_t threads[COUNT_OF(workers)];
    for (unsigned i = 0; i < COUNT_OF(workers); i++) {
        workers[i] =
            (worker_thread){.client = client,
                            .counter_client = counter_client,
                            .is_quorum = strstr(arguments[ARG_URL], "-quorum://"),
                            .is_slow = i >= FAST_THREAD_COUNT,
                            .is_async = i == 0,
                            .seed = (unsigned)strtoul(arguments[ARG_SEED], nullptr, 10) + i,
                            .stop_requested = &stop_requested};
        require(pthread_create(&threads[i], nullptr, run_worker_thread, &workers[i]) == 0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], nullptr);
    nxl_client_close(counter_client);
    return nullptr;
}

int main(int argc, char **argv)
{
    /* Outside a test, this makes cmocka print why an assertion failed. */
    setenv("CMOCKA_TEST_ABORT", "1", true);
    require(argc >= ARG_FIRST_PORT);
    arguments = argv;
    history_open(argv[ARG_HISTORY]);
    for (int i = ARG_FIRST_PORT; i < argc; i++)
        proxies_add_server(argv[i]);
    pthread_t thread;
    require(pthread_create(&thread, nullptr, run_workload, nullptr) == 0);

    char command[64];
    while (fgets(command, sizeof command, stdin)) {
        command[strcspn(command, "\n")] = '\0';
        proxies_execute_command(command);
    }
    stop_requested = true;
    nxl_client_interrupt(shared_client);
    pthread_join(thread, nullptr);
    nxl_client_close(shared_client);
    run_all_cleanups();
    return 0;
}
