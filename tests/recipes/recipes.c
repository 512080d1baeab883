#include "recipes.h"

#include <string.h>

void assert_value_and_free(const nxl_value *value, const char *expected)
{
    require(value);
    if (value->size != strlen(expected) || strcmp(value->data, expected) != 0)
        fail_with("value is \"%.80s\", expected \"%.80s\"", value->data, expected);
    nxl_value_free(value);
}

bool load_text(nxl_draft *draft, const nxl_lock *lock, void *text)
{
    require(nxl_is_held(lock));
    return nxl_draft_set(draft, text, strlen(text)) == NXL_OK;
}

bool fail_if_loaded([[maybe_unused]] nxl_draft *draft, [[maybe_unused]] const nxl_lock *lock,
                    [[maybe_unused]] void *user_data)
{
    fail_with("unexpected call of the loader");
}

void assert_cached(nxl_client *client, const char *name, const char *expected)
{
    const nxl_value *value = nullptr;
    assert_ok(nxl_cached(client, name, 0, HOUR_MS, nullptr, fail_if_loaded, nullptr, &value));
    require(!value->stale);
    assert_value_and_free(value, expected);
}

nxl_lock *acquire_loader_lock(nxl_client *client, const char *name,
                              const nxl_cached_options *options)
{
    const nxl_value *value = nullptr;
    nxl_lock *lock = nullptr;
    assert_ok(nxl_cached_get(client, name, TEST_TIMEOUT_MS, options, &value, &lock));
    require(lock && !value);
    return lock;
}

void record_value(nxl_status status, const nxl_value *value, nxl_lock *lock, void *user_data)
{
    async_result *result = user_data;
    require(result->call_count == 0);
    *result = (async_result){1, status, nxl_last_busy_ms(), value, lock};
}

void record_lock(nxl_status status, nxl_lock *lock, void *user_data)
{
    record_value(status, nullptr, lock, user_data);
}

void record_status(nxl_status status, void *user_data)
{
    record_value(status, nullptr, nullptr, user_data);
}

nxl_status wait_for_result(nxl_client *client, const async_result *result)
{
    wait_until((nxl_client_dispatch(client), result->call_count));
    return result->status;
}
