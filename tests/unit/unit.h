/* Includes cmocka after its prerequisite headers, and defines shared helpers. */
#ifndef NXL_TESTS_UNIT_H
#define NXL_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof *(array))

static inline void assert_contains(const char *text, const char *substring)
{
    if (!strstr(text, substring))
        fail_msg("expected substring \"%s\" in: %s", substring, text);
}

#endif
