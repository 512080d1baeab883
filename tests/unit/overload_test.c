/* The client's scheduling under overload, with a simulated clock and no socket. */
#include "connection/node_pool.h"
#include "connection/node_send.h"
#include "lock/local_handoff.h"
#include "util/list.h"

#include "unit.h"

#include <stdio.h>
#include <stdlib.h>

constexpr nxl_time TIMEOUT = 2 * NXL_SECOND;
constexpr size_t LARGE_VALUE_SIZE = 4 << 20;

typedef struct fixture {
    nxl_url url;
    nxl_context context;
    nxl_node_events events;
    nxl_node_pool pool;
    nxl_node *node;
} fixture;

/* Creates a node whose connection is READY. */
static int set_up(void **state)
{
    fixture *test = calloc(1, sizeof *test);
    assert_non_null(test);
    test->url.timeout = TIMEOUT;
    test->context = (nxl_context){.url = &test->url, .now = NXL_SECOND};
    test->pool = (nxl_node_pool){.context = &test->context, .events = &test->events};
    test->node = nxl_node_pool_get_node(&test->pool, &(nxl_address){"server", 6379});
    assert_non_null(test->node);
    test->node->state = NXL_NODE_READY;
    nxl_connection *connection = &test->node->connection;
    connection->state = NXL_CONNECTION_READY;
    connection->reader = nxl_reply_reader_create();
    connection->alive_at = test->context.now;
    connection->probe_sent_at = NXL_NEVER;
    connection->reauthenticate_at = NXL_NEVER;
    *state = test;
    return 0;
}

static int tear_down(void **state)
{
    fixture *test = *state;
    nxl_node_pool_stop(&test->pool);
    while (test->context.submitted_operations)
        nxl_operation_free(nxl_operation_pop(&test->context.submitted_operations));
    while (test->context.completed_operations)
        nxl_operation_free(nxl_operation_pop(&test->context.completed_operations));
    while (test->context.log.lines)
        free(nxl_log_pop(&test->context.log));
    nxl_node_pool_destroy(&test->pool);
    nxl_timer_heap_free(&test->context.timers);
    free(test);
    return 0;
}

static nxl_operation *submit_lock_request(fixture *test, nxl_lock_action action)
{
    nxl_lock_request request = {.action = action, .key = "", .owner_id = ""};
    nxl_operation *operation =
        nxl_operation_create_for_lock(&test->context, &request, nullptr, nullptr);
    assert_non_null(operation);
    nxl_node_submit(test->node, operation);
    return operation;
}

static void submit_commands(fixture *test, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        nxl_operation *operation =
            nxl_operation_create(&test->context, NXL_OPERATION_COMMAND, nullptr, test);
        assert_non_null(operation);
        nxl_node_submit(test->node, operation);
    }
    nxl_node_flush(test->node);
}

static void a_release_overtakes_a_long_backlog_but_no_command(void **state)
{
    fixture *test = *state;
    nxl_operation *first = submit_lock_request(test, NXL_ACTION_ACQUIRE);
    submit_lock_request(test, NXL_ACTION_RELEASE);
    assert_ptr_equal(test->node->pending_queue, first);

    for (int i = 0; i < 3000; i++)
        submit_lock_request(test, NXL_ACTION_ACQUIRE);
    nxl_operation *release = submit_lock_request(test, NXL_ACTION_RELEASE);
    assert_ptr_equal(test->node->pending_queue, release);

    nxl_operation *command =
        nxl_operation_create(&test->context, NXL_OPERATION_COMMAND, nullptr, test);
    assert_non_null(command);
    nxl_node_submit(test->node, command);
    release = submit_lock_request(test, NXL_ACTION_RELEASE);
    assert_ptr_equal(command->next, release);
}

static void receive_text(fixture *test, const char *text)
{
    nxl_connection_receive(&test->node->connection, text, strlen(text));
}

