#include "output/text.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

static bool is_ansi_terminal;
static bool uses_color;

void text_init(void)
{
    /* Escaped text is UTF-8, whatever the user's locale. */
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    const char *term = getenv("TERM");
    const char *no_color = getenv("NO_COLOR");
    is_ansi_terminal = isatty(STDOUT_FILENO) && !(term && strcmp(term, "dumb") == 0);
    uses_color = is_ansi_terminal && !(no_color && *no_color);
}

bool text_is_ansi_terminal(void)
{
    return is_ansi_terminal;
}

/* Advances `*text` by at most `max_width` columns, and returns the width consumed. */
static size_t advance_by_width(const char **text, size_t max_width)
{
    size_t width = 0;
    while (**text) {
        wchar_t character = 0;
        int length = (unsigned char)**text < 0x80 ? 0 : mbtowc(&character, *text, MB_CUR_MAX);
        int reported_width = length > 0 ? wcwidth(character) : 1;
        size_t character_width = reported_width < 0 ? 1 : (size_t)reported_width;
        if (character_width > max_width - width)
            break;
        width += character_width;
        *text += length > 0 ? length : 1;
    }
    return width;
}

size_t text_get_width(const char *text)
{
    return advance_by_width(&text, SIZE_MAX);
}

size_t text_print_truncated(text_color color, const char *text, size_t max_width)
{
    static const int SGR_CODES[] = {
        [COLOR_BOLD] = 1, [COLOR_RED] = 31, [COLOR_GREEN] = 32, [COLOR_YELLOW] = 33};
    const char *end = text;
    size_t width = advance_by_width(&end, max_width);
    if (uses_color && color != COLOR_PLAIN)
        printf("\033[%dm%.*s\033[m", SGR_CODES[color], (int)(end - text), text);
    else
        (void)fwrite_unlocked(text, 1, (size_t)(end - text), stdout);
    return width;
}

void text_print(text_color color, const char *text)
{
    text_print_truncated(color, text, SIZE_MAX);
}

const char *text_escape(escaped_text *out, const char *text)
{
    return nxl_escape(out->text, sizeof out->text, text, strlen(text));
}

const char *text_escape_owner(escaped_text *out, const nxl_party *participant)
{
    return nxl_escape(out->text, sizeof out->text, participant->owner, participant->owner_size);
}

const char *text_format_process(escaped_text *out, const char *host, int pid)
{
    size_t length = strlen(text_escape(out, host));
    (void)snprintf(out->text + length, sizeof out->text - length, ":%d", pid);
    return out->text;
}

short_text text_format_timestamp(int64_t time_ms)
{
    short_text out = {};
    struct tm fields;
    if (gmtime_r(&(time_t){time_ms / 1000}, &fields))
        (void)strftime(out.text, sizeof out.text, "%FT%TZ", &fields);
    return out;
}

short_text text_format_duration(int64_t duration_ms)
{
    short_text out = {"never"};
    int64_t seconds = duration_ms / 1000;
    if (duration_ms < 1000)
        (void)snprintf(out.text, sizeof out.text, "%dms", (int)duration_ms);
    else if (seconds < 60)
        (void)snprintf(out.text, sizeof out.text, "%d.%ds", (int)seconds,
                       (int)(duration_ms / 100 % 10));
    else if (seconds < 3600)
        (void)snprintf(out.text, sizeof out.text, "%dm%02ds", (int)(seconds / 60),
                       (int)(seconds % 60));
    else if (seconds < 86400)
        (void)snprintf(out.text, sizeof out.text, "%dh%02dm", (int)(seconds / 3600),
                       (int)(seconds / 60 % 60));
    else if (duration_ms != NXL_FOREVER)
        (void)snprintf(out.text, sizeof out.text, "%" PRId64 "d%02dh", seconds / 86400,
                       (int)(seconds / 3600 % 24));
    return out;
}
