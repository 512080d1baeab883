/* Commands on keys of any type, and on strings. */
#include "model/command.h"

static void reply_string(request *call, const key *entry)
{
    if (entry)
        nxl_resp_append_bytes(call->reply, entry->members->text, entry->members->length);
    else
        reply_nil(call);
}

static void handle_exists(request *call)
{
    int64_t count = 0;
    for (size_t i = 1; i < call->count; i++)
        count += request_find_key(call, i) != nullptr;
    reply_integer(call->reply, count);
}

static void handle_del(request *call)
{
    int64_t count = 0;
    for (size_t i = 1; i < call->count; i++) {
        key *entry = request_find_key(call, i);
        count += entry != nullptr;
        if (entry)
            keyspace_delete(&call->server->data, entry);
    }
    reply_integer(call->reply, count);
}

static void handle_type(request *call)
{
    const key *entry = request_find_key(call, 1);
    reply_line(call, !entry ? "+none" : entry->is_sorted_set ? "+zset" : "+string");
}

static void handle_pttl(request *call)
{
    const key *entry = request_find_key(call, 1);
    if (!entry || entry->expires_ms == NXL_NEVER)
        reply_integer(call->reply, entry ? -1 : -2);
    else
        reply_integer(call->reply, entry->expires_ms - server_get_time_ms(call->server));
}

static void set_expiry(request *call, int64_t start_ms)
{
    key *entry = request_find_key(call, 1);
    int64_t at_ms = start_ms + request_parse_integer(call, 2);
    if (call->count > 3 && !request_argument_equals(call, 3, "GT")) {
        request_fail_unsupported(call);
        return;
    }
    if (call->count > 3 && entry && at_ms <= entry->expires_ms)
        entry = nullptr;
    reply_integer(call->reply, entry != nullptr);
    if (entry && at_ms <= server_get_time_ms(call->server))
        keyspace_delete(&call->server->data, entry);
    else if (entry)
        entry->expires_ms = at_ms;
}

static void handle_pexpire(request *call)
{
    set_expiry(call, server_get_time_ms(call->server));
}

static void handle_pexpireat(request *call)
{
    set_expiry(call, 0);
}

static void handle_get(request *call)
{
    key *entry = nullptr;
    if (request_find_key_of_type(call, false, &entry))
        reply_string(call, entry);
}

static void handle_mget(request *call)
{
    if (call->server->primary)
        call->server->replica_read_at = simulation.now;
    nxl_resp_begin_command(call->reply, call->count - 1);
    for (size_t i = 1; i < call->count; i++) {
        const key *entry = request_find_key(call, i);
        reply_string(call, entry && !entry->is_sorted_set ? entry : nullptr);
    }
}

static void handle_strlen(request *call)
{
    key *entry = nullptr;
    if (request_find_key_of_type(call, false, &entry))
        reply_integer(call->reply, entry ? (int64_t)entry->members->length : 0);
}

static void handle_getrange(request *call)
{
    key *entry = nullptr;
    size_t max_length = (size_t)request_parse_integer(call, 3) + 1;
    if (!request_argument_equals(call, 2, "0") || !max_length) {
        request_fail_unsupported(call);
    } else if (request_find_key_of_type(call, false, &entry)) {
        size_t length = entry ? entry->members->length : 0;
        nxl_resp_append_bytes(call->reply, entry ? entry->members->text : "",
                              length < max_length ? length : max_length);
    }
}

/* Stores the argument after `key_index` under the key at `key_index`. */
static void store_string(request *call, size_t key_index, int64_t expires_ms)
{
    key *entry = keyspace_add(&call->server->data, call->arguments[key_index], false);
    key_insert_member(entry, call->arguments[key_index + 1], 0);
    entry->expires_ms = expires_ms;
}

