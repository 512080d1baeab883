#include "util/text.h"

#include <stdckdint.h>
#include <stdio.h>
#include <string.h>

/* ---- Escaping ---- */

/* Zero-width, bidirectional and line-separator characters, which can reorder or split a message or
 * make two names look identical. */
static bool is_invisible_control(uint32_t code_point)
{
    return code_point == 0x061C || code_point == 0x200B || code_point == 0x200E ||
           code_point == 0x200F || (code_point >= 0x2028 && code_point <= 0x202E) ||
           (code_point >= 0x2060 && code_point <= 0x206F) || code_point == 0xFEFF;
}

/* Returns the byte length of the first character of `text`, or 0 if it is a control character or
 * invalid UTF-8. */
static size_t get_printable_length(const unsigned char *text, size_t available)
{
    /* Indexed by length. A lower code point is an overlong encoding or, for 2 bytes, a C1
     * control. */
    static constexpr uint32_t MIN_CODE_POINTS[] = {[2] = 0xA0, [3] = 0x800, [4] = 0x10000};

    if (text[0] < 0x80)
        return text[0] >= ' ' && text[0] != 0x7F;
    size_t length = text[0] >= 0xF0 ? 4 : text[0] >= 0xE0 ? 3 : 2;
    if (text[0] < 0xC0 || text[0] > 0xF4 || length > available)
        return 0;
    uint32_t code_point = text[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
        code_point = code_point << 6 | (text[i] & 0x3F);
    }
    bool is_surrogate = code_point >= 0xD800 && code_point <= 0xDFFF;
    bool is_valid =
        code_point >= MIN_CODE_POINTS[length] && code_point <= 0x10FFFF && !is_surrogate;
    return is_valid && !is_invisible_control(code_point) ? length : 0;
}

/* Writes the escaped form of the first character of `text`. Returns the number of bytes
 * consumed. */
static size_t escape_character(char escaped[5], const char *text, size_t available)
{
    size_t length = get_printable_length((const unsigned char *)text, available);
    if (!length) {
        (void)snprintf(escaped, 5, "\\x%02x", (unsigned char)*text);
        return 1;
    }
    memset(escaped, 0, 5);
    memcpy(escaped, text, length);
    if (*text == '\\')
        escaped[1] = '\\';
    return length;
}

char *nxl_escape(char *out, size_t out_size, const char *text, size_t length)
{
    if (!out_size)
        return out;
    size_t end = 0;
    size_t truncation_offset = 0; /* last character boundary with room for "..." */
    for (size_t offset = 0; offset < length;) {
        char escaped[5];
        offset += escape_character(escaped, text + offset, length - offset);
        size_t width = strlen(escaped);
        if (end + width >= out_size) {
            (void)snprintf(out + truncation_offset, out_size - truncation_offset, "...");
            return out;
        }
        memcpy(out + end, escaped, width + 1);
        end += width;
        if (end + sizeof "..." <= out_size)
            truncation_offset = end;
    }
    out[end] = '\0';
    return out;
}

nxl_escaped_text nxl_escape_bytes(const char *text, size_t length)
{
    /* Fast path for plain ASCII: every NXL_BUSY result formats a name, and few names need
     * escaping. */
    nxl_escaped_text escaped;
    size_t plain_length = 0;
    for (; plain_length < length && plain_length < sizeof escaped.text / 2; plain_length++) {
        if (text[plain_length] < ' ' || text[plain_length] > '~' || text[plain_length] == '\\')
            break;
        escaped.text[plain_length] = text[plain_length];
    }
    nxl_escape(escaped.text + plain_length, sizeof escaped.text - plain_length, text + plain_length,
               length - plain_length);
    return escaped;
}

nxl_escaped_text nxl_escape_text(const char *text)
{
    return nxl_escape_bytes(text, strlen(text));
}

/* ---- Parsing ---- */

static constexpr char DIGITS[] = "0123456789";

