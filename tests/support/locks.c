#include "support/locks.h"

#include "support/process.h"

void check_status(nxl_status actual, nxl_status expected, const char *call, const char *file,
                  int line)
{
    if (actual != expected)
        fail_at(file, line, "%s returned %s, expected %s (last error: %s)", call,
                nxl_status_name(actual), nxl_status_name(expected), nxl_last_error());
}

static void close_client(void *client)
{
    nxl_client_close(client);
}

nxl_client *defer_client_close(nxl_client *client)
{
    return defer_cleanup(close_client, client);
}

nxl_client *client_open(const char *url)
{
    nxl_client *client;
    assert_ok(nxl_client_open(url, &client));
    return defer_client_close(client);
}

nxl_client *client_open_default(const test_server *server)
{
    return client_open(server_get_url(server, ""));
}

nxl_status try_open_client(const char *url)
{
    nxl_client *client;
    nxl_status status = nxl_client_open(url, &client);
    require((status == NXL_OK) == (client != nullptr));
    nxl_client_close(client);
    return status;
}

nxl_counters get_counters(nxl_client *client)
{
    nxl_counters counters = NXL_COUNTERS_INIT;
    nxl_client_counters(client, &counters);
    return counters;
}

nxl_lock *acquire_lock_at(nxl_client *client, const char *name, const nxl_options *options,
                          const char *file, int line)
{
    nxl_lock *lock;
    check_status(nxl_acquire(client, name, TEST_TIMEOUT_MS, options, &lock), NXL_OK, name, file,
                 line);
    return lock;
}

nxl_status try_acquire_and_release_within(nxl_client *client, const char *name, int64_t wait_ms,
                                          const nxl_options *options)
{
    nxl_lock *lock;
    nxl_status status = nxl_acquire(client, name, wait_ms, options, &lock);
    require((status == NXL_OK) == (lock != nullptr));
    if (lock)
        assert_ok(nxl_release(lock));
    return status;
}

nxl_status try_acquire_and_release(nxl_client *client, const char *name, const nxl_options *options)
{
    return try_acquire_and_release_within(client, name, 0, options);
}

static void *run_waiter(void *argument)
{
    test_waiter *waiter = argument;
    waiter->status =
        nxl_acquire(waiter->client, waiter->name, waiter->wait_ms, &waiter->options, &waiter->lock);
    waiter->done_us = now_us();
    waiter->error = format_string("%s", waiter->status == NXL_OK ? "" : nxl_last_error());
    waiter->done = true;
    return nullptr;
}

static void join_waiter(void *object)
{
    test_waiter *waiter = object;
    if (!waiter->done)
        nxl_client_interrupt(waiter->client);
    pthread_join(waiter->thread, nullptr);
}

test_waiter *waiter_start(nxl_client *client, const char *name, int64_t wait_ms,
                          const nxl_options *options)
{
    test_waiter *waiter = allocate_for_test(sizeof *waiter);
    waiter->client = client;
    waiter->name = name;
    waiter->wait_ms = wait_ms;
    waiter->options = options ? *options : (nxl_options)NXL_OPTIONS_INIT;
    require(pthread_create(&waiter->thread, nullptr, run_waiter, waiter) == 0);
    return defer_cleanup(join_waiter, waiter);
}

nxl_status waiter_await_status(test_waiter *waiter)
{
    wait_until(waiter->done);
    return waiter->status;
}

nxl_lock *waiter_await_lock(test_waiter *waiter)
{
    if (waiter_await_status(waiter) != NXL_OK)
        fail_with("acquire of \"%s\" failed: %s", waiter->name, waiter->error);
    return waiter->lock;
}

static void record_loss(nxl_lock *lock, void *user_data)
{
    loss_record *record = user_data;
    record->at_us = now_us();
    record->loss = nxl_lock_loss(lock);
    record->held = nxl_is_held(lock);
    record->remaining_ms = nxl_remaining_ms(lock);
    record->call_count++;
}

loss_record *record_losses(nxl_options *options)
{
    options->on_lost = record_loss;
    /* Not allocate_for_test(): that memory could be freed before the client that writes to it is
     * closed. */
    options->user_data = allocate_shared(sizeof(loss_record));
    return options->user_data;
}
