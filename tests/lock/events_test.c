/* The on_event callback, and the counters of acquire results. */
#include "async_call.h"

#include <stdio.h>

typedef struct event_log {
    atomic_size_t count;
    nxl_event events[16];
    char names[16][16];
} event_log;

static void record_event(const nxl_event *event, void *user_data)
{
    event_log *log = user_data;
    require(log->count < COUNT_OF(log->events));
    log->events[log->count] = *event;
    snprintf(log->names[log->count], sizeof *log->names, "%s", event->name);
    log->count++;
}

static nxl_client *open_observed_client(const test_server *server, event_log *log)
{
    nxl_client_options options = NXL_CLIENT_OPTIONS_INIT;
    options.on_event = record_event;
    options.user_data = log;
    nxl_client *client = nullptr;
    assert_ok(nxl_client_open_with(server_get_url(server, ""), &options, &client));
    return defer_client_close(client);
}

static const nxl_event *await_event(const event_log *log, size_t index, nxl_event_type type,
                                    nxl_status status)
{
    wait_until(log->count > index);
    assert_int_equal(log->events[index].type, type);
    assert_status(log->events[index].status, status);
    assert_string_equal(log->names[index], "job");
    return &log->events[index];
}

static void test_events_report_acquire_release_and_loss()
{
    test_server *server = server_start();
    event_log *log = allocate_for_test(sizeof *log);
    nxl_client *client = open_observed_client(server, log);
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    assert_status(try_acquire_and_release_within(client, "job", 50, nullptr), NXL_BUSY);
    assert_ok(nxl_release(lock));
    await_event(log, 0, NXL_EVENT_ACQUIRE, NXL_OK);
    assert_true(await_event(log, 1, NXL_EVENT_ACQUIRE, NXL_BUSY)->wait_us >= 50000);
    assert_true(await_event(log, 2, NXL_EVENT_RELEASE, NXL_OK)->hold_us >= 50000);

    lock = async_call_await_lock(client,
                                 start_async_acquire(client, "job", 0, OPTIONS(.lease_ms = 3000)));
    server_execute(server, "DEL lock:job");
    assert_int_equal(await_event(log, 4, NXL_EVENT_LOSS, NXL_LOST)->loss, NXL_LOSS_GONE);
    assert_status(nxl_release_nowait(lock), NXL_LOST);
    await_event(log, 5, NXL_EVENT_RELEASE, NXL_LOST);
    run_cleanup(client);
    assert_int_equal(log->count, 6);
}

static void test_ticket_and_cache_loader_have_one_pair_of_events_each()
{
    event_log *log = allocate_for_test(sizeof *log);
    nxl_client *client = open_observed_client(server_start(), log);
    char id[NXL_ID_SIZE];
    assert_ok(nxl_ticket_acquire(client, "job", 0, 60000, nullptr, id));
    assert_ok(nxl_ticket_extend(client, "job", id, 60000));
    assert_ok(nxl_ticket_release(client, "job", id));
    const nxl_value *value = nullptr;
    nxl_lock *lock = nullptr;
    assert_ok(nxl_cached_get(client, "job", 0, nullptr, &value, &lock));
    assert_ok(nxl_cached_put(lock, "v", 1, 60000, nullptr));
    assert_ok(nxl_cached_get(client, "job", 0, nullptr, &value, &lock));
    nxl_value_free(value);
    assert_int_equal(get_counters(client).acquired, 2);
    run_cleanup(client);
    assert_int_equal(log->count, 4);
    for (size_t i = 0; i < 4; i++)
        await_event(log, i, i % 2 ? NXL_EVENT_RELEASE : NXL_EVENT_ACQUIRE, NXL_OK);
}

static void test_unavailable_results_are_counted()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    server_kill(server);
    const nxl_value *value = nullptr;
    nxl_lock *lock = nullptr;
    assert_status(try_acquire_and_release(client, "job", nullptr), NXL_UNAVAILABLE);
    assert_status(nxl_cached_get(client, "job", 0, nullptr, &value, &lock), NXL_UNAVAILABLE);
    assert_int_equal(get_counters(client).unavailable, 2);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_events_report_acquire_release_and_loss),
        TEST(test_ticket_and_cache_loader_have_one_pair_of_events_each),
        TEST(test_unavailable_results_are_counted),
    };
    return run_all_tests(tests);
}
