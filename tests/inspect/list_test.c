/* nxl_list(). */
#include "inspection.h"

#include <string.h>

static void test_list_is_sorted_and_omits_auxiliary_keys()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    assert_string_equal(list_lock_names(client, nullptr), "");
    acquire_ticket(client, "sale:2");
    acquire_ticket(client, "sale:1");
    const char *id = acquire_ticket(client, "backup");
    test_waiter *waiter = enqueue_waiter(server_get_url(server, ""), "backup", nullptr);
    assert_ok(nxl_cached_put(acquire_lock(client, "token", nullptr), "a", 1, 600000, nullptr));
    server_execute(server, "MSET lock:old 1 other 1 lock: 1 lock:%s 1",
                   repeat_char('x', NXL_NAME_MAX + 1));

    assert_string_equal(list_lock_names(client, nullptr), "backup old sale:1 sale:2 ");
    assert_string_equal(list_lock_names(client, "sale:*"), "sale:1 sale:2 ");
    assert_string_equal(list_lock_names(client, "*backup"), "backup ");
    assert_ok(nxl_ticket_release(client, "backup", id));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_glob_characters_in_prefix_are_escaped()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, "prefix=%5Ba%5D*%3F%5C:"));
    acquire_ticket(client, "job");
    server_execute(server, "MSET axy:other 1 [a]xy\\:other 1");
    assert_string_equal(list_lock_names(client, nullptr), "job ");
}

static void test_empty_prefix_lists_application_data_only_with_pattern()
{
    test_server *server = server_start();
    nxl_client *string_client = client_open(server_get_url(server, "prefix="));
    nxl_client *redisson_client = client_open(server_get_url(server, "format=redisson"));
    acquire_ticket(string_client, "job");
    nxl_lock *reader = acquire_lock(redisson_client, "reader", OPTIONS(.shared = true));
    server_execute(server, "SET session secret");
    server_execute(server, "HSET java " REDISSON_OWNER_ID " 1");
    server_execute(server, "HSET user name a age 2");

    assert_string_equal(list_lock_names(string_client, nullptr), "job ");
    assert_string_equal(list_lock_names(string_client, "s*"), "session ");
    assert_string_equal(list_lock_names(redisson_client, nullptr), "java reader ");
    assert_string_equal(list_lock_names(redisson_client, "*"), "java reader user ");
    assert_int_equal(inspect_lock(redisson_client, "user")->holders[0]->owner_size, 0);
    assert_ok(nxl_release(reader));
}

typedef struct list_progress {
    size_t count, max_count;
    char last_name[NXL_NAME_MAX + 1];
} list_progress;

static bool count_in_order(const nxl_state *state, void *user_data)
{
    list_progress *progress = user_data;
    if (strcmp(progress->last_name, state->name) >= 0)
        return false;
    stpcpy(progress->last_name, state->name);
    return ++progress->count != progress->max_count;
}

static void test_multi_pass_list_reports_each_name_once_in_order()
{
    constexpr int LOCK_COUNT = 18000;
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    server_execute(
        server, "EVAL %s 0 %d",
        "for i = 1, ARGV[1] do redis.call('SET', 'lock:' .. i .. ('x'):rep(1000), i) end",
        LOCK_COUNT);
    list_progress progress = {.max_count = 1500};
    assert_status(nxl_list(client, nullptr, count_in_order, &progress), NXL_ABORTED);
    assert_int_equal(progress.count, 1500);

    server_execute(server, "CONFIG RESETSTAT");
    assert_string_equal(list_lock_names(client, "nothing"), "");
    long long scans_per_pass = server_count_calls(server, "scan");
    progress = (list_progress){};
    assert_ok(nxl_list(client, nullptr, count_in_order, &progress));
    assert_int_equal(progress.count, LOCK_COUNT);
    assert_int_equal(server_count_calls(server, "scan"), 3 * scans_per_pass);
}

static bool check_holders_are_truncated(const nxl_state *state, void *is_truncated)
{
    *(bool *)is_truncated = state->holder_count == 12 && state->holders[9] && !state->holders[10];
    return true;
}

static void test_list_counts_all_holders_but_reports_first_ten()
{
    nxl_client *client = client_open_default(server_start());
    nxl_lock *locks[12];
    for (size_t i = 0; i < COUNT_OF(locks); i++)
        locks[i] = acquire_lock(client, "job", OPTIONS(.shared = true));
    bool is_truncated = false;
    assert_ok(nxl_list(client, nullptr, check_holders_are_truncated, &is_truncated));
    assert_true(is_truncated);
    assert_non_null(inspect_lock(client, "job")->holders[11]);
    for (size_t i = 0; i < COUNT_OF(locks); i++)
        assert_ok(nxl_release(locks[i]));
}

static void test_list_failures_return_distinct_statuses()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    list_progress progress = {};
    assert_status(nxl_list(client, "", count_in_order, &progress), NXL_INVALID);
    assert_status(nxl_list(client, repeat_char('*', 5000), count_in_order, &progress), NXL_INVALID);
    assert_status(nxl_list(client, nullptr, nullptr, nullptr), NXL_INVALID);
    server_execute(server, "ACL SETUSER default -scan");
    assert_fails(nxl_list(client, nullptr, count_in_order, &progress), NXL_DENIED, "scan");
    server_kill(server);
    assert_status(nxl_list(client, nullptr, count_in_order, &progress), NXL_UNAVAILABLE);
    nxl_client_interrupt(client);
    assert_status(nxl_list(client, nullptr, count_in_order, &progress), NXL_CANCELLED);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_list_is_sorted_and_omits_auxiliary_keys),
        TEST(test_glob_characters_in_prefix_are_escaped),
        TEST(test_empty_prefix_lists_application_data_only_with_pattern),
        TEST(test_multi_pass_list_reports_each_name_once_in_order),
        TEST(test_list_counts_all_holders_but_reports_first_ten),
        TEST(test_list_failures_return_distinct_statuses),
    };
    return run_all_tests(tests);
}
