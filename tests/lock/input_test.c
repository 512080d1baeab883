/* Argument validation: invalid values fail with a reason and write nothing; unusual valid ones
 * work. */
#include "async_call.h"

#include <string.h>

static void assert_server_unmodified(test_server *server)
{
    assert_int_equal(server_count_script_calls(server), 0);
    assert_int_equal(server_query_integer(server, "DBSIZE"), 0);
}

static void test_invalid_name_and_wait_are_rejected()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    assert_fails(try_acquire_and_release(client, "", nullptr), NXL_INVALID, "name");
    assert_fails(try_acquire_and_release(client, nullptr, nullptr), NXL_INVALID, "name");
    assert_fails(try_acquire_and_release(client, repeat_char('n', NXL_NAME_MAX + 1), nullptr),
                 NXL_INVALID, "1024");
    assert_fails(try_acquire_and_release_within(client, "job", -1, nullptr), NXL_INVALID, "wait");
    assert_server_unmodified(server);
}

static void test_invalid_options_are_rejected()
{
    const struct {
        const nxl_options *options;
        const char *expected_message;
    } cases[] = {
        {OPTIONS(.lease_ms = -1), "lease"},
        {OPTIONS(.lease_ms = NXL_LEASE_MIN_MS - 1), "100 ms"},
        {OPTIONS(.lease_ms = NXL_LEASE_MAX_MS + 1), "30 days"},
        {OPTIONS(.lease_ms = NXL_FOREVER), "30 days"},
        {OPTIONS(.max_hold_ms = -1), "max_hold_ms (-1)"},
        {OPTIONS(.min_hold_ms = -1), "min_hold_ms"},
        {OPTIONS(.min_hold_ms = NXL_FOREVER), "min_hold_ms"},
        {OPTIONS(.grace_ms = -1), "grace"},
        {OPTIONS(.lease_ms = 1000, .grace_ms = 600), "grace"},
        {OPTIONS(.max_hold_ms = 500, .grace_ms = 500), "grace"},
        {OPTIONS(.permits = -1), "permits"},
        {OPTIONS(.permits = NXL_PERMITS_MAX + 1), "1000000"},
        {OPTIONS(.permits = 2, .shared = true), "shared"},
        {OPTIONS(.label = repeat_char('l', NXL_LABEL_MAX + 1)), "128"},
        {&(nxl_options){}, "NXL_OPTIONS_INIT"},
    };
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    async_call *call = async_call_create();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const nxl_options *options = cases[i].options;
        assert_fails(try_acquire_and_release(client, "job", options), NXL_INVALID,
                     cases[i].expected_message);
        assert_fails(
            nxl_acquire_async(client, "job", 0, options, record_acquire_result, call, nullptr),
            NXL_INVALID, cases[i].expected_message);
    }
    run_cleanup(client);
    assert_int_equal(call->callback_count, 0);
    assert_server_unmodified(server);
}

static void test_larger_options_struct_is_accepted_if_unknown_fields_are_zero()
{
    nxl_client *client = client_open_default(server_start());
    struct {
        nxl_options known;
        int64_t unknown;
    } newer = {NXL_OPTIONS_INIT, 0};
    newer.known.size = sizeof newer;
    assert_ok(try_acquire_and_release(client, "job", &newer.known));
    newer.unknown = 1;
    assert_fails(try_acquire_and_release(client, "job", &newer.known), NXL_INVALID, NXL_VERSION);
}

static void test_null_arguments_follow_header_contract()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    assert_status(nxl_client_open(server_get_url(server, ""), nullptr), NXL_INVALID);
    assert_fails(try_acquire_and_release(nullptr, "job", nullptr), NXL_INVALID, "client");
    assert_status(nxl_acquire(client, "job", 0, nullptr, nullptr), NXL_INVALID);
    assert_status(nxl_acquire_async(client, "job", 0, nullptr, nullptr, nullptr, nullptr),
                  NXL_INVALID);
    assert_status(nxl_ticket_acquire(client, "job", 0, 1000, nullptr, nullptr), NXL_INVALID);
    assert_status(nxl_ticket_release(client, "job", nullptr), NXL_INVALID);
    assert_ok(nxl_release(nullptr));
    assert_ok(nxl_release_nowait(nullptr));
    nxl_cancel(nullptr);
    nxl_client_close(nullptr);
    assert_server_unmodified(server);
}

static void test_maximum_values_are_accepted()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    const char *name = repeat_char('n', NXL_NAME_MAX);
    nxl_options *options = OPTIONS(.lease_ms = NXL_LEASE_MAX_MS, .permits = NXL_PERMITS_MAX,
                                   .label = repeat_char('\n', NXL_LABEL_MAX));
    nxl_lock *lock = acquire_lock(client, name, options);
    assert_true(server_query_integer(server, "PTTL lock:%s", name) >
                NXL_LEASE_MAX_MS - TEST_TIMEOUT_MS);
    assert_ok(nxl_release(lock));
    assert_ok(try_acquire_and_release_within(client, "job", NXL_FOREVER - 1, nullptr));
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_names_and_labels_accept_arbitrary_text()
{
    const char *texts[] = {"订单:42",     "two words", "a\r\nb",   "{tag}", "}{",       "100%s%n",
                           "it's \"so\"", "*",         "\xff\xfe", "fence", "queue:job"};
    test_server *server = server_start();
    nxl_client *holder_client = client_open_default(server);
    nxl_client *other_client = client_open_default(server);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const nxl_options *options = OPTIONS(.label = texts[i]);
        nxl_lock *lock = acquire_lock(holder_client, texts[i], options);
        assert_int_equal(server_query_integer(server, "EXISTS lock:%s", texts[i]), 1);
        test_waiter *waiter = waiter_start(other_client, texts[i], NXL_FOREVER, options);
        wait_until(server_count_leftover_keys(server) == 2);
        assert_ok(nxl_release(lock));
        assert_ok(nxl_release(waiter_await_lock(waiter)));
        assert_int_equal(server_count_leftover_keys(server), 0);
    }
}

static void test_error_messages_escape_control_characters()
{
    nxl_client *client = client_open_default(server_start());
    nxl_lock *lock = acquire_lock(client, "报告\x1b[2J", OPTIONS(.label = "夜间 one\ntwo"));
    assert_fails(try_acquire_and_release(client, "报告\x1b[2J", nullptr), NXL_BUSY, "报告");
    assert_contains(nxl_last_error(), "夜间 one");
    assert_null(strpbrk(nxl_last_error(), "\x1b\n"));
    assert_ok(nxl_release(lock));
}

static void test_arguments_are_copied()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *first = acquire_lock(client, "job", nullptr);
    char name[] = "job";
    char label[] = "mine";
    async_call *call = start_async_acquire(client, name, NXL_FOREVER, OPTIONS(.label = label));
    name[0] = label[0] = '?';

    assert_ok(nxl_release(first));
    nxl_lock *lock = async_call_await_lock(client, call);
    assert_contains(server_query_string(server, "GET lock:job"), ":mine");
    assert_ok(nxl_release(lock));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_invalid_name_and_wait_are_rejected),
        TEST(test_invalid_options_are_rejected),
        TEST(test_larger_options_struct_is_accepted_if_unknown_fields_are_zero),
        TEST(test_null_arguments_follow_header_contract),
        TEST(test_maximum_values_are_accepted),
        TEST(test_names_and_labels_accept_arbitrary_text),
        TEST(test_error_messages_escape_control_characters),
        TEST(test_arguments_are_copied),
    };
    return run_all_tests(tests);
}
