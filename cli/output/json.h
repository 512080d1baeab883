/* Output for --json. Field names are stable: fields may be added, but never renamed or removed.
 * Every field is always present, and is null if it is unknown or does not apply. */
#ifndef NXLOCK_CLI_OUTPUT_JSON_H
#define NXLOCK_CLI_OUTPUT_JSON_H

#include <nxlock.h>

/* Each prints one object without a trailing newline. */
void json_print_lock(const nxl_state *lock);
void json_print_history(const nxl_history *history);
void json_print_report(const nxl_report *report);

#endif
