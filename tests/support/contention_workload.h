/* Worker processes that contend for one lock under an exclusion checker while a test injects server
 * faults. */
#ifndef TEST_CONTENTION_WORKLOAD_H
#define TEST_CONTENTION_WORKLOAD_H

#include <stdint.h>

typedef struct contention_workload contention_workload;

/* Starts the workers and waits for progress. A `lease_ms` of 0 selects the default lease. */
contention_workload *contention_workload_start(const char *url, const char *name, int64_t lease_ms);

/* Waits until every worker has acquired the lock again. */
void contention_workload_wait_for_progress(contention_workload *workload);

/* Waits for progress, joins the workers, and prints the longest interval without a grant. */
void contention_workload_finish(contention_workload *workload);

#endif
