#include "api/validation.h"

#include "api/sized_struct.h"
#include "lock/lease.h"
#include "runtime/client.h"

#include <inttypes.h>

nxl_status nxl_validate_not_null(const void *pointer, const char *parameter)
{
    return pointer ? NXL_OK : NXL_FAIL_NULL(parameter);
}

nxl_status nxl_validate_client(const nxl_client *client)
{
    if (client && nxl_client_is_inherited(client))
        return NXL_FAIL_INVALID("the client was opened before a fork; open a new one in the child");
    return nxl_validate_not_null(client, "client");
}

nxl_status nxl_validate_name(const char *name)
{
    size_t length = name ? strnlen(name, NXL_NAME_MAX + 1) : 0;
    if (length == 0 || length > NXL_NAME_MAX)
        return NXL_FAIL_INVALID("name is %s: it must have 1 to %d bytes",
                                length ? "too long" : "empty", NXL_NAME_MAX);
    return NXL_OK;
}

nxl_status nxl_validate_wait(int64_t wait_ms)
{
    if (wait_ms < 0)
        return NXL_FAIL_INVALID("wait_ms (%" PRId64
                                ") is negative; 0 tries once, and NXL_FOREVER has no limit",
                                wait_ms);
    return NXL_OK;
}

nxl_status nxl_validate_duration(const char *parameter, int64_t value_ms, int64_t min_ms)
{
    if (value_ms < min_ms || value_ms > NXL_LEASE_MAX_MS)
        return NXL_FAIL_INVALID("%s (%" PRId64 ") must be from %" PRId64 " ms to 30 days",
                                parameter, value_ms, min_ms);
    return NXL_OK;
}

nxl_status nxl_validate_lease(const char *parameter, int64_t value_ms)
{
    return nxl_validate_duration(parameter, value_ms, NXL_LEASE_MIN_MS);
}

nxl_status nxl_validate_label(const char *label)
{
    if (label && strnlen(label, NXL_LABEL_MAX + 1) > NXL_LABEL_MAX)
        return NXL_FAIL_INVALID("label is too long: it can have at most %d bytes", NXL_LABEL_MAX);
    return NXL_OK;
}

static nxl_status validate_durations(const nxl_url *url, const nxl_options *options)
{
    nxl_status status = nxl_validate_lease("lease_ms", options->lease_ms);
    if (status == NXL_OK && options->max_hold_ms)
        status = nxl_validate_lease("max_hold_ms", options->max_hold_ms);
    if (status == NXL_OK)
        status = nxl_validate_duration("min_hold_ms", options->min_hold_ms, 0);
    if (status == NXL_OK)
        status = nxl_validate_duration("grace_ms", options->grace_ms, 0);
    if (status != NXL_OK || !options->grace_ms)
        return status;

    /* Renewal starts after a third of the validity time, and needs part of the rest for retries. */
    int64_t max_grace_ms = nxl_compute_validity_time(url, options->lease_ms) / NXL_MS / 2;
    if (options->grace_ms > max_grace_ms)
        return NXL_FAIL_INVALID(
            "grace_ms (%" PRId64 ") must be at most %" PRId64
            ", half of the validity time (lease_ms, or restart_wait if shorter)",
            options->grace_ms, max_grace_ms);
    if (options->max_hold_ms && options->grace_ms >= options->max_hold_ms)
        return NXL_FAIL_INVALID("grace_ms (%" PRId64 ") must be less than max_hold_ms (%" PRId64
                                ")",
                                options->grace_ms, options->max_hold_ms);
    return NXL_OK;
}

static nxl_status validate_kind(const nxl_options *options)
{
    if (options->permits < 0 || options->permits > NXL_PERMITS_MAX)
        return NXL_FAIL_INVALID("permits (%d) must be from 1 to %d", options->permits,
                                NXL_PERMITS_MAX);
    if (options->permits && options->shared)
        return NXL_FAIL_INVALID("shared and permits (%d) cannot both be set", options->permits);
    if (options->weight < 0 || options->weight > NXL_WEIGHT_MAX)
        return NXL_FAIL_INVALID("weight (%d) must be from 1 to %d", options->weight,
                                NXL_WEIGHT_MAX);
    if (options->weight > 1 && options->weight > options->permits)
        return NXL_FAIL_INVALID("weight (%d) must be at most permits (%d)", options->weight,
                                options->permits);
    return nxl_validate_label(options->label);
}

