/* Lock retention (retain_ms) on one server. */
#include "async_call.h"
#include "worker_group.h"

#include <sys/wait.h>
#include <unistd.h>

/* Longer than TEST_TIMEOUT_MS, so that neither idleness nor expiry can make a test pass. */
static const nxl_options RETAINED = {
    .size = sizeof RETAINED, .lease_ms = 60000, .retain_ms = 60000};

static uint64_t run_one_hold(nxl_client *client, int64_t wait_ms, const nxl_options *options)
{
    nxl_lock *lock = nullptr;
    assert_ok(nxl_acquire(client, "job", wait_ms, options, &lock));
    uint64_t fence = nxl_fence(lock);
    assert_ok(nxl_release(lock));
    return fence;
}

static bool has_record(test_server *server)
{
    return server_query_integer(server, "EXISTS lock:job");
}

static bool is_next_hold_local(test_server *server, nxl_client *client, const nxl_options *options)
{
    const char *previous_id = server_query_string(server, "GET lock:job");
    uint64_t fence = run_one_hold(client, TEST_TIMEOUT_MS, options);
    return previous_id && nxl_ticket_fence(previous_id) + 256 < fence &&
           nxl_ticket_fence(server_query_string(server, "GET lock:job")) ==
               nxl_ticket_fence(previous_id);
}

/* Returns once the client uses fences from a renewal, which shows that retention is confirmed. */
static void retain_lock(test_server *server, nxl_client *client, const nxl_options *options)
{
    wait_until(run_one_hold(client, TEST_TIMEOUT_MS, options) &&
               is_next_hold_local(server, client, options));
}

static int64_t get_server_time_us(test_server *server)
{
    return server_query_integer(server, "EVAL %s 0",
                                "local t = redis.call('TIME') return t[1] * 1000000 + t[2]");
}

static void test_repeated_holds_share_one_record_and_fences_increase()
{
    constexpr int HOLD_COUNT = 200'000; /* several ranges of fences */
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    retain_lock(server, client, &RETAINED);
    const char *id = server_query_string(server, "GET lock:job");
    uint64_t fence = 0;
    for (int i = 0; i < HOLD_COUNT; i++) {
        uint64_t next_fence = run_one_hold(client, NXL_FOREVER, &RETAINED);
        require(next_fence > fence);
        fence = next_fence;
    }
    assert_string_equal(server_query_string(server, "GET lock:job"), id);
    assert_in_range(server_count_script_calls(server), 1, HOLD_COUNT / 10);
    assert_true((int64_t)fence < get_server_time_us(server) + 100'000);
    assert_true(run_one_hold(client_open_default(server), TEST_TIMEOUT_MS, nullptr) > fence);
}

static void test_idle_record_is_acquired_while_the_server_is_suspended()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    retain_lock(server, client, &RETAINED);
    process_suspend(server->process);
    run_one_hold(client, 0, &RETAINED);
    async_call *release = async_call_create();
    nxl_lock *lock =
        async_call_await_lock(client, start_async_acquire(client, "job", 0, &RETAINED));
    assert_ok(nxl_release_async(lock, record_completion, release));
    assert_ok(async_call_await_status(client, release));
    process_resume(server->process);
}

static void test_acquires_without_a_wait_are_mostly_local()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    for (int i = 0; i < 20'000; i++)
        run_one_hold(client, 0, &RETAINED);
    assert_in_range(server_count_script_calls(server), 1, 2000);
}

/* The try leaves no queue entry, so only its recall can release the record. */
static void test_try_of_any_kind_recalls_an_idle_record()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_client *other_client = client_open_default(server);
    const nxl_options *kinds[] = {nullptr, &RETAINED, OPTIONS(.shared = true),
                                  OPTIONS(.permits = 2)};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        retain_lock(server, client, &RETAINED);
        assert_status(try_acquire_and_release(other_client, "job", kinds[i]),
                      kinds[i] && kinds[i]->permits ? NXL_CONFLICT : NXL_BUSY);
        assert_no_leftover_keys(server);
        assert_ok(try_acquire_and_release(other_client, "job", kinds[i]));
    }
}

