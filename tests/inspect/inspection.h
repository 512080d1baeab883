/* Wrappers of the inspection API that assert success. Results are freed when the test ends. */
#ifndef TEST_INSPECTION_H
#define TEST_INSPECTION_H

#include "support/support.h"

#define BREAK_OPTIONS(...) (&(nxl_break_options){.size = sizeof(nxl_break_options), __VA_ARGS__})

#define REDISSON_OWNER_ID "0b6ad1d2-7a3f-4c21-9d0e-5c8f3e1a2b4c:17"

const nxl_state *inspect_lock(nxl_client *client, const char *name);

/* Calls nxl_break(). Returns the holders that it affected. */
const nxl_state *break_lock(nxl_client *client, const char *name, const nxl_break_options *options);

/* Returns the names that nxl_list() reports for `pattern`, each followed by a space. */
const char *list_lock_names(nxl_client *client, const char *pattern);

const nxl_report *run_doctor(nxl_client *client);

/* Returns one letter per guarantee: h = holds, n = not applicable, u = unknown, b = broken. */
const char *format_verdicts(const nxl_report *report);

/* Acquires a ticket with a lease of 10 minutes. Returns its id. */
const char *acquire_ticket(nxl_client *client, const char *name);

/* Starts a waiter on a new client, and returns when it is in the queue. A quorum has no queue, so
 * there it returns immediately. */
test_waiter *enqueue_waiter(const char *url, const char *name, const nxl_options *options);

/* Breaks a held lock that has a waiter, and asserts that the waiter is granted the lock only after
 * the revoked holder releases it. */
void assert_break_hands_off_to_waiter(const char *url, const char *name);

#endif
