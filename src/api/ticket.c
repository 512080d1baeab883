/* The public calls on tickets: holds whose record outlives their handle. */
#include "api/acquire.h"
#include "api/lock.h"
#include "api/sized_struct.h"
#include "api/validation.h"
#include "lock/release.h"
#include "runtime/async_call.h"
#include "runtime/blocking_call.h"
#include "runtime/event_loop.h"
#include "runtime/events.h"
#include "util/text.h"

#include <stdlib.h>

uint64_t nxl_ticket_fence(const char *id)
{
    nxl_owner owner;
    return id && nxl_owner_id_parse(id, &owner) && !owner.is_revoked ? owner.fence : 0;
}

int64_t nxl_ticket_get_lease_ms(const char *id)
{
    nxl_owner owner;
    return id && nxl_owner_id_parse(id, &owner) ? owner.lease_ms : 0;
}

static nxl_status validate_client_and_name(const nxl_client *client, const char *name)
{
    nxl_status status = nxl_validate_client(client);
    return status == NXL_OK ? nxl_validate_name(name) : status;
}

/* A foreign client's value is never sent as an id, so its lock is never changed. */
static nxl_status validate_ticket(const nxl_client *client, const char *name, const char *id)
{
    nxl_status status = validate_client_and_name(client, name);
    if (status == NXL_OK)
        status = nxl_validate_not_null(id, "id");
    if (status == NXL_OK && !nxl_ticket_fence(id))
        return nxl_fail(nxl_get_thread_error(), NXL_LOST,
                        "\"%s\" does not hold \"%s\": it is not an id that nxlock issued",
                        nxl_escape_text(id).text, nxl_escape_text(name).text);
    return status;
}

typedef struct ticket_parameters {
    nxl_acquire_parameters acquire;
    char id_buffer[NXL_ID_SIZE];
} ticket_parameters;

static nxl_status prepare_acquire(const nxl_client *client, const char *name, int64_t wait_ms,
                                  int64_t lease_ms, const nxl_options *given_options,
                                  ticket_parameters *parameters)
{
    nxl_options all_options = NXL_OPTIONS_INIT;
    nxl_status status = validate_client_and_name(client, name);
    if (status == NXL_OK)
        status = nxl_validate_wait(wait_ms);
    if (status == NXL_OK)
        status = nxl_validate_lease("lease_ms", lease_ms);
    if (status == NXL_OK)
        status = nxl_copy_sized_struct(&all_options, given_options, &NXL_OPTIONS_LAYOUT);
    if (status == NXL_OK)
        status = nxl_reject_retention(all_options.retain_ms, "a ticket");
    nxl_options options = {.size = sizeof options,
                           .lease_ms = lease_ms,
                           .label = all_options.label,
                           .heal = all_options.heal,
                           .cancel_token = all_options.cancel_token};
    if (status == NXL_OK)
        status =
            nxl_validate_options(client, &options, &parameters->acquire, parameters->id_buffer);
    if (status != NXL_OK)
        return status;
    char lease_digits[NXL_DECIMAL_SIZE + 1] = {};
    nxl_format_decimal(lease_digits, lease_ms);
    nxl_owner_id_append_attribute(parameters->id_buffer, options.label, NXL_ATTRIBUTE_LEASE,
                                  lease_digits);
    parameters->acquire.policy.is_ticket = true;
    return NXL_OK;
}

static nxl_status prepare_hold(const nxl_client *client, const char *name, const char *id,
                               const nxl_options *options, ticket_parameters *parameters)
{
    nxl_acquire_parameters *acquire = &parameters->acquire;
    nxl_status status = validate_ticket(client, name, id);
    if (status == NXL_OK)
        status = nxl_validate_options(client, options, acquire, parameters->id_buffer);
    if (status == NXL_OK)
        status = nxl_reject_retention(acquire->policy.retain_ms, "a ticket");
    if (status != NXL_OK)
        return status;
    acquire->owner_id = id;
    acquire->policy.is_ticket = true;
    acquire->policy.attached_to_ticket = true;
    acquire->policy.is_step = true;
    acquire->policy.is_reentrant = false;
    return NXL_OK;
}

/* An extension is a hold whose handle is released at once. */
static nxl_status prepare_extension(const nxl_client *client, const char *name, const char *id,
                                    int64_t lease_ms, ticket_parameters *parameters)
{
    nxl_options options = {.size = sizeof options, .lease_ms = lease_ms};
    nxl_status status = nxl_validate_lease("lease_ms", lease_ms);
    if (status == NXL_OK)
        status = prepare_hold(client, name, id, &options, parameters);
    if (status == NXL_OK)
        parameters->acquire.policy.is_step = false;
    return status;
}

/* Frees `lock`, which may be nullptr, and leaves its ticket held. */
static void convert_to_id(nxl_lock *lock, char id[NXL_ID_SIZE])
{
    stpcpy(id, lock ? nxl_reference_get_owner_id(lock->references) : "");
    nxl_release_nowait(lock);
}

nxl_status nxl_ticket_acquire(nxl_client *client, const char *name, int64_t wait_ms,
                              int64_t lease_ms, const nxl_options *options, char id[NXL_ID_SIZE])
{
    if (!id)
        return NXL_FAIL_NULL("id");
    *id = '\0';
    ticket_parameters parameters;
    nxl_lock *lock = nullptr;
    nxl_status status = prepare_acquire(client, name, wait_ms, lease_ms, options, &parameters);
    if (status == NXL_OK)
        status = nxl_acquire_validated(client, &name, 1, wait_ms, &parameters.acquire, &lock);
    convert_to_id(lock, id);
    return status;
}

