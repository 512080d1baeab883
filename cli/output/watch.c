#include "output/watch.h"

#include "clock.h"
#include "output/report.h"

#include <stdio.h>

/* To limit the load on a server with many keys, the loop sleeps for REFRESH_BACKOFF_FACTOR times
 * the duration of the last successful query, and for at least MIN_REFRESH_INTERVAL_MS. */
static constexpr int64_t MIN_REFRESH_INTERVAL_MS = 1000;
static constexpr int REFRESH_BACKOFF_FACTOR = 4;

int watch_run_loop(watch_refresh_fn refresh, void *context, bool clears_screen)
{
    static char frame_buffer[1 << 18];
    (void)setvbuf(stdout, frame_buffer, _IOFBF, sizeof frame_buffer);
    if (clears_screen)
        printf(CURSOR_HOME ERASE_BELOW);
    for (;;) {
        int64_t start_ms = clock_get_time_ms();
        int exit_status = refresh(context);
        if (exit_status == EXIT_OUTPUT)
            return EXIT_OUTPUT;
        int64_t now_ms = clock_get_time_ms();
        int64_t query_duration_ms = exit_status == 0 ? now_ms - start_ms : 0;
        int64_t deadline_ms =
            now_ms + max_ms(MIN_REFRESH_INTERVAL_MS, REFRESH_BACKOFF_FACTOR * query_duration_ms);
        while (clock_get_time_ms() < deadline_ms)
            clock_wait_until(-1, deadline_ms);
    }
}
