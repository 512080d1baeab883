/* Escaping text for messages, and parsing integers and durations. */
#ifndef NXL_UTIL_TEXT_H
#define NXL_UTIL_TEXT_H

#include "util/error.h"

/* Untrusted text, escaped and truncated for use in a message. As a temporary it lives to the end of
 * the full expression: nxl_fail(error, status, "\"%s\" is held", nxl_escape_text(name).text). */
typedef struct nxl_escaped_text {
    char text[200];
} nxl_escaped_text;

nxl_escaped_text nxl_escape_text(const char *text);
nxl_escaped_text nxl_escape_bytes(const char *text, size_t length);

/* Returns the start of `text` and sets `*length`, both excluding leading and trailing
 * whitespace. */
const char *nxl_trim_whitespace(const char *text, size_t *length);

/* Converts ASCII letters in place, independent of the locale. */
void nxl_convert_to_lowercase(char *text);

/* Parses the first `length` bytes of the string `text` as decimal digits. Returns false unless the
 * value is between 0 and `max_value`. */
[[nodiscard]] bool nxl_parse_integer(const char *text, size_t length, int max_value, int *number);

/* Parses a duration such as "1.5" (seconds) or "250ms", rounding up. Implements
 * nxl_parse_time(). */
[[nodiscard]] nxl_status nxl_parse_duration(const char *text, int64_t *ms, nxl_error *error);

#endif