nxl_status nxl_ticket_hold(nxl_client *client, const char *name, const char *id,
                           const nxl_options *options, nxl_lock **lock)
{
    if (!lock)
        return NXL_FAIL_NULL("lock");
    *lock = nullptr;
    ticket_parameters parameters;
    nxl_status status = prepare_hold(client, name, id, options, &parameters);
    if (status != NXL_OK)
        return status;
    return nxl_acquire_validated(client, &name, 1, 0, &parameters.acquire, lock);
}

nxl_status nxl_ticket_extend(nxl_client *client, const char *name, const char *id, int64_t lease_ms)
{
    ticket_parameters parameters;
    nxl_lock *lock = nullptr;
    nxl_status status = prepare_extension(client, name, id, lease_ms, &parameters);
    if (status == NXL_OK)
        status = nxl_acquire_validated(client, &name, 1, 0, &parameters.acquire, &lock);
    nxl_release_nowait(lock);
    return status;
}

/* Locks the mutex on success. */
static nxl_status begin_release(nxl_client *client, const char *name, const char *id)
{
    nxl_status status = validate_ticket(client, name, id);
    return status == NXL_OK ? nxl_async_lock_client(client) : status;
}

static void start_release(nxl_request *request, const char *name, const char *id)
{
    if (nxl_client_has_events(request->client))
        nxl_event_emit_on_finish(
            request, &(nxl_event){.type = NXL_EVENT_RELEASE, .name = name, .hold_us = -1});
    nxl_release_ticket(&request->client->core.lock_table, name, id, &request->completion);
}

nxl_status nxl_ticket_release(nxl_client *client, const char *name, const char *id)
{
    nxl_status status = begin_release(client, name, id);
    if (status != NXL_OK)
        return status;
    nxl_request request;
    nxl_blocking_init(&request, client);
    start_release(&request, name, id);
    return nxl_blocking_await(&request);
}

/* Exactly one of the functions is set. */
typedef struct ticket_callback {
    nxl_ticket_fn on_acquire;
    nxl_done_fn on_extend;
    void *user_data;
} ticket_callback;

static void deliver_ticket(nxl_status status, nxl_lock *lock, void *argument)
{
    ticket_callback callback = *(ticket_callback *)argument;
    free(argument);
    char id[NXL_ID_SIZE];
    convert_to_id(lock, id);
    if (callback.on_acquire)
        callback.on_acquire(status, id, callback.user_data);
    else
        callback.on_extend(status, callback.user_data);
}

static nxl_status acquire_without_handle(nxl_client *client, const char *name, int64_t wait_ms,
                                         const ticket_parameters *parameters,
                                         ticket_callback callback, nxl_request **request)
{
    if (!callback.on_acquire && !callback.on_extend)
        return NXL_FAIL_NULL("callback");
    ticket_callback *copy = malloc(sizeof *copy);
    if (!copy)
        return nxl_fail_out_of_memory(nxl_get_thread_error());
    *copy = callback;
    nxl_status status = nxl_acquire_validated_async(client, &name, 1, wait_ms, &parameters->acquire,
                                                    deliver_ticket, copy, request);
    if (status != NXL_OK)
        free(copy);
    return status;
}

nxl_status nxl_ticket_acquire_async(nxl_client *client, const char *name, int64_t wait_ms,
                                    int64_t lease_ms, const nxl_options *options,
                                    nxl_ticket_fn callback, void *user_data, nxl_request **request)
{
    if (request)
        *request = nullptr;
    ticket_parameters parameters;
    nxl_status status = prepare_acquire(client, name, wait_ms, lease_ms, options, &parameters);
    if (status != NXL_OK)
        return status;
    return acquire_without_handle(client, name, wait_ms, &parameters,
                                  (ticket_callback){.on_acquire = callback, .user_data = user_data},
                                  request);
}

nxl_status nxl_ticket_hold_async(nxl_client *client, const char *name, const char *id,
                                 const nxl_options *options, nxl_acquire_fn callback,
                                 void *user_data, nxl_request **request)
{
    if (request)
        *request = nullptr;
    if (!callback)
        return NXL_FAIL_NULL("callback");
    ticket_parameters parameters;
    nxl_status status = prepare_hold(client, name, id, options, &parameters);
    if (status != NXL_OK)
        return status;
    return nxl_acquire_validated_async(client, &name, 1, 0, &parameters.acquire, callback,
                                       user_data, request);
}

nxl_status nxl_ticket_extend_async(nxl_client *client, const char *name, const char *id,
                                   int64_t lease_ms, nxl_done_fn callback, void *user_data)
{
    ticket_parameters parameters;
    nxl_status status = prepare_extension(client, name, id, lease_ms, &parameters);
    if (status != NXL_OK)
        return status;
    return acquire_without_handle(client, name, 0, &parameters,
                                  (ticket_callback){.on_extend = callback, .user_data = user_data},
                                  nullptr);
}

nxl_status nxl_ticket_release_async(nxl_client *client, const char *name, const char *id,
                                    nxl_done_fn callback, void *user_data)
{
    nxl_status status = callback ? begin_release(client, name, id) : NXL_FAIL_NULL("callback");
    if (status != NXL_OK)
        return status;
    nxl_request *request = nxl_async_create(client, callback, user_data);
    if (request)
        start_release(request, name, id);
    nxl_client_unlock_deferring_flush(client);
    return request ? NXL_OK : NXL_NO_RESOURCES;
}
