/* nxl_update() (optimistic read-modify-write). */
#include "recipes.h"

#include <stdio.h>
#include <stdlib.h>

/* A fault to inject between the read and the write of an update. */
typedef struct interference {
    test_server *server;
    const char *command; /* if not null, runs during the first attempt */
    fault_proxy *proxy;  /* if not null, drops the reply to the write */
    int attempt_count;
} interference;

static bool increment_value(const nxl_value *old_value, nxl_draft *draft, void *argument)
{
    interference *fault = argument;
    if (fault && fault->attempt_count++ == 0 && fault->command)
        server_execute(fault->server, fault->command);
    if (fault && fault->proxy)
        proxy_drop_next_reply(fault->proxy);
    char text[24];
    int length = snprintf(text, sizeof text, "%ld",
                          (old_value ? strtol(old_value->data, nullptr, 10) : 0) + 1);
    return nxl_draft_set(draft, text, (size_t)length) == NXL_OK;
}

static void *increment_repeatedly(void *client)
{
    for (int i = 0; i < 25; i++)
        assert_ok(nxl_update(client, "n", NXL_FOREVER, increment_value, nullptr));
    return nullptr;
}

static void test_concurrent_updates_on_one_client_are_not_lost()
{
    test_server *server = server_start();
    run_on_threads(16, increment_repeatedly, client_open(server_get_url(server, "")));
    assert_string_equal(server_query_string(server, "GET n"), "400");
    assert_int_equal(server_count_leftover_keys(server), 1);
}

static void test_concurrent_modification_causes_retry()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    static const struct {
        const char *setup_command, *concurrent_command, *expected;
    } cases[] = {
        {"SET n 1", "SET n 10", "11"},
        {"SET n 5", "DEL n", "1"},
        {"DEL n", "SET n 10", "11"},
        {"SETBIT n 0 0", "DEL n", "1"},
        {"DEL n", "EVAL redis.call('set','n','') 0", "1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        interference fault = {.server = server, .command = cases[i].concurrent_command};
        server_execute(server, cases[i].setup_command);
        assert_ok(nxl_update(client, "n", TEST_TIMEOUT_MS, increment_value, &fault));
        assert_int_equal(fault.attempt_count, 2);
        assert_string_equal(server_query_string(server, "GET n"), cases[i].expected);
    }
}

static void test_timeout_and_interrupt_stop_retries()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    assert_fails(nxl_update(client, "n", 0, increment_value,
                            &(interference){.server = server, .command = "SET n 7"}),
                 NXL_BUSY, "others changed it");
    nxl_client_interrupt(client);
    assert_status(nxl_update(client, "n", NXL_FOREVER, increment_value,
                             &(interference){.server = server, .command = "SET n 8"}),
                  NXL_CANCELLED);
    assert_string_equal(server_query_string(server, "GET n"), "8");
}

static void test_lost_write_reply_returns_unknown_and_applies_once()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    assert_ok(nxl_update(client, "n", 0, increment_value, nullptr));
    interference fault = {.proxy = proxy};
    assert_fails(nxl_update(client, "n", 1000, increment_value, &fault), NXL_UNKNOWN,
                 "cannot tell");
    assert_int_equal(fault.attempt_count, 1);
    assert_string_equal(server_query_string(server, "GET n"), "2");

    proxy_drop_next_reply(proxy); /* drops the reply to the read */
    assert_ok(nxl_update(client, "n", 0, increment_value, nullptr));
    server_kill(server);
    assert_status(nxl_update(client, "n", 0, increment_value, nullptr), NXL_UNAVAILABLE);
}

/* `argument` selects the action by its first letter: "delete", "ttl", "abort" or "nothing". */
static bool apply_action([[maybe_unused]] const nxl_value *old_value, nxl_draft *draft,
                         void *argument)
{
    const char *action = argument;
    if (*action == 'd')
        nxl_draft_delete(draft);
    if (*action == 't')
        nxl_draft_set_ttl(draft, 2 * (int64_t)HOUR_MS);
    if (*action == 'a')
        nxl_draft_set(draft, "half", 4);
    return *action != 'a';
}

static void test_draft_controls_value_and_ttl()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    server_execute(server, "SET n 1 PX %d", HOUR_MS);
    assert_ok(nxl_update(client, "n", 0, increment_value, nullptr));
    assert_in_range(server_query_integer(server, "PTTL n"), 1, HOUR_MS);
    assert_ok(nxl_update(client, "n", 0, apply_action, "ttl"));
    assert_in_range(server_query_integer(server, "PTTL n"), HOUR_MS + 1, 2 * HOUR_MS);
    assert_ok(nxl_update(client, "n", 0, apply_action, "nothing"));
    assert_status(nxl_update(client, "n", 0, apply_action, "abort"), NXL_ABORTED);
    assert_string_equal(server_query_string(server, "GET n"), "2");
    assert_ok(nxl_update(client, "n", 0, apply_action, "delete"));
    assert_no_leftover_keys(server);
}

static void test_wrong_type_and_oversized_value_fail_without_reconnect()
{
    test_server *server = server_start();
    nxl_client *client = client_open(server_get_url(server, ""));
    interference fault = {.server = server, .command = "HSET n a b"};
    assert_fails(nxl_update(client, "n", TEST_TIMEOUT_MS, increment_value, &fault), NXL_CONFLICT,
                 "not a string");
    server_execute(server, "SETRANGE huge %d x", 2 * NXL_VALUE_MAX);
    assert_fails(nxl_update(client, "huge", 0, increment_value, nullptr), NXL_INVALID, "16 MiB");
    assert_int_equal(get_counters(client).reconnects, 0);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_concurrent_updates_on_one_client_are_not_lost),
        TEST(test_concurrent_modification_causes_retry),
        TEST(test_timeout_and_interrupt_stop_retries),
        TEST(test_lost_write_reply_returns_unknown_and_applies_once),
        TEST(test_draft_controls_value_and_ttl),
        TEST(test_wrong_type_and_oversized_value_fail_without_reconnect),
    };
    return run_all_tests(tests);
}
