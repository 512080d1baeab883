/* A lock handle: one hold reference for each of its names. */
#ifndef NXL_API_LOCK_H
#define NXL_API_LOCK_H

#include "lock/reference.h"
#include "runtime/callback_queue.h"

/* Added by the first nxl_lock_ref(). It has what the handle reports once its holds are gone. */
typedef struct nxl_lock_snapshot {
    atomic_uint reference_count; /* each nxl_lock_ref(), and one until the release */
    struct nxl_named_fence {
        const char *name;
        uint64_t fence;
    } fences[]; /* in the order of `references`; followed by the text of the names */
} nxl_lock_snapshot;

struct nxl_lock {
    nxl_client *client;
    struct nxl_lock_monitor *monitor;      /* nullptr without on_lost and on_event */
    _Atomic(nxl_lock_snapshot *) snapshot; /* or nullptr */
    uint16_t count;
    uint16_t first_name_index; /* `references` is sorted by name; this is the caller's first. */
    bool may_be_retained;      /* It was acquired with retain_ms. */
    bool is_releasing;         /* maintained only with a monitor or a snapshot */
    nxl_hold_reference references[];
};

/* The handle keeps a reference to the client. Returns nullptr if out of memory. */
[[nodiscard]] nxl_lock *nxl_lock_create(nxl_client *client, size_t count,
                                        const nxl_acquire_parameters *parameters,
                                        bool on_event_loop);

/* Returns a handle without hold references that has the client and callbacks of `lock`, or nullptr.
 */
[[nodiscard]] nxl_lock *nxl_lock_create_successor(const nxl_lock *lock);

/* Its hold references must have been dropped. Accepts nullptr. See also nxl_client_unref(). */
void nxl_lock_free(nxl_lock *lock);

/* Fails for nullptr, and in a forked child. */
[[nodiscard]] nxl_status nxl_validate_lock(const nxl_lock *lock);

/* ---- Called with the mutex ---- */

/* Only a handle that nxl_lock_ref() has kept can be in this state. */
static inline bool nxl_lock_is_released(const nxl_lock *lock)
{
    return !lock->references[0].hold;
}

/* Returns 0 if any name is not held. */
nxl_time nxl_lock_get_remaining_time(const nxl_lock *lock);

/* Sets *message unless the result is NXL_LOSS_NONE. */
nxl_loss nxl_lock_get_loss(const nxl_lock *lock, nxl_error *message);

/* Returns the completion that reports a loss, or nullptr if nothing observes one. */
nxl_completion *nxl_lock_get_loss_completion(const nxl_lock *lock);

/* Afterwards on_lost will not start. It may still be running on another thread. */
void nxl_lock_disable_on_lost(nxl_lock *lock);

/* After nxl_lock_begin_release_async(): runs `continuation` once on_lost is not running, either now
 * or on the thread that is running it. Unlocks the mutex. */
void nxl_lock_run_after_on_lost(nxl_lock *lock, nxl_continuation continuation, void *argument);

/* For on_event. Report a release before dropping the references. The event has the status of
 * `request` or, if that is nullptr, what the client knows. */
void nxl_lock_start_hold_time(nxl_lock *lock);
void nxl_lock_report_release(const nxl_lock *lock, nxl_request *request);

/* ---- Called without the mutex ---- */

/* The first step of every call that releases a handle; disables on_lost. Fails for nullptr, in a
 * forked child, and if another call is releasing the handle. After a failure the caller must not
 * use the handle. The first function also waits for an on_lost that is running. */
[[nodiscard]] nxl_status nxl_lock_begin_release(nxl_lock *lock);
[[nodiscard]] nxl_status nxl_lock_begin_release_async(nxl_lock *lock);

/* After either of those: releases and frees the lock, without waiting. Accepts nullptr. */
void nxl_lock_discard(nxl_lock *lock);

/* nxl_release() and nxl_release_async(), with `release` applied to each reference. */
typedef void (*nxl_reference_action)(nxl_hold_reference *reference, nxl_completion *completion);
nxl_status nxl_lock_release_with(nxl_lock *lock, nxl_reference_action release);
nxl_status nxl_lock_release_with_async(nxl_lock *lock, nxl_reference_action release,
                                       nxl_done_fn callback, void *user_data);

#endif