const char *nxl_trim_whitespace(const char *text, size_t *length)
{
    static constexpr char WHITESPACE[] = " \t\r\n";
    text += strspn(text, WHITESPACE);
    *length = strlen(text);
    while (*length && strchr(WHITESPACE, text[*length - 1]))
        --*length;
    return text;
}

void nxl_convert_to_lowercase(char *text)
{
    for (; *text; text++)
        if (*text >= 'A' && *text <= 'Z')
            *text += 'a' - 'A';
}

static bool parse_digits(const char *digits, size_t count, int64_t max_value, int64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < count; i++)
        if (ckd_mul(number, *number, 10) || ckd_add(number, *number, digits[i] - '0'))
            return false;
    return *number <= max_value;
}

bool nxl_parse_integer(const char *text, size_t length, int max_value, int *number)
{
    int64_t value;
    if (!length || strspn(text, DIGITS) < length || !parse_digits(text, length, max_value, &value))
        return false;
    *number = (int)value;
    return true;
}

/* Returns 0 for an unknown unit. */
static int64_t get_unit_ms(const char *unit, size_t length)
{
    static const struct {
        const char *name;
        int64_t ms;
    } UNITS[] = {{"", 1000},     {"ms", 1},      {"s", 1000},     {"sec", 1000},   {"m", 60000},
                 {"min", 60000}, {"h", 3600000}, {"d", 86400000}, {"w", 604800000}};

    for (size_t i = 0; i < sizeof UNITS / sizeof *UNITS; i++)
        if (strlen(UNITS[i].name) == length && memcmp(UNITS[i].name, unit, length) == 0)
            return UNITS[i].ms;
    return 0;
}

/* Returns 0.<digits> * `unit`, rounded up. Long multiplication is exact for any number of
 * digits. */
static int64_t convert_fraction_to_ms(const char *digits, size_t count, int64_t unit)
{
    int64_t carry = 0;
    bool is_inexact = false;
    while (count--) {
        carry += (digits[count] - '0') * unit;
        is_inexact |= carry % 10 != 0;
        carry /= 10;
    }
    return carry + is_inexact;
}

nxl_status nxl_parse_duration(const char *text, int64_t *ms, nxl_error *error)
{
    size_t length;
    const char *start = nxl_trim_whitespace(text, &length);
    if (*start == '-')
        return nxl_fail(error, NXL_INVALID, "invalid duration \"%s\": must not be negative",
                        nxl_escape_text(text).text);

    int64_t total_ms = 0;
    int64_t previous_unit = INT64_MAX;
    const char *whole = start;
    do {
        size_t whole_digits = strspn(whole, DIGITS);
        const char *fraction = whole + whole_digits + (whole[whole_digits] == '.');
        size_t fraction_digits = strspn(fraction, DIGITS);
        const char *suffix = fraction + fraction_digits;
        size_t suffix_length = strspn(suffix, "abcdefghijklmnopqrstuvwxyz");
        int64_t unit = get_unit_ms(suffix, suffix_length);
        /* Only a number that stands alone defaults to seconds: "1h30" is ambiguous. */
        bool lacks_unit = !suffix_length && (whole != start || suffix != start + length);
        if (!unit || unit >= previous_unit || lacks_unit || whole_digits + fraction_digits == 0)
            return nxl_fail(
                error, NXL_INVALID,
                "invalid duration \"%s\": expected seconds (1.5), or numbers with units "
                "in descending order (250ms, 30s, 5m, 1h30m, 1d, 1w)",
                nxl_escape_text(text).text);

        int64_t count;
        if (ckd_add(&total_ms, total_ms, convert_fraction_to_ms(fraction, fraction_digits, unit)) ||
            total_ms == NXL_FOREVER ||
            !parse_digits(whole, whole_digits, (NXL_FOREVER - 1 - total_ms) / unit, &count))
            return nxl_fail(error, NXL_INVALID, "invalid duration \"%s\": too long",
                            nxl_escape_text(text).text);
        total_ms += count * unit;
        previous_unit = unit;
        whole = suffix + suffix_length;
    } while (whole != start + length);
    *ms = total_ms;
    return NXL_OK;
}
