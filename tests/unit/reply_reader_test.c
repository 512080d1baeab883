#include "protocol/reply_reader.h"

#include "unit.h"

#include <string.h>

constexpr int MAX_REPLY_COUNT = 4;

static nxl_error error;

/* Feeds `bytes` in pieces of `piece_length`, and returns the number of replies, or -1. */
static int read_replies(const char *bytes, size_t length, size_t piece_length, nxl_reply **replies)
{
    nxl_reply_reader *reader = nxl_reply_reader_create();
    nxl_status status = NXL_OK;
    int count = 0;
    for (size_t offset = 0; offset < length && status == NXL_OK; offset += piece_length) {
        size_t remaining_length = length - offset;
        status = nxl_reply_reader_feed(
            reader, bytes + offset,
            remaining_length < piece_length ? remaining_length : piece_length, &error);
        while (status == NXL_OK && count < MAX_REPLY_COUNT &&
               (status = nxl_reply_reader_read_next(reader, &replies[count], &error)) == NXL_OK &&
               replies[count])
            count++;
    }
    nxl_reply_reader_free(reader);
    return status == NXL_OK ? count : -1;
}

static void test_replies_are_independent_of_read_boundaries([[maybe_unused]] void **state)
{
    static const char BYTES[] =
        "*4\r\n*2\r\n$4\r\na\0\r\n\r\n*0\r\n$-1\r\n:-9223372036854775808\r\n"
        "*1\r\n-ERR x\r\n+OK\r\n$0\r\n\r\n*2\r\n:1\r\n";
    for (size_t piece_length = 1; piece_length < sizeof BYTES; piece_length++) {
        nxl_reply *replies[MAX_REPLY_COUNT] = {};
        assert_int_equal(read_replies(BYTES, sizeof BYTES - 1, piece_length, replies), 3);
        const nxl_reply *inner = nxl_reply_get_element(replies[0], 0);
        assert_int_equal(nxl_reply_get_count(replies[0]), 4);
        assert_int_equal(nxl_reply_get_element(inner, 0)->length, 4);
        assert_memory_equal(nxl_reply_get_text(nxl_reply_get_element(inner, 0)), "a\0\r\n", 5);
        assert_int_equal(nxl_reply_get_element(inner, 1)->type, NXL_REPLY_ARRAY);
        assert_int_equal(nxl_reply_get_element(replies[0], 1)->type, NXL_REPLY_NIL);
        assert_true(nxl_reply_get_integer(nxl_reply_get_element(replies[0], 2), 0) == INT64_MIN);
        assert_string_equal(
            nxl_reply_get_error(nxl_reply_get_element(nxl_reply_get_element(replies[0], 3), 0)),
            "ERR x");
        assert_true(nxl_reply_equals(replies[1], "OK") && nxl_reply_equals(replies[2], ""));
        for (size_t i = 0; i < ARRAY_LENGTH(replies); i++)
            nxl_reply_free(replies[i]);
    }
}

static void test_malformed_reply_is_rejected([[maybe_unused]] void **state)
{
    static const char *const CASES[] = {
        "_\r\n",         "\r\n",         ":\r\n",
        ":-\r\n",        ":1x\r\n",      "*-2\r\n",
        "*2\r\n:1\r\n%", "$1\r\nab\r\n", ":9223372036854775808\r\n"};
    for (size_t i = 0; i < ARRAY_LENGTH(CASES); i++) {
        nxl_reply *replies[MAX_REPLY_COUNT] = {};
        assert_int_equal(read_replies(CASES[i], strlen(CASES[i]), 1, replies), -1);
        assert_contains(error.text, "not in the Redis protocol");
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_replies_are_independent_of_read_boundaries),
        cmocka_unit_test(test_malformed_reply_is_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
