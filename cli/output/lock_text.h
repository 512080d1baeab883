/* Human-readable formatting of locks, holders and waiters. */
#ifndef NXLOCK_CLI_OUTPUT_LOCK_TEXT_H
#define NXLOCK_CLI_OUTPUT_LOCK_TEXT_H

#include "output/text.h"

/* Returns, for example, "exclusive" or "semaphore 2/4". */
short_text lock_text_format_kind(const nxl_state *lock);

/* Formats "host:pid", or the truncated owner value of a foreign holder. Returns `out->text`. */
const char *lock_text_format_participant(escaped_text *out, const nxl_party *participant);

/* Returns true if `holder` cannot have a majority, even if every server that did not reply has
 * its record. */
bool lock_text_lacks_quorum(const nxl_state *lock, const nxl_party *holder);

/* Prints `title` and `value` on one line. `value` must already be escaped. */
void lock_text_print_field(const char *title, text_color color, const char *value);

/* Prints every field of `holder` under `title`. */
void lock_text_print_holder(const char *title, const nxl_state *lock, const nxl_party *holder);

/* Prints a field that explains why the server does not grant. Prints nothing if it does, or if
 * `epoch_state` is nullptr. */
void lock_text_print_restart_delay(const char *title, const char *epoch_state, int64_t delay_ms);

#endif
