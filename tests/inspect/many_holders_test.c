/* Calls on a lock with more holders than one script reads. */
#include "inspection.h"

/* Half of them expire before a default lease and half after, so its holder is in the middle. */
constexpr int READER_COUNT = 6000;

static const char ADD_READERS[] =
    "local now_ms = redis.call('TIME')[1] * 1000 "
    "for i = 1, ARGV[1] do "
    "redis.call('ZADD', KEYS[1], now_ms + (i % 2 == 0 and 300000 or 900000), "
    "string.format('nx1:%016d:%032x:s:1:host', i, i)) "
    "end redis.call('PEXPIRE', KEYS[1], 900000)";

static const nxl_options *const READER_OPTIONS = OPTIONS(.shared = true, .lease_ms = 600000);

static test_server *start_server_with_readers()
{
    test_server *server = server_start();
    server_execute(server, "EVAL %s 1 lock:job %d", ADD_READERS, READER_COUNT);
    return server;
}

static long long count_revoked_holders(test_server *server)
{
    const redisReply *members = server_query(server, "ZRANGE lock:job 0 -1");
    long long count = 0;
    for (size_t i = 0; i < members->elements; i++)
        count += *members->element[i]->str == '!';
    return count;
}

static void test_label_changes_keep_one_record()
{
    test_server *server = start_server_with_readers();
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", READER_OPTIONS);
    for (int i = 0; i < 3; i++)
        assert_ok(nxl_set_label(lock, format_string("step %d", i)));
    assert_int_equal(server_query_integer(server, "ZCARD lock:job"), READER_COUNT + 1);
    assert_ok(nxl_release(lock));
    assert_int_equal(server_query_integer(server, "ZCARD lock:job"), READER_COUNT);
}

static void test_release_finds_record_after_failed_label_changes()
{
    test_server *server = start_server_with_readers();
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", READER_OPTIONS);
    server_execute(server, "ACL SETUSER default -evalsha");
    for (int i = 0; i < 300; i++)
        assert_status(nxl_set_label(lock, format_string("step %d", i)), NXL_DENIED);
    server_execute(server, "ACL SETUSER default +evalsha");
    assert_ok(nxl_release(lock));
    assert_int_equal(server_query_integer(server, "ZCARD lock:job"), READER_COUNT);
}

static void test_quorum_adopts_one_fence_and_breaks_all_holders()
{
    test_server *servers[3];
    const char *url = "redis-quorum://";
    for (size_t i = 0; i < COUNT_OF(servers); i++) {
        servers[i] = start_server_with_readers();
        url = format_string("%s%s127.0.0.1:%d", url, i ? "," : "", servers[i]->port);
    }
    server_kill(servers[2]); /* Both other servers must confirm the second round. */
    nxl_client *client = client_open(append_url_query(url, ""));
    nxl_lock *lock = nullptr;
    assert_ok(nxl_acquire(client, "job", 0, READER_OPTIONS, &lock));
    break_lock(client, "job", nullptr);
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(count_revoked_holders(servers[i]), READER_COUNT + 1);
    assert_status(nxl_release(lock), NXL_LOST);
}

static void test_break_covers_all_holders_with_and_without_zscan()
{
    const char *rules[] = {"+zscan", "-zscan"};
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        test_server *server = start_server_with_readers();
        server_execute(server, "ACL SETUSER default %s", rules[i]);
        nxl_client *client = client_open_default(server);
        const char *other_fence_id = format_string("nx1:%016d:%032x:s:1:host", 0, 1234);
        const nxl_state *state = break_lock(client, "job", BREAK_OPTIONS(.owner = other_fence_id));
        assert_int_equal(state->holder_count, 1);
        assert_int_equal(state->holders[0]->fence, 1234);
        assert_int_equal(count_revoked_holders(server), 1);

        assert_int_equal(break_lock(client, "job", nullptr)->holder_count, READER_COUNT);
        assert_int_equal(count_revoked_holders(server), READER_COUNT);
        break_lock(client, "job", BREAK_OPTIONS(.now = true));
        assert_ok(try_acquire_and_release(client, "job", nullptr));
    }
}

static void test_status_lists_all_holders_in_order()
{
    const nxl_state *state = inspect_lock(client_open_default(start_server_with_readers()), "job");
    assert_int_equal(state->holder_count, READER_COUNT);
    for (int i = 0; i < READER_COUNT; i++)
        assert_int_equal(state->holders[i]->fence, i + 1);
    assert_null(state->holders[READER_COUNT]);
}

static void test_status_counts_weighted_holders_across_pages()
{
    constexpr int HOLDER_COUNT = 40;
    constexpr int WEIGHT = 100;
    nxl_client *client = client_open_default(server_start());
    nxl_lock *locks[HOLDER_COUNT];
    for (int i = 0; i < HOLDER_COUNT; i++)
        locks[i] = acquire_lock(client, "job", OPTIONS(.permits = 10000, .weight = WEIGHT));
    const nxl_state *state = inspect_lock(client, "job");
    assert_int_equal(state->holder_count, HOLDER_COUNT);
    assert_int_equal(state->used_permits, HOLDER_COUNT * WEIGHT);
    for (int i = 0; i < HOLDER_COUNT; i++)
        assert_ok(nxl_release(locks[i]));
}

static void test_history_distinguishes_running_from_lost_runs()
{
    constexpr size_t RUN_COUNT = 10;
    nxl_client *client = client_open_default(start_server_with_readers());
    nxl_lock *locks[RUN_COUNT];
    for (size_t i = 0; i < RUN_COUNT; i++) {
        nxl_recorder *recorder = nullptr;
        locks[i] = acquire_lock(client, "job", READER_OPTIONS);
        assert_ok(nxl_recorder_create(locks[i], nullptr, &recorder));
        assert_ok(nxl_recorder_write(recorder, NXL_OUTCOME_RUNNING, NXL_NO_EXIT_STATUS));
        nxl_recorder_destroy(recorder);
        assert_ok(nxl_set_label(locks[i], "differs from the run's owner id"));
    }
    uint64_t lost_fence = nxl_fence(locks[0]);
    assert_ok(nxl_release(locks[0]));

    const nxl_history *history = nullptr;
    assert_ok(nxl_history_get(client, "job", &history));
    assert_int_equal(history->run_count, RUN_COUNT);
    for (const nxl_run_info *const *run = history->runs; *run; run++)
        assert_int_equal((*run)->outcome,
                         (*run)->fence == lost_fence ? NXL_OUTCOME_LOST : NXL_OUTCOME_RUNNING);
    nxl_history_free(history);
    for (size_t i = 1; i < RUN_COUNT; i++)
        assert_ok(nxl_release(locks[i]));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_label_changes_keep_one_record),
        TEST(test_release_finds_record_after_failed_label_changes),
        TEST(test_quorum_adopts_one_fence_and_breaks_all_holders),
        TEST(test_break_covers_all_holders_with_and_without_zscan),
        TEST(test_status_lists_all_holders_in_order),
        TEST(test_status_counts_weighted_holders_across_pages),
        TEST(test_history_distinguishes_running_from_lost_runs),
    };
    return run_all_tests(tests);
}
