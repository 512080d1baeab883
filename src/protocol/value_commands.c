#include "protocol/value_commands.h"

#include <inttypes.h>
#include <stdio.h>

extern const nxl_script nxl_script_cached, nxl_script_cached_read, nxl_script_cached_redisson,
    nxl_script_fenced, nxl_script_update;

static nxl_command begin_command(const nxl_script *script, const char *key, size_t key_count,
                                 size_t other_count)
{
    nxl_command command = nxl_build_script_command(script, key, key_count, other_count);
    command.may_be_large = true;
    return command;
}

/* Appends `value` as the last argument, unless it is absent. */
static void append_optional_value(nxl_command *command, nxl_bytes value)
{
    if (value.data) {
        nxl_resp_append_bytes(&command->text, value.data, value.size);
        command->argument_count++;
    }
}

static const nxl_script *get_cache_script(const nxl_keyspace *keyspace)
{
    return keyspace->url->format == NXL_FORMAT_REDISSON ? &nxl_script_cached_redisson
                                                        : &nxl_script_cached;
}

static void append_cache_keys(const nxl_keyspace *keyspace, nxl_command *command, const char *name)
{
    size_t length = strlen(name);
    nxl_keyspace_append_auxiliary_key(keyspace, &command->text, command->slot, "fresh:", name,
                                      length);
    nxl_keyspace_append_auxiliary_key(keyspace, &command->text, command->slot, "value:", name,
                                      length);
}

nxl_command nxl_build_cache_read_command(const nxl_keyspace *keyspace, const char *name)
{
    nxl_key key;
    nxl_command command =
        begin_command(&nxl_script_cached_read, nxl_format_lock_key(keyspace, name, &key), 3, 0);
    command.needs_context = false;
    command.has_routing_key = true;
    command.is_mget = true;
    nxl_resp_append_text(&command.text, key.text);
    append_cache_keys(keyspace, &command, name);
    return command;
}

nxl_command nxl_build_cache_put_command(const nxl_keyspace *keyspace, const char *name,
                                        const char *owner_id, nxl_bytes value, int64_t ttl_ms,
                                        int64_t stale_ms)
{
    nxl_key key;
    nxl_command command =
        begin_command(get_cache_script(keyspace), nxl_format_lock_key(keyspace, name, &key), 3, 5);
    nxl_resp_append_text(&command.text, key.text);
    append_cache_keys(keyspace, &command, name);
    nxl_resp_append_text(&command.text, "put");
    nxl_resp_append_bytes(&command.text, value.data, value.size);
    nxl_resp_append_text(&command.text, owner_id);
    nxl_resp_append_integer(&command.text, ttl_ms);
    nxl_resp_append_integer(&command.text, ttl_ms + stale_ms);
    return command;
}

nxl_command nxl_build_cache_delete_command(const nxl_keyspace *keyspace, const char *name,
                                           nxl_bytes expected)
{
    nxl_key key;
    nxl_command command =
        begin_command(get_cache_script(keyspace), nxl_format_lock_key(keyspace, name, &key), 3, 1);
    command.has_routing_key = true;
    nxl_resp_append_text(&command.text, key.text);
    append_cache_keys(keyspace, &command, name);
    nxl_resp_append_text(&command.text, "drop");
    append_optional_value(&command, expected);
    return command;
}

nxl_command nxl_build_update_read_command(const char *key)
{
    nxl_command command = begin_command(&nxl_script_update, key, 1, 0);
    nxl_resp_append_text(&command.text, key);
    return command;
}

nxl_command nxl_build_update_write_command(const char *key, nxl_bytes expected, nxl_bytes value,
                                           int64_t ttl_ms)
{
    nxl_command command = begin_command(&nxl_script_update, key, 1, 3);
    nxl_resp_append_text(&command.text, key);
    nxl_resp_append_integer(&command.text, expected.data != nullptr);
    nxl_resp_append_bytes(&command.text, expected.data, expected.size);
    if (ttl_ms)
        nxl_resp_append_integer(&command.text, ttl_ms);
    else
        nxl_resp_append_text(&command.text, "keep");
    append_optional_value(&command, value);
    return command;
}

nxl_command nxl_build_fenced_command(const nxl_keyspace *keyspace, const char *key, uint64_t fence,
                                     const nxl_fenced_options *options, const nxl_bytes *value)
{
    char digits[sizeof "18446744073709551615"];
    (void)snprintf(digits, sizeof digits, "%020" PRIu64, fence);
    nxl_command command = begin_command(&nxl_script_fenced, key, 2, value ? 4 : 3);
    nxl_resp_append_text(&command.text, key);
    nxl_keyspace_append_auxiliary_key(keyspace, &command.text, command.slot, "mark:", key,
                                      strlen(key));
    nxl_resp_append_integer(&command.text, keyspace->url->restart_wait != 0);
    nxl_resp_append_text(&command.text, digits);
    nxl_resp_append_integer(&command.text, options->memory_ms);
    if (value) {
        nxl_resp_append_integer(&command.text, options->ttl_ms);
        append_optional_value(&command, *value);
    }
    return command;
}
