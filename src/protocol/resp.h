/* Encodes RESP commands into a buffer: first the argument count, then each argument. */
#ifndef NXL_PROTOCOL_RESP_H
#define NXL_PROTOCOL_RESP_H

#include "util/buffer.h"

#include <stdint.h>

constexpr size_t NXL_DECIMAL_SIZE = 20;

/* Writes `number` into at most NXL_DECIMAL_SIZE bytes, without a NUL. Returns their end. */
char *nxl_format_decimal(char *output, int64_t number);

void nxl_resp_begin_command(nxl_buffer *output, size_t argument_count);

/* Appends an argument of `length` bytes for the caller to fill. Returns nullptr if out of memory.
 */
char *nxl_resp_reserve_argument(nxl_buffer *output, size_t length);

void nxl_resp_append_bytes(nxl_buffer *output, const void *bytes, size_t length);
void nxl_resp_append_text(nxl_buffer *output, const char *text);
void nxl_resp_append_integer(nxl_buffer *output, int64_t number);

/* Returns the end of the `count` encoded arguments at `arguments`. */
const char *nxl_resp_skip_arguments(const char *arguments, size_t count);

/* Appends a whole command. `argv` ends with nullptr. */
void nxl_resp_append_command(nxl_buffer *output, const char *const *argv);
#define NXL_ARGV(...) ((const char *const[]){__VA_ARGS__, nullptr})

typedef struct nxl_script {
    const char *source;
    const char *sha;
} nxl_script;

/* Begins an EVALSHA of `script` or, with `send_source`, an EVAL. The key count comes next, and is
 * included in `argument_count`. */
void nxl_resp_begin_script(nxl_buffer *output, const nxl_script *script, bool send_source,
                           size_t argument_count);

#endif