static void handle_set(request *call)
{
    bool if_missing = false;
    bool if_present = false;
    bool returns_old_value = false;
    bool keeps_ttl = false;
    int64_t ttl_ms = NXL_NEVER;
    for (size_t i = 3; i < call->count; i++) {
        if (request_argument_equals(call, i, "PX"))
            ttl_ms = request_parse_integer(call, ++i);
        else if (request_argument_equals(call, i, "EX"))
            ttl_ms = request_parse_integer(call, ++i) * 1000;
        else if (request_argument_equals(call, i, "NX"))
            if_missing = true;
        else if (request_argument_equals(call, i, "GET"))
            returns_old_value = true;
        else if (request_argument_equals(call, i, "XX"))
            if_present = true;
        else if (request_argument_equals(call, i, "KEEPTTL"))
            keeps_ttl = true;
        else
            request_fail_unsupported(call);
    }
    key *entry = request_find_key(call, 1);
    if (ttl_ms <= 0) {
        reply_line(call, "-ERR invalid expire time in 'set' command");
        return;
    }
    if (returns_old_value && !request_find_key_of_type(call, false, &entry))
        return;
    bool is_skipped = entry ? if_missing : if_present;
    int64_t expires_ms = entry && keeps_ttl ? entry->expires_ms : NXL_NEVER;
    if (returns_old_value)
        reply_string(call, entry);
    else
        reply_line(call, is_skipped ? "$-1" : "+OK");
    if (is_skipped)
        return;
    store_string(call, 1,
                 ttl_ms == NXL_NEVER ? expires_ms : server_get_time_ms(call->server) + ttl_ms);
}

static void handle_msetex(request *call)
{
    size_t options_index = 2 + 2 * request_parse_pair_count(call);
    bool if_missing = false;
    int64_t ttl_ms = NXL_NEVER;
    for (size_t i = options_index; i < call->count; i++) {
        if (request_argument_equals(call, i, "PX"))
            ttl_ms = request_parse_integer(call, ++i);
        else if (request_argument_equals(call, i, "NX"))
            if_missing = true;
        else
            request_fail_unsupported(call);
    }
    if (ttl_ms <= 0) {
        reply_line(call, "-ERR invalid expire time in 'msetex' command");
        return;
    }
    bool is_skipped = false;
    for (size_t i = 2; i < options_index; i += 2)
        is_skipped |= if_missing && request_find_key(call, i);
    for (size_t i = 2; i < options_index && !is_skipped; i += 2)
        store_string(call, i,
                     ttl_ms == NXL_NEVER ? NXL_NEVER : server_get_time_ms(call->server) + ttl_ms);
    reply_integer(call->reply, !is_skipped);
}

/* Deletes the string `entry`, which may be null, if its value equals the last argument. */
static void delete_if_equal(request *call, key *entry)
{
    bool is_equal = key_find_member(entry, call->arguments[call->count - 1]) != nullptr;
    if (is_equal)
        keyspace_delete(&call->server->data, entry);
    reply_integer(call->reply, is_equal);
}

static void handle_delex(request *call)
{
    key *entry = request_find_key(call, 1);
    if (call->count != 4 || !request_argument_equals(call, 2, "IFEQ"))
        request_fail_unsupported(call);
    else if (entry && entry->is_sorted_set)
        reply_line(call, "-ERR Key should be of string type if conditions are specified");
    else
        delete_if_equal(call, entry);
}

static void handle_delifeq(request *call)
{
    key *entry = nullptr;
    if (call->count != 3)
        request_fail_unsupported(call);
    else if (request_find_key_of_type(call, false, &entry))
        delete_if_equal(call, entry);
}

const command DATA_COMMANDS[] = {
    {"DEL", handle_del, 2, COMMAND_HAS_KEY | COMMAND_ALL_KEYS | COMMAND_WRITES},
    {"DELEX", handle_delex, 4, COMMAND_HAS_KEY | COMMAND_WRITES | COMMAND_DELEX},
    {"DELIFEQ", handle_delifeq, 3, COMMAND_HAS_KEY | COMMAND_WRITES | COMMAND_DELIFEQ},
    {"EXISTS", handle_exists, 2, COMMAND_HAS_KEY | COMMAND_ALL_KEYS},
    {"GET", handle_get, 2, COMMAND_HAS_KEY},
    {"GETRANGE", handle_getrange, 4, COMMAND_HAS_KEY},
    {"MGET", handle_mget, 2, COMMAND_HAS_KEY | COMMAND_ALL_KEYS},
    {"MSETEX", handle_msetex, 4,
     COMMAND_HAS_KEY | COMMAND_COUNTED_PAIRS | COMMAND_WRITES | COMMAND_MSETEX},
    {"PEXPIRE", handle_pexpire, 3, COMMAND_HAS_KEY | COMMAND_WRITES},
    {"PEXPIREAT", handle_pexpireat, 3, COMMAND_HAS_KEY | COMMAND_WRITES},
    {"PTTL", handle_pttl, 2, COMMAND_HAS_KEY},
    {"SET", handle_set, 3, COMMAND_HAS_KEY | COMMAND_WRITES},
    {"STRLEN", handle_strlen, 2, COMMAND_HAS_KEY},
    {"TYPE", handle_type, 2, COMMAND_HAS_KEY},
    {},
};
