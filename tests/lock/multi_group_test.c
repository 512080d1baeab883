/* Multi-locks that wait as a group, which one script grants all at once. */
#include "async_call.h"
#include "lock_kinds.h"
#include "support/cluster.h"

constexpr int MAX_MOVE_COUNT = 16;
constexpr int64_t LONG_LEASE_MS = 600000;

typedef struct name_list {
    size_t count;
    const char *names[3];
} name_list;

static const name_list ALL_NAMES = {3, {"a", "b", "c"}};

typedef struct group_waiter {
    nxl_client *client;
    async_call *call;
} group_waiter;

/* Returns a client that has found out that `url` is one server. */
static nxl_client *open_probed_client(const char *url)
{
    nxl_client *client = client_open(url);
    for (int i = 0; i < 3; i++) {
        nxl_lock *lock;
        assert_ok(nxl_acquire_all(client, (const char *[]){"x", "y", "z"}, 3, 0, nullptr, &lock));
        assert_ok(nxl_release(lock));
    }
    return client;
}

static long long count_groups(test_server *server)
{
    return server_query_integer(server, "EVAL %s 0", "return #redis.call('KEYS', '*}group:*')");
}

static group_waiter start_waiter(nxl_client *client, name_list names, const nxl_options *options)
{
    async_call *call = async_call_create();
    assert_ok(nxl_acquire_all_async(client, names.names, names.count, NXL_FOREVER, options,
                                    record_acquire_result, call, &call->request));
    return (group_waiter){client, call};
}

/* Returns once the group is in the queue of `busy_name`, and would be notified. */
static group_waiter enqueue_group(test_server *server, const char *url, name_list names,
                                  const char *busy_name, const nxl_options *options)
{
    long long group_count = count_groups(server);
    long long waiter_count = server_count_subscribed_waiters(server, busy_name);
    group_waiter waiter = start_waiter(open_probed_client(url), names, options);
    wait_until(server_count_subscribed_waiters(server, busy_name) == waiter_count + 1);
    assert_int_equal(count_groups(server), group_count + 1);
    return waiter;
}

static group_waiter enqueue_default_group(test_server *server, name_list names,
                                          const char *busy_name)
{
    return enqueue_group(server, server_get_url(server, ""), names, busy_name, nullptr);
}

static nxl_lock *await_lock(group_waiter waiter)
{
    return async_call_await_lock(waiter.client, waiter.call);
}

static long long count_held_names(test_server *server)
{
    return server_query_integer(server, "EXISTS lock:a lock:b lock:c");
}

/* The waiter's requests are stalled, so only the releasing script can have granted its names. */
static void test_release_hands_off_all_names(lock_kind kind)
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_lock *blocking_lock = acquire_lock(client_open_default(server), "b", &kind.holder);
    uint64_t earlier_fence = nxl_fence(blocking_lock);
    group_waiter waiter =
        enqueue_group(server, proxy_get_url(proxy, ""), ALL_NAMES, "b", &kind.contender);
    assert_int_equal(count_held_names(server), 1);

    proxy_stall_traffic(proxy, PROXY_REQUESTS);
    assert_ok(nxl_release(blocking_lock));
    assert_int_equal(count_held_names(server), 3);
    proxy_clear_faults(proxy);
    nxl_lock *lock = await_lock(waiter);
    for (size_t i = 0; i < ALL_NAMES.count; i++) {
        const char *name = ALL_NAMES.names[i];
        assert_true(nxl_fence_of(lock, name) > earlier_fence);
        wait_until(server_query_integer(server, "PTTL lock:%s", name) > 1000);
    }
    assert_ok(nxl_release(lock));
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_group_is_not_granted_while_another_name_is_held(lock_kind kind)
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *first_lock = acquire_lock(client, "b", &kind.holder);
    group_waiter waiter =
        enqueue_group(server, server_get_url(server, ""), ALL_NAMES, "b", &kind.contender);
    nxl_lock *second_lock = acquire_lock(client, "c", &kind.holder);

    assert_ok(nxl_release(first_lock));
    assert_int_equal(count_held_names(server), 1);
    assert_int_equal(server_count_waiters(server, "c"), 1);
    assert_ok(nxl_release(second_lock));
    assert_int_equal(count_held_names(server), 3);
    assert_ok(nxl_release(await_lock(waiter)));
    assert_no_leftover_keys(server);
}

