#include "api/recipe.h"

#include "runtime/client.h"
#include "util/text.h"

nxl_status nxl_recipe_validate(const nxl_client *client, const char *name)
{
    nxl_status status = nxl_validate_client(client);
    if (status == NXL_OK && client->url.topology == NXL_TOPOLOGY_QUORUM)
        return NXL_FAIL_INVALID("a quorum cannot store a value, since its servers could disagree; "
                                "open a client on one server or a Cluster");
    return status == NXL_OK ? nxl_validate_name(name) : status;
}

nxl_status nxl_recipe_validate_options(const nxl_client *client, const nxl_options *options,
                                       nxl_acquire_parameters *parameters,
                                       char id_buffer[NXL_ID_SIZE])
{
    nxl_status status = nxl_validate_options(client, options, parameters, id_buffer);
    if (status == NXL_OK && (id_buffer[NXL_MODE_OFFSET] != NXL_MODE_EXCLUSIVE ||
                             parameters->policy.is_reentrant || parameters->policy.min_hold_ms))
        return NXL_FAIL_INVALID("the options of a recipe's lock must not set shared, permits, "
                                "reentrant or min_hold_ms");
    return status == NXL_OK ? nxl_reject_retention(parameters->policy.retain_ms, "a recipe's lock")
                            : status;
}

static nxl_status convert_result_code(nxl_client *client, const char *key, int64_t code)
{
    switch (code) {
    case NXL_VALUES_DONE:
        return NXL_OK;
    case NXL_VALUES_REJECTED:
        return NXL_LOST;
    case NXL_VALUES_WRONG_TYPE:
        return nxl_fail(nxl_get_thread_error(), NXL_CONFLICT, "\"%s\" on %s is not a string",
                        nxl_escape_text(key).text, nxl_client_get_server_name(client).text);
    case NXL_VALUES_TOO_LARGE:
        return NXL_FAIL_INVALID("\"%s\" on %s is too large: a value has at most %d bytes (16 MiB)",
                                nxl_escape_text(key).text, nxl_client_get_server_name(client).text,
                                NXL_VALUE_MAX);
    case NXL_VALUES_EVICTABLE:
        return NXL_FAIL_INVALID("the maxmemory-policy of %s is allkeys-*, which can evict the "
                                "highest fence of \"%s\"; set maxmemory-policy to noeviction or "
                                "volatile-lru",
                                nxl_client_get_server_name(client).text, nxl_escape_text(key).text);
    default:
        return nxl_fail(nxl_get_thread_error(), NXL_UNAVAILABLE,
                        "protocol error from %s: unexpected reply for \"%s\"",
                        nxl_client_get_server_name(client).text, nxl_escape_text(key).text);
    }
}

nxl_status nxl_recipe_decode_result(nxl_client *client, const char *key, const nxl_command *command,
                                    nxl_status status, const nxl_value **value)
{
    if (status != NXL_OK && !value && command->effect == NXL_MAYBE_APPLIED) {
        nxl_error cause = *nxl_get_thread_error();
        return nxl_fail(nxl_get_thread_error(), NXL_UNKNOWN,
                        "cannot tell whether \"%s\" was written: %s", nxl_escape_text(key).text,
                        cause.text);
    }
    if (status != NXL_OK)
        return status;

    nxl_reply *reply = command->reply;
    if (value && reply->type == NXL_REPLY_STRING) {
        *value = nxl_value_wrap_reply(reply, reply, false);
        return *value ? NXL_OK : nxl_fail_out_of_memory(nxl_get_thread_error());
    }
    if (!value || reply->type != NXL_REPLY_NIL)
        status = convert_result_code(client, key, nxl_reply_get_integer(reply, INT64_MIN));
    nxl_reply_free(reply);
    return status;
}
