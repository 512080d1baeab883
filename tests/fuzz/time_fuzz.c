/* Parses the input as a duration. An accepted value must match the result of strtold(). */
#include "fuzz.h"

#include <inttypes.h>
#include <nxlock.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long double get_unit_ms(const char *unit)
{
    switch (*unit) {
    case 'm':
        return unit[1] == 's' ? 1 : 60e3;
    case 'h':
        return 3600e3;
    case 'd':
        return 86400e3;
    case 'w':
        return 604800e3;
    default:
        return 1e3;
    }
}

static void check_value(const char *text, int64_t ms)
{
    long double exact = 0;
    int term_count = 0;
    for (const char *term = text; strpbrk(term, "0123456789"); term_count++) {
        char *unit = nullptr;
        long double number = strtold(term, &unit);
        exact += number * get_unit_ms(unit);
        term = unit + strspn(unit, "abcdefghijklmnopqrstuvwxyz");
    }
    long double tolerance = exact * 1e-15;
    CHECK(ms >= 0 && ms < NXL_FOREVER);
    CHECK(ms >= exact - tolerance && ms <= exact + tolerance + term_count);
    CHECK((ms > 0) == (strpbrk(text, "123456789") != nullptr));

    char formatted[32];
    int64_t reparsed_ms = 0;
    snprintf(formatted, sizeof formatted, "%" PRId64 "ms", ms);
    CHECK(nxl_parse_time(formatted, &reparsed_ms) == NXL_OK && reparsed_ms == ms);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = copy_as_string(data, size);
    int64_t ms = 0;
    nxl_status status = nxl_parse_time(text, &ms);
    if (status == NXL_OK) {
        check_value(text, ms);
    } else {
        CHECK(status == NXL_INVALID);
        check_message(nxl_last_error());
    }
    free(text);
    return 0;
}
