#include "protocol/lock_batch.h"

#include "protocol/record_format.h"
#include "util/text.h"

constexpr int64_t FENCE_LIMIT = 10'000'000'000'000'000;

static const struct {
    nxl_lock_flag flag;
    char letter;
} FLAG_LETTERS[] = {
    {NXL_LOCK_ENQUEUE, NXL_LETTER_ENQUEUE},
    {NXL_LOCK_RESERVE_FENCES, NXL_LETTER_RESERVE_FENCES},
    {NXL_LOCK_SET_MISSING_TTL, NXL_LETTER_SET_MISSING_TTL},
    {NXL_LOCK_MATCH_BY_NONCE, NXL_LETTER_MATCH_BY_NONCE},
    {NXL_LOCK_REWRITE, NXL_LETTER_REWRITE},
    {NXL_LOCK_RETRY, NXL_LETTER_RETRY},
    {NXL_LOCK_SUBSCRIBED, NXL_LETTER_SUBSCRIBED},
    {NXL_LOCK_TICKET, NXL_LETTER_TICKET},
    {NXL_LOCK_DURABLE, NXL_LETTER_DURABLE},
    {NXL_LOCK_RECOVER, NXL_LETTER_RECOVER},
    {NXL_LOCK_REPAIR, NXL_LETTER_REPAIR},
    {NXL_LOCK_TICK, NXL_LETTER_TICK},
    {NXL_LOCK_FORCE_WRITE, NXL_LETTER_FORCE_WRITE},
    {NXL_LOCK_CLUSTERED, NXL_LETTER_CLUSTERED},
    {NXL_LOCK_YIELD_WINDOWS, NXL_LETTER_YIELD_WINDOWS},
    {NXL_LOCK_MIGRATING, NXL_LETTER_MIGRATING},
    {NXL_LOCK_GROUP, NXL_LETTER_GROUP},
    {NXL_LOCK_RETAIN, NXL_LETTER_RETAIN},
    {NXL_LOCK_FORCE_RESTORE, NXL_LETTER_FORCE_RESTORE},
};

constexpr size_t FLAG_LETTER_COUNT = sizeof FLAG_LETTERS / sizeof *FLAG_LETTERS;

static char select_opcode(const nxl_keyspace *keyspace, const nxl_lock_request *request)
{
    char mode = request->owner_id[NXL_MODE_OFFSET];
    unsigned flags = request->flags;
    bool is_simple =
        !request->argument && !(flags & (NXL_LOCK_RECOVER | NXL_LOCK_GROUP)) &&
        keyspace->url->format == NXL_FORMAT_STRING &&
        !(flags & (NXL_LOCK_RESERVE_FENCES | NXL_LOCK_RETRY | NXL_LOCK_DEQUEUE | NXL_LOCK_TICKET));
    bool is_exclusive = is_simple && mode == NXL_MODE_EXCLUSIVE;
    bool is_shared = is_simple && !(flags & NXL_LOCK_YIELD_WINDOWS) &&
                     (mode == NXL_MODE_SHARED || mode == NXL_MODE_PERMIT);
    if (flags & NXL_LOCK_COMMIT)
        return NXL_OPCODE_COMMIT;
    if (request->action == NXL_ACTION_EXTEND)
        return is_exclusive && !(flags & (NXL_LOCK_REWRITE | NXL_LOCK_FORCE_WRITE))
                   ? NXL_OPCODE_FAST_EXTEND
                   : NXL_OPCODE_EXTEND;
    if (request->action == NXL_ACTION_RELEASE) {
        if (request->duration_ms || !(is_exclusive || is_shared))
            return NXL_OPCODE_RELEASE;
        return is_exclusive ? NXL_OPCODE_FAST_RELEASE : NXL_OPCODE_FAST_RELEASE_SHARED;
    }
    if (is_exclusive || is_shared)
        return is_exclusive ? NXL_OPCODE_FAST_ACQUIRE : NXL_OPCODE_FAST_ACQUIRE_SHARED;
    return is_simple && mode == NXL_MODE_ONCE ? NXL_OPCODE_FAST_ONCE : NXL_OPCODE_ACQUIRE;
}

