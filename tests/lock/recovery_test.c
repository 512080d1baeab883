/* nxl_recover(): a hold that was lost in an outage is valid again only if its record has lasted. */
#include "async_call.h"
#include "lock_kinds.h"

#include <pthread.h>

static const char QUERY[] = "restart_wait=600ms&timeout=200ms";

typedef struct fixture {
    test_server *server;
    fault_proxy *proxy;
    nxl_client *client;
    nxl_lock *lock;
} fixture;

static void lose_lock(const fixture *self)
{
    proxy_drop_traffic(self->proxy, PROXY_BOTH_DIRECTIONS);
    wait_until(!nxl_is_held(self->lock));
}

static fixture create_lost_lock(const nxl_options *options)
{
    fixture self = {.server = server_start()};
    self.proxy = proxy_start(self.server->port);
    self.client =
        client_open(format_string("redis://127.0.0.1:%d?%s", proxy_get_port(self.proxy), QUERY));
    self.lock = acquire_lock(self.client, "job", options);
    lose_lock(&self);
    return self;
}

/* Returns the first result other than NXL_UNAVAILABLE. */
static nxl_status recover_after_outage(fixture *self)
{
    proxy_clear_faults(self->proxy);
    nxl_lock *recovered = nullptr;
    nxl_status status = NXL_OK;
    wait_until((status = nxl_recover(self->lock, &recovered)) != NXL_UNAVAILABLE);
    if (recovered)
        self->lock = recovered;
    return status;
}

static void test_recovered_lock_keeps_fence_and_callback()
{
    nxl_options *options = OPTIONS(.lease_ms = 60000);
    loss_record *losses = record_losses(options);
    fixture self = create_lost_lock(options);
    uint64_t fence = nxl_fence(self.lock);
    wait_until(losses->call_count == 1);
    nxl_lock *recovered = self.lock;
    assert_status(nxl_recover(self.lock, &recovered), NXL_UNAVAILABLE);
    assert_null(recovered);
    assert_false(nxl_is_held(self.lock));

    assert_ok(recover_after_outage(&self));
    assert_true(nxl_is_held(self.lock));
    assert_int_equal(nxl_fence(self.lock), fence);
    lose_lock(&self);
    wait_until(losses->call_count == 2);
    assert_ok(recover_after_outage(&self));
    assert_ok(nxl_release(self.lock));
    assert_int_equal(server_query_integer(self.server, "EXISTS lock:job"), 0);
}

static void test_recovered_lock_can_be_reentered()
{
    nxl_options *options = OPTIONS(.lease_ms = 60000, .reentrant = true, .owner = 1);
    fixture self = create_lost_lock(options);
    async_call *waiter = start_async_acquire(self.client, "job", NXL_FOREVER, options);
    assert_ok(recover_after_outage(&self));
    assert_ok(try_acquire_and_release(self.client, "job", options));
    assert_ok(nxl_release(async_call_await_lock(self.client, waiter)));
    assert_ok(nxl_release(self.lock));
}

static void test_missing_record_is_not_restored()
{
    fixture self = create_lost_lock(OPTIONS(.lease_ms = 60000));
    server_query_integer(self.server, "EVAL %s 0", "redis.call('FLUSHALL') return 0");
    assert_status(recover_after_outage(&self), NXL_LOST);
    assert_int_equal(nxl_lock_loss(self.lock), NXL_LOSS_GONE);
    assert_int_equal(server_query_integer(self.server, "EXISTS lock:job"), 0);
    assert_status(nxl_release(self.lock), NXL_LOST);
}

static void test_max_hold_is_not_extended()
{
    fixture self = create_lost_lock(OPTIONS(.lease_ms = 60000, .max_hold_ms = 1500));
    nxl_lock *recovered = nullptr;
    wait_until(nxl_recover(self.lock, &recovered) == NXL_LOST);
    assert_status(recover_after_outage(&self), NXL_LOST);
    assert_status(nxl_release(self.lock), NXL_LOST);
}

