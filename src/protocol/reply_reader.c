#include "protocol/reply_reader.h"

#include "util/buffer.h"
#include "util/text.h"

#include <stdckdint.h>
#include <stdlib.h>

/* Limits for one reply. The largest valid reply is a cached value of 16 MiB. */
constexpr size_t MAX_BYTES = 17 << 20;
constexpr size_t MAX_LINE_LENGTH = 64 << 10;
constexpr size_t MAX_ELEMENT_COUNT = 1 << 18;
constexpr size_t MAX_DEPTH = 7;
constexpr size_t CRLF_LENGTH = 2;

typedef struct open_array {
    nxl_reply *array;
    size_t declared_count;
} open_array;

struct nxl_reply_reader {
    nxl_buffer input;
    size_t offset; /* of the first unparsed byte in `input` */

    /* Of the reply being read. An array is appended to its parent once it is complete. */
    open_array open_arrays[MAX_DEPTH];
    size_t depth;
    size_t byte_count;
    size_t element_count;
};

/* A scalar, or the header of an array. */
typedef struct item {
    nxl_reply_type type;
    int64_t number; /* an integer's value, or an array's element count */
    const char *text;
    size_t text_length;
    size_t encoded_length; /* 0 if the item has not arrived completely */
} item;

nxl_reply_reader *nxl_reply_reader_create()
{
    return calloc(1, sizeof(nxl_reply_reader));
}

void nxl_reply_reader_free(nxl_reply_reader *reader)
{
    if (!reader)
        return;
    for (size_t i = 0; i < reader->depth; i++)
        nxl_reply_free(reader->open_arrays[i].array);
    nxl_buffer_free(&reader->input);
    free(reader);
}

nxl_status nxl_reply_reader_feed(nxl_reply_reader *reader, const char *bytes, size_t length,
                                 nxl_error *error)
{
    nxl_buffer *input = &reader->input;
    if (reader->offset) {
        input->length -= reader->offset;
        memmove(input->data, input->data + reader->offset, input->length);
        reader->offset = 0;
    }
    nxl_buffer_append(input, bytes, length);
    return input->failed ? nxl_fail_out_of_memory(error) : NXL_OK;
}

static nxl_status fail_too_large(nxl_error *error)
{
    return nxl_fail(error, NXL_UNAVAILABLE,
                    "protocol error: the reply is too large or too deeply nested");
}

static nxl_status fail_malformed(nxl_error *error, const char *cause, const char *bytes,
                                 size_t length)
{
    return nxl_fail(error, NXL_UNAVAILABLE,
                    "protocol error: the reply is not in the Redis protocol (%s \"%s\")", cause,
                    nxl_escape_bytes(bytes, length).text);
}

static bool parse_number(const char *text, size_t length, int64_t *number)
{
    bool is_negative = length && *text == '-';
    *number = 0;
    for (size_t i = is_negative; i < length; i++) {
        int digit = text[i] - '0';
        if (digit < 0 || digit > 9 || ckd_mul(number, *number, 10) ||
            ckd_add(number, *number, is_negative ? -digit : digit))
            return false;
    }
    return length > is_negative;
}

/* `result` describes the string's header, which `available_length` includes. */
static nxl_status parse_string_body(const char *start, size_t available_length, item *result,
                                    nxl_error *error)
{
    if ((uint64_t)result->number > MAX_BYTES)
        return fail_too_large(error);
    result->text = start + result->encoded_length;
    result->text_length = (size_t)result->number;
    result->encoded_length += result->text_length + CRLF_LENGTH;
    if (result->encoded_length > available_length)
        result->encoded_length = 0;
    else if (memcmp(result->text + result->text_length, "\r\n", CRLF_LENGTH) != 0)
        return fail_malformed(error, "no CRLF after an item of type", start, 1);
    return NXL_OK;
}

