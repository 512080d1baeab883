#include "runtime/blocking_call.h"

#include "engine/command_submission.h"
#include "runtime/event_loop.h"
#include "runtime/last_error.h"
#include "runtime/wait_callback.h"

/* Only a server on the same machine replies within these, so other deployments do not pay for them.
 */
constexpr nxl_time MAX_SPIN_US = 60;
constexpr nxl_time MAX_YIELD_ROUND_TRIP_US = 500;

constexpr unsigned MAX_SPIN_MISS_COUNT = 10;
constexpr size_t OWN_OUTSTANDING_COUNT = 2; /* the caller's operation and its wait */
constexpr unsigned YIELD_THRESHOLD = 4;     /* woken threads */

static void on_complete(nxl_completion *completion)
{
    nxl_request *request = nxl_get_request(completion);
    nxl_client *client = request->client;
    nxl_request_finish(request);
    if (request->blocking.parked_thread) {
        bool has_low_latency = client->core.context.round_trip < MAX_YIELD_ROUND_TRIP_US;
        atomic_store_explicit(&client->has_low_latency, has_low_latency, memory_order_relaxed);
        atomic_fetch_add(&client->woken_thread_count, 1);
        nxl_parking_mark_ready(&client->parking, request->blocking.parked_thread);
    } else if (request->blocking.is_polling) {
        nxl_poller_wake_driver(client->poller);
    }
}

static void prewake_waiter(nxl_completion *completion)
{
    nxl_request *request = nxl_get_request(completion);
    if (request->blocking.parked_thread)
        nxl_parking_prewake_thread(&request->client->parking, request->blocking.parked_thread);
}

/* A lone caller spins briefly before it sleeps. Each miss doubles the number of requests until the
 * next attempt. */
static bool should_spin(nxl_client *client)
{
    if (client->core.context.outstanding_count > OWN_OUTSTANDING_COUNT)
        return false;
    if (client->spin_skip_count == 0)
        return true;
    client->spin_skip_count--;
    return false;
}

static void record_spin_result(nxl_client *client, bool is_hit)
{
    if (is_hit)
        client->spin_miss_count = 0;
    else if (client->spin_miss_count < MAX_SPIN_MISS_COUNT)
        client->spin_miss_count++;
    client->spin_skip_count = (1U << client->spin_miss_count) - 1;
}

static size_t spin_for_input(nxl_poller *poller, void *connections[NXL_POLLER_BATCH])
{
    size_t count = 0;
    for (nxl_time end = nxl_read_clock() + MAX_SPIN_US; !count && nxl_read_clock() < end;)
        count = nxl_poller_poll_sockets(poller, 0, connections);
    return count;
}

/* Returns when the request has finished or the wait callback is due. */
static void drive_sockets(nxl_client *client, nxl_request *request)
{
    nxl_time deadline = nxl_wait_callback_get_deadline();
    bool is_callback_due = false;
    client->driver = request;
    for (bool is_spinning = should_spin(client); !request->is_finished && !is_callback_due;
         is_spinning = false) {
        void *connections[NXL_POLLER_BATCH];
        request->blocking.is_polling = true;
        nxl_client_arm_and_unlock(client);
        size_t count = is_spinning ? spin_for_input(client->poller, connections)
                                   : nxl_poller_poll_sockets(client->poller, deadline, connections);
        nxl_client_lock(client);
        request->blocking.is_polling = false;
        if (is_spinning)
            record_spin_result(client, count > 0);
        else if (deadline != NXL_NEVER) /* After a signal, count is 0. */
            is_callback_due = count == 0 || client->core.context.now >= deadline;
        nxl_client_read_sockets(client, connections, count);
        nxl_client_run_core(client);
    }
    client->driver = nullptr;
    if (atomic_load(&client->is_closed))
        pthread_cond_broadcast(&client->state_changed);
}

/* Returns false if the request has finished meanwhile, so that the thread counts as woken. */
static bool try_unpark_thread(nxl_client *client, nxl_request *request)
{
    nxl_client_lock(client);
    if (!request->is_finished)
        nxl_client_run_core(client); /* The request may still be in the inbox. */
    bool is_waiting = !request->is_finished;
    if (is_waiting) {
        nxl_parking_unregister_thread(&client->parking, request->blocking.parked_thread);
        request->blocking.parked_thread = nullptr;
    }
    nxl_client_arm_and_unlock(client);
    return is_waiting;
}

/* Returns true when the request has finished, and false when the wait callback is due. The last
 * woken thread to leave sends the requests that the others have deferred. */
