#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fuzz_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: check failed: %s\n", file, line, condition);
    abort();
}

char *copy_as_string(const uint8_t *data, size_t size)
{
    char *text = malloc(size + 1);
    CHECK(text);
    memcpy(text, data, size);
    text[size] = '\0';
    return text;
}

void check_message(const char *message)
{
    CHECK(*message);
    for (const unsigned char *cursor = (const unsigned char *)message; *cursor; cursor++) {
        CHECK(*cursor >= ' ' && *cursor != 0x7F);
        CHECK(cursor[0] != 0xC2 || cursor[1] < 0x80 || cursor[1] >= 0xA0);
    }
}
