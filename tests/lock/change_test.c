/* Changes to a held lock: extending a fixed lease, and setting the label. */
#include "async_call.h"

#include <string.h>

static bool has_label(nxl_client *client, const char *name, const char *expected)
{
    const nxl_state *state = nullptr;
    assert_ok(nxl_inspect(client, name, &state));
    bool is_equal = state->holder_count == 1 && strcmp(state->holders[0]->label, expected) == 0;
    nxl_state_free(state);
    return is_equal;
}

static void test_extended_lease_outlasts_original_and_then_ends()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.no_renewal = true, .lease_ms = 1000));
    assert_ok(nxl_extend(lock, 2500));
    assert_true(nxl_remaining_ms(lock) <= server_query_integer(server, "PTTL lock:job") + 1000);
    assert_ok(nxl_extend(lock, 100));
    assert_remains_true(1200, nxl_is_held(lock));
    assert_status(try_acquire_and_release(client, "job", nullptr), NXL_BUSY);
    wait_until(!nxl_is_held(lock));
    assert_int_equal(nxl_lock_loss(lock), NXL_LOSS_TIME_UP);
    assert_status(nxl_extend(lock, 1000), NXL_LOST);
    assert_status(nxl_release(lock), NXL_LOST);
}

static void test_unconfirmed_extension_does_not_move_deadline()
{
    fault_proxy *proxy = proxy_start(server_start()->port);
    nxl_client *client = client_open(proxy_get_url(proxy, "timeout=500ms"));
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.no_renewal = true, .lease_ms = 30000));
    proxy_refuse_connections(proxy);
    assert_status(nxl_extend(lock, 600000), NXL_UNAVAILABLE);
    assert_true(nxl_remaining_ms(lock) <= 30000);
    proxy_clear_faults(proxy);
    wait_until(nxl_remaining_ms(lock) > 30000);
    assert_ok(nxl_release(lock));
}

static void test_invalid_changes_are_rejected()
{
    nxl_client *client = client_open_default(server_start());
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.no_renewal = true, .max_hold_ms = 60000));
    assert_fails(nxl_extend(lock, 1000), NXL_INVALID, "max_hold_ms");
    assert_fails(nxl_extend(lock, 1), NXL_INVALID, "lease_ms (1)");
    assert_fails(nxl_extend(nullptr, 1000), NXL_INVALID, "lock");
    assert_fails(nxl_set_label(lock, repeat_char('x', NXL_LABEL_MAX + 1)), NXL_INVALID, "label");
    assert_fails(nxl_set_label_async(lock, "x", nullptr, nullptr), NXL_INVALID, "callback");
    assert_ok(nxl_release(lock));

    char id[NXL_ID_SIZE];
    assert_ok(nxl_ticket_acquire(client, "job", 0, 60000, nullptr, id));
    assert_ok(nxl_ticket_hold(client, "job", id, nullptr, &lock));
    assert_fails(nxl_set_label(lock, "x"), NXL_INVALID, "ticket");
    assert_ok(nxl_release(lock));
}

static void test_rejected_downgrade_changes_no_name()
{
    nxl_client *client = client_open_default(server_start());
    const nxl_options *options = OPTIONS(.reentrant = true);
    nxl_lock *both = nullptr;
    assert_ok(nxl_acquire_all(client, (const char *[]){"a", "b"}, 2, 0, options, &both));
    nxl_lock *inner = acquire_lock(client, "b", options);
    assert_status(nxl_downgrade(both), NXL_INVALID);
    assert_status(try_acquire_and_release(client, "a", OPTIONS(.shared = true)), NXL_BUSY);
    assert_ok(nxl_release(inner));
    assert_ok(nxl_release(both));
}

static void check_label_changes(nxl_client *client, nxl_options *options)
{
    options->label = "starting";
    options->program = "server";
    nxl_lock *lock = acquire_lock(client, "job", options);
    const char *labels[] = {"10.0.0.7:8080", repeat_char(' ', NXL_LABEL_MAX), "", "last"};
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        assert_ok(nxl_set_label(lock, labels[i]));
        wait_until(has_label(client, "job", labels[i]));
    }
    async_call *call = async_call_create();
    assert_ok(nxl_set_label_async(lock, nullptr, record_completion, call));
    assert_ok(async_call_await_status(client, call));
    wait_until(has_label(client, "job", ""));
    assert_ok(nxl_release(lock));
    assert_ok(try_acquire_and_release_within(client, "job", 5000, nullptr));
}

static void test_label_changes_for_every_kind_and_format()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    check_label_changes(client, OPTIONS());
    check_label_changes(client, OPTIONS(.shared = true));
    check_label_changes(client, OPTIONS(.permits = 3));
    check_label_changes(client_open(server_get_url(server, "format=redisson")), OPTIONS());
}

static void test_label_changes_on_quorum()
{
    int ports[] = {server_start()->port, server_start()->port, server_start()->port};
    const char *url = format_string("redis-quorum://127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d",
                                    ports[0], ports[1], ports[2]);
    check_label_changes(client_open(append_url_query(url, "")), OPTIONS());
}

/* Writing the earlier id has the effect of a delayed request. */
static void test_release_tolerates_earlier_label()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 3000));
    const char *earlier_id = server_query_string(server, "GET lock:job");
    assert_ok(nxl_set_label(lock, "later"));
    server_execute(server, "SET lock:job %s KEEPTTL", earlier_id);
    assert_ok(nxl_release(lock));
    assert_int_equal(server_query_integer(server, "EXISTS lock:job"), 0);
}

static void test_local_waiter_does_not_inherit_changed_record()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    async_call *calls[3];
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        calls[i] = start_async_acquire(client, "job", NXL_FOREVER, OPTIONS(.label = "worker"));
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        nxl_lock *lock = async_call_await_lock(client, calls[i]);
        assert_true(has_label(client, "job", "worker"));
        assert_ok(nxl_set_label(lock, "leader"));
        assert_ok(nxl_set_label(lock, i ? "worker" : "leader"));
        assert_ok(nxl_release(lock));
    }
    assert_no_leftover_keys(server);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_extended_lease_outlasts_original_and_then_ends),
        TEST(test_unconfirmed_extension_does_not_move_deadline),
        TEST(test_invalid_changes_are_rejected),
        TEST(test_rejected_downgrade_changes_no_name),
        TEST(test_label_changes_for_every_kind_and_format),
        TEST(test_label_changes_on_quorum),
        TEST(test_release_tolerates_earlier_label),
        TEST(test_local_waiter_does_not_inherit_changed_record),
    };
    return run_all_tests(tests);
}
