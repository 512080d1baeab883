#include "model/command.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

const command *deployment_commands;

static const command *search_table(const command *table, const char *name)
{
    for (const command *entry = table; entry && entry->name; entry++)
        if (strcmp(entry->name, name) == 0)
            return entry;
    return nullptr;
}

static const command *find_command(byte_string name)
{
    static const command *const TABLES[] = {DATA_COMMANDS, SORTED_SET_COMMANDS, SCRIPT_COMMANDS,
                                            SESSION_COMMANDS};
    static const command *cache[256];
    uint8_t hash = 0;
    for (size_t i = 0; i < name.length; i++)
        hash = (uint8_t)(31 * hash + name.text[i]);
    if (cache[hash] && strcmp(cache[hash]->name, name.text) == 0)
        return cache[hash];
    for (size_t i = 0; i < COUNT_OF(TABLES); i++) {
        const command *entry = search_table(TABLES[i], name.text);
        if (entry)
            return cache[hash] = entry;
    }
    return search_table(deployment_commands, name.text);
}

static void reply_unknown_command(request *call)
{
    if (!call->is_from_script)
        append_formatted(call->reply, "-ERR unknown command '%s', with args beginning with: \r\n",
                         call->arguments[0].text);
    else if (strcmp(call->server->software->product, "redis") == 0)
        reply_line(call, "-ERR Unknown Redis command called from script");
    else
        reply_line(call, "-ERR Unknown command called from script");
}

/* Returns true if it has replied with a Cluster redirection. */
static bool redirect_keys(request *call, unsigned flags)
{
    if (!(flags & COMMAND_COUNTED_PAIRS))
        return call->server->redirect(call, call->arguments + 1,
                                      flags & COMMAND_ALL_KEYS ? call->count - 1 : 1);
    byte_string keys[MAX_ARGUMENTS / 2];
    size_t count = request_parse_pair_count(call);
    for (size_t i = 0; i < count; i++)
        keys[i] = call->arguments[2 + 2 * i];
    return count && call->server->redirect(call, keys, count);
}

void request_run(request *call)
{
    const command *entry = find_command(call->arguments[0]);
    const server *host = call->server;
    if (!entry || call->count < entry->min_argument_count)
        request_fail_unsupported(call);
    else if (entry->flags & OPTIONAL_COMMANDS & ~host->software->optional_commands)
        reply_unknown_command(call);
    else if (entry->flags & COMMAND_HAS_KEY && host->redirect && redirect_keys(call, entry->flags))
        return;
    else if (entry->flags & COMMAND_WRITES && host->primary)
        reply_line(call, "-READONLY You can't write against a read only replica.");
    else if (entry->flags & COMMAND_WRITES && !call->is_from_script && host->script_hook)
        host->script_hook(call, entry->run);
    else
        entry->run(call);
}

int64_t request_parse_integer(request *call, size_t index)
{
    const char *text = index < call->count ? call->arguments[index].text : "";
    const char *end = nullptr;
    int64_t number = parse_decimal(text, &end);
    if (end == text || *end)
        simulation_fail("%s: argument \"%s\" is not an integer", call->arguments[0].text, text);
    return number;
}

size_t request_parse_pair_count(request *call)
{
    size_t count = (size_t)request_parse_integer(call, 1);
    if (count && count <= (call->count - 2) / 2)
        return count;
    simulation_fail("%s: invalid key count %zu", call->arguments[0].text, count);
    return 0;
}

key *request_find_key(const request *call, size_t index)
{
    return keyspace_find(&call->server->data, call->arguments[index],
                         server_get_time_ms(call->server));
}

bool request_find_key_of_type(request *call, bool is_sorted_set, key **entry)
{
    *entry = request_find_key(call, 1);
    if (!*entry || (*entry)->is_sorted_set == is_sorted_set)
        return true;
    reply_line(call, "-WRONGTYPE Operation against a key holding the wrong kind of value");
    return false;
}

void request_fail_unsupported(request *call)
{
    simulation_fail(
        "the model does not support %s %.40s with %zu arguments; add it to tests/sim/model",
        call->arguments[0].text, call->count > 1 ? call->arguments[1].text : "", call->count);
    reply_line(call, "-ERR unknown command");
}

void reply_line(request *call, const char *line)
{
    nxl_buffer_append(call->reply, line, strlen(line));
    nxl_buffer_append(call->reply, "\r\n", 2);
}

void reply_integer(nxl_buffer *out, int64_t number)
{
    char line[1 + NXL_DECIMAL_SIZE + 2] = ":";
    char *end = mempcpy(nxl_format_decimal(line + 1, number), "\r\n", 2);
    nxl_buffer_append(out, line, (size_t)(end - line));
}

void reply_nil(request *call)
{
    reply_line(call, "$-1");
}

int64_t parse_decimal(const char *text, const char **end)
{
    bool is_negative = *text == '-';
    const char *first_digit = text + is_negative;
    const char *cursor = first_digit;
    uint64_t magnitude = 0;
    for (; *cursor >= '0' && *cursor <= '9'; cursor++)
        magnitude = 10 * magnitude + (uint64_t)(*cursor - '0');
    *end = cursor == first_digit ? text : cursor;
    return (int64_t)(is_negative ? -magnitude : magnitude);
}

static void append_decimal(nxl_buffer *out, int64_t number)
{
    char digits[NXL_DECIMAL_SIZE];
    nxl_buffer_append(out, digits, (size_t)(nxl_format_decimal(digits, number) - digits));
}

void append_formatted(nxl_buffer *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    for (const char *cursor = format; *cursor;) {
        const char *end = strchrnul(cursor, '%');
        nxl_buffer_append(out, cursor, (size_t)(end - cursor));
        if (!*end)
            break;
        cursor = end + 2;
        if (end[1] == 's') {
            const char *text = va_arg(args, const char *);
            nxl_buffer_append(out, text, strlen(text));
        } else if (end[1] == 'd' || end[1] == 'u') {
            append_decimal(out,
                           end[1] == 'd' ? (int64_t)va_arg(args, int) : va_arg(args, unsigned));
        } else if (strncmp(end + 1, PRId64, strlen(PRId64)) == 0) {
            append_decimal(out, va_arg(args, int64_t));
            cursor = end + 1 + strlen(PRId64);
        } else {
            fprintf(stderr, "append_formatted: unsupported conversion in \"%s\"\n", format);
            abort();
        }
    }
    va_end(args);
}
