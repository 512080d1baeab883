/* The refresh loop of --watch. */
#ifndef NXLOCK_CLI_OUTPUT_WATCH_H
#define NXLOCK_CLI_OUTPUT_WATCH_H

#define CURSOR_HOME "\033[H"
#define ERASE_LINE "\033[2K"
#define ERASE_BELOW "\033[J"

/* Queries the server and prints the result. Returns the exit status of that one query. */
typedef int (*watch_refresh_fn)(void *context);

/* Calls `refresh` periodically, also through server outages. Returns only if writing to stdout
 * fails. If `clears_screen` is true, the screen is cleared first. */
int watch_run_loop(watch_refresh_fn refresh, void *context, bool clears_screen);

#endif
