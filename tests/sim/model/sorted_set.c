/* Commands on sorted sets. */
#include "model/command.h"

#include <stdlib.h>

static int64_t parse_score(request *call, size_t index)
{
    const char *text = call->arguments[index].text;
    if (strstr(text, "inf"))
        return *text == '-' ? INT64_MIN : INT64_MAX;
    return request_parse_integer(call, index);
}

static void append_score(nxl_buffer *out, int64_t score)
{
    if (score == INT64_MIN || score == INT64_MAX)
        nxl_resp_append_text(out, score < 0 ? "-inf" : "inf");
    else
        nxl_resp_append_integer(out, score);
}

static void delete_if_empty(request *call, key *entry)
{
    if (entry && !entry->members)
        keyspace_delete(&call->server->data, entry);
}

/* Returns true and advances `*index` if the argument at `*index` is `option`. */
static bool consume_option(const request *call, size_t *index, const char *option)
{
    bool matches = request_argument_equals(call, *index, option);
    *index += matches;
    return matches;
}

static void handle_zadd(request *call)
{
    key *entry = nullptr;
    size_t first = 2;
    bool if_missing = consume_option(call, &first, "NX");
    bool if_present = consume_option(call, &first, "XX");
    bool if_greater = consume_option(call, &first, "GT");
    bool if_less = consume_option(call, &first, "LT");
    bool counts_changes = consume_option(call, &first, "CH");
    if ((call->count - first) % 2) {
        request_fail_unsupported(call);
        return;
    }
    if (!request_find_key_of_type(call, true, &entry))
        return;
    if (!entry)
        entry = keyspace_add(&call->server->data, call->arguments[1], true);
    int64_t count = 0;
    for (size_t i = first; i < call->count; i += 2) {
        int64_t score = parse_score(call, i);
        member *old = key_find_member(entry, call->arguments[i + 1]);
        if (old ? if_missing || score == old->score || (score > old->score ? if_less : if_greater)
                : if_present)
            continue;
        count += !old || counts_changes;
        if (old)
            key_remove_member(entry, old);
        key_insert_member(entry, call->arguments[i + 1], score);
    }
    reply_integer(call->reply, count);
    delete_if_empty(call, entry);
}

static void reply_score(request *call, key *entry, size_t index)
{
    const member *item = key_find_member(entry, call->arguments[index]);
    if (item)
        append_score(call->reply, item->score);
    else
        reply_nil(call);
}

static void handle_zscore(request *call)
{
    key *entry = nullptr;
    if (request_find_key_of_type(call, true, &entry))
        reply_score(call, entry, 2);
}

static void handle_zmscore(request *call)
{
    key *entry = nullptr;
    if (!request_find_key_of_type(call, true, &entry))
        return;
    nxl_resp_begin_command(call->reply, call->count - 2);
    for (size_t i = 2; i < call->count; i++)
        reply_score(call, entry, i);
}

static int64_t count_members(const key *entry)
{
    int64_t count = 0;
    for (const member *item = entry ? entry->members : nullptr; item; item = item->next)
        count++;
    return count;
}

static void handle_zcard(request *call)
{
    key *entry = nullptr;
    if (request_find_key_of_type(call, true, &entry))
        reply_integer(call->reply, count_members(entry));
}

/* Consecutive members of a sorted set. */
typedef struct member_range {
    member *first;
    int64_t count;
} member_range;

static void remove_range(request *call, key *entry, member_range items)
{
    reply_integer(call->reply, items.count);
    for (; items.count; items.count--) {
        member *next = items.first->next;
        key_remove_member(entry, items.first);
        items.first = next;
    }
    delete_if_empty(call, entry);
}

static void handle_zrem(request *call)
{
    key *entry = nullptr;
    if (!request_find_key_of_type(call, true, &entry))
        return;
    int64_t removed = 0;
    for (size_t i = 2; i < call->count; i++) {
        member *item = key_find_member(entry, call->arguments[i]);
        if (item)
            key_remove_member(entry, item);
        removed += item != nullptr;
    }
    reply_integer(call->reply, removed);
    delete_if_empty(call, entry);
}

