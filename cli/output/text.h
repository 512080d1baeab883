/* Text for stdout: escaping, display width and color. */
#ifndef NXLOCK_CLI_OUTPUT_TEXT_H
#define NXLOCK_CLI_OUTPUT_TEXT_H

#include <nxlock.h>

typedef enum text_color : unsigned char {
    COLOR_PLAIN,
    COLOR_BOLD,
    COLOR_RED,
    COLOR_GREEN,
    COLOR_YELLOW
} text_color;

/* Sets the locale and detects color support. Call before any thread starts. */
void text_init(void);

/* Returns true if stdout is a terminal that supports escape sequences. */
bool text_is_ansi_terminal(void);

/* Writes to standard output. */
void text_print(text_color color, const char *text);

/* Like text_print(), but truncates `text` to `max_width` columns. Returns the printed width. */
size_t text_print_truncated(text_color color, const char *text, size_t max_width);

/* Returns the display width of escaped text, in columns. */
size_t text_get_width(const char *text);

/* Large enough for any escaped key, name or owner. */
typedef struct escaped_text {
    char text[6 * NXL_NAME_MAX];
} escaped_text;

typedef struct short_text {
    char text[32];
} short_text;

/* Both return `out->text`. */
const char *text_escape(escaped_text *out, const char *text);
const char *text_escape_owner(escaped_text *out, const nxl_party *participant);

/* Formats "host:pid". Returns `out->text`. */
const char *text_format_process(escaped_text *out, const char *host, int pid);

/* Formats milliseconds since 1970 as in RFC 3339, for example 2031-05-01T03:00:00Z. */
short_text text_format_timestamp(int64_t time_ms);

/* Returns, for example, 250ms, 9.5s, 3m20s, 2h05m or 3d04h; "never" for NXL_FOREVER. */
short_text text_format_duration(int64_t duration_ms);

#endif
