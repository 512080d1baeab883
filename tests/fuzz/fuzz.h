/* Helpers for the fuzz targets. Each target is NAME_fuzz.c, with its seeds in corpus/NAME. */
#ifndef FUZZ_H
#define FUZZ_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Unlike assert(), CHECK is also enabled in release builds. */
#define CHECK(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
[[noreturn]] void fuzz_fail(const char *condition, const char *file, int line);

/* Returns a NUL-terminated copy of `data`. The caller frees it. */
char *copy_as_string(const uint8_t *data, size_t size);

/* Checks that `message` is not empty and contains no control character. */
void check_message(const char *message);

#endif