static void receive_zeros(fixture *test, size_t length)
{
    char *bytes = calloc(length + 1, 1);
    assert_non_null(bytes);
    nxl_connection_receive(&test->node->connection, bytes, length);
    free(bytes);
}

/* Answers every command in flight with a value of `size` bytes, and returns how many follow. */
static size_t complete_round_trip(fixture *test, size_t size)
{
    char header[32];
    (void)snprintf(header, sizeof header, "$%zu\r\n", size);
    while (test->node->connection.in_flight) {
        receive_text(test, header);
        receive_zeros(test, size);
        receive_text(test, "\r\n");
    }
    nxl_node_flush(test->node);
    return test->node->connection.in_flight_count;
}

static void advance_clock(fixture *test, nxl_time duration)
{
    test->context.now += duration;
    while (nxl_timer_heap_fire_next(&test->context.timers, test->context.now))
        continue;
}

static void renewals_are_queued_first_and_in_order(void **state)
{
    fixture *test = *state;
    /* The second round starts after a flush has discarded the first round's operations. */
    for (int round = 0; round < 2; round++) {
        nxl_operation *expected[4];
        expected[2] = submit_lock_request(test, NXL_ACTION_ACQUIRE);
        expected[0] = submit_lock_request(test, NXL_ACTION_EXTEND);
        expected[3] = submit_lock_request(test, NXL_ACTION_RELEASE);
        expected[1] = submit_lock_request(test, NXL_ACTION_EXTEND);
        const nxl_operation *operation = test->node->pending_queue;
        for (size_t i = 0; i < ARRAY_LENGTH(expected); i++, operation = operation->next)
            assert_ptr_equal(operation, expected[i]);
        nxl_node_flush(test->node);
    }
}

static void commands_in_flight_follow_the_value_size(void **state)
{
    fixture *test = *state;
    submit_commands(test, 200);
    assert_int_equal(test->node->connection.in_flight_count, 8);
    assert_int_equal(complete_round_trip(test, LARGE_VALUE_SIZE), 1);
    for (size_t expected_count = 2; expected_count <= 64; expected_count *= 2)
        assert_int_equal(complete_round_trip(test, 100), expected_count);
}

static void a_transfer_times_out_only_when_it_stalls(void **state)
{
    fixture *test = *state;
    submit_commands(test, 1);
    receive_text(test, "$1000000\r\n");
    for (int i = 0; i < 10; i++) {
        advance_clock(test, TIMEOUT / 2);
        receive_zeros(test, 20000);
    }
    assert_int_equal(test->node->state, NXL_NODE_READY);
    for (int i = 0; i < 2; i++) {
        receive_zeros(test, 1);
        advance_clock(test, TIMEOUT / 2);
    }
    assert_int_equal(test->node->state, NXL_NODE_FAILED);
}

/* Otherwise each of n simultaneous timeouts would visit all n waiters. */
static void an_expired_local_waiter_is_visited_once(void **state)
{
    fixture *test = *state;
    nxl_lock_table table = {.context = &test->context};
    nxl_lock_entry entry = {.table = &table};
    nxl_wait expired_wait = {.deadline = test->context.now, .is_local = true};
    nxl_wait live_wait = {.deadline = NXL_NEVER, .is_local = true};
    nxl_hold expired_hold = {.wait = &expired_wait};
    nxl_hold live_hold = {.wait = &live_wait};
    DL_APPEND(entry.local_waiters, &expired_hold);
    DL_APPEND(entry.local_waiters, &live_hold);

    assert_ptr_equal(nxl_handoff_get_next_waiter(&entry), &live_hold);
    assert_ptr_equal(entry.local_waiters, &live_hold);
    assert_ptr_equal(entry.remote_waiters, &expired_hold);
    assert_false(expired_wait.is_local);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(renewals_are_queued_first_and_in_order, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_release_overtakes_a_long_backlog_but_no_command, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(commands_in_flight_follow_the_value_size, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_transfer_times_out_only_when_it_stalls, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(an_expired_local_waiter_is_visited_once, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