static void test_multi_lock_recalls_an_idle_record()
{
    test_server *server = server_start();
    retain_lock(server, client_open_default(server), &RETAINED);
    nxl_lock *lock = nullptr;
    assert_status(nxl_acquire_all(client_open_default(server), (const char *[]){"a", "job"}, 2, 0,
                                  nullptr, &lock),
                  NXL_BUSY);
    assert_no_leftover_keys(server);
}

static void test_recall_does_not_release_a_held_lock()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    retain_lock(server, client, &RETAINED);
    nxl_lock *lock = acquire_lock(client, "job", &RETAINED);
    uint64_t fence = nxl_fence(lock);
    test_waiter *waiter = waiter_start(client_open_default(server), "job", NXL_FOREVER, nullptr);
    wait_until(server_count_subscribed_waiters(server, "job") == 1);
    assert_remains_true(300, nxl_is_held(lock) && !waiter->done);

    test_waiter *later_waiter = waiter_start(client, "job", NXL_FOREVER, &RETAINED);
    assert_ok(nxl_release(lock));
    lock = waiter_await_lock(waiter);
    assert_true(nxl_fence(lock) > fence);
    assert_false(later_waiter->done);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(later_waiter)));
}

static void test_own_try_with_other_options_is_not_busy()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    const nxl_options *kinds[] = {nullptr, OPTIONS(.shared = true),
                                  OPTIONS(.retain_ms = 1, .label = "other")};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        retain_lock(server, client, &RETAINED);
        assert_ok(try_acquire_and_release(client, "job", kinds[i]));
        assert_no_leftover_keys(server);
    }
    retain_lock(server, client, &RETAINED);
    nxl_lock *lock = nullptr;
    assert_ok(nxl_acquire_all(client, (const char *[]){"a", "job"}, 2, 0, nullptr, &lock));
    assert_ok(nxl_release(lock));
}

/* wait_ms ends before the reply to the first renewal, which would reserve fences. */
static void test_own_acquire_with_short_wait_is_not_busy()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    proxy_delay_traffic(proxy, PROXY_REPLIES, 100);
    for (int i = 0; i < 3; i++)
        run_one_hold(client, 20, &RETAINED);
}

/* The rollback of the cancelled acquire is in flight, and its recall has not arrived. */
static void test_own_try_after_cancelled_acquire_is_not_busy()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, ""));
    retain_lock(server, client, &RETAINED);
    nxl_lock *lock = acquire_lock(client, "job", &RETAINED);
    proxy_delay_traffic(proxy, PROXY_REPLIES, 300);
    async_call *call = start_async_acquire(client, "job", NXL_FOREVER, nullptr);
    nxl_cancel(call->request);
    assert_status(async_call_await_status(client, call), NXL_CANCELLED);
    assert_ok(nxl_release(lock));
    run_one_hold(client, 0, &RETAINED);
}

static void test_idle_record_is_renewed_and_then_released()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    retain_lock(server, client, OPTIONS(.lease_ms = 900, .retain_ms = 2500));
    assert_remains_true(1200, has_record(server));
    assert_no_leftover_keys(server);
    retain_lock(server, client, OPTIONS(.lease_ms = 60000, .retain_ms = 200));
    assert_no_leftover_keys(server);
}

static void test_close_releases_an_idle_record()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    retain_lock(server, client, &RETAINED);
    run_cleanup(client);
    assert_false(has_record(server));
}

static void test_renewal_detects_a_try_whose_recall_is_denied()
{
    test_server *server = server_start();
    retain_lock(server, client_open_default(server), &RETAINED);
    server_execute(server, "ACL SETUSER default -publish");
    assert_status(try_acquire_and_release(client_open_default(server), "job", nullptr), NXL_BUSY);
    assert_no_leftover_keys(server);
}

