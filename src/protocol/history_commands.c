#include "protocol/history_commands.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

extern const nxl_script nxl_script_history, nxl_script_history_redisson;

static_assert(NXL_MAX_RUN_COUNT == NXL_HISTORY_RUNS_MAX);

static const char OUTCOME_LETTERS[] = {[NXL_OUTCOME_RUNNING] = NXL_RUN_RUNNING,
                                       [NXL_OUTCOME_SUCCEEDED] = NXL_RUN_SUCCEEDED,
                                       [NXL_OUTCOME_FAILED] = NXL_RUN_FAILED,
                                       [NXL_OUTCOME_LOST] = NXL_RUN_LOST};

constexpr size_t ELEMENTS_PER_ENTRY = 3;

/* The caller appends `argument_count` arguments. */
static nxl_command begin_command(const nxl_keyspace *keyspace, const char *name, const char *action,
                                 size_t argument_count)
{
    bool is_redisson = keyspace->url->format == NXL_FORMAT_REDISSON;
    nxl_key key;
    nxl_command command =
        nxl_build_script_command(is_redisson ? &nxl_script_history_redisson : &nxl_script_history,
                                 nxl_format_lock_key(keyspace, name, &key), 2, 1 + argument_count);
    nxl_resp_append_text(&command.text, key.text);
    nxl_keyspace_append_auxiliary_key(keyspace, &command.text, command.slot, "history:", name,
                                      strlen(name));
    nxl_resp_append_text(&command.text, action);
    return command;
}

nxl_command nxl_build_history_write_command(const nxl_keyspace *keyspace, const char *name,
                                            const nxl_run_record *run, int64_t age_ms,
                                            int64_t retention_ms)
{
    nxl_command command = begin_command(keyspace, name, "write", 8);
    nxl_resp_append_integer(&command.text, retention_ms);
    nxl_resp_append_integer(&command.text, age_ms);
    nxl_resp_append_text(&command.text, run->run_id);
    nxl_resp_append_bytes(&command.text, &OUTCOME_LETTERS[run->outcome], 1);
    nxl_resp_append_integer(&command.text, run->exit_status);
    nxl_resp_append_integer(&command.text, run->duration_ms);
    nxl_resp_append_text(&command.text, run->owner_id);
    nxl_resp_append_text(&command.text, run->encoded_program);
    return command;
}

nxl_command nxl_build_history_reason_command(const nxl_keyspace *keyspace, const char *name,
                                             const char *reason, const char *owner_id)
{
    nxl_command command = begin_command(keyspace, name, "reason", owner_id ? 3 : 2);
    nxl_resp_append_integer(&command.text, NXL_HISTORY_RETENTION_MS);
    nxl_resp_append_text(&command.text, reason);
    if (owner_id)
        nxl_resp_append_text(&command.text, owner_id);
    return command;
}

nxl_command nxl_build_history_read_command(const nxl_keyspace *keyspace, const char *name)
{
    return begin_command(keyspace, name, "read", 0);
}

static int64_t get_integer_element(const nxl_reply *reply, size_t index)
{
    return nxl_reply_get_integer(nxl_reply_get_element(reply, index), -1);
}

bool nxl_parse_history_length(const nxl_reply *reply, size_t *entry_count)
{
    size_t element_count = nxl_reply_get_count(reply);
    *entry_count = element_count / ELEMENTS_PER_ENTRY;
    return element_count % ELEMENTS_PER_ENTRY == 2 && *entry_count <= NXL_HISTORY_RUNS_MAX &&
           get_integer_element(reply, 0) >= 0;
}

/* Copies the text up to the next space, and moves `*cursor` past that. Returns false if there is
 * no space or the text does not fit. */
static bool read_field(const char **cursor, char *output, size_t output_size)
{
    size_t length = strcspn(*cursor, " ");
    if (!(*cursor)[length] || length >= output_size)
        return false;
    *(char *)mempcpy(output, *cursor, length) = '\0';
    *cursor += length + 1;
    return true;
}

/* Accepts -1 to `max_value`. */
static bool read_integer_field(const char **cursor, int64_t max_value, int64_t *value)
{
    char digits[NXL_DECIMAL_SIZE];
    char *end = digits;
    if (read_field(cursor, digits, sizeof digits))
        *value = strtoll(digits, &end, 10);
    return end != digits && !*end && *value >= -1 && *value <= max_value;
}

bool nxl_parse_run_entry(const nxl_reply *reply, size_t index, nxl_run_entry *entry)
{
    size_t offset = 1 + ELEMENTS_PER_ENTRY * index;
    const char *cursor = nxl_reply_get_text(nxl_reply_get_element(reply, offset));
    const char *outcome = nxl_reply_get_text(nxl_reply_get_element(reply, offset + 2));
    const char *letter =
        outcome ? memchr(OUTCOME_LETTERS, *outcome, sizeof OUTCOME_LETTERS) : nullptr;
    *entry = (nxl_run_entry){.started_at = get_integer_element(reply, offset + 1)};
    char version[2];
    char stored_outcome[2];
    int64_t exit_status = 0;
    nxl_run_record stored;
    if (!cursor || !letter || entry->started_at < 0 ||
        !read_field(&cursor, version, sizeof version) ||
        !read_field(&cursor, entry->run_id, sizeof entry->run_id) ||
        !read_field(&cursor, stored_outcome, sizeof stored_outcome) ||
        !read_integer_field(&cursor, INT_MAX, &exit_status) ||
        !read_integer_field(&cursor, INT64_MAX / NXL_MS, &entry->duration_ms) ||
        !read_field(&cursor, stored.owner_id, sizeof stored.owner_id) ||
        !read_field(&cursor, stored.encoded_program, sizeof stored.encoded_program) ||
        !nxl_owner_id_parse(stored.owner_id, &entry->owner))
        return false;
    entry->outcome = (nxl_outcome)(letter - OUTCOME_LETTERS);
    entry->has_recorded_end = *stored_outcome != NXL_RUN_RUNNING;
    entry->exit_status = (int)exit_status;
    entry->age = nxl_max(get_integer_element(reply, 0) - entry->started_at, 0);
    (void)snprintf(entry->reason, sizeof entry->reason, "%s", cursor);
    if (!*stored.encoded_program)
        return true;
    memset(entry->owner.program, 0, sizeof entry->owner.program);
    return nxl_percent_decode(stored.encoded_program, entry->owner.program, NXL_PROGRAM_MAX);
}