static void test_moved_group_keeps_its_arrival_order()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *first_lock = acquire_lock(client, "a", nullptr);
    nxl_lock *second_lock = acquire_lock(client, "c", nullptr);
    test_waiter *earlier = waiter_start(client_open_default(server), "c", NXL_FOREVER, nullptr);
    wait_until(server_count_waiters(server, "c") == 1);
    group_waiter waiter = enqueue_default_group(server, ALL_NAMES, "a");
    test_waiter *later = waiter_start(client_open_default(server), "c", NXL_FOREVER, nullptr);
    wait_until(server_count_waiters(server, "c") == 2);

    assert_ok(nxl_release(first_lock));
    assert_ok(nxl_release(second_lock));
    assert_ok(nxl_release(waiter_await_lock(earlier)));
    nxl_lock *lock = await_lock(waiter);
    assert_false(later->done);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(later)));
}

/* The later group is in the queue of the name that is released first. */
static void test_release_of_several_names_serves_oldest_group_first()
{
    test_server *server = server_start();
    nxl_lock *lock;
    assert_ok(nxl_acquire_all(open_probed_client(server_get_url(server, "")),
                              (const char *[]){"a", "b"}, 2, 0, nullptr, &lock));
    group_waiter earlier = enqueue_default_group(server, (name_list){2, {"b", "c"}}, "b");
    group_waiter later = enqueue_default_group(server, (name_list){2, {"a", "c"}}, "a");

    assert_ok(nxl_release(lock));
    assert_int_equal(server_query_integer(server, "EXISTS lock:b lock:c"), 2);
    assert_ok(nxl_release(await_lock(earlier)));
    assert_ok(nxl_release(await_lock(later)));
    assert_no_leftover_keys(server);
}

/* "b" and "c" are never free together. The group falls back, and finally keeps a name. */
static void test_overtaken_group_does_not_starve()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *blocking_lock = acquire_lock(client, "c", nullptr);
    group_waiter waiter = enqueue_default_group(server, ALL_NAMES, "c");
    for (int count = 0; !server_query_integer(server, "EXISTS lock:a"); count++) {
        assert_true(count <= MAX_MOVE_COUNT + 4);
        const char *name = count % 2 ? "c" : "b";
        nxl_lock *next_lock = acquire_lock(client, name, nullptr);
        assert_ok(nxl_release(blocking_lock));
        blocking_lock = next_lock;
        wait_until(server_count_waiters(server, name) == 1);
    }
    assert_ok(nxl_release(blocking_lock));
    assert_ok(nxl_release(await_lock(waiter)));
    assert_no_leftover_keys(server);
}

static void test_cancel_removes_moved_group()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *first_lock = acquire_lock(client, "a", nullptr);
    group_waiter waiter = enqueue_default_group(server, ALL_NAMES, "a");
    nxl_lock *second_lock = acquire_lock(client, "c", nullptr);
    assert_ok(nxl_release(first_lock));

    nxl_cancel(waiter.call->request);
    assert_status(async_call_await_status(waiter.client, waiter.call), NXL_CANCELLED);
    assert_ok(nxl_client_await_releases(waiter.client, TEST_TIMEOUT_MS));
    assert_int_equal(server_count_leftover_keys(server), 1);
    assert_ok(nxl_release(second_lock));
}

static void test_timeout_reports_busy_name()
{
    test_server *server = server_start();
    nxl_lock *blocking_lock = acquire_lock(client_open_default(server), "b", nullptr);
    nxl_client *client = open_probed_client(server_get_url(server, ""));
    nxl_lock *lock;
    for (int i = 0; i < 2; i++)
        assert_fails(nxl_acquire_all(client, ALL_NAMES.names, ALL_NAMES.count, 100, nullptr, &lock),
                     NXL_BUSY, "\"b\"");
    assert_ok(nxl_client_await_releases(client, TEST_TIMEOUT_MS));
    assert_int_equal(server_count_leftover_keys(server), 1);
    assert_ok(nxl_release(blocking_lock));
}

static void test_disconnected_group_is_skipped()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_lock *blocking_lock = acquire_lock(client_open_default(server), "b", nullptr);
    enqueue_group(server, proxy_get_url(proxy, ""), ALL_NAMES, "b", nullptr);
    proxy_refuse_connections(proxy);
    wait_until(server_count_channels(server) == 0);
    assert_ok(nxl_release(blocking_lock));
    assert_int_equal(count_held_names(server), 0);
    proxy_clear_faults(proxy);
}

/* grace_ms makes the waiter confirm the grant with another acquire. */
static void test_repeated_request_finds_grant()
{
    test_server *server = server_start();
    nxl_lock *blocking_lock = acquire_lock(client_open_default(server), "b", nullptr);
    group_waiter waiter =
        enqueue_group(server, server_get_url(server, ""), ALL_NAMES, "b", OPTIONS(.grace_ms = 100));
    assert_ok(nxl_release(blocking_lock));
    uint64_t fence = nxl_ticket_fence(server_query_string(server, "GET lock:c"));

    nxl_lock *lock = await_lock(waiter);
    assert_int_equal(nxl_fence_of(lock, "c"), fence);
    assert_true(server_query_integer(server, "PTTL lock:c") > 1000);
    assert_ok(nxl_release(lock));
    assert_no_leftover_keys(server);
}

