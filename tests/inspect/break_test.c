/* nxl_break(): revoking a lock, deleting it, and setting a missing TTL. */
#include "inspection.h"

static const char *const FORMAT_QUERIES[] = {"format=string", "format=redisson"};

static void test_revoked_holder_releases_before_waiter_is_granted()
{
    test_server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(FORMAT_QUERIES); i++)
        assert_break_hands_off_to_waiter(server_get_url(server, FORMAT_QUERIES[i]), "job");
}

static void test_revoked_lock_keeps_lease_even_at_maxmemory()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    const char *id = acquire_ticket(client, "job");
    server_execute(server, "CONFIG SET maxmemory 1");
    assert_false(break_lock(client, "job", nullptr)->holders[0]->broken);
    assert_true(break_lock(client, "job", BREAK_OPTIONS(.owner = id))->holders[0]->broken);
    server_execute(server, "CONFIG SET maxmemory 0");

    const nxl_party *holder = inspect_lock(client, "job")->holders[0];
    assert_string_equal(holder->owner, id);
    assert_in_range(holder->left_ms, 500000, 600000);
    assert_status(try_acquire_and_release(client, "job", nullptr), NXL_BUSY);
    assert_fails(nxl_ticket_extend(client, "job", id, 1000), NXL_LOST, "operator");
}

static void test_owner_option_protects_newer_holder()
{
    nxl_client *client = client_open_default(server_start());
    const char *old_id = acquire_ticket(client, "job");
    assert_ok(nxl_ticket_release(client, "job", old_id));
    assert_status(nxl_break(client, "job", BREAK_OPTIONS(.owner = old_id), nullptr), NXL_LOST);
    assert_int_equal(break_lock(client, "job", nullptr)->holder_count, 0);

    const char *new_id = acquire_ticket(client, "job");
    assert_status(nxl_break(client, "job", BREAK_OPTIONS(.owner = old_id), nullptr), NXL_LOST);
    assert_status(nxl_break(client, "job", BREAK_OPTIONS(.owner = old_id, .now = true), nullptr),
                  NXL_LOST);
    assert_status(nxl_break(client, "job", BREAK_OPTIONS(.owner = "nonsense"), nullptr), NXL_LOST);
    assert_status(nxl_break(client, "job", BREAK_OPTIONS(.owner = ""), nullptr), NXL_INVALID);
    assert_ok(nxl_ticket_release(client, "job", new_id));
}

static void test_breaking_one_shared_holder_leaves_the_others()
{
    test_server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(FORMAT_QUERIES); i++) {
        nxl_client *client = client_open(server_get_url(server, FORMAT_QUERIES[i]));
        nxl_lock *readers[3];
        for (size_t reader_index = 0; reader_index < COUNT_OF(readers); reader_index++)
            readers[reader_index] =
                acquire_lock(client, "job", OPTIONS(.shared = true, .lease_ms = 3000));
        const nxl_party *const *holders = inspect_lock(client, "job")->holders;
        break_lock(client, "job", BREAK_OPTIONS(.owner = holders[0]->owner));
        break_lock(client, "job", BREAK_OPTIONS(.owner = holders[1]->owner, .now = true));
        assert_int_equal(inspect_lock(client, "job")->holder_count, 2);

        wait_until(!nxl_is_held(readers[0]) && !nxl_is_held(readers[1]));
        assert_int_equal(nxl_lock_loss(readers[0]), NXL_LOSS_BROKEN);
        assert_int_equal(nxl_lock_loss(readers[1]), NXL_LOSS_GONE);
        assert_status(nxl_release(readers[0]), NXL_LOST);
        assert_status(nxl_release(readers[1]), NXL_LOST);
        assert_ok(nxl_release(readers[2]));
    }
    assert_no_leftover_keys(server);
}

static void test_break_conflicts_when_holder_cannot_be_notified()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    server_execute(server, "SET lock:foreign token PX 600000");
    assert_fails(nxl_break(client, "foreign", nullptr, nullptr), NXL_CONFLICT,
                 "not an nxlock client");
    assert_fails(nxl_break(client, "foreign", BREAK_OPTIONS(.expire_ms = 1), nullptr), NXL_CONFLICT,
                 "expiry");
    assert_string_equal(server_query_string(server, "GET lock:foreign"), "token");

    const char *id = acquire_ticket(client, "no-ttl");
    server_execute(server, "PERSIST lock:no-ttl");
    assert_fails(nxl_break(client, "no-ttl", nullptr, nullptr), NXL_CONFLICT, "never expires");
    assert_string_equal(server_query_string(server, "GET lock:no-ttl"), id);

    nxl_lock *lock = nullptr;
    assert_ok(nxl_once_begin(client, "once", 600000, nullptr, &lock));
    assert_ok(nxl_once_commit(lock));
    assert_fails(nxl_break(client, "once", nullptr, nullptr), NXL_CONFLICT, "done");
    break_lock(client, "once", BREAK_OPTIONS(.now = true));
    assert_int_equal(inspect_lock(client, "once")->kind, NXL_KIND_FREE);

    const char *readers[] = {"0f8fad5b-d9cb-469f-a165-70867728950e:1",
                             "7c9e6679-7425-40de-944b-e07fc1f90ae7:1"};
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        server_execute(server, "HSET java mode read %s 1", readers[i]);
        server_execute(server, "SET {java}:%s:rwlock_timeout:1 1", readers[i]);
    }
    client = client_open(server_get_url(server, "format=redisson"));
    assert_fails(
        nxl_break(client, "java", BREAK_OPTIONS(.owner = readers[0], .now = true), nullptr),
        NXL_CONFLICT, "together");
    assert_int_equal(break_lock(client, "java", BREAK_OPTIONS(.now = true))->holder_count, 2);
    assert_int_equal(
        server_query_integer(server, "EXISTS java {java}:%s:rwlock_timeout:1", readers[0]), 0);
}

