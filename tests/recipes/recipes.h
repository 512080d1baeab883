/* Helpers shared by the recipe tests. */
#ifndef TEST_RECIPES_H
#define TEST_RECIPES_H

#include "support/support.h"

constexpr int HOUR_MS = 3600 * 1000;

#define CACHED_OPTIONS(...) (&(nxl_cached_options){.size = sizeof(nxl_cached_options), __VA_ARGS__})
#define FENCED_OPTIONS(...) (&(nxl_fenced_options){.size = sizeof(nxl_fenced_options), __VA_ARGS__})

/* Asserts that `value` equals `expected`, and frees it. */
void assert_value_and_free(const nxl_value *value, const char *expected);

/* Loaders for nxl_cached(). load_text() stores the string `text`; fail_if_loaded() fails the
 * test. */
bool load_text(nxl_draft *draft, const nxl_lock *lock, void *text);
bool fail_if_loaded(nxl_draft *draft, const nxl_lock *lock, void *user_data);

/* Asserts that `name` is a cache hit that is not stale and equals `expected`. */
void assert_cached(nxl_client *client, const char *name, const char *expected);

/* Asserts that `name` is a cache miss. Returns the lock that the loader holds. */
nxl_lock *acquire_loader_lock(nxl_client *client, const char *name,
                              const nxl_cached_options *options);

/* The result of an asynchronous call. Pass it as the user data of a record_*() callback. */
typedef struct async_result {
    int call_count;
    nxl_status status;
    int64_t busy_ms; /* nxl_last_busy_ms() in the callback */
    const nxl_value *value;
    nxl_lock *lock;
} async_result;

void record_status(nxl_status status, void *user_data);
void record_lock(nxl_status status, nxl_lock *lock, void *user_data);
void record_value(nxl_status status, const nxl_value *value, nxl_lock *lock, void *user_data);

/* Dispatches until the callback has run, and returns its status. */
nxl_status wait_for_result(nxl_client *client, const async_result *result);

#endif
