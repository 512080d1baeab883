/* nxl_watch_holder(): the current holder, and each change of it. */
#include "support/cluster.h"
#include "support/fault_proxy.h"
#include "worker_group.h"

#include <stdio.h>
#include <string.h>

typedef struct observer {
    pthread_mutex_t mutex;
    char state[NXL_LABEL_MAX + 1]; /* the label, or a word for any other result */
    atomic_int call_count;
    nxl_watch *watch;
} observer;

static const char *describe_result(nxl_status status, const nxl_party *holder)
{
    if (!holder)
        return status == NXL_OK ? "free" : nxl_status_name(status);
    if (holder->broken)
        return "revoked";
    return *holder->label ? holder->label : nxl_kind_name(holder->kind);
}

static void record_holder(nxl_status status, const nxl_party *holder, void *user_data)
{
    observer *self = user_data;
    pthread_mutex_lock(&self->mutex);
    (void)snprintf(self->state, sizeof self->state, "%s", describe_result(status, holder));
    self->call_count++;
    pthread_mutex_unlock(&self->mutex);
}

static bool has_state(observer *self, const char *expected)
{
    pthread_mutex_lock(&self->mutex);
    bool is_equal = strcmp(self->state, expected) == 0;
    pthread_mutex_unlock(&self->mutex);
    return is_equal;
}

static void stop_observer(void *self)
{
    nxl_watch_stop(((observer *)self)->watch);
}

static observer *create_observer()
{
    observer *self = allocate_for_test(sizeof *self);
    pthread_mutex_init(&self->mutex, nullptr);
    return defer_cleanup(stop_observer, self);
}

static observer *start_observer(nxl_client *client)
{
    observer *self = create_observer();
    assert_ok(nxl_watch_holder(client, "job", record_holder, self, &self->watch));
    wait_until(self->call_count);
    return self;
}

/* Below the interval of the periodic refresh, which must not be what reports a change. */
constexpr int NOTIFICATION_TIMEOUT_MS = 7000;
#define wait_for_state(self, expected)                                                             \
    wait_until_within(NOTIFICATION_TIMEOUT_MS, has_state(self, expected))

static void wait_for_tracked_key(test_server *server)
{
    wait_until(server_get_info_field(server, "stats", "tracking_total_keys:") > 0);
}

static void test_reports_grant_label_revocation_and_release()
{
    const char *const queries[] = {"", "format=redisson"};
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        test_server *server = server_start();
        nxl_client *client = client_open(server_get_url(server, queries[i]));
        observer *follower = start_observer(client_open(server_get_url(server, queries[i])));
        assert_true(has_state(follower, "free"));
        wait_for_tracked_key(server);
        nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.label = "first", .lease_ms = 60000));
        wait_for_state(follower, "first");
        assert_true(has_state(start_observer(client), "first"));
        assert_ok(nxl_set_label(lock, "second"));
        wait_for_state(follower, "second");
        assert_ok(nxl_break(client, "job", nullptr, nullptr));
        wait_for_state(follower, "revoked");
        (void)nxl_release(lock);
        wait_for_state(follower, "free");
        assert_int_equal(follower->call_count, 5);
    }
}

static void test_does_not_poll_and_shares_reads()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    observer *followers[20];
    for (size_t i = 0; i < COUNT_OF(followers); i++)
        followers[i] = start_observer(client);
    wait_for_tracked_key(server);
    long long call_count = server_count_script_calls(server);
    server_execute(server, "SET lock:job other");
    for (size_t i = 0; i < COUNT_OF(followers); i++)
        wait_for_state(followers[i], "foreign");
    assert_remains_true(1200, server_count_script_calls(server) <= call_count + 3);
}

static void test_reports_expiry_but_no_renewal()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    lock_worker *holder = worker_group_start_holder(group, OPTIONS(.lease_ms = 1500));
    observer *follower = start_observer(client_open_default(server));
    assert_remains_true(1200, follower->call_count == 1 && !has_state(follower, "free"));
    process_kill(holder->process);
    wait_for_state(follower, "free");
}

static void test_resynchronizes_after_outage()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    observer *follower = start_observer(client_open(proxy_get_url(proxy, "")));
    wait_for_tracked_key(server);
    proxy_refuse_connections(proxy);
    wait_for_state(follower, nxl_status_name(NXL_UNAVAILABLE));
    server_execute(server, "SET lock:job other");
    proxy_clear_faults(proxy);
    wait_for_state(follower, "foreign");

    for (int i = 0; i < 2; i++) {
        wait_for_tracked_key(server);
        server_execute(server, "CLIENT KILL TYPE %s", i ? "normal" : "pubsub");
        server_execute(server, i ? "SET lock:job other" : "DEL lock:job");
        wait_for_state(follower, i ? "foreign" : "free");
    }
}

static void test_polls_if_tracking_is_denied()
{
    test_server *server = server_start();
    server_execute(server, "ACL SETUSER default -client");
    observer *follower = start_observer(client_open_default(server));
    server_execute(server, "SET lock:job other");
    wait_for_state(follower, "foreign");
}