/* Returns an inclusive bound. `exclusive_step` is 1 for a lower bound and -1 for an upper bound. */
static int64_t parse_score_bound(byte_string text, int exclusive_step)
{
    bool is_exclusive = *text.text == '(';
    const char *number = text.text + is_exclusive;
    const char *end = nullptr;
    int64_t bound = parse_decimal(number, &end);
    if (strcmp(number + (*number == '-' || *number == '+'), "inf") == 0)
        bound = *number == '-' ? INT64_MIN : INT64_MAX;
    else if (*end)
        bound = (int64_t)strtod(number, nullptr);
    return bound + (is_exclusive ? exclusive_step : 0);
}

static member_range find_range_by_score(const request *call, const key *entry)
{
    int64_t min = parse_score_bound(call->arguments[2], 1);
    int64_t max = parse_score_bound(call->arguments[3], -1);
    member_range items = {};
    for (member *item = entry ? entry->members : nullptr; item; item = item->next)
        if (item->score >= min && item->score <= max && !items.count++)
            items.first = item;
    return items;
}

static member_range slice_range(member_range items, int64_t offset, int64_t max)
{
    for (; offset > 0 && items.count; offset--, items.count--)
        items.first = items.first->next;
    items.count = nxl_min(items.count, max);
    return items;
}

static void reply_range(request *call, member_range items)
{
    bool with_scores = false;
    for (size_t i = 4; i < call->count; i++) {
        if (request_argument_equals(call, i, "WITHSCORES")) {
            with_scores = true;
        } else if (request_argument_equals(call, i, "LIMIT")) {
            int64_t offset = request_parse_integer(call, ++i);
            int64_t max = request_parse_integer(call, ++i);
            items = slice_range(items, offset, max < 0 ? INT64_MAX : max);
        } else {
            request_fail_unsupported(call);
        }
    }
    nxl_resp_begin_command(call->reply, (size_t)items.count << with_scores);
    for (; items.count; items.count--, items.first = items.first->next) {
        nxl_resp_append_bytes(call->reply, items.first->text, items.first->length);
        if (with_scores)
            append_score(call->reply, items.first->score);
    }
}

static member_range find_range_by_rank(request *call, const key *entry)
{
    member_range all = {entry ? entry->members : nullptr, count_members(entry)};
    int64_t start = request_parse_integer(call, 2);
    int64_t stop = request_parse_integer(call, 3);
    start = start < 0 ? nxl_max(all.count + start, 0) : start;
    stop = stop < 0 ? all.count + stop : stop;
    return slice_range(all, start, nxl_max(stop - start + 1, 0));
}

static void handle_zrange(request *call)
{
    key *entry = nullptr;
    if (request_find_key_of_type(call, true, &entry))
        reply_range(call, find_range_by_rank(call, entry));
}

static void handle_zrangebyscore(request *call)
{
    key *entry = nullptr;
    if (request_find_key_of_type(call, true, &entry))
        reply_range(call, find_range_by_score(call, entry));
}

static void handle_zcount(request *call)
{
    key *entry = nullptr;
    if (request_find_key_of_type(call, true, &entry))
        reply_integer(call->reply, find_range_by_score(call, entry).count);
}

static void handle_zremrangebyrank(request *call)
{
    key *entry = nullptr;
    if (request_find_key_of_type(call, true, &entry))
        remove_range(call, entry, find_range_by_rank(call, entry));
}

static void handle_zremrangebyscore(request *call)
{
    key *entry = nullptr;
    if (request_find_key_of_type(call, true, &entry))
        remove_range(call, entry, find_range_by_score(call, entry));
}

const command SORTED_SET_COMMANDS[] = {
    {"ZADD", handle_zadd, 4, COMMAND_HAS_KEY | COMMAND_WRITES},
    {"ZCARD", handle_zcard, 2, COMMAND_HAS_KEY},
    {"ZCOUNT", handle_zcount, 4, COMMAND_HAS_KEY},
    {"ZRANGE", handle_zrange, 4, COMMAND_HAS_KEY},
    {"ZRANGEBYSCORE", handle_zrangebyscore, 4, COMMAND_HAS_KEY},
    {"ZREM", handle_zrem, 3, COMMAND_HAS_KEY | COMMAND_WRITES},
    {"ZREMRANGEBYRANK", handle_zremrangebyrank, 4, COMMAND_HAS_KEY | COMMAND_WRITES},
    {"ZREMRANGEBYSCORE", handle_zremrangebyscore, 4, COMMAND_HAS_KEY | COMMAND_WRITES},
    {"ZMSCORE", handle_zmscore, 3, COMMAND_HAS_KEY},
    {"ZSCORE", handle_zscore, 3, COMMAND_HAS_KEY},
    {},
};
