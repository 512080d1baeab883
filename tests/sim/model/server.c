/* Server lifecycle, replication and request parsing. */
#include "model/command.h"
#include "protocol/owner_id.h"

#include <stdio.h>
#include <stdlib.h>

const char *const EVICTION_POLICY_NAMES[] = {"noeviction", "volatile-lru", "allkeys-lru"};

static const server_software SOFTWARE[] = {
    {"redis", "7.0.15", "7.0.15", 0x07000f, 0},
    {"redis", "8.8.0", "8.8.0", 0x080800, COMMAND_MSETEX | COMMAND_DELEX},
    {"redis", "8.8.0", "8.8.0", 0x080800, 0}, /* a managed service that omits the commands */
    {"valkey", "9.0.0", "7.2.4", 0x070204, COMMAND_DELIFEQ},
    {"valkey", "9.1.0", "7.2.4", 0x070204, COMMAND_MSETEX | COMMAND_DELIFEQ},
};

static void generate_id(char id[RUN_ID_SIZE])
{
    unsigned char bits[RUN_ID_SIZE / 2];
    random_fill(bits, sizeof bits);
    nxl_encode_hex(id, bits, sizeof bits);
}

void server_reset_replication_ids(server *self)
{
    generate_id(self->replication_id);
    memset(self->previous_replication_id, '0', RUN_ID_SIZE - 1);
}

void server_start_process(server *self)
{
    if (!self->software || random_one_in(4))
        self->software = &SOFTWARE[random_below(COUNT_OF(SOFTWARE))];
    self->running = true;
    self->scripts = 0;
    self->cached_marker_count = 0;
    self->evicted_count = 0;
    self->started_at = clock_read(&self->clock);
    /* The high digits keep a random address from looking fixed to process_id.lua. */
    snprintf(self->function_text, sizeof self->function_text, "function: 0x%zx",
             self->has_fixed_address ? 0x555555600000U
                                     : 0x7f0100000000U + 16 * random_below((size_t)1 << 28));
    self->unreachable_replica = nullptr;
    generate_id(self->run_id);
    server_reset_replication_ids(self);
}

void server_disconnect_clients(server *self)
{
    while (self->sessions) {
        session *first = self->sessions;
        session_close(first);
        first->disconnect(first);
    }
}

void server_stop_process(server *self)
{
    self->running = false;
    server_disconnect_clients(self);
}

void server_set_primary(server *self, server *primary)
{
    self->primary = primary;
    self->replica = self->unreachable_replica = nullptr;
    primary->replica = self;
    server_replicate(primary);
}

void server_promote(server *self)
{
    if (simulation.now >= self->lags_until)
        self->primary->replicated_at = simulation.now;
    self->primary->unreachable_replica = self;
    self->primary->link_closes_at = 0;
    self->primary->replica = nullptr;
    self->primary = nullptr;
    memcpy(self->previous_replication_id, self->replication_id, RUN_ID_SIZE);
    generate_id(self->replication_id);
}

bool server_replicate(server *self)
{
    server *replica = self->replica;
    if (!self->running || !replica || !replica->running || simulation.now < replica->lags_until)
        return false;
    self->replicated_at = simulation.now;
    keyspace_copy(&replica->data, &self->data);
    memcpy(replica->replication_id, self->replication_id, RUN_ID_SIZE);
    memcpy(replica->previous_replication_id, self->previous_replication_id, RUN_ID_SIZE);
    return true;
}

int64_t server_get_time_ms(const server *self)
{
    return nxl_max(clock_read(&self->clock), self->last_time_reply) / NXL_MS;
}

void session_open(session *self, server *host)
{
    self->server = host;
    DL_APPEND(host->sessions, self);
}

void session_close(session *self)
{
    if (self->server)
        DL_DELETE(self->server->sessions, self);
    self->server = nullptr;
}

static size_t read_header(char **cursor, char type)
{
    if (**cursor != type)
        abort();
    const char *end = nullptr;
    size_t number = (size_t)parse_decimal(*cursor + 1, &end);
    *cursor += end - *cursor + 2;
    return number;
}

static size_t read_arguments(char **cursor, byte_string arguments[MAX_ARGUMENTS])
{
    size_t count = read_header(cursor, '*');
    if (count < 1 || count > MAX_ARGUMENTS)
        abort();
    for (size_t i = 0; i < count; i++) {
        arguments[i].length = read_header(cursor, '$');
        arguments[i].text = *cursor;
        (*cursor)[arguments[i].length] = '\0';
        *cursor += arguments[i].length + 2;
    }
    return count;
}

void session_receive(session *self, char *bytes, size_t length)
{
    static nxl_buffer reply;
    nxl_buffer_clear(&reply);
    for (char *cursor = bytes; cursor < bytes + length;) {
        byte_string arguments[MAX_ARGUMENTS];
        request call = {
            .server = self->server, .session = self, .arguments = arguments, .reply = &reply};
        call.count = read_arguments(&cursor, arguments);
        if (call.server->route)
            call.server = call.server->route(&call);
        request_run(&call);
        self->asking = request_argument_equals(&call, 0, "ASKING");
    }
    self->send(self, &reply);
}
