#include "util/text.h"

#include "unit.h"

#include <stdlib.h>

static void durations_are_exact_and_round_up([[maybe_unused]] void **state)
{
    static const struct {
        const char *text;
        int64_t ms;
    } cases[] = {
        {"0", 0},
        {"1", 1000},
        {"1.5", 1500},
        {".5", 500},
        {"5.", 5000},
        {"250ms", 250},
        {"30s", 30000},
        {"5m", 300000},
        {"2h", 7200000},
        {"1d", 86400000},
        {"1w", 604800000},
        {"90min", 5400000},
        {"1h30m", 5400000},
        {"1d1h1m1.5s1ms", 90061501},
        {"0.007", 7},
        {"1.1h", 3960000},
        {"0.0001", 1},
        {"0.000", 0},
        {" 010\r\n", 10000},
        {"1.0000000000000000000000000001s", 1001},
        {"0.9999999999999999999999999999d", 86400000},
        {"9223372036854775806ms", INT64_MAX - 1},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        int64_t ms = -1;
        nxl_error error;
        assert_int_equal(nxl_parse_duration(cases[i].text, &ms, &error), NXL_OK);
        assert_int_equal(ms, cases[i].ms);
    }
}

static void invalid_durations_report_cause([[maybe_unused]] void **state)
{
    static const char *const cases[][2] = {
        {"", "invalid duration"},
        {" ", "invalid duration"},
        {".", "invalid duration"},
        {"s", "invalid duration"},
        {"1,5", "1.5"},
        {"1e3", "invalid duration"},
        {"0x10", "invalid duration"},
        {"inf", "invalid duration"},
        {"5M", "5m"},
        {"1h30", "invalid duration"},
        {"30s1m", "descending"},
        {"1m1min", "descending"},
        {"1h 30m", "invalid duration"},
        {"1w9223372036854775806ms", "too long"},
        {"1.2.3", "invalid duration"},
        {"-1", "negative"},
        {"\033[2J", "\\x1b[2J"},
        {"9223372036854775807ms", "too long"},
        {"106751991168d", "too long"},
        {"99999999999999999999999", "too long"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        int64_t ms = -1;
        nxl_error error;
        assert_int_equal(nxl_parse_duration(cases[i][0], &ms, &error), NXL_INVALID);
        assert_int_equal(ms, -1);
        assert_contains(error.text, cases[i][1]);
    }
}

static void only_printable_utf8_is_unescaped([[maybe_unused]] void **state)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"sale:42 库存 é \xc2\xa0 🔒", "sale:42 库存 é \xc2\xa0 🔒"},
        {"a\\x41", "a\\\\x41"},
        {"\n\033\177", "\\x0a\\x1b\\x7f"},
        {"\xc2\x9b", "\\xc2\\x9b"},                   /* a C1 control */
        {"\xe2\x80\xa8", "\\xe2\\x80\\xa8"},          /* a line separator */
        {"\xe2\x80\x8f", "\\xe2\\x80\\x8f"},          /* a right-to-left mark */
        {"\xc0\xaf", "\\xc0\\xaf"},                   /* overlong */
        {"\xe0\x9f\xbf", "\\xe0\\x9f\\xbf"},          /* overlong */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},          /* a surrogate */
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"}, /* past U+10FFFF */
        {"\xe5\xbaz\x80\xff", "\\xe5\\xbaz\\x80\\xff"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_string_equal(nxl_escape_text(cases[i][0]).text, cases[i][1]);
    assert_string_equal(nxl_escape_bytes("a\0b", 3).text, "a\\x00b");
    assert_string_equal(nxl_escape_bytes("库", 2).text, "\\xe5\\xba");
}

static void truncation_is_at_character_boundary([[maybe_unused]] void **state)
{
    static const char text[] = "a库\n存";
    static const char *const expected_by_size[] = {
        "",     ".",      "..",     "...",    "a...",   "a...",
        "a...", "a库...", "a库...", "a库...", "a库...", "a库\\x0a存",
    };
    for (size_t size = 1; size <= ARRAY_LENGTH(expected_by_size); size++) {
        char *out = malloc(size);
        assert_string_equal(nxl_escape(out, size, text, strlen(text)), expected_by_size[size - 1]);
        free(out);
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_exact_and_round_up),
        cmocka_unit_test(invalid_durations_report_cause),
        cmocka_unit_test(only_printable_utf8_is_unescaped),
        cmocka_unit_test(truncation_is_at_character_boundary),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
