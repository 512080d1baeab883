/* Wrappers and assertions for calling nxlock from a test. */
#ifndef TEST_LOCKS_H
#define TEST_LOCKS_H

#include "support/server.h"

#include <nxlock.h>
#include <pthread.h>

/* An options literal: acquire_lock(client, "job", OPTIONS(.lease_ms = 500, .shared = true)). */
#define OPTIONS(...) (&(nxl_options){.size = sizeof(nxl_options), __VA_ARGS__})

/* These assertions print nxl_last_error() on failure, and work on any thread. */
#define assert_status(call, expected) check_status(call, expected, #call, __FILE__, __LINE__)
#define assert_ok(call) assert_status(call, NXL_OK)
void check_status(nxl_status actual, nxl_status expected, const char *call, const char *file,
                  int line);

/* Asserts that `call` returns `expected` and that nxl_last_error() contains `expected_message`. */
#define assert_fails(call, expected, expected_message)                                             \
    (assert_status(call, expected), assert_contains(nxl_last_error(), expected_message))

/* Opens a client that is closed when the test ends. run_cleanup() closes it earlier. */
nxl_client *client_open(const char *url);

/* Like client_open(), with the default URL of `server`. */
nxl_client *client_open_default(const test_server *server);

/* Closes `client` when the test ends. Returns `client`. */
nxl_client *defer_client_close(nxl_client *client);

/* Opens a client on `url`, closes it, and returns the status of the open. */
nxl_status try_open_client(const char *url);

nxl_counters get_counters(nxl_client *client);

/* Acquires `name` within TEST_TIMEOUT_MS or fails the test. The caller releases the lock. */
#define acquire_lock(client, name, options)                                                        \
    acquire_lock_at(client, name, options, __FILE__, __LINE__)
nxl_lock *acquire_lock_at(nxl_client *client, const char *name, const nxl_options *options,
                          const char *file, int line);

/* Return the status of an acquire that does not wait, or waits up to `wait_ms`. A granted lock is
 * released. */
nxl_status try_acquire_and_release(nxl_client *client, const char *name,
                                   const nxl_options *options);
nxl_status try_acquire_and_release_within(nxl_client *client, const char *name, int64_t wait_ms,
                                          const nxl_options *options);

/* ---- A blocking acquire on its own thread ---- */

typedef struct test_waiter {
    atomic_bool done; /* the next four fields are valid once this is true */
    nxl_status status;
    nxl_lock *lock; /* the test releases it */
    int64_t done_us;
    const char *error;

    nxl_client *client;
    const char *name;
    int64_t wait_ms;
    nxl_options options;
    pthread_t thread;
} test_waiter;

/* Starts the thread. If it is still waiting when the test ends, `client` is interrupted. */
test_waiter *waiter_start(nxl_client *client, const char *name, int64_t wait_ms,
                          const nxl_options *options);

/* Waits for the acquire to return, and returns its status. */
nxl_status waiter_await_status(test_waiter *waiter);

/* Waits for the acquire to return the lock; any other status fails the test. */
nxl_lock *waiter_await_lock(test_waiter *waiter);

/* ---- Recording on_lost calls ---- */

typedef struct loss_record {
    atomic_int call_count; /* the other fields are valid once this is nonzero */
    int64_t at_us;
    nxl_loss loss;
    bool held;
    int64_t remaining_ms;
} loss_record;

/* Sets options->on_lost to a callback that fills in the returned record. */
loss_record *record_losses(nxl_options *options);

#endif