static void test_retention_needs_a_subscription()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    retain_lock(server, client, &RETAINED);
    server_execute(server, "ACL SETUSER default -subscribe");
    server_execute(server, "CLIENT KILL TYPE pubsub");
    assert_no_leftover_keys(server);
    run_one_hold(client, 0, &RETAINED);
    assert_no_leftover_keys(server);
}

static void count_event(const nxl_event *event, void *user_data)
{
    ((atomic_int *)user_data)[event->status == NXL_OK ? event->type : NXL_EVENT_LOSS]++;
}

static void test_loss_of_an_idle_record_is_not_reported()
{
    test_server *server = server_start();
    atomic_int *event_counts = allocate_for_test(8 * sizeof *event_counts);
    nxl_client_options client_options = NXL_CLIENT_OPTIONS_INIT;
    client_options.on_event = count_event;
    client_options.user_data = event_counts;
    nxl_client *client = nullptr;
    assert_ok(nxl_client_open_with(server_get_url(server, ""), &client_options, &client));
    defer_client_close(client);
    nxl_options options = RETAINED;
    loss_record *losses = record_losses(&options);

    retain_lock(server, client, &options);
    assert_ok(nxl_break(client_open_default(server), "job", nullptr, nullptr));
    assert_no_leftover_keys(server);

    retain_lock(server, client, &options);
    server_execute(server, "SET lock:job foreign");
    long long call_count = server_count_script_calls(server);
    wait_until(server_count_script_calls(server) >= call_count + 2); /* a renewal, a release */
    assert_status(try_acquire_and_release(client, "job", &options), NXL_BUSY);

    nxl_counters counters = get_counters(client);
    wait_until(event_counts[NXL_EVENT_LOSS] == 1); /* the busy acquire */
    assert_int_equal(event_counts[NXL_EVENT_ACQUIRE], counters.acquired);
    assert_int_equal(event_counts[NXL_EVENT_RELEASE], counters.acquired);
    assert_int_equal(counters.lost + counters.renewals_failed + losses->call_count, 0);
}

static void test_expired_idle_record_is_not_reused()
{
    test_server *server = server_start();
    fault_proxy *proxy = proxy_start(server->port);
    nxl_client *client = client_open(proxy_get_url(proxy, "timeout=1s"));
    const nxl_options *options = OPTIONS(.lease_ms = 600, .retain_ms = 60000);
    retain_lock(server, client, options);
    proxy_stall_traffic(proxy, PROXY_BOTH_DIRECTIONS);
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", nullptr);
    assert_status(try_acquire_and_release(client, "job", options), NXL_UNAVAILABLE);
    proxy_clear_faults(proxy);
    assert_ok(nxl_release(lock));
}

static void test_changed_hold_is_not_retained()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    for (int is_downgrade = 0; is_downgrade < 2; is_downgrade++) {
        retain_lock(server, client, &RETAINED);
        nxl_lock *lock = acquire_lock(client, "job", &RETAINED);
        assert_ok(is_downgrade ? nxl_downgrade(lock) : nxl_set_label(lock, "step 2"));
        assert_ok(nxl_release(lock));
        assert_false(has_record(server));
    }
}

static void test_retaining_processes_exclude_and_do_not_starve_each_other()
{
    test_server *server = server_start();
    worker_group *group = worker_group_create(server_get_url(server, ""));
    lock_worker *first_worker = worker_group_start_contender(group, &RETAINED, 4, 0);
    wait_until(first_worker->hold_count > 1000);
    lock_worker *workers[] = {first_worker, worker_group_start_contender(group, &RETAINED, 1, 0),
                              worker_group_start_contender(group, nullptr, 1, 0)};
    worker_group_run(group, workers, COUNT_OF(workers), 50);
    assert_no_leftover_keys(server);
}

static void test_forked_child_neither_uses_nor_releases_an_idle_record()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    retain_lock(server, client, &RETAINED);
    pid_t child = fork();
    if (child == 0) {
        nxl_lock *lock = nullptr;
        nxl_status status = nxl_acquire(client, "job", 0, &RETAINED, &lock);
        nxl_client_close(client);
        _exit(status != NXL_INVALID);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_true(is_next_hold_local(server, client, &RETAINED));
}

