/* The public calls for `once`: a lock in its own mode, whose release may leave a done marker. */
#include "api/acquire.h"
#include "api/lock.h"
#include "api/recipe.h"
#include "runtime/client.h"

#include <inttypes.h>

typedef struct marker_duration {
    int64_t ms;
    bool is_tick;
} marker_duration;

static nxl_status validate_duration(marker_duration duration)
{
    if (duration.ms < NXL_LEASE_MIN_MS || duration.ms > NXL_WINDOW_MAX_MS)
        return NXL_FAIL_INVALID("%s (%" PRId64 ") must be from %d ms to 10 years",
                                duration.is_tick ? "every_ms" : "window_ms", duration.ms,
                                NXL_LEASE_MIN_MS);
    return NXL_OK;
}

static nxl_status validate_arguments(const nxl_client *client, const char *name,
                                     marker_duration duration, const nxl_options *options,
                                     nxl_acquire_parameters *parameters, char owner_id[NXL_ID_SIZE])
{
    nxl_status status = nxl_validate_client(client);
    if (status == NXL_OK)
        status = nxl_validate_name(name);
    if (status == NXL_OK)
        status = validate_duration(duration);
    if (status == NXL_OK)
        status = nxl_recipe_validate_options(client, options, parameters, owner_id);
    owner_id[NXL_MODE_OFFSET] = NXL_MODE_ONCE;
    parameters->policy.window_ms = (uint64_t)duration.ms & NXL_WINDOW_MASK;
    parameters->policy.is_tick = duration.is_tick;
    return status;
}

static nxl_status begin_once(nxl_client *client, const char *name, marker_duration duration,
                             const nxl_options *options, nxl_lock **lock)
{
    if (!lock)
        return NXL_FAIL_NULL("lock");
    *lock = nullptr;
    nxl_acquire_parameters parameters;
    char owner_id[NXL_ID_SIZE];
    nxl_status status = validate_arguments(client, name, duration, options, &parameters, owner_id);
    if (status != NXL_OK)
        return status;
    return nxl_acquire_validated(client, &name, 1, 0, &parameters, lock);
}

static nxl_status begin_once_async(nxl_client *client, const char *name, marker_duration duration,
                                   const nxl_options *options, nxl_acquire_fn callback,
                                   void *user_data, nxl_request **request)
{
    if (request)
        *request = nullptr;
    nxl_acquire_parameters parameters;
    char owner_id[NXL_ID_SIZE];
    nxl_status status =
        callback ? validate_arguments(client, name, duration, options, &parameters, owner_id)
                 : NXL_FAIL_NULL("callback");
    if (status != NXL_OK)
        return status;
    return nxl_acquire_validated_async(client, &name, 1, 0, &parameters, callback, user_data,
                                       request);
}

nxl_status nxl_once_begin(nxl_client *client, const char *name, int64_t window_ms,
                          const nxl_options *options, nxl_lock **lock)
{
    return begin_once(client, name, (marker_duration){window_ms, false}, options, lock);
}

nxl_status nxl_once_begin_tick(nxl_client *client, const char *name, int64_t every_ms,
                               const nxl_options *options, nxl_lock **lock)
{
    return begin_once(client, name, (marker_duration){every_ms, true}, options, lock);
}

nxl_status nxl_once_begin_async(nxl_client *client, const char *name, int64_t window_ms,
                                const nxl_options *options, nxl_acquire_fn callback,
                                void *user_data, nxl_request **request)
{
    return begin_once_async(client, name, (marker_duration){window_ms, false}, options, callback,
                            user_data, request);
}

nxl_status nxl_once_begin_tick_async(nxl_client *client, const char *name, int64_t every_ms,
                                     const nxl_options *options, nxl_acquire_fn callback,
                                     void *user_data, nxl_request **request)
{
    return begin_once_async(client, name, (marker_duration){every_ms, true}, options, callback,
                            user_data, request);
}

/* A handle that is released or inherited has no readable mode; its release then reports NXL_LOST.
 */
static bool has_other_mode(const nxl_lock *lock)
{
    if (nxl_client_is_inherited(lock->client))
        return false;
    nxl_client_lock(lock->client);
    bool is_other_mode =
        !nxl_lock_is_released(lock) && nxl_hold_get_mode(lock->references[0].hold) != NXL_MODE_ONCE;
    nxl_client_unlock(lock->client);
    return is_other_mode;
}

static nxl_status validate_once_lock(const nxl_lock *lock)
{
    if (!lock || has_other_mode(lock))
        return NXL_FAIL_INVALID("only a lock from nxl_once_begin() can be committed");
    return NXL_OK;
}

nxl_status nxl_once_commit(nxl_lock *lock)
{
    nxl_status status = validate_once_lock(lock);
    return status == NXL_OK ? nxl_lock_release_with(lock, nxl_reference_commit) : status;
}

nxl_status nxl_once_commit_async(nxl_lock *lock, nxl_done_fn callback, void *user_data)
{
    nxl_status status = validate_once_lock(lock);
    return status == NXL_OK
               ? nxl_lock_release_with_async(lock, nxl_reference_commit, callback, user_data)
               : status;
}
