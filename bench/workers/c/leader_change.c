/* A leader change, as seen by many watches. */
#include "client.h"
#include "support.h"
#include "workloads.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* --compare also builds this against versions without watches, which have no weights either. */
#ifdef NXL_WEIGHT_MAX

constexpr int POLL_INTERVAL_NS = 5 * NS_PER_MS;
constexpr int LINGER_NS = 200 * NS_PER_MS; /* so that closing clients delays no other process */
static constexpr char SUCCESSOR_LABEL[] = "successor";

struct observers {
    _Atomic int64_t started_count, notified_count, last_notified_ns;
};

static void on_holder(nxl_status status, const nxl_party *holder, void *user_data)
{
    struct observers *observers = user_data;
    require_ok(status);
    if (!holder)
        return;
    if (strcmp(holder->label, SUCCESSOR_LABEL) != 0) {
        observers->started_count++;
        return;
    }
    int64_t now_ns = get_time_ns();
    int64_t last_ns = observers->last_notified_ns;
    while (last_ns < now_ns &&
           !atomic_compare_exchange_weak(&observers->last_notified_ns, &last_ns, now_ns))
        continue;
    observers->notified_count++;
}

void run_observers(struct job *job, await_start_fn await_start)
{
    bool has_client_per_watch = strcmp(job->lock, "nxlock-per-thread") == 0;
    const int64_t watch_count = job->concurrency;
    int64_t client_count = has_client_per_watch ? watch_count : 1;
    nxl_client **clients = allocate_or_exit((size_t)client_count, sizeof(nxl_client *));
    nxl_watch **watches = allocate_or_exit((size_t)watch_count, sizeof(nxl_watch *));
    struct observers observers = {};
    for (int64_t i = 0; i < client_count; i++)
        clients[i] = open_client(job->url);
    for (int64_t i = 0; i < watch_count; i++)
        require_ok(nxl_watch_holder(clients[i % client_count], job->name_prefix, on_holder,
                                    &observers, &watches[i]));
    while (observers.started_count < watch_count)
        sleep_ns(POLL_INTERVAL_NS);

    await_start(job);
    while (observers.notified_count < watch_count)
        sleep_ns(POLL_INTERVAL_NS);
    sleep_ns(LINGER_NS);
    for (int64_t i = 0; i < watch_count; i++)
        nxl_watch_stop(watches[i]);
    for (int64_t i = 0; i < client_count; i++)
        nxl_client_close(clients[i]);
    free(watches);
    free(clients);
    printf("done notified_ns=%" PRId64 "\n", (int64_t)observers.last_notified_ns);
}

static void on_elected(nxl_status status, nxl_lock *lock, void *result)
{
    require_ok(status);
    *(nxl_lock **)result = lock;
}

void run_leader_change(struct job *job, await_start_fn await_start)
{
    constexpr int LEASE_MS = 600000;
    nxl_client *leader = open_client(job->url);
    nxl_client *successor = open_client(job->url);
    nxl_options options = NXL_OPTIONS_INIT;
    options.lease_ms = LEASE_MS;
    nxl_lock *leader_lock = nullptr;
    nxl_lock *successor_lock = nullptr;
    require_ok(nxl_acquire(leader, job->name_prefix, NXL_FOREVER, &options, &leader_lock));
    options.label = SUCCESSOR_LABEL;
    require_ok(nxl_acquire_async(successor, job->name_prefix, NXL_FOREVER, &options, on_elected,
                                 &successor_lock, nullptr));

    await_start(job);
    sleep_ns(job->deadline_ns - get_time_ns());
    int64_t released_ns = get_time_ns();
    require_ok(nxl_release(leader_lock));
    while (!successor_lock)
        wait_and_dispatch(successor);
    sleep_ns(job->hold_us * NS_PER_US);
    require_ok(nxl_release(successor_lock));
    nxl_client_close(successor);
    nxl_client_close(leader);
    printf("done released_ns=%" PRId64 "\n", released_ns);
}

#endif