bool nxl_batch_is_uniform_request(const nxl_keyspace *keyspace, const nxl_lock_request *request,
                                  const nxl_lock_request *first)
{
    if (request->queue_score || request->waited_us || request->action != first->action ||
        request->flags != first->flags || request->duration_ms != first->duration_ms ||
        request->epoch_id != first->epoch_id)
        return false;
    char opcode = select_opcode(keyspace, request);
    if (opcode == NXL_OPCODE_FAST_RELEASE || opcode == NXL_OPCODE_FAST_EXTEND)
        return !request->flags;
    return opcode == NXL_OPCODE_FAST_ACQUIRE &&
           !(request->flags & ~(NXL_LOCK_ENQUEUE | NXL_LOCK_SUBSCRIBED)) &&
           request->owner_id[NXL_FENCE_OFFSET] == '0';
}

constexpr size_t INSTRUCTION_SIZE = 3 + FLAG_LETTER_COUNT + 3 * NXL_DECIMAL_SIZE;
constexpr size_t HEADER_SIZE = NXL_DECIMAL_SIZE + sizeof " SPUBLISH " + sizeof(nxl_channel);

/* Writes the opcode, the flag letters, the queue score or a negated duration, the argument and the
 * epoch. Returns the end of the text. */
static char *format_instruction(char *end, const nxl_keyspace *keyspace,
                                const nxl_lock_request *request)
{
    *end++ = select_opcode(keyspace, request);
    for (size_t i = 0; i < FLAG_LETTER_COUNT && request->flags; i++)
        if (request->flags & FLAG_LETTERS[i].flag)
            *end++ = FLAG_LETTERS[i].letter;
    int64_t operand = request->flags & NXL_LOCK_DEQUEUE ? -1 : -request->waited_us;
    if (request->queue_score)
        operand = request->queue_score;
    if (operand)
        end = nxl_format_decimal(end, operand);
    if (request->argument) {
        *end++ = '#';
        end = nxl_format_decimal(end, request->argument);
    }
    if (request->epoch_id) {
        *end++ = '@';
        end = nxl_format_decimal(end, request->epoch_id);
    }
    return end;
}

/* Writes what a queue entry records about its client: "<sent> <publish command> <channel>". */
static char *format_header(char *end, const nxl_keyspace *keyspace, const nxl_batch *batch,
                           bool has_acquire)
{
    if (!has_acquire)
        return nxl_format_decimal(end, -nxl_max(batch->sent_at, 1));
    nxl_channel channel;
    nxl_keyspace_format_channel(keyspace, batch->slot, &channel);
    end = stpcpy(nxl_format_decimal(end, batch->sent_at),
                 batch->use_sharded_channel ? " SPUBLISH " : " PUBLISH ");
    return mempcpy(end, channel.text, channel.length);
}

void nxl_batch_append_queue_keys(const nxl_keyspace *keyspace,
                                 const nxl_lock_request *const *requests, size_t count,
                                 nxl_buffer *output)
{
    for (size_t i = 0; i < count; i++) {
        const nxl_lock_request *request = requests[i];
        nxl_keyspace_append_auxiliary_key(keyspace, output, request->slot,
                                          "queue:", request->key + keyspace->prefix_length,
                                          request->key_length - keyspace->prefix_length);
    }
}

/* Appends the instruction and, after a space, the names of a group. */
static void append_request_string(nxl_buffer *output, const nxl_keyspace *keyspace,
                                  const nxl_lock_request *request)
{
    char text[INSTRUCTION_SIZE + 1];
    char *end = format_instruction(text, keyspace, request);
    if (!request->group_names_length) {
        nxl_resp_append_bytes(output, text, (size_t)(end - text));
        return;
    }
    *end++ = ' ';
    size_t length = (size_t)(end - text);
    char *cursor = nxl_resp_reserve_argument(output, length + request->group_names_length);
    if (cursor)
        memcpy(mempcpy(cursor, text, length), request->group_names, request->group_names_length);
}

static void append_arguments(const nxl_keyspace *keyspace, const nxl_batch *batch, bool has_acquire,
                             nxl_buffer *output)
{
    char text[HEADER_SIZE];
    char *end = format_header(text, keyspace, batch, has_acquire);
    nxl_resp_append_bytes(output, text, (size_t)(end - text));
    for (size_t i = 0; i < batch->count; i++) {
        const nxl_lock_request *request = batch->requests[i];
        append_request_string(output, keyspace, request);
        nxl_resp_append_bytes(output, request->owner_id, request->owner_id_length);
        nxl_resp_append_integer(output, request->duration_ms);
    }
    nxl_resp_append_text(output, batch->epoch_argument);
}

