#include "harness.h"

#include "config/url_parser.h"
#include "core/core.h"
#include "lock/acquire.h"
#include "lock/reference.h"
#include "lock/shutdown.h"
#include "util/list.h"

#include <stdio.h>
#include <stdlib.h>

/* No script can contain it, because | is always expanded. */
#define PASSWORD "hush|hush"
#define RUN_ID "0123456789abcdef0123456789abcdef0123456"
#define HELLO(mode) "*4\r\n+version\r\n+7.0.15\r\n+mode\r\n+" mode "\r\n"

static const char *const URLS[] = {
    "redis://a?restart_wait=0",
    "redis://user:" PASSWORD "@a/1",
    "redis://a?replicas=1",
    "redis://a?restart_wait=0&format=redisson",
    "redis-quorum://:" PASSWORD "@a,b,c",
    "redis-sentinel://a#main",
    "redis-sentinel://:" PASSWORD "@a,b?restart_wait=0&sentinel_password=" PASSWORD "#main",
};

constexpr int CALLER_COUNT = 4;
constexpr int MAX_CONNECTIONS = 10;
constexpr int LEASE_MS = 3000;
constexpr int WAIT_MS = 5000;
constexpr int MAX_STEP_MS = 40000;

static const struct {
    const char *name;
    char mode;
    int permits;
    nxl_hold_policy policy;
} ACQUIRE_VARIANTS[] = {
    {"a", NXL_MODE_EXCLUSIVE, 0, {.strict_order = true}},
    {"a", NXL_MODE_EXCLUSIVE, 0, {.is_reentrant = true, .owner = 1}},
    {"a", NXL_MODE_EXCLUSIVE, 0, {}},
    {"a", NXL_MODE_SHARED, 0, {.set_missing_ttl = true}},
    {"b", NXL_MODE_PERMIT, 2, {.grace_ms = 500}},
    {"c", NXL_MODE_EXCLUSIVE, 0, {.max_hold_ms = 4000, .min_hold_ms = 1000}},
    {"d", NXL_MODE_ONCE, 0, {.window_ms = 1000, .strict_order = true}},
    {"e", NXL_MODE_EXCLUSIVE, 0, {.is_ticket = true}},
};

typedef struct caller {
    fuzz_harness *harness;
    nxl_hold_reference reference;
    nxl_completion completion;
    enum : uint8_t { IDLE, ACQUIRING, AWAITING_COMPLETION } state;
    bool has_expired; /* Its hold was observed with no remaining time. */
} caller;

typedef struct connection {
    nxl_connection *client_connection;
    bool is_open;
    nxl_buffer received; /* since the connection was opened */
} connection;

struct fuzz_harness {
    nxl_core core;
    nxl_url url;
    caller callers[CALLER_COUNT + 1]; /* The last one is used for nxl_core_open(). */
    connection connections[MAX_CONNECTIONS];
    const connection *receiving_connection;
    nxl_time last_request_at;
    unsigned grant_count;
};

static uint64_t random_state;

static bool fill_deterministic_random(void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        random_state = random_state * 6364136223846793005 + 1442695040888963407;
        ((unsigned char *)bytes)[i] = (unsigned char)(random_state >> 56);
    }
    return true;
}

/* ---- Checks ---- */

static void check_text(const char *message)
{
    check_message(message);
    CHECK(!strstr(message, PASSWORD));
}

static void check_grant(const caller *self)
{
    const connection *source = self->harness->receiving_connection;
    CHECK(self->reference.hold && nxl_reference_get_fence(&self->reference) > 0);
    if (source && source->client_connection->handler->is_subscriber)
        CHECK(memmem(source->received.data, source->received.length,
                     nxl_reference_get_owner_id(&self->reference) + NXL_NONCE_OFFSET,
                     NXL_NONCE_LENGTH));
}