/* The reply that is lost has extended the grant to its full lease. */
static void test_lost_reply_leaves_no_record()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_lock *blocking_lock = acquire_lock(client_open_default(server), "b", nullptr);
    group_waiter waiter = enqueue_group(server, proxy_get_url(proxy, ""), ALL_NAMES, "b",
                                        OPTIONS(.lease_ms = LONG_LEASE_MS, .grace_ms = 100));
    proxy_drop_next_reply(proxy);
    assert_ok(nxl_release(blocking_lock));
    assert_ok(nxl_release(await_lock(waiter)));
    assert_no_leftover_keys(server);
}

/* The plain waiter's heartbeat discards its revoked grant, so the older group gets the name. The
 * notification of that grant arrives afterwards, within its provisional lease. */
static void test_late_notification_of_discarded_grant_is_ignored()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open_default(server);
    nxl_lock *first_lock = acquire_lock(client, "a", nullptr);
    nxl_lock *second_lock = acquire_lock(client, "b", nullptr);
    group_waiter group = enqueue_default_group(server, ALL_NAMES, "a");
    test_waiter *waiter =
        waiter_start(client_open(proxy_get_url(proxy, "")), "b", NXL_FOREVER, nullptr);
    wait_until(server_count_subscribed_waiters(server, "b") == 1);

    proxy_delay_traffic(proxy, PROXY_REQUESTS, TEST_TIMEOUT_MS);
    assert_remains_true(1100, !waiter->done); /* until the heartbeat is sent */
    proxy_stall_traffic(proxy, PROXY_REPLIES | PROXY_SUBSCRIBERS_ONLY);
    assert_ok(nxl_release(second_lock));
    assert_ok(nxl_break(client, "b", nullptr, nullptr));
    assert_ok(nxl_release(first_lock));
    proxy_delay_traffic(proxy, PROXY_REQUESTS, 0);
    nxl_lock *lock = await_lock(group);
    assert_remains_true(100, !waiter->done); /* until the heartbeat is answered */

    proxy_clear_faults(proxy);
    assert_remains_true(200, !waiter->done);
    uint64_t fence = nxl_fence_of(lock, "b");
    assert_ok(nxl_release(lock));
    lock = waiter_await_lock(waiter);
    assert_true(nxl_fence(lock) > fence);
    assert_ok(nxl_release(lock));
}

static void test_expired_holder_is_replaced()
{
    test_server *server = server_start();
    nxl_lock *blocking_lock =
        acquire_lock(client_open_default(server), "b", OPTIONS(.lease_ms = LONG_LEASE_MS));
    group_waiter waiter = enqueue_default_group(server, ALL_NAMES, "b");
    server_execute(server, "PEXPIRE lock:b 1");
    assert_ok(nxl_release(await_lock(waiter)));
    assert_status(nxl_release(blocking_lock), NXL_LOST);
    assert_no_leftover_keys(server);
}

static void test_foreign_holder_causes_fallback()
{
    test_server *server = server_start();
    nxl_lock *blocking_lock = acquire_lock(client_open_default(server), "b", nullptr);
    group_waiter waiter = enqueue_default_group(server, ALL_NAMES, "b");
    server_execute(server, "SET lock:c theirs");
    assert_ok(nxl_release(blocking_lock));
    wait_until(count_groups(server) == 0 && server_count_waiters(server, "c") > 0);
    assert_string_equal(server_query_string(server, "GET lock:c"), "theirs");
    server_execute(server, "DEL lock:c");
    assert_ok(nxl_release(await_lock(waiter)));
}

static void test_releaser_without_access_to_other_names_causes_fallback()
{
    test_server *server = server_start();
    server_execute(server, "ACL SETUSER narrow on >secret +@all ~lock:b ~lock:?{*");
    if (!is_redis_6_0())
        server_execute(server, "ACL SETUSER narrow allchannels");
    nxl_client *client = client_open(
        append_url_query(format_string("redis://narrow:secret@127.0.0.1:%d", server->port), ""));
    nxl_lock *blocking_lock = acquire_lock(client, "b", nullptr);
    group_waiter waiter = enqueue_default_group(server, ALL_NAMES, "b");
    assert_ok(nxl_release(blocking_lock));
    assert_ok(nxl_release(await_lock(waiter)));
    assert_no_leftover_keys(server);
}

