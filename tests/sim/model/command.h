/* The model's commands. To add one, write its handler and add it to the table in the same file. */
#ifndef SIM_MODEL_COMMAND_H
#define SIM_MODEL_COMMAND_H

#include "model/server.h"
#include "protocol/resp.h"

#include <strings.h>

constexpr int MAX_ARGUMENTS = 400;

struct request {
    server *server;
    session *session;
    const byte_string *arguments;
    size_t count;
    nxl_buffer *reply;
    bool is_from_script;
};

enum command_flag : unsigned {
    COMMAND_HAS_KEY = 1,
    COMMAND_ALL_KEYS = 2,
    COMMAND_WRITES = 4,
    COMMAND_COUNTED_PAIRS = 8, /* Argument 1 is the number of key-value pairs that follow. */
};

typedef struct command {
    const char *name;
    void (*run)(request *call);
    size_t min_argument_count;
    unsigned flags; /* bit set of command_flag and optional_command */
} command;

/* Each table ends with an entry whose name is null. */
extern const command DATA_COMMANDS[];
extern const command SORTED_SET_COMMANDS[];
extern const command SESSION_COMMANDS[];
extern const command SCRIPT_COMMANDS[];

/* Sentinel or Cluster commands, or nullptr if the deployment has none. */
extern const command *deployment_commands;

void request_run(request *call);

/* Returns true if argument `index` exists and equals `text`, ignoring case. */
static inline bool request_argument_equals(const request *call, size_t index, const char *text)
{
    return index < call->count && call->arguments[index].length == strlen(text) &&
           strcasecmp(call->arguments[index].text, text) == 0;
}

int64_t request_parse_integer(request *call, size_t index);

/* For COMMAND_COUNTED_PAIRS. Fails the schedule and returns 0 if the count is invalid. */
size_t request_parse_pair_count(request *call);

/* Returns the key that argument `index` names, or nullptr if it is missing. */
key *request_find_key(const request *call, size_t index);

/* Sets `*entry` to the request's key, or to nullptr if it is missing. Returns false after replying
 * WRONGTYPE. */
bool request_find_key_of_type(request *call, bool is_sorted_set, key **entry);

/* Fails the schedule with a message that names the unsupported request. */
void request_fail_unsupported(request *call);

/* `line` starts with its type: "+OK", "-ERR ...". */
void reply_line(request *call, const char *line);
void reply_integer(nxl_buffer *out, int64_t number);
void reply_nil(request *call);

/* Faster than strtoll(), but allows no leading space or "+", and does not detect overflow. */
int64_t parse_decimal(const char *text, const char **end);

/* Faster than snprintf(), but supports only %s, %d, %u and PRId64, without flags. */
void append_formatted(nxl_buffer *out, const char *format, ...) NXL_PRINTF(2);

#endif