static void on_call_complete(nxl_completion *completion)
{
    caller *self = NXL_CONTAINER_OF(completion, caller, completion);
    CHECK(self->state != IDLE);
    if (completion->status != NXL_OK) {
        check_text(nxl_completion_get_message(completion));
        CHECK(self->state != ACQUIRING || !self->reference.hold);
    } else if (self->state == ACQUIRING) {
        check_grant(self);
        self->harness->grant_count++;
        self->has_expired = false;
    }
    self->state = IDLE;
    nxl_completion_clear_result(completion);
}

static void check_hold(caller *self)
{
    if (!self->reference.hold || self->state == ACQUIRING)
        return;
    nxl_time remaining = nxl_reference_get_remaining_time(&self->reference);
    CHECK(remaining >= 0 && remaining <= (self->has_expired ? 0 : LEASE_MS * NXL_MS));
    self->has_expired = remaining == 0;
    nxl_error error;
    if (nxl_reference_get_loss(&self->reference, &error) != NXL_LOSS_NONE)
        check_text(error.text);
}

/* ---- Replacement for the runtime ---- */

static void perform_io(fuzz_harness *harness, nxl_connection *client_connection)
{
    connection *simulated = client_connection->socket;
    for (size_t i = 0; !simulated && i < MAX_CONNECTIONS; i++)
        if (!harness->connections[i].client_connection)
            simulated = client_connection->socket = &harness->connections[i];
    if (simulated && (client_connection->must_open || client_connection->must_close)) {
        simulated->client_connection = client_connection;
        simulated->is_open = client_connection->must_open;
        nxl_buffer_clear(&simulated->received);
    }
    if (client_connection->output.length && !client_connection->handler->is_subscriber)
        harness->last_request_at = harness->core.context.now;
    client_connection->must_open = client_connection->must_close = false;
    nxl_buffer_clear(&client_connection->output);
}

static void run_until_idle(fuzz_harness *harness)
{
    nxl_core *core = &harness->core;
    do {
        nxl_core_process_queues(core);
        nxl_core_flush(core);
        for (nxl_connection *client_connection;
             (client_connection = nxl_connection_pop_output(&core->context));)
            perform_io(harness, client_connection);
    } while (nxl_core_has_work(core));
    for (nxl_log_line *line; (line = nxl_log_pop(&core->context.log)); free(line))
        check_text(line->text);
    for (size_t i = 0; i < CALLER_COUNT; i++)
        check_hold(&harness->callers[i]);
}

/* Advances in at most about eight jumps, as for a process that is repeatedly stopped and
 * resumed. */
static void advance_time(fuzz_harness *harness, nxl_time duration)
{
    nxl_context *context = &harness->core.context;
    nxl_time end = context->now + duration;
    do {
        nxl_time next = nxl_max(nxl_timer_heap_get_next_deadline(&context->timers),
                                context->now + duration / 8);
        context->now = nxl_min(next, end);
        nxl_core_fire_timers(&harness->core);
        run_until_idle(harness);
    } while (context->now < end);
}

static nxl_completion *prepare_completion(caller *self)
{
    self->state = AWAITING_COMPLETION;
    nxl_completion_reset(&self->completion, 1);
    return &self->completion;
}

/* ---- Steps ---- */

static void start_acquire(caller *self, unsigned char choice)
{
    nxl_context *context = &self->harness->core.context;
    size_t variant = choice % (sizeof ACQUIRE_VARIANTS / sizeof *ACQUIRE_VARIANTS);
    char id[NXL_ID_SIZE];
    nxl_owner_id_format(id, ACQUIRE_VARIANTS[variant].mode, ACQUIRE_VARIANTS[variant].permits,
                        &context->origin, nullptr);
    nxl_acquire_parameters parameters = {.policy = ACQUIRE_VARIANTS[variant].policy,
                                         .owner_id = id};
    parameters.policy.lease_ms = LEASE_MS;
    nxl_time deadline =
        context->now + (ACQUIRE_VARIANTS[variant].mode == NXL_MODE_ONCE ? 0 : WAIT_MS * NXL_MS);
    nxl_completion *completion = prepare_completion(self);
    self->state = ACQUIRING;
    nxl_hold_acquire(&self->harness->core.lock_table, ACQUIRE_VARIANTS[variant].name, &parameters,
                     context->now, deadline, &self->reference, completion);
}