static void test_follows_slot_migration_and_failover()
{
    test_cluster *cluster = cluster_start("");
    nxl_client *client = client_open_default(cluster->primaries[0]);
    const char *name = cluster_generate_name_on_shard(cluster, 1);
    nxl_lock *lock = acquire_lock(client, name, OPTIONS(.label = "first", .lease_ms = 60000));
    observer *follower = create_observer();
    assert_ok(nxl_watch_holder(client_open_default(cluster->primaries[2]), name, record_holder,
                               follower, &follower->watch));
    wait_for_state(follower, "first");
    wait_for_tracked_key(cluster->primaries[1]);

    test_migration migration = migration_begin(cluster, name, 1, 0);
    migration_finish(&migration);
    assert_ok(nxl_set_label(lock, "second"));
    wait_for_state(follower, "second");

    cluster_fail_over(cluster, cluster->replica, cluster->primaries[0]);
    (void)nxl_release(lock);
    wait_for_state(follower, "free");
}

static void test_quorum_is_rejected()
{
    const char *url =
        format_string("redis-quorum://127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d", server_start()->port,
                      server_start()->port, server_start()->port);
    nxl_watch *watch = nullptr;
    assert_fails(nxl_watch_holder(client_open(append_url_query(url, "")), "job", record_holder,
                                  nullptr, &watch),
                 NXL_INVALID, "quorum");
}

static void stop_own_watch(nxl_status status, const nxl_party *holder, void *user_data)
{
    observer *self = user_data;
    nxl_watch_stop(self->watch);
    self->watch = nullptr;
    record_holder(status, holder, self);
}

static void test_async_callback_runs_in_dispatch_and_can_stop_its_watch()
{
    nxl_client *client = client_open_default(server_start());
    observer *follower = create_observer();
    assert_ok(nxl_watch_holder_async(client, "job", stop_own_watch, follower, &follower->watch));
    observer *other_follower = start_observer(client);
    assert_int_equal(follower->call_count, 0);
    assert_int_equal(nxl_client_dispatch(client), 1);
    assert_true(has_state(follower, "free"));

    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    wait_for_state(other_follower, "exclusive");
    assert_int_equal(nxl_client_dispatch(client), 0);
    assert_ok(nxl_release(lock));
    run_cleanup(client); /* `other_follower` outlives the client. */
}

static void test_invalid_arguments_are_rejected()
{
    nxl_client *client = client_open_default(server_start());
    nxl_watch *watch = nullptr;
    assert_fails(nxl_watch_holder(client, "", record_holder, nullptr, &watch), NXL_INVALID, "name");
    assert_fails(nxl_watch_holder(client, "job", nullptr, nullptr, &watch), NXL_INVALID,
                 "callback");
    assert_fails(nxl_watch_holder(client, "job", record_holder, nullptr, nullptr), NXL_INVALID,
                 "watch");
    nxl_watch_stop(watch);
}

typedef struct concurrent_watch {
    nxl_client *client;
    nxl_watch *watch;
    atomic_int call_count;
    atomic_bool has_stopped;
} concurrent_watch;

static void stop_in_second_callback([[maybe_unused]] nxl_status status,
                                    [[maybe_unused]] const nxl_party *holder, void *user_data)
{
    concurrent_watch *self = user_data;
    if (++self->call_count == 1) {
        wait_until(self->call_count == 2);
        assert_remains_true(100, !self->has_stopped);
    } else {
        nxl_watch_stop(self->watch);
        self->has_stopped = true;
    }
}

static void *dispatch_until_stopped(void *argument)
{
    concurrent_watch *self = argument;
    wait_until(nxl_client_dispatch(self->client) >= 0 && self->has_stopped);
    return nullptr;
}

/* The first callback is still running on another thread when the second stops the watch. */
static void test_stop_from_overlapping_callback()
{
    concurrent_watch *self = allocate_for_test(sizeof *self);
    self->client = client_open_default(server_start());
    assert_ok(
        nxl_watch_holder_async(self->client, "job", stop_in_second_callback, self, &self->watch));
    pthread_t threads[2];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        require(pthread_create(&threads[i], nullptr, dispatch_until_stopped, self) == 0);
    wait_until(self->call_count == 1);
    nxl_lock *lock = acquire_lock(self->client, "job", nullptr);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], nullptr);
    assert_ok(nxl_release(lock));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_reports_grant_label_revocation_and_release),
        TEST(test_does_not_poll_and_shares_reads),
        TEST(test_reports_expiry_but_no_renewal),
        TEST(test_resynchronizes_after_outage),
        TEST(test_polls_if_tracking_is_denied),
        TEST(test_follows_slot_migration_and_failover),
        TEST(test_quorum_is_rejected),
        TEST(test_async_callback_runs_in_dispatch_and_can_stop_its_watch),
        TEST(test_invalid_arguments_are_rejected),
        TEST(test_stop_from_overlapping_callback),
    };
    return run_all_tests(tests);
}