static void test_application_data_under_empty_prefix_is_not_modified()
{
    test_server *server = server_start();
    server_execute(server, "HSET user name bob age 30");
    const char *const queries[] = {"prefix=", "format=redisson"};
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        nxl_client *client = client_open(server_get_url(server, queries[i]));
        assert_fails(nxl_break(client, "user", BREAK_OPTIONS(.now = true), nullptr), NXL_CONFLICT,
                     "data");
        assert_fails(nxl_break(client, "user", BREAK_OPTIONS(.expire_ms = 1), nullptr),
                     NXL_CONFLICT, "data");
    }
    assert_int_equal(server_query_integer(server, "PTTL user"), -1);

    server_execute(server, "RENAME user lock:user");
    break_lock(client_open_default(server), "user", BREAK_OPTIONS(.now = true));
    assert_int_equal(server_query_integer(server, "EXISTS lock:user"), 0);
}

static void test_string_under_empty_prefix_requires_its_exact_value()
{
    test_server *server = server_start();
    const char *const queries[] = {"prefix=", "format=redisson"};
    const char *value_prefix = repeat_char('v', 1024);
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        nxl_client *client = client_open(server_get_url(server, queries[i]));
        server_execute(server, "MSET user profile page %s", repeat_char('v', 1025));
        assert_fails(nxl_break(client, "user", BREAK_OPTIONS(.now = true), nullptr), NXL_CONFLICT,
                     "data");
        assert_fails(nxl_break(client, "user", BREAK_OPTIONS(.expire_ms = 1), nullptr),
                     NXL_CONFLICT, "data");
        assert_status(
            nxl_break(client, "user", BREAK_OPTIONS(.now = true, .owner = "prof"), nullptr),
            NXL_LOST);
        (void)nxl_break(client, "page", BREAK_OPTIONS(.now = true, .owner = value_prefix), nullptr);
        server_execute(server, "HSET counters visits 1");
        assert_fails(nxl_break(client, "counters", BREAK_OPTIONS(.now = true), nullptr),
                     NXL_CONFLICT, "data");
        assert_int_equal(server_query_integer(server, "EXISTS user page counters"), 3);
    }
    break_lock(client_open(server_get_url(server, "prefix=")), "user",
               BREAK_OPTIONS(.now = true, .owner = "profile"));
    assert_int_equal(server_query_integer(server, "EXISTS user"), 0);
}

static void test_delete_grants_lock_to_next_waiter_before_returning()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    acquire_ticket(client, "job");
    test_waiter *waiter =
        enqueue_waiter(server_get_url(server, ""), "job", OPTIONS(.label = "next"));
    break_lock(client, "job", BREAK_OPTIONS(.now = true));
    assert_contains(server_query_string(server, "GET lock:job"), ":next");
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_delete_does_not_grant_during_restart_delay()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    acquire_ticket(client_open_default(server), "job");
    /* This waiter has restart_wait=0 and would acquire the lock itself, so its requests are
     * dropped. */
    enqueue_waiter(proxy_get_url(proxy, ""), "job", nullptr);
    proxy_drop_traffic(proxy, PROXY_REQUESTS);
    nxl_client_options options = NXL_CLIENT_OPTIONS_INIT;
    options.skip_restart_pause = true;
    nxl_client *client = nullptr;
    assert_ok(nxl_client_open_with(server_get_url(server, "restart_wait=10m"), &options, &client));
    nxl_status status = nxl_break(client, "job", BREAK_OPTIONS(.now = true), nullptr);
    nxl_client_close(client);
    assert_ok(status);
    assert_null(server_query_string(server, "GET lock:job"));
}

static void test_expire_option_sets_missing_ttl()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    server_execute(server, "SET lock:job token");
    test_waiter *waiter = enqueue_waiter(server_get_url(server, ""), "job", nullptr);
    assert_status(nxl_break(client, "job", BREAK_OPTIONS(.expire_ms = 1, .now = true), nullptr),
                  NXL_INVALID);
    assert_status(nxl_break(client, "job", BREAK_OPTIONS(.expire_ms = -1), nullptr), NXL_INVALID);
    int64_t start_us = now_us();
    break_lock(client, "job", BREAK_OPTIONS(.owner = "token", .expire_ms = 300));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
    assert_true(waiter->done_us - start_us >= 299000);
}

static void test_break_is_not_resent_after_lost_reply()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    break_lock(client, "job", nullptr);
    acquire_ticket(client_open_default(server), "job");
    proxy_drop_next_reply(proxy);
    assert_fails(nxl_break(client, "job", BREAK_OPTIONS(.now = true), nullptr), NXL_UNKNOWN,
                 "cannot tell");
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_revoked_holder_releases_before_waiter_is_granted),
        TEST(test_revoked_lock_keeps_lease_even_at_maxmemory),
        TEST(test_owner_option_protects_newer_holder),
        TEST(test_breaking_one_shared_holder_leaves_the_others),
        TEST(test_break_conflicts_when_holder_cannot_be_notified),
        TEST(test_application_data_under_empty_prefix_is_not_modified),
        TEST(test_string_under_empty_prefix_requires_its_exact_value),
        TEST(test_delete_grants_lock_to_next_waiter_before_returning),
        TEST(test_delete_does_not_grant_during_restart_delay),
        TEST(test_expire_option_sets_missing_ttl),
        TEST(test_break_is_not_resent_after_lost_reply),
    };
    return run_all_tests(tests);
}
