/* The recorder and nxl_history_get(). The command's tests cover outcomes and topologies. */
#include "inspection.h"

#define RECORDER_OPTIONS(...)                                                                      \
    (&(nxl_recorder_options){.size = sizeof(nxl_recorder_options), __VA_ARGS__})

static void test_writes_update_one_run()
{
    nxl_client *client = client_open_default(server_start());
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.label = "night", .program = "back up"));
    nxl_recorder *recorder = nullptr;
    assert_ok(nxl_recorder_create(lock, nullptr, &recorder));
    assert_ok(nxl_recorder_write(recorder, NXL_OUTCOME_RUNNING, NXL_NO_EXIT_STATUS));
    assert_ok(nxl_recorder_write(recorder, NXL_OUTCOME_FAILED, 3));
    assert_ok(nxl_recorder_write(recorder, NXL_OUTCOME_FAILED, 3));
    assert_ok(nxl_recorder_write(recorder, NXL_OUTCOME_RUNNING, NXL_NO_EXIT_STATUS));
    nxl_recorder_destroy(recorder);

    const nxl_history *history = nullptr;
    assert_ok(nxl_history_get(client, "job", &history));
    assert_int_equal(history->run_count, 1);
    assert_null(history->runs[1]);
    const nxl_run_info *run = history->runs[0];
    assert_string_equal(nxl_outcome_name(run->outcome), "failed");
    assert_int_equal(run->exit_status, 3);
    assert_int_equal(run->fence, nxl_fence(lock));
    assert_string_equal(run->label, "night");
    assert_string_equal(run->program, "back up");
    nxl_history_free(history);
    assert_ok(nxl_release(lock));
}

static void test_recorder_outlives_lock_and_client()
{
    nxl_client *client = client_open_default(server_start());
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    nxl_recorder *recorder = nullptr;
    assert_ok(nxl_recorder_create(lock, nullptr, &recorder));
    assert_ok(nxl_release(lock));
    assert_ok(nxl_recorder_write(recorder, NXL_OUTCOME_SUCCEEDED, 0));
    run_cleanup(client);
    assert_int_not_equal(nxl_recorder_write(recorder, NXL_OUTCOME_SUCCEEDED, 0), NXL_OK);
    nxl_recorder_destroy(recorder);
}

static void test_invalid_arguments()
{
    nxl_client *client = client_open_default(server_start());
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    nxl_recorder *recorder = nullptr;
    const nxl_history *history = nullptr;
    assert_fails(nxl_history_get(client, "", &history), NXL_INVALID, "name");
    assert_fails(nxl_history_get(client, "job", nullptr), NXL_INVALID, "history");
    assert_fails(nxl_recorder_create(nullptr, nullptr, &recorder), NXL_INVALID, "lock");
    assert_fails(nxl_recorder_create(lock, RECORDER_OPTIONS(.retention_ms = -1), &recorder),
                 NXL_INVALID, "retention_ms");
    assert_ok(nxl_recorder_create(lock, nullptr, &recorder));
    assert_fails(nxl_recorder_write(recorder, NXL_OUTCOME_FAILED, -2), NXL_INVALID, "exit_status");
    nxl_recorder_destroy(recorder);
    assert_ok(nxl_release(lock));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_writes_update_one_run),
        TEST(test_recorder_outlives_lock_and_client),
        TEST(test_invalid_arguments),
    };
    return run_all_tests(tests);
}