/* Returns what prevents retention, or nullptr. */
static const char *find_retention_conflict(const nxl_url *url, const nxl_options *options)
{
    const struct {
        bool is_set;
        const char *name;
    } conflicts[] = {
        {options->shared, "shared"},
        {options->permits != 0, "permits"},
        {options->max_hold_ms != 0, "max_hold_ms"},
        {options->min_hold_ms != 0, "min_hold_ms"},
        {options->no_renewal, "no_renewal"},
        {options->strict_order, "strict_order"},
        {url->topology == NXL_TOPOLOGY_QUORUM, "a quorum, which sends no notifications"},
        {url->format == NXL_FORMAT_REDISSON, "format=redisson"},
    };
    for (size_t i = 0; i < sizeof conflicts / sizeof *conflicts; i++)
        if (conflicts[i].is_set)
            return conflicts[i].name;
    return nullptr;
}

nxl_status nxl_reject_retention(int64_t retain_ms, const char *conflict)
{
    return retain_ms && conflict
               ? NXL_FAIL_INVALID("retain_ms (%" PRId64 ") cannot be used with %s", retain_ms,
                                  conflict)
               : NXL_OK;
}

static nxl_status validate_retention(const nxl_url *url, const nxl_options *options)
{
    nxl_status status = nxl_validate_duration("retain_ms", options->retain_ms, 0);
    if (status == NXL_OK && options->label && strlen(options->label) > NXL_RETAINED_LABEL_MAX)
        return NXL_FAIL_INVALID("label is too long: with retain_ms it can have at most %d bytes",
                                NXL_RETAINED_LABEL_MAX);
    return status == NXL_OK
               ? nxl_reject_retention(options->retain_ms, find_retention_conflict(url, options))
               : status;
}

static char select_mode(const nxl_options *options)
{
    if (options->permits)
        return NXL_MODE_PERMIT;
    return options->shared ? NXL_MODE_SHARED : NXL_MODE_EXCLUSIVE;
}

nxl_status nxl_validate_options(const nxl_client *client, const nxl_options *options,
                                nxl_acquire_parameters *parameters, char id_buffer[NXL_ID_SIZE])
{
    nxl_options copy = NXL_OPTIONS_INIT;
    nxl_status status = nxl_copy_sized_struct(&copy, options, &NXL_OPTIONS_LAYOUT);
    if (!copy.lease_ms)
        copy.lease_ms = NXL_LEASE_DEFAULT_MS;
    if (status == NXL_OK)
        status = validate_durations(&client->url, &copy);
    if (status == NXL_OK)
        status = validate_kind(&copy);
    if (status == NXL_OK && copy.retain_ms)
        status = validate_retention(&client->url, &copy);
    if (status != NXL_OK)
        return status;

    bool is_extendable = copy.no_renewal && !copy.max_hold_ms;
    /* A fixed lease is equivalent to a max_hold_ms of one lease. */
    if (copy.no_renewal && (!copy.max_hold_ms || copy.max_hold_ms > copy.lease_ms))
        copy.max_hold_ms = copy.lease_ms;
    *parameters = (nxl_acquire_parameters){
        .policy = {.owner = copy.owner,
                   .lease_ms = (uint32_t)copy.lease_ms,
                   .max_hold_ms = (uint32_t)copy.max_hold_ms,
                   .min_hold_ms = (uint32_t)copy.min_hold_ms,
                   .grace_ms = (uint32_t)copy.grace_ms,
                   .is_reentrant = copy.reentrant,
                   .has_explicit_owner = copy.owner != 0,
                   .is_extendable = is_extendable,
                   .strict_order = copy.strict_order,
                   /* Without a prefix, a key that has no TTL may be application data. */
                   .set_missing_ttl = copy.heal && *client->url.prefix,
                   .retain_ms = (uint32_t)copy.retain_ms},
        .owner_id = id_buffer,
        .on_lost = copy.on_lost,
        .user_data = copy.user_data,
        .cancel_token = copy.cancel_token,
    };
    nxl_owner_id_format(id_buffer, select_mode(&copy), copy.permits, &client->core.context.origin,
                        copy.label);
    if (copy.weight > 1)
        nxl_owner_id_insert_weight(id_buffer, copy.weight);
    if (copy.retain_ms)
        nxl_owner_id_append_retainer(id_buffer, copy.label, copy.program,
                                     client->core.context.keyspace.client_id);
    else if (copy.program && *copy.program)
        nxl_owner_id_append_attribute(id_buffer, copy.label, NXL_ATTRIBUTE_PROGRAM, copy.program);
    return NXL_OK;
}
