/* Allocation failures in the recipes and in inspection. */
#include "sweep.h"

#include <string.h>

static long long get_value_length(const sweep_fixture *fixture, const char *key)
{
    return sum_integer_replies(fixture, "STRLEN %s", key);
}

static void assert_value_and_free(const nxl_value *value, const char *expected)
{
    require(value && value->size == strlen(expected) && strcmp(value->data, expected) == 0);
    nxl_value_free(value);
}

static void run_once(sweep_fixture *fixture)
{
    nxl_lock *lock = nullptr;
    if (!expect_ok(nxl_once_begin(fixture->client, "job", 60000, nullptr, &lock)))
        return;
    nxl_lock *duplicate = nullptr;
    expect_status(nxl_once_begin(fixture->client, "job", 60000, nullptr, &duplicate), NXL_BUSY);
    if (expect_ok(nxl_once_commit(lock))) {
        require(sum_integer_replies(fixture, "PTTL lock:%s", "job") > NXL_LEASE_DEFAULT_MS);
        expect_status(nxl_once_begin(fixture->client, "job", 60000, nullptr, &duplicate), NXL_DONE);
    }
}

static void run_once_asynchronously(sweep_fixture *fixture)
{
    async_result begun = {};
    async_result committed = {};
    nxl_client *client = fixture->client;
    if (expect_ok(nxl_once_begin_tick_async(client, "job", 60000, nullptr, record_lock, &begun,
                                            nullptr)) &&
        expect_ok(wait_for_result(client, &begun)) &&
        expect_ok(nxl_once_commit_async(begun.lock, record_status, &committed)))
        expect_ok(wait_for_result(client, &committed));
}

/* Ignores the status of nxl_draft_set(): nxl_cached() must still report the failure. */
static bool load_token(nxl_draft *draft, [[maybe_unused]] const nxl_lock *lock, void *load_count)
{
    ++*(int *)load_count;
    nxl_draft_set(draft, "token", strlen("token"));
    return true;
}

static void load_then_read_cached(sweep_fixture *fixture)
{
    const nxl_value *value = nullptr;
    int load_count = 0;
    for (int i = 0; i < 2; i++) {
        if (!expect_ok(nxl_cached(fixture->client, "token", 0, 60000, nullptr, load_token,
                                  &load_count, &value))) {
            require(!value);
            return;
        }
        assert_value_and_free(value, "token");
        require(load_count == 1);
    }
    if (expect_ok(nxl_cached_invalidate(fixture->client, "token", nullptr, 0)))
        require(!sum_integer_replies(fixture, "EVAL %s 0",
                                     "return #redis.call('KEYS', '*value:token')"));
}

static void record_value(nxl_status status, const nxl_value *value, nxl_lock *lock, void *user_data)
{
    require((status == NXL_OK) == (value || lock));
    if (value)
        assert_value_and_free(value, "token");
    ((async_result *)user_data)->lock = lock;
    record_status(status, user_data);
}

static void put_if_loader(nxl_client *client, const async_result *result)
{
    async_result put = {};
    if (result->lock && expect_ok(nxl_cached_put_async(result->lock, "token", strlen("token"),
                                                       60000, nullptr, record_status, &put)))
        expect_ok(wait_for_result(client, &put));
}

static void coalesce_cached_reads(sweep_fixture *fixture)
{
    async_result callers[2] = {};
    bool was_accepted[COUNT_OF(callers)];
    nxl_request *second_request = nullptr;
    nxl_client *client = fixture->client;
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        was_accepted[i] =
            expect_ok(nxl_cached_get_async(client, "token", i ? TEST_TIMEOUT_MS : 0, nullptr,
                                           record_value, &callers[i], &second_request));
    if (was_accepted[0] && expect_ok(wait_for_result(client, &callers[0])))
        put_if_loader(client, &callers[0]);
    if (was_accepted[1] &&
        wait_for_result_or_cancel(client, &callers[1], second_request) != NXL_CANCELLED &&
        expect_ok(callers[1].status))
        put_if_loader(client, &callers[1]);
}

static bool append_character(const nxl_value *old_value, nxl_draft *draft,
                             [[maybe_unused]] void *user_data)
{
    nxl_draft_set(draft, "xx", old_value ? old_value->size + 1 : 1);
    return true;
}

static void update_twice(sweep_fixture *fixture)
{
    for (int length = 0; length < 2; length++) {
        nxl_status status = nxl_update(fixture->client, "key", 0, append_character, nullptr);
        if (status != NXL_UNKNOWN)
            require(get_value_length(fixture, "key") == length + (status == NXL_OK));
        if (!expect_ok(status))
            return;
    }
}

