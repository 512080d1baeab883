/* The ACL rules documented in docs/deployment.md, and more restrictive ones. */
#include "support/cluster.h"
#include "support/replication.h"
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SETUSER_PREFIX "ACL SETUSER locker "

/* Returns the rules of the ACL SETUSER command at `index` in the guide. The password in them is
 * "secret". */
static const char *read_documented_acl_rules(int index)
{
    FILE *guide = fopen(DEPLOYMENT_GUIDE, "re");
    require(guide);
    char *line = allocate_for_test(1024);
    while (index >= 0 && fgets(line, 1024, guide))
        index -= strncmp(line, SETUSER_PREFIX, strlen(SETUSER_PREFIX)) == 0;
    require(fclose(guide) == 0 && index < 0);
    *strchrnul(line, '\n') = '\0';
    return line + strlen(SETUSER_PREFIX);
}

static const char *build_locker_url(const test_server *server, const char *query)
{
    return append_url_query(format_string("redis://locker:secret@127.0.0.1:%d", server->port),
                            query);
}

static bool load_value(nxl_draft *draft, [[maybe_unused]] const nxl_lock *lock,
                       [[maybe_unused]] void *user_data)
{
    return nxl_draft_set(draft, "value", 5) == NXL_OK;
}

static bool update_value([[maybe_unused]] const nxl_value *old_value, nxl_draft *draft,
                         void *user_data)
{
    return load_value(draft, nullptr, user_data);
}

static void exercise_recipes(nxl_client *client)
{
    nxl_lock *lock = nullptr;
    assert_ok(nxl_once_begin(client, "once", 60000, nullptr, &lock));
    assert_ok(nxl_once_commit(lock));
    assert_status(nxl_once_begin(client, "once", 60000, nullptr, &lock), NXL_DONE);
    const nxl_value *value = nullptr;
    assert_ok(nxl_cached(client, "page", 0, 60000, nullptr, load_value, nullptr, &value));
    nxl_value_free(value);
    assert_ok(nxl_cached_invalidate(client, "page", nullptr, 0));
    assert_ok(nxl_update(client, "lock:updated", 0, update_value, nullptr));
    assert_ok(nxl_fenced_set(client, "lock:fenced", 1, "value", 5, nullptr));
}

/* Runs each kind of lock and recipe through `url`. `server` is the node that stores the lock "job".
 * Returns true if the waiter subscribed to grant notifications, false if it polled. */
static bool exercise_all_operations(test_server *server, const char *url, bool expect_subscription)
{
    nxl_client *client = client_open(url);
    nxl_client *contender = client_open(url);
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 1000));
    test_waiter *reader = waiter_start(contender, "job", TEST_TIMEOUT_MS, OPTIONS(.shared = true));
    wait_until(expect_subscription ? server_count_subscribed_waiters(server, "job")
                                   : server_count_waiters(server, "job"));
    assert_remains_true(400, nxl_is_held(lock) && !reader->done);
    bool was_subscribed = server_count_subscribed_waiters(server, "job");
    assert_ok(nxl_downgrade(lock));
    assert_ok(nxl_release(waiter_await_lock(reader)));
    assert_ok(nxl_release(lock));

    lock = acquire_lock(client, "seats", OPTIONS(.permits = 1, .min_hold_ms = 100));
    assert_status(try_acquire_and_release_within(contender, "seats", 50, OPTIONS(.permits = 1)),
                  NXL_BUSY);
    assert_ok(nxl_release(lock));
    char id[NXL_ID_SIZE];
    assert_ok(nxl_ticket_acquire(client, "ticket", 0, 60000, nullptr, id));
    assert_ok(nxl_ticket_extend(contender, "ticket", id, 90000));
    assert_ok(nxl_ticket_release(contender, "ticket", id));
    exercise_recipes(client);
    return was_subscribed;
}

/* INFO is optional: the client tries it and continues if it is denied. */
static void assert_only_info_was_denied(test_server *server)
{
    const redisReply *log = server_query(server, "ACL LOG 100");
    for (size_t i = 0; i < log->elements; i++) {
        redisReply **fields = log->element[i]->element;
        assert_string_equal(fields[6]->str, "object");
        assert_string_equal(fields[7]->str, "info");
    }
}