typedef struct recovery_call {
    nxl_lock *lock;
    nxl_status status;
} recovery_call;

static void *run_recovery(void *argument)
{
    recovery_call *call = argument;
    nxl_lock *recovered = nullptr;
    call->status = nxl_recover(call->lock, &recovered);
    call->lock = recovered ? recovered : call->lock;
    return nullptr;
}

/* The renewal and the recovery both arrive after another client has held the lock. */
static void test_record_that_a_delayed_renewal_repairs_is_not_recovered()
{
    constexpr size_t SERVER_COUNT = 3;
    constexpr char URL_FORMAT[] =
        "redis-quorum://127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d?restart_wait=1s&timeout=1m";
    test_server *servers[SERVER_COUNT];
    fault_proxy *proxies[SERVER_COUNT];
    for (size_t i = 0; i < SERVER_COUNT; i++) {
        servers[i] = server_start();
        proxies[i] = proxy_start(servers[i]->port);
    }
    nxl_client *client =
        client_open(format_string(URL_FORMAT, proxy_get_port(proxies[0]),
                                  proxy_get_port(proxies[1]), proxy_get_port(proxies[2])));
    nxl_client *contender = client_open(
        format_string(URL_FORMAT, servers[0]->port, servers[1]->port, servers[2]->port));
    recovery_call call = {};
    assert_ok(nxl_acquire(client, "job", TEST_TIMEOUT_MS, OPTIONS(.lease_ms = 2500), &call.lock));
    for (size_t i = 0; i < SERVER_COUNT; i++)
        proxy_stall_traffic(proxies[i], PROXY_REQUESTS);
    wait_until(!nxl_is_held(call.lock));

    pthread_t thread;
    require(pthread_create(&thread, nullptr, run_recovery, &call) == 0);
    nxl_lock *other_lock = nullptr;
    nxl_status other_status = nxl_acquire(contender, "job", TEST_TIMEOUT_MS, nullptr, &other_lock);
    if (other_status == NXL_OK)
        other_status = nxl_release(other_lock);
    for (size_t i = 0; i < SERVER_COUNT; i++)
        proxy_clear_faults(proxies[i]);
    pthread_join(thread, nullptr);
    assert_ok(other_status);
    assert_status(call.status, NXL_LOST);
    assert_status(nxl_release(call.lock), NXL_LOST);
}

static void test_closed_client_recovers_nothing()
{
    fixture self = create_lost_lock(OPTIONS(.lease_ms = 60000));
    run_cleanup(self.client);
    assert_status(recover_after_outage(&self), NXL_LOST);
    assert_status(nxl_release(self.lock), NXL_LOST);
}

static void test_invalid_arguments()
{
    nxl_client *client = client_open_default(server_start());
    nxl_lock *outer = acquire_lock(client, "job", OPTIONS(.reentrant = true));
    nxl_lock *inner = acquire_lock(client, "job", OPTIONS(.reentrant = true));
    nxl_lock *recovered = nullptr;
    assert_fails(nxl_recover(nullptr, &recovered), NXL_INVALID, "lock");
    assert_fails(nxl_recover(outer, nullptr), NXL_INVALID, "recovered");
    assert_fails(nxl_recover(outer, &recovered), NXL_INVALID, "re-entered");
    assert_ok(nxl_release(inner));
    assert_ok(nxl_recover(outer, &recovered));
    assert_ok(nxl_release(recovered));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_recovered_lock_keeps_fence_and_callback),
        TEST(test_recovered_lock_can_be_reentered),
        TEST(test_missing_record_is_not_restored),
        TEST(test_max_hold_is_not_extended),
        TEST(test_record_that_a_delayed_renewal_repairs_is_not_recovered),
        TEST(test_closed_client_recovers_nothing),
        TEST(test_invalid_arguments),
    };
    return run_all_tests(tests);
}
