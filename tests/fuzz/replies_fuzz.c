/* Runs the input as a harness script, after a header line whose first digit selects the URL. A
 * seed's header ends with the expected number of grants. Replay checks that number, to detect a
 * seed that does not match the protocol. */
#include "harness.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = copy_as_string(data, size);
    char *script = text;
    const char *header = strsep(&script, "\n");
    fuzz_harness *harness = harness_create((unsigned char)(*header - '0'));
    harness_run_script(harness, script);
#ifdef REPLAYING
    const char *grants = strstr(header, "grants=");
    CHECK(!grants ||
          harness_get_grant_count(harness) == strtoul(grants + strlen("grants="), nullptr, 10));
#endif
    harness_destroy(harness);
    free(text);
    return 0;
}
