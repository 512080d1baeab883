/* Sentinel failover after the primary crashes. */
#include "support/contention_workload.h"
#include "support/replication.h"
#include "support/support.h"

constexpr char SHORT_DOWN_AFTER[] = "sentinel down-after-milliseconds locks 1000";

static void test_contenders_resume_after_primary_crash()
{
    test_sentinels *group = sentinels_start_with_new_servers(SHORT_DOWN_AFTER);
    nxl_client *idle_client = client_open(sentinels_get_url(group, SENTINEL_COUNT, ""));
    contention_workload *workload = contention_workload_start(
        sentinels_get_url(group, SENTINEL_COUNT, "restart_wait=1s"), "job", 1000);
    server_kill(group->primary);
    contention_workload_finish(workload);
    assert_ok(try_acquire_and_release(idle_client, "other", nullptr));
}

/* The holder connects directly to the old primary, so it never discovers the new one. */
static void test_unreplicated_hold_is_lost_before_next_grant()
{
    test_sentinels *group = sentinels_start_with_new_servers(SHORT_DOWN_AFTER);
    nxl_client *holder = client_open(server_get_url(group->primary, "restart_wait=5s"));
    nxl_client *contender =
        client_open(sentinels_get_url(group, SENTINEL_COUNT, "restart_wait=5s"));
    server_execute(group->replica, "CONFIG SET masterauth wrong");
    server_execute(group->replica, "CONFIG SET masteruser nobody");
    server_execute(group->primary, "CLIENT KILL TYPE replica");

    nxl_lock *lock = acquire_lock(holder, "job", OPTIONS(.lease_ms = 60000));
    server_kill(group->primary);
    assert_int_equal(server_query_integer(group->replica, "EXISTS lock:job"), 0);
    assert_granted_after_loss(waiter_start(contender, "job", NXL_FOREVER, nullptr), lock);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_contenders_resume_after_primary_crash),
        TEST(test_unreplicated_hold_is_lost_before_next_grant),
    };
    return run_all_tests(tests);
}
