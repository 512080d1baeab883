#include "sweep.h"

#include <poll.h>

constexpr int MAX_REQUEST_COUNT = 5000;
constexpr int POLL_TIMEOUT_MS = 10;

/* Counts nxlock's keys that have no TTL, then deletes all keys. The primary term record is
 * persistent by design, and a highest-fence key lasts as long as the key that it protects. */
static constexpr char COUNT_PERSISTENT_KEYS_SCRIPT[] =
    "local count = 0\n"
    "for _, key in ipairs(redis.call('KEYS', 'lock:*')) do\n"
    "  local exempt = key:find('}run$') or key:find('}mark:')\n"
    "  if not exempt and redis.call('PTTL', key) == -1 then count = count + 1 end\n"
    "end\n"
    "redis.call('FLUSHALL')\n"
    "return count";

static long failing_request_number;
static bool is_fault_persistent;

bool check_outcome(nxl_status actual, nxl_status expected, const char *call, const char *file,
                   int line)
{
    /* A release that fails to allocate leaves the lock busy, and a renewal that does so loses the
     * lock. */
    bool can_result_from_fault = actual == NXL_NO_RESOURCES || actual == NXL_UNAVAILABLE ||
                                 actual == NXL_UNKNOWN || actual == NXL_BUSY || actual == NXL_LOST;
    if (actual == expected || (can_result_from_fault && was_fault_injected() && *nxl_last_error()))
        return actual == expected;
    stop_fault_injection();
    fail_at(file, line, "%s returned %s (%s) with a fault injected at request %ld%s", call,
            nxl_status_name(actual), nxl_last_error(), failing_request_number,
            is_fault_persistent ? " (persistent)" : "");
}

long long sum_integer_replies(const sweep_fixture *fixture, const char *command,
                              const char *argument)
{
    long long sum = 0;
    set_thread_exempt(true);
    for (size_t i = 0; i < COUNT_OF(fixture->servers) && fixture->servers[i]; i++) {
        redisReply *reply = redisCommand(fixture->servers[i]->connection, command, argument);
        require(reply);
        if (reply->type == REDIS_REPLY_ERROR)
            assert_contains(reply->str, "MOVED");
        sum += reply->integer;
        freeReplyObject(reply);
    }
    set_thread_exempt(false);
    return sum;
}

bool has_lock_record(const sweep_fixture *fixture, const char *name)
{
    return sum_integer_replies(fixture, "EXISTS lock:%s", name) > 0;
}

/* A successful release has removed the record, except possibly from a minority of a quorum. */
void check_record_and_release(sweep_fixture *fixture, const char *name, nxl_lock *lock)
{
    require(nxl_fence(lock) > 0 && has_lock_record(fixture, name));
    if (expect_ok(nxl_release(lock)))
        require(sum_integer_replies(fixture, "EXISTS lock:%s", name) <=
                (fixture->servers[1] != nullptr));
}

void acquire_and_release(sweep_fixture *fixture, const char *name, const nxl_options *options)
{
    nxl_lock *lock = nullptr;
    if (expect_ok(nxl_acquire(fixture->client, name, 0, options, &lock)))
        check_record_and_release(fixture, name, lock);
    else
        require(!lock);
}

void open_acquire_and_release(sweep_fixture *fixture)
{
    sweep_fixture own_fixture = *fixture;
    if (expect_ok(nxl_client_open(fixture->url, &own_fixture.client)))
        acquire_and_release(&own_fixture, "job", nullptr);
    nxl_client_close(own_fixture.client);
}

void record_lock(nxl_status status, nxl_lock *lock, void *user_data)
{
    async_result *result = user_data;
    require((status == NXL_OK) == (lock != nullptr));
    result->lock = lock;
    record_status(status, result);
}

void record_status(nxl_status status, void *user_data)
{
    async_result *result = user_data;
    require(result->call_count++ == 0);
    result->status = status;
}

nxl_status wait_for_result_or_cancel(nxl_client *client, const async_result *result,
                                     nxl_request *request)
{
    struct pollfd poll_entry = {.fd = nxl_client_fd(client), .events = POLLIN};
    for (int64_t deadline_ms = now_ms() + TEST_TIMEOUT_MS; !result->call_count;
         nxl_client_dispatch(client)) {
        require(now_ms() < deadline_ms);
        if (poll(&poll_entry, 1, POLL_TIMEOUT_MS) == 0 && was_fault_injected())
            nxl_cancel(request);
    }
    return result->status;
}

nxl_status wait_for_result(nxl_client *client, const async_result *result)
{
    return wait_for_result_or_cancel(client, result, nullptr);
}

/* Returns true if a fault was injected during the run. */
static bool run_scenario_once(sweep_fixture fixture, resource_kind resource, scenario_fn scenario)
{
    long initial_block_count = get_heap_block_count();
    assert_ok(nxl_client_open(fixture.url, &fixture.client));
    start_fault_injection(resource, failing_request_number, is_fault_persistent);
    scenario(&fixture);
    stop_fault_injection();
    if (fixture.client)
        assert_ok(
            try_acquire_and_release_within(fixture.client, "afterwards", TEST_TIMEOUT_MS, nullptr));
    nxl_client_close(fixture.client);

    /* A DNS resolver thread can outlive its client, so wait for it to free its memory. */
    for (int64_t deadline_ms = now_ms() + TEST_TIMEOUT_MS / 4;
         get_heap_block_count() != initial_block_count; sleep_ms(1))
        if (now_ms() > deadline_ms)
            fail_with("%ld blocks leaked with a fault injected at request %ld%s",
                      get_heap_block_count() - initial_block_count, failing_request_number,
                      is_fault_persistent ? " (persistent)" : "");
    assert_int_equal(sum_integer_replies(&fixture, "EVAL %s 0", COUNT_PERSISTENT_KEYS_SCRIPT), 0);
    return was_fault_injected();
}

static void stop_injection_at_cleanup([[maybe_unused]] void *user_data)
{
    stop_fault_injection();
}

void run_fault_sweep(sweep_fixture fixture, resource_kind resource, scenario_fn scenario)
{
    for (size_t i = 0; i < COUNT_OF(fixture.servers) && fixture.servers[i]; i++)
        server_execute(fixture.servers[i], "PING");
    defer_cleanup(stop_injection_at_cleanup, &failing_request_number);
    long run_count = 0;
    for (int persistent = 0; persistent <= !fixture.transient_faults_only; persistent++) {
        is_fault_persistent = persistent;
        for (failing_request_number = 1; run_scenario_once(fixture, resource, scenario);
             failing_request_number++)
            require(failing_request_number < MAX_REQUEST_COUNT);
        require(failing_request_number > 1);
        run_count += failing_request_number - 1;
    }
    print_message("%ld runs with an injected fault\n", run_count);
}

void run_allocation_sweep(const char *query, scenario_fn scenario)
{
    test_server *server = server_start();
    run_fault_sweep((sweep_fixture){.url = server_get_url(server, query), .servers = {server}},
                    RESOURCE_MEMORY, scenario);
}