static void write_fenced(sweep_fixture *fixture)
{
    const nxl_value *value = nullptr;
    if (!expect_ok(nxl_fenced_set(fixture->client, "key", 7, "new", strlen("new"), nullptr)))
        return;
    expect_status(nxl_fenced_set(fixture->client, "key", 6, "late", strlen("late"), nullptr),
                  NXL_LOST);
    if (expect_ok(nxl_fenced_get(fixture->client, "key", 8, nullptr, &value)))
        assert_value_and_free(value, "new");
    if (expect_ok(nxl_fenced_delete(fixture->client, "key", 8, nullptr)))
        require(get_value_length(fixture, "key") == 0);
}

static nxl_lock *acquire_without_faults(sweep_fixture *fixture, const char *name)
{
    set_thread_exempt(true);
    nxl_lock *lock = acquire_lock(fixture->client, name, OPTIONS(.label = "report"));
    set_thread_exempt(false);
    return lock;
}

static void check_state(const nxl_state *state)
{
    require(state->kind == NXL_KIND_EXCLUSIVE && state->holder_count == 1);
    require(strcmp(state->holders[0]->label, "report") == 0 && !state->holders[1]);
}

static bool count_state(const nxl_state *state, void *count)
{
    check_state(state);
    ++*(int *)count;
    return true;
}

static void inspect_and_list(sweep_fixture *fixture)
{
    nxl_lock *lock = acquire_without_faults(fixture, "job");
    const nxl_state *state = nullptr;
    if (expect_ok(nxl_inspect(fixture->client, "job", &state)))
        check_state(state);
    nxl_state_free(state);
    int count = 0;
    if (expect_ok(nxl_list(fixture->client, "j*", count_state, &count)))
        require(count == 1);
    expect_ok(nxl_release(lock));
}

static void break_lock(sweep_fixture *fixture)
{
    nxl_lock *lock = acquire_without_faults(fixture, "job");
    const nxl_state *state = nullptr;
    nxl_status status = nxl_break(fixture->client, "job", nullptr, &state);
    if (expect_ok(status))
        check_state(state);
    nxl_state_free(state);
    stop_fault_injection();
    nxl_status release_status = nxl_release(lock);
    require(status == NXL_UNKNOWN || release_status == (status == NXL_OK ? NXL_LOST : NXL_OK));
}

static void record_and_read_history(sweep_fixture *fixture)
{
    nxl_lock *lock = acquire_without_faults(fixture, "job");
    nxl_recorder *recorder = nullptr;
    bool is_recorded = expect_ok(nxl_recorder_create(lock, nullptr, &recorder)) &&
                       expect_ok(nxl_recorder_write(recorder, NXL_OUTCOME_SUCCEEDED, 0));
    nxl_recorder_destroy(recorder);
    const nxl_history *history = nullptr;
    if (expect_ok(nxl_history_get(fixture->client, "job", &history)) && is_recorded)
        require(history->runs[0]->fence == nxl_fence(lock));
    nxl_history_free(history);
    expect_ok(nxl_release(lock));
}

static void run_doctor(sweep_fixture *fixture)
{
    const nxl_report *report = nullptr;
    if (!expect_ok(nxl_doctor(fixture->client, &report)))
        return;
    require(report->topology && report->notes && report->promises[0]->statement);
    require(report->servers[0]->address &&
            (report->servers[0]->error || report->servers[0]->version));
    require((report->lock_status == NXL_OK) == !report->lock_error);
    nxl_report_free(report);
}

DEFINE_ALLOCATION_SWEEP(test_once, "", run_once)
DEFINE_ALLOCATION_SWEEP(test_once_async, "", run_once_asynchronously)
DEFINE_ALLOCATION_SWEEP(test_cached, "", load_then_read_cached)
DEFINE_ALLOCATION_SWEEP(test_cached_async, "", coalesce_cached_reads)
DEFINE_ALLOCATION_SWEEP(test_update, "", update_twice)
DEFINE_ALLOCATION_SWEEP(test_fenced, "", write_fenced)
DEFINE_ALLOCATION_SWEEP(test_inspect_and_list, "", inspect_and_list)
DEFINE_ALLOCATION_SWEEP(test_history, "", record_and_read_history)
DEFINE_ALLOCATION_SWEEP(test_break, "", break_lock)

/* With persistent faults, each run would wait for the probe subscription to time out. */
static void test_doctor()
{
    test_server *server = server_start();
    run_fault_sweep((sweep_fixture){.url = server_get_url(server, ""),
                                    .servers = {server},
                                    .transient_faults_only = true},
                    RESOURCE_MEMORY, run_doctor);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_once),
        TEST(test_once_async),
        TEST(test_cached),
        TEST(test_cached_async),
        TEST(test_update),
        TEST(test_fenced),
        TEST(test_inspect_and_list),
        TEST(test_break),
        TEST(test_history),
        TEST(test_doctor),
    };
    return run_all_tests(tests);
}