static void test_documented_acl_permits_all_operations()
{
    test_server *server = server_start_with_config("user locker %s", read_documented_acl_rules(0));
    require(exercise_all_operations(server, build_locker_url(server, "restart_wait=1s"), true));
    assert_only_info_was_denied(server);

    nxl_client *other_prefix_client = client_open(build_locker_url(server, "prefix=other:"));
    assert_status(try_acquire_and_release(other_prefix_client, "job", nullptr), NXL_DENIED);
    assert_status(try_open_client(build_locker_url(server, "prefix=other:&restart_wait=1s")),
                  NXL_DENIED);
}

static void test_documented_acl_permits_all_operations_on_cluster()
{
    test_cluster *cluster =
        cluster_start(format_string("user locker %s", read_documented_acl_rules(0)));
    test_server *node = cluster->primaries[cluster_get_slot(cluster, "job") * SHARD_COUNT / 16384];
    bool has_sharded_pubsub = server_query(node, "PUBSUB SHARDCHANNELS")->type == REDIS_REPLY_ARRAY;
    for (int shard = 0; shard < SHARD_COUNT; shard++)
        for (int index = 1; index <= 1 + has_sharded_pubsub; index++)
            server_execute(cluster->primaries[shard],
                           format_string(SETUSER_PREFIX "%s", read_documented_acl_rules(index)));
    require(exercise_all_operations(
        node, build_locker_url(cluster->primaries[0], "restart_wait=1s"), true));
    for (int shard = 0; shard < SHARD_COUNT; shard++)
        assert_only_info_was_denied(cluster->primaries[shard]);
}

static void assert_missing_permissions(const char *url, const char *expected_rules)
{
    const nxl_report *report = nullptr;
    assert_ok(nxl_doctor(client_open(url), &report));
    const char *missing_rules = format_string("%s", report->servers[0]->missing_rights);
    nxl_status status = report->lock_status;
    nxl_report_free(report);
    assert_ok(status);
    assert_string_equal(missing_rules, expected_rules);
}

static void test_doctor_reports_only_optional_permissions_as_missing()
{
    test_server *server = server_start_with_config("user locker %s", read_documented_acl_rules(0));
    const char *url = build_locker_url(server, "");
    assert_missing_permissions(
        url, "+client|tracking +client|caching +info +scan &__redis__:invalidate +zscan");
    server_execute(server, SETUSER_PREFIX
                   "+client|tracking +client|caching +info +scan &__redis__:invalidate +zscan");
    assert_missing_permissions(url, "");
}

static void test_waiters_poll_without_channel_permissions()
{
    test_server *server =
        server_start_with_config("user locker on >secret ~lock:* resetchannels +@all -@dangerous");
    require(!exercise_all_operations(server, build_locker_url(server, ""), false));
}

/* The holder cannot publish, so the subscribed waiter gets no notification and discovers its grant
 * with its next request. */
static void test_holder_without_channel_permissions_hands_off_lock()
{
    test_server *server =
        server_start_with_config("user locker %s resetchannels", read_documented_acl_rules(0));
    nxl_lock *lock = acquire_lock(client_open(build_locker_url(server, "")), "job", nullptr);
    test_waiter *waiter =
        waiter_start(client_open(server_get_url(server, "")), "job", TEST_TIMEOUT_MS, nullptr);
    wait_until(server_count_subscribed_waiters(server, "job"));
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_locks_work_with_each_optional_command_disabled()
{
    const char *commands[] = {"WAIT", "INFO", "CLIENT", "HELLO", "PUBSUB", "SUBSCRIBE"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        test_server *server = server_start_with_config("rename-command %s \"\"", commands[i]);
        bool can_subscribe = strcmp(commands[i], "SUBSCRIBE") != 0;
        const char *query = strcmp(commands[i], "INFO") == 0 ? "restart_wait=1s" : "";
        assert_int_equal(
            exercise_all_operations(server, server_get_url(server, query), can_subscribe),
            can_subscribe);
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_documented_acl_permits_all_operations),
        TEST(test_documented_acl_permits_all_operations_on_cluster),
        TEST(test_doctor_reports_only_optional_permissions_as_missing),
        TEST(test_waiters_poll_without_channel_permissions),
        TEST(test_holder_without_channel_permissions_hands_off_lock),
        TEST(test_locks_work_with_each_optional_command_disabled),
    };
    return run_all_tests(tests);
}
