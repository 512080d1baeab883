/* Coalesces a client's reads of one cached value, so that they share each request.
 *
 *                 miss                busy               granted          miss
 *   FIRST_READ --------> TRY_LOCK ---------> WAIT_SHARED -------> READ --------> WAIT_EXCLUSIVE
 *                           |                    ^                                    |
 *                           |    miss: one waiter gets the lock, the others wait      |
 *                           |                    |                                    |
 *                           `--- granted -----> READ <------------ granted -----------'
 *
 * A read that finds a fresh value ends the flight. Waiting in shared mode lets one release wake
 * every process. A reader that then misses must queue for the exclusive lock: if it only tried, it
 * and the other readers would block each other.
 *
 * A waiter joins a FIRST_READ only while that is unsent, so it never gets a value that was deleted
 * before its call. A FIRST_READ that misses joins the name's refill, if one is in progress.
 *
 * A read that fails is repeated until the deadlines of its waiters.
 *
 * A loader that gives up while a stale value exists leaves its record for a back-off. Callers on
 * every host then find the lock busy, and get the stale value without calling the origin. */
#ifndef NXL_LOCK_SINGLE_FLIGHT_H
#define NXL_LOCK_SINGLE_FLIGHT_H

#include "lock/hold.h"

typedef struct nxl_single_flight nxl_single_flight;

/* Hash tables by name. Initially zeroed except for `lock_table`. */
typedef struct nxl_single_flight_table {
    nxl_lock_table *lock_table;
    nxl_single_flight *first_reads;
    nxl_single_flight *refills;
    nxl_single_flight *retries; /* a list of the flights that wait to repeat a read */
} nxl_single_flight_table;

typedef struct nxl_cache_waiter {
    /* Inputs. The other fields start zeroed. */
    nxl_completion *completion;
    const nxl_acquire_parameters *parameters; /* for the lock, if this waiter loads the value */
    int64_t stale_ms;                         /* If positive, it accepts a stale value. */

    /* On success the caller owns exactly one of these. */
    const nxl_value *value;
    nxl_hold_reference reference;

    struct nxl_cache_waiter *prev, *next;
    struct nxl_cache_waiter *stale_prev, *stale_next;
    nxl_single_flight *flight;
    nxl_time deadline;
    nxl_timer deadline_timer; /* in its flight's heap, once it has missed */
} nxl_cache_waiter;

/* Completes waiter->completion with the result. */
void nxl_single_flight_join(nxl_single_flight_table *table, const char *name, int64_t wait_ms,
                            nxl_cache_waiter *waiter);

/* Frees the waiter's value or rolls back its lock. A pending wait fails with NXL_CANCELLED. */
void nxl_single_flight_cancel(nxl_cache_waiter *waiter);

/* Fails the reads that are waiting for a retry. The context must be closing. */
void nxl_single_flight_close(nxl_single_flight_table *table);

#endif
