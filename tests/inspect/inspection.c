#include "inspection.h"

#include <stdio.h>
#include <stdlib.h>

static void free_state(void *state)
{
    nxl_state_free(state);
}

static void free_report(void *report)
{
    nxl_report_free(report);
}

const nxl_state *inspect_lock(nxl_client *client, const char *name)
{
    const nxl_state *state = nullptr;
    assert_ok(nxl_inspect(client, name, &state));
    return defer_cleanup(free_state, (void *)state);
}

const nxl_state *break_lock(nxl_client *client, const char *name, const nxl_break_options *options)
{
    const nxl_state *state = nullptr;
    assert_ok(nxl_break(client, name, options, &state));
    return defer_cleanup(free_state, (void *)state);
}

static bool write_name(const nxl_state *state, void *stream)
{
    return fprintf(stream, "%s ", state->name) > 0;
}

const char *list_lock_names(nxl_client *client, const char *pattern)
{
    char *text = nullptr;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    nxl_status status = nxl_list(client, pattern, write_name, stream);
    fclose(stream);
    defer_cleanup(free, text);
    assert_ok(status);
    return text;
}

const nxl_report *run_doctor(nxl_client *client)
{
    const nxl_report *report = nullptr;
    assert_ok(nxl_doctor(client, &report));
    return defer_cleanup(free_report, (void *)report);
}

const char *format_verdicts(const nxl_report *report)
{
    const char *letters = "";
    for (const nxl_promise *const *guarantee = report->promises; *guarantee; guarantee++)
        letters = format_string("%s%c", letters, "hnub"[(*guarantee)->verdict]);
    return letters;
}

const char *acquire_ticket(nxl_client *client, const char *name)
{
    char *id = allocate_for_test(NXL_ID_SIZE);
    assert_ok(nxl_ticket_acquire(client, name, TEST_TIMEOUT_MS, 600000, nullptr, id));
    return id;
}

test_waiter *enqueue_waiter(const char *url, const char *name, const nxl_options *options)
{
    nxl_client *client = client_open(url);
    const nxl_state *initial_state = inspect_lock(client, name);
    test_waiter *waiter = waiter_start(client, name, TEST_TIMEOUT_MS, options);
    bool has_queue = initial_state->servers == 1;
    wait_until(!has_queue ||
               inspect_lock(client, name)->waiter_count > initial_state->waiter_count);
    return waiter;
}

void assert_break_hands_off_to_waiter(const char *url, const char *name)
{
    nxl_client *client = client_open(url);
    nxl_lock *lock =
        acquire_lock(client_open(url), name, OPTIONS(.lease_ms = 3000, .label = "stuck"));
    test_waiter *waiter = enqueue_waiter(url, name, nullptr);

    const nxl_state *revoked = break_lock(client, name, nullptr);
    assert_int_equal(revoked->holder_count, 1);
    assert_string_equal(revoked->holders[0]->label, "stuck");
    assert_true(inspect_lock(client, name)->holders[0]->broken);

    wait_until(!nxl_is_held(lock));
    assert_int_equal(nxl_lock_loss(lock), NXL_LOSS_BROKEN);
    assert_remains_true(100, !waiter->done);
    assert_status(nxl_release(lock), NXL_LOST);
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}
