#include "commands.h"

#include "checkers.h"
#include "engine/command_submission.h"
#include "protocol/admin_commands.h"
#include "protocol/value_commands.h"

/* Frees the results of the worker's commands. Returns true if the first one stored its value. */
static bool finish_commands(worker *self)
{
    bool is_stored = nxl_reply_get_integer(self->commands->reply, 0) == NXL_VALUES_DONE;
    TRACE(self->name, "command completes: %s%s", nxl_status_name(self->completion.status),
          is_stored ? ", stored" : "");
    for (size_t i = 0; i < COUNT_OF(self->commands); i++) {
        nxl_reply_free(self->commands[i].reply);
        self->commands[i].reply = nullptr;
    }
    nxl_completion_clear_result(&self->completion);
    return is_stored;
}

/* A value is its id in decimal. */
static nxl_bytes format_value(const worker *self, char text[NXL_DECIMAL_SIZE])
{
    return (nxl_bytes){text, (size_t)(nxl_format_decimal(text, self->value_id) - text)};
}

static void on_write_complete(nxl_completion *completion)
{
    worker *self = NXL_CONTAINER_OF(completion, worker, completion);
    checker_on_write_finished(self->value_id, finish_commands(self));
    if (self->is_holding && self->name_indexes[0] == NAME_C)
        worker_release_lock(self);
    else if (self->is_holding)
        worker_schedule_hold_action(self);
}

static void submit_write(worker *self, nxl_command command)
{
    TRACE(self->name, "writes the value %d", (int)self->value_id);
    *self->commands = command;
    worker_prepare_completion(self, on_write_complete, 1);
    nxl_submit_command(&self->client->core.context, self->commands, &self->completion);
}

void store_cached_value(worker *self)
{
    char text[NXL_DECIMAL_SIZE];
    int64_t ttl_ms = random_log_uniform(1, config.lease_ms);
    self->value_id = checker_on_write_started(self, ttl_ms);
    submit_write(self, nxl_build_cache_put_command(
                           &self->client->core.context.keyspace, NAMES[NAME_C],
                           nxl_reference_get_owner_id(self->references), format_value(self, text),
                           ttl_ms, random_between(0, 1) * config.lease_ms));
}

void write_fenced_value(worker *self)
{
    char text[NXL_DECIMAL_SIZE];
    nxl_fenced_options options = NXL_FENCED_OPTIONS_INIT;
    options.memory_ms = NXL_LEASE_MAX_MS;
    options.ttl_ms = random_between(0, 1) * NXL_LEASE_MAX_MS;
    self->value_id = checker_on_write_started(self, 0);
    nxl_bytes value = format_value(self, text);
    submit_write(self, nxl_build_fenced_command(&self->client->core.context.keyspace, FENCED_KEY,
                                                nxl_reference_get_fence(self->references), &options,
                                                &value));
}

static void on_break_complete(nxl_completion *completion)
{
    worker *self = NXL_CONTAINER_OF(completion, worker, completion);
    finish_commands(self);
    if (self->client->state == CLIENT_OPEN)
        worker_schedule_next_iteration(self);
}

void break_lock(worker *self)
{
    nxl_context *context = &self->client->core.context;
    const char *name = NAMES[random_one_in(2) ? NAME_A : random_below(NAME_COUNT)];
    nxl_break_options options = NXL_BREAK_OPTIONS_INIT;
    options.now = random_one_in(3);
    size_t count = config.deployment->is_quorum ? server_count : 1;
    TRACE(self->name, "breaks %s%s", name, options.now ? " now" : "");
    worker_prepare_completion(self, on_break_complete, count);
    for (size_t i = 0; i < count; i++) {
        nxl_command *command = &self->commands[i];
        *command = nxl_build_revoke_command(&context->keyspace, name, &options, 1);
        command->is_non_idempotent = true;
        command->member = config.deployment->is_quorum ? (uint8_t)(i + 1) : 0;
        nxl_submit_command(context, command, &self->completion);
    }
}