static bool park_thread(nxl_client *client, nxl_request *request, bool should_yield)
{
    if (!nxl_parking_park_thread(&client->parking, request->blocking.parked_thread, should_yield,
                                 nxl_wait_callback_get_deadline()) &&
        try_unpark_thread(client, request))
        return false;
    request->blocking.parked_thread = nullptr;
    if (atomic_fetch_sub(&client->woken_thread_count, 1) == 1 &&
        (atomic_load(&client->is_flush_deferred) || atomic_load(&client->inbox))) {
        nxl_client_lock(client);
        nxl_client_flush_and_unlock(client);
    }
    return true;
}

/* Called with the mutex, which it unlocks. Returns as park_thread() does. */
static bool drive_or_park(nxl_client *client, nxl_request *request, bool should_drive)
{
    if (should_drive && !request->is_finished)
        drive_sockets(client, request);
    bool is_finished = request->is_finished;
    if (is_finished || should_drive) {
        nxl_client_arm_and_unlock(client);
        return is_finished;
    }
    nxl_parked_thread parked_thread;
    nxl_parking_register_thread(&client->parking, &parked_thread);
    request->blocking.parked_thread = &parked_thread;
    nxl_client_arm_and_unlock(client);
    return park_thread(client, request, false);
}

/* Called with the mutex, which it unlocks. */
static void wait_until_finished(nxl_client *client, nxl_request *request)
{
    nxl_client_run_core(client);
    for (bool was_driver = false;;) {
        /* With nothing in flight, another thread of this client will complete the request. */
        bool should_drive =
            !client->driver && (was_driver || nxl_core_has_requests_in_flight(&client->core));
        if (drive_or_park(client, request, should_drive))
            return;
        was_driver = should_drive;
        nxl_wait_callback_run(client);
        nxl_client_lock(client);
    }
}

/* The inbox avoids contention on the mutex, and keeps the core's data in one processor's cache. */
static void submit_to_inbox(nxl_client *client, nxl_request *request, unsigned woken_thread_count)
{
    nxl_parked_thread parked_thread;
    nxl_parking_register_thread(&client->parking, &parked_thread);
    request->blocking.parked_thread = &parked_thread;
    request->next = atomic_load(&client->inbox);
    while (!atomic_compare_exchange_weak(&client->inbox, &request->next, request))
        continue;
    /* The last woken thread may have left just now, without seeing this request. */
    if (atomic_fetch_add(&client->inbox_length, 1) + 1 == NXL_FLUSH_THRESHOLD ||
        atomic_load(&client->woken_thread_count) == 0) {
        nxl_client_lock(client);
        nxl_client_flush_and_unlock(client);
    }
    bool has_low_latency = atomic_load_explicit(&client->has_low_latency, memory_order_relaxed);
    if (park_thread(client, request, has_low_latency && woken_thread_count >= YIELD_THRESHOLD))
        return;
    nxl_wait_callback_run(client);
    nxl_client_lock(client);
    wait_until_finished(client, request);
}

void nxl_blocking_init(nxl_request *request, nxl_client *client)
{
    *request = (nxl_request){
        .client = client,
        .completion = {.on_complete = on_complete,
                       .prewake_waiter = prewake_waiter,
                       .pending_count = 1},
    };
    nxl_client_ref(client);
}

static nxl_status finish_request(nxl_request *request)
{
    nxl_client_unref(request->client);
    return nxl_report_result(&request->completion);
}

nxl_status nxl_blocking_await(nxl_request *request)
{
    wait_until_finished(request->client, request);
    return finish_request(request);
}

nxl_status nxl_blocking_run_unbatched(nxl_client *client, nxl_start_callback start, void *argument)
{
    nxl_request request;
    nxl_blocking_init(&request, client);
    nxl_client_lock(client);
    start(argument, &request.completion);
    return nxl_blocking_await(&request);
}

nxl_status nxl_blocking_run(nxl_client *client, nxl_start_callback start, void *argument)
{
    unsigned woken_thread_count = atomic_load(&client->woken_thread_count);
    if (!woken_thread_count)
        return nxl_blocking_run_unbatched(client, start, argument);
    nxl_request request;
    nxl_blocking_init(&request, client);
    request.blocking.start = start;
    request.blocking.argument = argument;
    submit_to_inbox(client, &request, woken_thread_count);
    return finish_request(&request);
}

static void start_command(void *argument, nxl_completion *completion)
{
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): false positive for NXL_CONTAINER_OF. */
    nxl_client *client = nxl_get_request(completion)->client;
    nxl_submit_command(&client->core.context, argument, completion);
}

nxl_status nxl_blocking_run_command(nxl_client *client, nxl_command *command)
{
    return nxl_blocking_run(client, start_command, command);
}
