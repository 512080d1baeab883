/* Acquires all of one or more names within one wait.
 *
 * All names are tried at once, which takes one round trip without contention. If one is busy, it
 * rolls the others back and waits as a group (wait_group.h), which the server grants all at once.
 *
 * Where a group is not possible or has been overtaken too often, it acquires the names separately:
 * it waits for the first busy name, and then tries the rest again. Callers cannot deadlock, because
 * each waits for a name only while it holds none that sorts after it.
 *
 * The first few times, it rolls back all its names before waiting, so that it blocks nobody. After
 * that it keeps the names before the busy one, which guarantees progress. It enters each queue with
 * the start time of the call, so it does not go to the back for every name. */
#ifndef NXL_LOCK_MULTI_LOCK_H
#define NXL_LOCK_MULTI_LOCK_H

#include "lock/hold.h"

typedef struct nxl_multi_lock nxl_multi_lock;

/* Copies its arguments, and sorts and deduplicates the names. Returns nullptr if out of memory. */
[[nodiscard]] nxl_multi_lock *nxl_multi_lock_create(nxl_lock_table *table, const char *const *names,
                                                    size_t count,
                                                    const nxl_acquire_parameters *parameters);

/* Returns the number of distinct names. */
size_t nxl_multi_lock_get_name_count(const nxl_multi_lock *multi_lock);

/* Returns the sorted index of `name`, which must be one of the names. */
size_t nxl_multi_lock_find_name(const nxl_multi_lock *multi_lock, const char *name);

const char *nxl_multi_lock_get_name(const nxl_multi_lock *multi_lock, size_t index);
const nxl_acquire_parameters *nxl_multi_lock_get_parameters(const nxl_multi_lock *multi_lock);

/* `references` has one zeroed element for each distinct name. Completes `completion` with the
 * result. On success, `on_loss`, which may be nullptr, is attached to every reference. */
void nxl_multi_lock_start(nxl_multi_lock *multi_lock, nxl_hold_reference *references,
                          int64_t wait_ms, nxl_completion *completion, nxl_completion *on_loss);

/* Rolls back every name, even after success. A pending acquire fails with NXL_CANCELLED. */
void nxl_multi_lock_cancel(nxl_multi_lock *multi_lock);

/* Frees a multi-lock that is not pending, and returns whether its references hold all names. */
bool nxl_multi_lock_finish(nxl_multi_lock *multi_lock);

#endif