static bool is_scattered(const nxl_batch *batch)
{
    return batch->uniform_kind == NXL_UNIFORM_SCATTERED;
}

static bool has_record_key_argument(const nxl_batch *batch)
{
    return batch->requests[0]->action == NXL_ACTION_ACQUIRE && batch->epoch_record_tag >= 0 &&
           !is_scattered(batch);
}

static void append_uniform_arguments(const nxl_keyspace *keyspace, const nxl_batch *batch,
                                     bool has_acquire, nxl_buffer *output)
{
    char text[2 + INSTRUCTION_SIZE + HEADER_SIZE];
    text[0] = batch->uniform_kind;
    char *end = format_instruction(text + 1, keyspace, batch->requests[0]);
    *end++ = ' ';
    end = format_header(end, keyspace, batch, has_acquire);
    nxl_resp_append_bytes(output, text, (size_t)(end - text));
    nxl_resp_append_integer(output, batch->requests[0]->duration_ms);
    nxl_resp_append_text(output, batch->epoch_argument);
    size_t id_offset = has_acquire ? NXL_FENCE_OFFSET + NXL_FENCE_DIGITS : 0;
    for (size_t i = 0; i < batch->count; i++) {
        const nxl_lock_request *request = batch->requests[i];
        if (is_scattered(batch)) {
            nxl_resp_append_bytes(output, request->key, request->key_length);
            nxl_batch_append_queue_keys(keyspace, &request, 1, output);
        }
        nxl_resp_append_bytes(output, request->owner_id + id_offset,
                              request->owner_id_length - id_offset);
    }
    if (has_record_key_argument(batch))
        nxl_keyspace_append_node_key(keyspace, output, batch->epoch_record_tag);
}

void nxl_batch_encode(const nxl_keyspace *keyspace, const nxl_batch *batch, nxl_buffer *output)
{
    size_t count = is_scattered(batch) ? 1 : batch->count; /* whose keys are declared */
    bool has_acquire = false;
    bool has_only_renewals = true;
    for (size_t i = 0; i < count; i++) {
        const nxl_lock_request *request = batch->requests[i];
        has_acquire |= request->action == NXL_ACTION_ACQUIRE;
        has_only_renewals &=
            request->action == NXL_ACTION_EXTEND &&
            !(request->flags & (NXL_LOCK_REWRITE | NXL_LOCK_TICKET | NXL_LOCK_RETAIN));
    }
    bool has_watermark_key = !batch->is_lock_key_only && count;
    bool has_queue_keys = has_watermark_key && !has_only_renewals;
    bool has_epoch_key = !batch->is_lock_key_only || batch->needs_holder_index;
    bool has_watermark = has_watermark_key && batch->stale_request_watermark;
    size_t key_count = count + has_queue_keys * (count + 1) + has_watermark_key + has_epoch_key;
    size_t argument_count = has_watermark +
                            (batch->uniform_kind && !is_scattered(batch) ? 1 : 3) * batch->count +
                            (batch->uniform_kind ? 3 + has_record_key_argument(batch) : 2);

    nxl_resp_begin_script(output, nxl_format_get_lock_script(keyspace->url),
                          batch->send_script_source, 1 + key_count + argument_count);
    nxl_resp_append_integer(output, (int64_t)key_count);
    for (size_t i = 0; i < count; i++)
        nxl_resp_append_bytes(output, batch->requests[i]->key, batch->requests[i]->key_length);
    if (has_queue_keys)
        nxl_batch_append_queue_keys(keyspace, batch->requests, count, output);
    if (has_watermark_key)
        nxl_keyspace_append_watermark_key(keyspace, output, batch->slot);
    if (has_queue_keys)
        nxl_keyspace_append_auxiliary_key(keyspace, output, batch->slot, "fence", "", 0);
    if (has_epoch_key)
        nxl_keyspace_append_epoch_key(keyspace, output, batch->slot, batch->database);
    if (batch->uniform_kind)
        append_uniform_arguments(keyspace, batch, has_acquire, output);
    else
        append_arguments(keyspace, batch, has_acquire, output);
    if (has_watermark)
        nxl_resp_append_integer(output, batch->stale_request_watermark);
}

static int64_t get_integer_field(const nxl_reply *element, size_t index)
{
    return nxl_reply_get_integer(nxl_reply_get_element(element, index), INT64_MIN);
}

