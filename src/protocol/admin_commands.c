#include "protocol/admin_commands.h"

extern const nxl_script nxl_script_inspect, nxl_script_inspect_redisson, nxl_script_inspect_epoch;
extern const nxl_script nxl_script_revoke, nxl_script_revoke_redisson;

/* The COUNT of one SCAN step: 1 to 2 ms of server time. */
static const char SCAN_COUNT[] = "2000";

constexpr size_t MAX_SMALL_PARTICIPANT_COUNT = 100;

static bool is_redisson(const nxl_keyspace *keyspace)
{
    return keyspace->url->format == NXL_FORMAT_REDISSON;
}

nxl_command nxl_build_scan_command(const nxl_keyspace *keyspace, const char *cursor,
                                   const char *pattern)
{
    char glob[2 * NXL_PREFIX_MAX + NXL_NAME_MAX + 1];
    char *end = glob;
    for (const char *character = keyspace->url->prefix; *character; character++) {
        if (strchr("\\*?[", *character))
            *end++ = '\\';
        *end++ = *character;
    }
    stpcpy(end, pattern);
    /* Redisson stores a string key for each reader, which is not a lock. */
    const char *type = is_redisson(keyspace) ? "TYPE" : nullptr;
    nxl_command command = {0};
    nxl_resp_append_command(
        &command.text, NXL_ARGV("SCAN", cursor, "MATCH", glob, "COUNT", SCAN_COUNT, type, "hash"));
    return command;
}

const char *nxl_keyspace_get_lock_name(const nxl_keyspace *keyspace, const nxl_reply *key)
{
    const char *text = nxl_reply_get_text(key);
    size_t length = text ? strlen(text) : 0;
    bool is_valid_length =
        length > keyspace->prefix_length && length - keyspace->prefix_length <= NXL_NAME_MAX;
    return is_valid_length && length == key->length ? text + keyspace->prefix_length : nullptr;
}

nxl_command nxl_build_inspect_command(const nxl_keyspace *keyspace, const char *const *names,
                                      size_t count, bool is_cluster, int max_count)
{
    size_t declared_count = is_cluster ? 1 : count;
    nxl_key key;
    nxl_command command = nxl_build_script_command(
        is_redisson(keyspace) ? &nxl_script_inspect_redisson : &nxl_script_inspect,
        nxl_format_lock_key(keyspace, *names, &key), declared_count,
        1 + 2 * count - declared_count);
    command.may_be_large = count * (size_t)max_count > MAX_SMALL_PARTICIPANT_COUNT;
    for (size_t i = 0; i < declared_count; i++)
        nxl_resp_append_text(&command.text, nxl_format_lock_key(keyspace, names[i], &key));
    nxl_resp_append_integer(&command.text, max_count);
    size_t queue_keys_offset = command.text.length;
    for (size_t i = 0; i < count; i++)
        nxl_keyspace_append_auxiliary_key(
            keyspace, &command.text,
            nxl_compute_key_slot(nxl_format_lock_key(keyspace, names[i], &key)), "queue:", names[i],
            strlen(names[i]));
    nxl_command_mark_argument_keys(&command, queue_keys_offset, count);
    for (size_t i = declared_count; i < count; i++)
        nxl_resp_append_text(&command.text, nxl_format_lock_key(keyspace, names[i], &key));
    return command;
}

bool nxl_is_cross_node_reply(const nxl_reply *reply)
{
    return nxl_reply_get_integer(reply, -1) == 0;
}

nxl_command nxl_build_inspect_epoch_command(const nxl_keyspace *keyspace, const char *name,
                                            const nxl_epoch_settings *settings)
{
    nxl_key key;
    nxl_command command = nxl_build_script_command(&nxl_script_inspect_epoch,
                                                   nxl_format_lock_key(keyspace, name, &key), 1, 1);
    nxl_epoch_argument argument;
    nxl_epoch_format_argument(keyspace->url, &(nxl_epoch){.record_tag = -1}, settings, &argument);
    nxl_resp_append_text(&command.text, key.text);
    nxl_resp_append_text(&command.text, argument.text);
    return command;
}

nxl_command nxl_build_revoke_command(const nxl_keyspace *keyspace, const char *name,
                                     const nxl_break_options *options, int max_count)
{
    nxl_key key;
    nxl_command command = nxl_build_script_command(
        is_redisson(keyspace) ? &nxl_script_revoke_redisson : &nxl_script_revoke,
        nxl_format_lock_key(keyspace, name, &key), 1, 5);
    nxl_resp_append_text(&command.text, key.text);
    nxl_resp_append_integer(&command.text, max_count);
    if (options->expire_ms)
        nxl_resp_append_integer(&command.text, options->expire_ms);
    else
        nxl_resp_append_text(&command.text, options->now ? "delete" : "mark");
    nxl_resp_append_integer(&command.text, !keyspace->prefix_length);
    size_t queue_key_offset = command.text.length;
    nxl_keyspace_append_auxiliary_key(keyspace, &command.text, command.slot, "queue:", name,
                                      strlen(name));
    nxl_command_mark_argument_keys(&command, queue_key_offset, 1);
    nxl_resp_append_text(&command.text, options->owner ? options->owner : "");
    return command;
}

static int64_t get_integer_field(const nxl_reply *list, size_t index)
{
    return nxl_reply_get_integer(nxl_reply_get_element(list, index), -1);
}

nxl_revoke_result nxl_parse_revoke_result(const nxl_reply *reply)
{
    int64_t code = get_integer_field(reply, 2);
    return code >= 0 && code < NXL_REVOKE_PROTOCOL_ERROR ? (int)code : NXL_REVOKE_PROTOCOL_ERROR;
}

bool nxl_parse_lock_description(const nxl_reply *reply, size_t lock_index,
                                nxl_lock_description *description)
{
    const nxl_reply *list = nxl_reply_get_element(reply, 1 + lock_index);
    int64_t holder_count = get_integer_field(list, 0);
    int64_t waiter_count = get_integer_field(list, 1);
    *description = (nxl_lock_description){.now = get_integer_field(reply, 0),
                                          .holder_count = (size_t)holder_count,
                                          .waiter_count = (size_t)waiter_count,
                                          .entry_count = nxl_reply_get_count(list) / 3,
                                          .list = list};
    return description->now >= 0 && holder_count >= 0 && waiter_count >= 0;
}

bool nxl_parse_participant_entry(const nxl_lock_description *description, size_t index,
                                 nxl_participant_entry *entry)
{
    size_t offset = 2 + 3 * index;
    const nxl_reply *id = nxl_reply_get_element(description->list, offset);
    int64_t role = get_integer_field(description->list, offset + 1);
    if (!nxl_reply_get_text(id) || role < NXL_ROLE_HOLDER || role > NXL_ROLE_WAITER)
        return false;
    *entry = (nxl_participant_entry){.id = id->text,
                                     .id_length = id->length,
                                     .is_waiter = role == NXL_ROLE_WAITER,
                                     .is_foreign = role == NXL_ROLE_FOREIGN_HOLDER,
                                     .ttl_ms = get_integer_field(description->list, offset + 2)};
    return true;
}
