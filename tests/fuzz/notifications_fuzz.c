/* Delivers each input line as a pub/sub message, at 100 ms intervals, to a client with four
 * waiters. A seed that starts with a valid nonce must produce one grant, and any other seed
 * none. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUSY_REPLY "*4|:3|:9000|:5|+holder|\n"

static const char SETUP_SCRIPT[] =
    "0%h\na00\n0" BUSY_REPLY "1%h*3|+subscribe|+channel|:1|\n0" BUSY_REPLY "a13\n0" BUSY_REPLY
    "a24\n0" BUSY_REPLY "a37\n0" BUSY_REPLY "t10";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_harness *harness = harness_create(0);
    char setup_script[sizeof SETUP_SCRIPT];
    harness_run_script(harness, memcpy(setup_script, SETUP_SCRIPT, sizeof setup_script));

    char *text = copy_as_string(data, size);
    for (char *rest = text; rest;) {
        char *steps = nullptr;
        CHECK(asprintf(&steps, "m1%s\nt100", strsep(&rest, "\n")) > 0);
        harness_run_script(harness, steps);
        free(steps);
    }
#ifdef REPLAYING
    CHECK(harness_get_grant_count(harness) == (size && *data == '%'));
#endif
    harness_destroy(harness);
    free(text);
    return 0;
}