static bool parse_grant(nxl_result *result, int64_t fence, int64_t reserved_count)
{
    result->fence = (uint64_t)fence;
    result->reserved_fence_count = (unsigned)reserved_count;
    return fence > NXL_RESULT_EVICTABLE && fence < FENCE_LIMIT && reserved_count >= 0 &&
           reserved_count <= UINT16_MAX;
}

/* `holder` is an owner id, "" for a foreign holder, or "-" during a yield window. */
static bool parse_holder(nxl_result *result, nxl_status status, const nxl_reply *holder)
{
    const char *owner_id = nxl_reply_get_text(holder);
    if (!owner_id)
        return false;
    result->status = status;
    result->has_foreign_holder = !*owner_id;
    result->is_in_yield_window = *owner_id == '-';
    result->text = strndup(owner_id, NXL_ID_SIZE);
    return true;
}

static bool parse_eviction_policy(nxl_result *result, const char *policy)
{
    nxl_error message;
    result->status =
        nxl_fail(&message, NXL_INVALID,
                 "maxmemory-policy %s can evict this lock undetected: it cannot protect a lock on "
                 "a Cluster, or a ticket, `once` window or min_hold_ms that is longer than "
                 "restart_wait; set maxmemory-policy to noeviction or volatile-lru",
                 nxl_escape_text(policy ? policy : "").text);
    result->text = strdup(message.text);
    return policy;
}

/* A positive integer is a fence. A negative one is -1 minus the TTL of a done marker. */
static bool parse_acquire_result(nxl_result *result, const nxl_reply *element)
{
    int64_t integer = nxl_reply_get_integer(element, 0);
    if (integer < 0) {
        result->status = NXL_DONE;
        result->remaining_time = nxl_add_ms(0, -1 - integer);
        return true;
    }
    int64_t first_field = get_integer_field(element, 1);
    switch (get_integer_field(element, 0)) {
    case NXL_RESULT_GRANTED:
        return parse_grant(result, first_field, get_integer_field(element, 2));
    case NXL_RESULT_BUSY:
        result->remaining_time = first_field < 0 ? NXL_NEVER : nxl_add_ms(0, first_field);
        result->queue_score = get_integer_field(element, 2);
        result->needs_polling = get_integer_field(element, 4) == 1;
        result->lacks_subscription = get_integer_field(element, 5) == 1;
        return result->queue_score >= 0 &&
               parse_holder(result, NXL_BUSY, nxl_reply_get_element(element, 3));
    case NXL_RESULT_CONFLICT:
        return parse_holder(result, NXL_CONFLICT, nxl_reply_get_element(element, 1));
    default:
        return parse_grant(result, integer, 0);
    }
}

const nxl_reply *nxl_batch_get_element(const nxl_reply *reply, size_t index, size_t count)
{
    return count == 1 || reply->type == NXL_REPLY_INTEGER ? reply
                                                          : nxl_reply_get_element(reply, index);
}

bool nxl_batch_parse_result(nxl_lock_action action, const nxl_reply *element, nxl_result *result)
{
    result->is_delayed = get_integer_field(element, 0) == NXL_RESULT_DELAYED;
    result->is_missing =
        action == NXL_ACTION_EXTEND && get_integer_field(element, 0) == NXL_RESULT_MISSING;
    if (result->is_delayed || result->is_missing)
        return true;
    if (get_integer_field(element, 0) == NXL_RESULT_EVICTABLE) {
        if (!parse_eviction_policy(result, nxl_reply_get_text(nxl_reply_get_element(element, 1))))
            return false;
    } else if (action == NXL_ACTION_ACQUIRE) {
        if (!parse_acquire_result(result, element))
            return false;
    } else {
        int64_t code = nxl_reply_get_integer(element, INT64_MIN);
        if (action == NXL_ACTION_EXTEND && parse_grant(result, code, 0))
            code = NXL_RESULT_OK;
        else
            result->fence = 0;
        if (code < NXL_RESULT_REWRITE_DEFERRED || code > NXL_RESULT_OK)
            return false;
        result->is_rewrite_deferred = code == NXL_RESULT_REWRITE_DEFERRED;
        result->status = code == NXL_RESULT_OK || result->is_rewrite_deferred ? NXL_OK : NXL_LOST;
        result->is_revoked = code == NXL_RESULT_REVOKED;
    }
    result->effect =
        result->status == NXL_OK || result->queue_score ? NXL_APPLIED : NXL_NOT_APPLIED;
    return true;
}