static void start_release(caller *self)
{
    if (self->state == ACQUIRING)
        nxl_reference_roll_back(&self->reference);
    else if (self->state != IDLE)
        nxl_reference_release(&self->reference, nullptr);
    else if (nxl_reference_get_owner_id(&self->reference)[NXL_MODE_OFFSET] == NXL_MODE_ONCE)
        nxl_reference_commit(&self->reference, prepare_completion(self));
    else
        nxl_reference_release(&self->reference, prepare_completion(self));
}

static void on_command_complete(nxl_operation *operation)
{
    if (operation->result.status == NXL_OK)
        nxl_completion_succeed(operation->context, operation->owner);
    else
        nxl_completion_fail(operation->context, operation->owner, operation->result.status, "%s",
                            nxl_operation_get_message(operation));
}

static void send_command(caller *self)
{
    nxl_operation *operation =
        nxl_operation_create(&self->harness->core.context, NXL_OPERATION_COMMAND,
                             on_command_complete, prepare_completion(self));
    CHECK(operation);
    nxl_resp_append_command(&operation->command.text, NXL_ARGV("GET", "key"));
    nxl_operation_submit(operation);
}

static void run_caller_action(caller *self, char action, char argument)
{
    bool idle = self->state == IDLE;
    if (action == 'a' && idle && !self->reference.hold)
        start_acquire(self, (unsigned char)argument);
    else if (action == 'r' && self->reference.hold)
        start_release(self);
    else if (action == 'd' && idle && self->reference.hold)
        nxl_reference_downgrade(&self->reference, prepare_completion(self));
    else if (action == 'c' && idle)
        send_command(self);
}

static void append_text(nxl_buffer *out, const char *text)
{
    nxl_buffer_append(out, text, strlen(text));
}

static void append_info(const fuzz_harness *harness, const connection *target, nxl_buffer *out)
{
    char text[160];
    snprintf(text, sizeof text, "\nrun_id:" RUN_ID "%td", target - harness->connections);
    nxl_resp_append_text(out, text);
}

static void append_macro(const fuzz_harness *harness, const connection *target, char name,
                         nxl_buffer *out)
{
    char text[NXL_DECIMAL_SIZE + 1] = "";
    const nxl_hold_reference *reference =
        &harness->callers[(unsigned char)name % CALLER_COUNT].reference;
    if (name == 'h' || name == 'c' || name == 's')
        append_text(out, name == 'h'   ? HELLO("standalone")
                         : name == 'c' ? HELLO("cluster")
                                       : HELLO("sentinel"));
    else if (name == 'i')
        append_info(harness, target, out);
    else if (name == 't')
        nxl_format_decimal(text, harness->last_request_at);
    else if (reference->hold)
        nxl_buffer_append(out, nxl_reference_get_owner_id(reference) + NXL_NONCE_OFFSET,
                          NXL_NONCE_LENGTH);
    append_text(out, text);
}

static nxl_buffer expand_macros(const fuzz_harness *harness, const connection *target,
                                const char *text)
{
    nxl_buffer out = {};
    for (; *text; text++) {
        if (*text == '%' && text[1])
            append_macro(harness, target, *++text, &out);
        else if (*text == '|' || *text == '~')
            append_text(&out, *text == '|' ? "\r\n" : "\n");
        else
            nxl_buffer_append(&out, text, 1);
    }
    return out;
}

static void receive_bytes(fuzz_harness *harness, connection *target, nxl_buffer bytes)
{
    if (target->is_open && bytes.length) {
        nxl_buffer_append(&target->received, bytes.data, bytes.length);
        harness->receiving_connection = target;
        nxl_connection_receive(target->client_connection, bytes.data, bytes.length);
        run_until_idle(harness);
        harness->receiving_connection = nullptr;
    }
    nxl_buffer_free(&bytes);
}

