#include "protocol/resp.h"

#include <stdlib.h>

char *nxl_format_decimal(char *output, int64_t number)
{
    uint64_t magnitude = number < 0 ? -(uint64_t)number : (uint64_t)number;
    if (number < 0)
        *output++ = '-';
    char *end = output + 1;
    for (uint64_t power = 10; magnitude >= power; power *= 10)
        end++;
    for (char *cursor = end; cursor > output; magnitude /= 10)
        *--cursor = (char)('0' + magnitude % 10);
    return end;
}

static char *write_crlf(char *cursor)
{
    cursor[0] = '\r';
    cursor[1] = '\n';
    return cursor + 2;
}

/* Writes a header line, and returns the `body_length` bytes that follow it. */
static char *append_header(nxl_buffer *output, char kind, size_t number, size_t body_length)
{
    char *cursor = nxl_buffer_extend(output, 1 + NXL_DECIMAL_SIZE + 2 + body_length);
    if (!cursor)
        return nullptr;
    *cursor = kind;
    cursor = write_crlf(nxl_format_decimal(cursor + 1, (int64_t)number));
    output->length = (size_t)(cursor - output->data) + body_length;
    return cursor;
}

void nxl_resp_begin_command(nxl_buffer *output, size_t argument_count)
{
    append_header(output, '*', argument_count, 0);
}

char *nxl_resp_reserve_argument(nxl_buffer *output, size_t length)
{
    char *body = append_header(output, '$', length, length + 2);
    if (body)
        write_crlf(body + length);
    return body;
}

void nxl_resp_append_bytes(nxl_buffer *output, const void *bytes, size_t length)
{
    char *body = nxl_resp_reserve_argument(output, length);
    if (body && length)
        memcpy(body, bytes, length);
}

void nxl_resp_append_text(nxl_buffer *output, const char *text)
{
    nxl_resp_append_bytes(output, text, strlen(text));
}

void nxl_resp_append_integer(nxl_buffer *output, int64_t number)
{
    char digits[NXL_DECIMAL_SIZE];
    nxl_resp_append_bytes(output, digits, (size_t)(nxl_format_decimal(digits, number) - digits));
}

const char *nxl_resp_skip_arguments(const char *arguments, size_t count)
{
    for (; count; count--) {
        char *header_end = nullptr;
        size_t length = strtoul(arguments + 1, &header_end, 10);
        arguments = header_end + length + 2 * strlen("\r\n");
    }
    return arguments;
}

void nxl_resp_append_command(nxl_buffer *output, const char *const *argv)
{
    size_t count = 0;
    while (argv[count])
        count++;
    nxl_resp_begin_command(output, count);
    for (size_t i = 0; i < count; i++)
        nxl_resp_append_text(output, argv[i]);
}

void nxl_resp_begin_script(nxl_buffer *output, const nxl_script *script, bool send_source,
                           size_t argument_count)
{
    nxl_resp_begin_command(output, 2 + argument_count);
    nxl_resp_append_text(output, send_source ? "EVAL" : "EVALSHA");
    nxl_resp_append_text(output, send_source ? script->source : script->sha);
}