/* Messages quote only the type byte, since an error reply may echo a password. */
static nxl_status parse_item(const char *start, size_t available_length, item *result,
                             nxl_error *error)
{
    *result = (item){.type = (nxl_reply_type)*start, .text = start + 1};
    bool is_line = result->type == NXL_REPLY_STATUS || result->type == NXL_REPLY_ERROR;
    bool has_length = result->type == NXL_REPLY_STRING || result->type == NXL_REPLY_ARRAY;
    if (!is_line && !has_length && result->type != NXL_REPLY_INTEGER)
        return fail_malformed(error, "unknown type", start, 1);

    bool exceeds_line_limit = available_length > MAX_LINE_LENGTH;
    const char *end =
        memmem(start, exceeds_line_limit ? MAX_LINE_LENGTH : available_length, "\r\n", CRLF_LENGTH);
    if (!end)
        return exceeds_line_limit ? fail_too_large(error) : NXL_OK;
    size_t line_length = (size_t)(end - result->text);
    result->encoded_length = 1 + line_length + CRLF_LENGTH;
    if (is_line)
        result->text_length = line_length;
    else if (!parse_number(result->text, line_length, &result->number) ||
             (has_length && result->number < -1))
        return fail_malformed(error, "invalid number in an item of type", start, 1);
    else if (has_length && result->number == -1)
        result->type = NXL_REPLY_NIL;
    else if (result->type == NXL_REPLY_STRING)
        return parse_string_body(start, available_length, result, error);
    return NXL_OK;
}

/* One allocation has the reply, followed by its text or its element pointers. */
static nxl_reply *create_reply(const item *source)
{
    bool is_array = source->type == NXL_REPLY_ARRAY;
    size_t data_size =
        is_array ? (size_t)source->number * sizeof(nxl_reply *) : source->text_length + 1;
    nxl_reply *reply = malloc(sizeof *reply + data_size);
    if (!reply)
        return nullptr;
    *reply = (nxl_reply){.type = source->type, .length = source->text_length};
    if (is_array) {
        reply->elements = (nxl_reply **)(reply + 1);
    } else if (source->type == NXL_REPLY_INTEGER) {
        reply->integer = source->number;
    } else {
        reply->text = (char *)(reply + 1);
        *(char *)mempcpy(reply->text, source->text, source->text_length) = '\0';
    }
    return reply;
}

/* Appends `element` to the innermost open array, and each array that this completes to its parent.
 * Returns the whole reply once it is complete, else nullptr. */
static nxl_reply *append_element(nxl_reply_reader *reader, nxl_reply *element)
{
    for (; reader->depth; reader->depth--) {
        const open_array *parent = &reader->open_arrays[reader->depth - 1];
        parent->array->elements[parent->array->length++] = element;
        if (parent->array->length < parent->declared_count)
            return nullptr;
        element = parent->array;
    }
    reader->byte_count = 0;
    reader->element_count = 0;
    return element;
}

static nxl_status consume_item(nxl_reply_reader *reader, const item *next, nxl_reply **reply,
                               nxl_error *error)
{
    uint64_t count = next->type == NXL_REPLY_ARRAY ? (uint64_t)next->number : 0;
    reader->byte_count += next->encoded_length;
    if (reader->byte_count > MAX_BYTES || count > MAX_ELEMENT_COUNT - reader->element_count ||
        (count && reader->depth == MAX_DEPTH))
        return fail_too_large(error);
    nxl_reply *created = create_reply(next);
    if (!created)
        return nxl_fail_out_of_memory(error);
    reader->offset += next->encoded_length;
    reader->element_count += count;
    if (count)
        reader->open_arrays[reader->depth++] = (open_array){created, count};
    else
        *reply = append_element(reader, created);
    return NXL_OK;
}

nxl_status nxl_reply_reader_read_next(nxl_reply_reader *reader, nxl_reply **reply, nxl_error *error)
{
    nxl_buffer *input = &reader->input;
    nxl_status status = NXL_OK;
    *reply = nullptr;
    while (status == NXL_OK && !*reply && reader->offset < input->length) {
        item next;
        status =
            parse_item(input->data + reader->offset, input->length - reader->offset, &next, error);
        if (status != NXL_OK || !next.encoded_length)
            return status;
        status = consume_item(reader, &next, reply, error);
    }
    if (reader->offset == input->length) {
        nxl_buffer_clear(input);
        reader->offset = 0;
    }
    return status;
}