static void receive_message(fuzz_harness *harness, connection *target, const char *text)
{
    nxl_buffer message = expand_macros(harness, target, text);
    nxl_buffer push = {};
    nxl_resp_begin_command(&push, 3);
    nxl_resp_append_text(&push, "message");
    nxl_resp_append_text(&push, "channel");
    nxl_resp_append_bytes(&push, message.data ? message.data : "", message.length);
    nxl_buffer_free(&message);
    receive_bytes(harness, target, push);
}

static void receive_auth_error(fuzz_harness *harness, connection *target, const char *text)
{
    if (!target->is_open || target->received.length || !target->client_connection->login.password)
        return;
    nxl_buffer error = {};
    append_text(&error, "-");
    append_text(&error, text);
    append_text(&error, " '" PASSWORD "'\r\n");
    receive_bytes(harness, target, error);
}

static void run_step(fuzz_harness *harness, const char *line)
{
    char action = line[0];
    if (!action)
        return;
    unsigned index = (unsigned char)(line[1] - '0');
    const char *rest = line[1] ? line + 2 : "";
    connection *target = &harness->connections[index % MAX_CONNECTIONS];
    if (action >= '0' && action <= '9') {
        target = &harness->connections[action - '0'];
        receive_bytes(harness, target, expand_macros(harness, target, line + 1));
    } else if (action == 't') {
        advance_time(harness, (nxl_time)(strtoul(line + 1, nullptr, 10) % MAX_STEP_MS) * NXL_MS);
    } else if (action == 'm') {
        receive_message(harness, target, rest);
    } else if (action == 'e') {
        receive_auth_error(harness, target, rest);
    } else if (action == 'x' && target->is_open) {
        nxl_connection_fail(target->client_connection, NXL_UNAVAILABLE,
                            "injected connection failure");
    } else if (action == 'i') {
        nxl_lock_table_interrupt(&harness->core.lock_table);
    } else {
        run_caller_action(&harness->callers[index % CALLER_COUNT], action, *rest);
    }
    run_until_idle(harness);
}

void harness_run_script(fuzz_harness *harness, char *script)
{
    while (script)
        run_step(harness, strsep(&script, "\n"));
}

unsigned harness_get_grant_count(const fuzz_harness *harness)
{
    return harness->grant_count;
}

fuzz_harness *harness_create(unsigned url_index)
{
    fuzz_harness *harness = calloc(1, sizeof *harness);
    nxl_error error;
    const char *url = URLS[url_index % (sizeof URLS / sizeof *URLS)];
    CHECK(harness && nxl_url_parse(url, &harness->url, &error) == NXL_OK);
    random_state = 0;
    nxl_context *context = &harness->core.context;
    *context = (nxl_context){.url = &harness->url,
                             .fill_random = fill_deterministic_random,
                             .log.is_enabled = true,
                             .now = 999 * NXL_SECOND};
    nxl_origin_init(&context->origin, 1, "host");
    CHECK(nxl_core_init(&harness->core, &error) == NXL_OK);
    for (size_t i = 0; i <= CALLER_COUNT; i++)
        harness->callers[i] =
            (caller){.harness = harness, .completion = {.on_complete = on_call_complete}};
    nxl_core_open(&harness->core, prepare_completion(&harness->callers[CALLER_COUNT]));
    run_until_idle(harness);
    return harness;
}

void harness_destroy(fuzz_harness *harness)
{
    caller closing_caller = {.harness = harness, .completion = {.on_complete = on_call_complete}};
    nxl_core_close(&harness->core, prepare_completion(&closing_caller));
    run_until_idle(harness);
    advance_time(harness, harness->url.timeout);
    CHECK(closing_caller.state == IDLE);
    nxl_core_stop(&harness->core);
    run_until_idle(harness);
    for (size_t i = 0; i <= CALLER_COUNT; i++) {
        CHECK(harness->callers[i].state == IDLE);
        nxl_reference_roll_back(&harness->callers[i].reference);
    }
    run_until_idle(harness);
    nxl_core_destroy(&harness->core);
    for (size_t i = 0; i < MAX_CONNECTIONS; i++)
        nxl_buffer_free(&harness->connections[i].received);
    nxl_url_free(&harness->url);
    free(harness);
}