/* After one group has waited, the client's next multi-lock starts as a group. */
static void test_held_name_is_reentered()
{
    test_server *server = server_start();
    nxl_lock *blocking_lock = acquire_lock(client_open_default(server), "b", nullptr);
    group_waiter waiter = enqueue_default_group(server, ALL_NAMES, "b");
    assert_ok(nxl_release(blocking_lock));
    assert_ok(nxl_release(await_lock(waiter)));

    const nxl_options *options = OPTIONS(.reentrant = true);
    nxl_lock *outer_lock = acquire_lock(waiter.client, "b", options);
    nxl_lock *lock;
    assert_ok(nxl_acquire_all(waiter.client, ALL_NAMES.names, ALL_NAMES.count, TEST_TIMEOUT_MS,
                              options, &lock));
    assert_int_equal(nxl_fence_of(lock, "b"), nxl_fence(outer_lock));
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(outer_lock));
    assert_no_leftover_keys(server);
}

static test_server *find_owner(test_cluster *cluster, const char *name)
{
    for (int i = 0; i < SHARD_COUNT; i++)
        if (server_query(cluster->primaries[i], "EXISTS lock:%s", name)->type != REDIS_REPLY_ERROR)
            return cluster->primaries[i];
    return nullptr;
}

static void test_cluster_groups_only_names_of_one_slot()
{
    test_cluster *cluster = cluster_start("");
    test_server *server = find_owner(cluster, "{tag}b");
    const char *url = server_get_url(server, "");
    nxl_client *client = client_open(url);

    nxl_lock *blocking_lock = acquire_lock(client, "{tag}b", nullptr);
    group_waiter waiter =
        enqueue_group(server, url, (name_list){2, {"{tag}a", "{tag}b"}}, "{tag}b", nullptr);
    assert_ok(nxl_release(blocking_lock));
    assert_int_equal(server_query_integer(server, "EXISTS lock:{tag}a lock:{tag}b"), 2);
    assert_ok(nxl_release(await_lock(waiter)));

    blocking_lock = acquire_lock(client, "{tag}b", nullptr);
    waiter = start_waiter(waiter.client, (name_list){2, {"other", "{tag}b"}}, nullptr);
    wait_until(server_count_waiters(server, "{tag}b") == 1);
    assert_int_equal(count_groups(server), 0);
    assert_ok(nxl_release(blocking_lock));
    assert_ok(nxl_release(await_lock(waiter)));
}

/* The name that the group has not queued for moves first. */
static void test_migrated_name_is_not_granted_twice()
{
    test_cluster *cluster = cluster_start("");
    const char *tag = cluster_generate_name_on_shard(cluster, 0);
    name_list names = {2, {format_string("{lock:%s}a", tag), format_string("{lock:%s}b", tag)}};
    test_server *server = cluster->primaries[0];
    const char *url = server_get_url(server, "");
    nxl_client *client = client_open(url);
    nxl_lock *first_lock = acquire_lock(client, names.names[0], nullptr);
    group_waiter waiter = enqueue_group(server, url, names, names.names[0], nullptr);
    nxl_lock *second_lock = acquire_lock(client, names.names[1], nullptr);

    test_migration migration = migration_begin(cluster, tag, 0, 1);
    migration_move_lock(&migration, names.names[1]);
    assert_ok(nxl_release(first_lock));
    assert_remains_true(200, run_loop_once(waiter.client) && !waiter.call->callback_count);
    migration_finish(&migration);
    assert_ok(nxl_release(second_lock));
    assert_ok(nxl_release(await_lock(waiter)));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST_EACH_KIND(test_release_hands_off_all_names),
        TEST_EACH_KIND(test_group_is_not_granted_while_another_name_is_held),
        TEST(test_moved_group_keeps_its_arrival_order),
        TEST(test_release_of_several_names_serves_oldest_group_first),
        TEST(test_overtaken_group_does_not_starve),
        TEST(test_cancel_removes_moved_group),
        TEST(test_timeout_reports_busy_name),
        TEST(test_disconnected_group_is_skipped),
        TEST(test_repeated_request_finds_grant),
        TEST(test_lost_reply_leaves_no_record),
        TEST(test_late_notification_of_discarded_grant_is_ignored),
        TEST(test_expired_holder_is_replaced),
        TEST(test_foreign_holder_causes_fallback),
        TEST(test_releaser_without_access_to_other_names_causes_fallback),
        TEST(test_held_name_is_reentered),
        TEST(test_cluster_groups_only_names_of_one_slot),
        TEST(test_migrated_name_is_not_granted_twice),
    };
    return run_all_tests(tests);
}
