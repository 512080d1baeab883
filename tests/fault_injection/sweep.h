/* A fault sweep runs a scenario repeatedly, failing its first request for a resource, then its
 * second, and so on until a run completes with no fault. It does so twice: with transient faults
 * (only that request fails) and with persistent faults (all later requests fail too).
 *
 * After each run the client must be usable, closing it must free all its memory, and every key left
 * on a server must have a TTL. */
#ifndef TEST_SWEEP_H
#define TEST_SWEEP_H

#include "injector.h"
#include "support/support.h"

typedef struct sweep_fixture {
    const char *url;
    test_server *servers[3];    /* the primaries; unused entries are null */
    nxl_client *client;         /* open; a scenario that closes it sets this to null */
    bool transient_faults_only; /* skips the runs with persistent faults */
} sweep_fixture;

/* A scenario may call only nxlock and the helpers below, because the other test helpers
 * allocate. */
typedef void (*scenario_fn)(sweep_fixture *fixture);

void run_fault_sweep(sweep_fixture fixture, resource_kind resource, scenario_fn scenario);

/* Sweeps allocation failures against a new server, with `query` appended to its URL. */
void run_allocation_sweep(const char *query, scenario_fn scenario);

/* Defines the function `test`, which calls run_allocation_sweep(). */
#define DEFINE_ALLOCATION_SWEEP(test, query, scenario)                                             \
    static void test()                                                                             \
    {                                                                                              \
        run_allocation_sweep(query, scenario);                                                     \
    }

/* Returns true if `call` returns `expected`. Any other status fails the test, unless a fault was
 * injected, can explain the status, and an error message is set. In the last run, which has no
 * fault, every call must therefore return `expected`. */
#define expect_status(call, expected) check_outcome(call, expected, #call, __FILE__, __LINE__)
#define expect_ok(call) expect_status(call, NXL_OK)
bool check_outcome(nxl_status actual, nxl_status expected, const char *call, const char *file,
                   int line);

/* Sends `command` to each server, with `argument` substituted for %s. Returns the sum of the
 * integer replies. */
long long sum_integer_replies(const sweep_fixture *fixture, const char *command,
                              const char *argument);

/* Returns true if any server has a record of the lock `name`. */
bool has_lock_record(const sweep_fixture *fixture, const char *name);

/* Asserts that `lock` has a record, and that a successful release removes it. */
void check_record_and_release(sweep_fixture *fixture, const char *name, nxl_lock *lock);

/* Tries to acquire `name`, and on success calls check_record_and_release(). */
void acquire_and_release(sweep_fixture *fixture, const char *name, const nxl_options *options);

/* A scenario that opens a new client and calls acquire_and_release(). */
void open_acquire_and_release(sweep_fixture *fixture);

/* The result of an asynchronous call, whose callback must run once if the call was accepted and
 * never otherwise. Recording it must not allocate, which rules out the recorder of the lock
 * tests. */
typedef struct async_result {
    int call_count;
    nxl_status status;
    nxl_lock *lock;
} async_result;

void record_lock(nxl_status status, nxl_lock *lock, void *user_data);
void record_status(nxl_status status, void *user_data);

/* Dispatches until the callback has run, and returns its status. */
nxl_status wait_for_result(nxl_client *client, const async_result *result);

/* Like wait_for_result(), but cancels `request` if it stalls after an injected fault, which can
 * leave it waiting for an orphaned lease. */
nxl_status wait_for_result_or_cancel(nxl_client *client, const async_result *result,
                                     nxl_request *request);

#endif