static void test_inspection_shows_label_and_program_of_a_retained_record()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    const char *label = repeat_char('l', 80);
    retain_lock(server, client,
                OPTIONS(.retain_ms = 60000, .label = label, .program = repeat_char('p', 100)));
    const nxl_state *state = nullptr;
    assert_ok(nxl_inspect(client, "job", &state));
    assert_string_equal(state->holders[0]->label, label);
    assert_string_equal(state->holders[0]->program, repeat_char('p', 12));
    nxl_state_free(state);
}

static void test_unsupported_options_are_rejected()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    const struct {
        const nxl_options *options;
        const char *message;
    } cases[] = {
        {OPTIONS(.retain_ms = -1), "retain_ms (-1) must be"},
        {OPTIONS(.retain_ms = 1, .shared = true), "retain_ms (1) cannot be used with shared"},
        {OPTIONS(.retain_ms = 1, .permits = 2), "with permits"},
        {OPTIONS(.retain_ms = 1, .max_hold_ms = 500), "with max_hold_ms"},
        {OPTIONS(.retain_ms = 1, .min_hold_ms = 500), "with min_hold_ms"},
        {OPTIONS(.retain_ms = 1, .no_renewal = true), "with no_renewal"},
        {OPTIONS(.retain_ms = 1, .strict_order = true), "with strict_order"},
        {OPTIONS(.retain_ms = 1, .label = repeat_char('l', 95)),
         "retain_ms it can have at most 94"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(try_acquire_and_release(client, "job", cases[i].options), NXL_INVALID,
                     cases[i].message);
    nxl_lock *lock = nullptr;
    char id[NXL_ID_SIZE];
    assert_fails(nxl_acquire_all(client, (const char *[]){"a", "b"}, 2, 0, &RETAINED, &lock),
                 NXL_INVALID, "cannot be used with several names");
    assert_fails(nxl_once_begin(client, "job", 1000, &RETAINED, &lock), NXL_INVALID, "retain_ms");
    assert_fails(nxl_ticket_acquire(client, "job", 0, 1000, &RETAINED, id), NXL_INVALID,
                 "retain_ms");
    assert_ok(nxl_ticket_acquire(client, "job", 0, 1000, nullptr, id));
    assert_fails(nxl_ticket_hold(client, "job", id, &RETAINED, &lock), NXL_INVALID, "retain_ms");
    assert_fails(try_acquire_and_release(client_open(server_get_url(server, "format=redisson")),
                                         "job", &RETAINED),
                 NXL_INVALID, "cannot be used with format=redisson");
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_repeated_holds_share_one_record_and_fences_increase),
        TEST(test_idle_record_is_acquired_while_the_server_is_suspended),
        TEST(test_acquires_without_a_wait_are_mostly_local),
        TEST(test_try_of_any_kind_recalls_an_idle_record),
        TEST(test_multi_lock_recalls_an_idle_record),
        TEST(test_recall_does_not_release_a_held_lock),
        TEST(test_own_try_with_other_options_is_not_busy),
        TEST(test_own_acquire_with_short_wait_is_not_busy),
        TEST(test_own_try_after_cancelled_acquire_is_not_busy),
        TEST(test_idle_record_is_renewed_and_then_released),
        TEST(test_close_releases_an_idle_record),
        TEST(test_renewal_detects_a_try_whose_recall_is_denied),
        TEST(test_retention_needs_a_subscription),
        TEST(test_loss_of_an_idle_record_is_not_reported),
        TEST(test_expired_idle_record_is_not_reused),
        TEST(test_changed_hold_is_not_retained),
        TEST(test_retaining_processes_exclude_and_do_not_starve_each_other),
        TEST(test_forked_child_neither_uses_nor_releases_an_idle_record),
        TEST(test_inspection_shows_label_and_program_of_a_retained_record),
        TEST(test_unsupported_options_are_rejected),
    };
    return run_all_tests(tests);
}
