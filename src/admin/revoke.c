/* nxl_break(): revokes the holds on a lock. */
#include "admin/lock_state.h"
#include "api/sized_struct.h"
#include "api/validation.h"
#include "protocol/admin_commands.h"
#include "protocol/history_commands.h"
#include "runtime/blocking_call.h"
#include "runtime/event_loop.h"
#include "util/text.h"

#include <inttypes.h>

static const char *const REJECTION_REASONS[] = {
    [NXL_REVOKE_IS_FOREIGN] = "its holder is not an nxlock client, and cannot be notified",
    [NXL_REVOKE_IS_DONE_MARKER] = "it is the done marker of a `once`, which has no holder",
    [NXL_REVOKE_NEVER_EXPIRES] = "it never expires, so it would stay locked if its holder is dead",
    [NXL_REVOKE_EXPIRES] = "it already has an expiry, which its holder relies on",
    [NXL_REVOKE_HAS_OTHER_HOLDERS] =
        "a foreign holder can be deleted only together with all other holders",
    [NXL_REVOKE_IS_DATA] =
        ("the key has no prefix, so it may be data and not a lock; such a key is "
         "changed only if it is a string and the owner option is its exact value"),
};

static nxl_status validate_break_arguments(const char *name,
                                           const nxl_break_options *caller_options,
                                           nxl_break_options *options)
{
    nxl_status status = nxl_validate_name(name);
    if (status == NXL_OK)
        status = nxl_copy_sized_struct(options, caller_options, &NXL_BREAK_OPTIONS_LAYOUT);
    if (status != NXL_OK)
        return status;
    if (options->owner && (!*options->owner || strlen(options->owner) > NXL_NAME_MAX))
        return NXL_FAIL_INVALID("owner length (%zu) must be between 1 and %d bytes",
                                strlen(options->owner), NXL_NAME_MAX);
    if (options->now && options->expire_ms)
        return NXL_FAIL_INVALID("now (true) and expire_ms (%" PRId64 ") are mutually exclusive",
                                options->expire_ms);
    if (options->reason && strnlen(options->reason, NXL_REASON_MAX + 1) > NXL_REASON_MAX)
        return NXL_FAIL_INVALID("reason is too long: it can have at most %d bytes", NXL_REASON_MAX);
    if (options->reason && options->expire_ms)
        return NXL_FAIL_INVALID("reason and expire_ms (%" PRId64 ") are mutually exclusive",
                                options->expire_ms);
    return options->expire_ms ? nxl_validate_duration("expire_ms", options->expire_ms, 1) : NXL_OK;
}

static void on_wake_complete(nxl_operation *operation)
{
    nxl_completion_succeed(operation->context, operation->owner);
}

/* Sends a release with an owner id that holds nothing. Like any release, it grants the lock to the
 * next waiters, except during a restart delay. A failure is ignored, since waiters retry within a
 * second. */
static void wake_waiters(nxl_client *client, const char *key)
{
    nxl_context *context = &client->core.context;
    char id[NXL_ID_SIZE];
    size_t id_length = nxl_owner_id_format(id, NXL_MODE_EXCLUSIVE, 0, &context->origin, nullptr);
    nxl_request request;
    nxl_blocking_init(&request, client);
    nxl_client_lock(client);
    nxl_lock_request release = {.action = NXL_ACTION_RELEASE,
                                .slot = nxl_compute_key_slot(key),
                                .key = key,
                                .owner_id = id,
                                .key_length = (uint16_t)strlen(key),
                                .owner_id_length = (uint16_t)id_length};
    nxl_operation *operation =
        nxl_operation_create_for_lock(context, &release, on_wake_complete, &request.completion);
    if (operation)
        nxl_operation_submit(operation);
    else
        nxl_completion_succeed(context, &request.completion);
    nxl_blocking_await(&request);
}

/* Returns NXL_UNKNOWN if any command may have been applied, otherwise `status`. */
static nxl_status fail_if_maybe_applied(const nxl_pipeline *pipeline, const char *name,
                                        nxl_status status)
{
    nxl_error cause = *nxl_get_thread_error();
    for (size_t i = 0; i < pipeline->count; i++)
        if (pipeline->entries[i].command.effect != NXL_NOT_APPLIED)
            return nxl_fail(nxl_get_thread_error(), NXL_UNKNOWN,
                            "cannot tell whether \"%s\" was broken: %s", nxl_escape_text(name).text,
                            cause.text);
    return status;
}

/* Frees the replies that reject the revocation, and returns the overall result. On a quorum,
 * rejections are ignored if they come from a minority and another server revoked a hold: the
 * minority has only stale records. */
static nxl_revoke_result remove_rejections(const nxl_deployment *deployment, nxl_pipeline *pipeline)
{
    nxl_revoke_result rejection = NXL_REVOKE_DONE;
    size_t rejection_count = 0;
    bool has_revoked = false;
    for (size_t i = 0; i < pipeline->count; i++) {
        nxl_reply **reply = &pipeline->entries[i].command.reply;
        nxl_lock_description description;
        if (*reply && nxl_parse_revoke_result(*reply) != NXL_REVOKE_DONE) {
            rejection = nxl_parse_revoke_result(*reply);
            rejection_count++;
            nxl_reply_free(*reply);
            *reply = nullptr;
        }
        has_revoked |=
            nxl_parse_lock_description(*reply, 0, &description) && description.holder_count;
    }
    return has_revoked && rejection_count <= deployment->copy_count / 2 ? NXL_REVOKE_DONE
                                                                        : rejection;
}

static nxl_status read_replies(const nxl_deployment *deployment, nxl_pipeline *pipeline,
                               const char *name, bool is_partial, const nxl_state **state)
{
    nxl_revoke_result result = remove_rejections(deployment, pipeline);
    if (result == NXL_REVOKE_DONE)
        return nxl_parse_lock_state(deployment, name, pipeline->entries, pipeline->count, 0, state);
    if (result == NXL_REVOKE_PROTOCOL_ERROR)
        return nxl_deployment_fail_protocol(deployment, "the revoke script");
    nxl_key key;
    return nxl_fail(nxl_get_thread_error(), NXL_CONFLICT, "\"%s\" on %s was %s: %s",
                    nxl_escape_text(name).text,
                    nxl_deployment_get_server_name(
                        deployment, nxl_format_lock_key(deployment->keyspace, name, &key))
                        .text,
                    is_partial ? "changed for only some of its holders" : "not changed",
                    REJECTION_REASONS[result]);
}

/* Precedes the revocation, so that a holder that detects it finds the reason. A failure does not
 * prevent the revocation, so `deployment` is a copy whose failed members are discarded. */
static void record_reason(nxl_deployment deployment, const char *name,
                          const nxl_break_options *options)
{
    nxl_command command = nxl_build_history_reason_command(deployment.keyspace, name,
                                                           options->reason, options->owner);
    if (nxl_deployment_run_command(&deployment, command) == NXL_OK)
        return;
    nxl_client_lock(deployment.client);
    nxl_log(&deployment.client->core.context.log, NXL_LOG_NOTICE, "cannot record the reason: %s",
            nxl_get_thread_error()->text);
    nxl_client_flush_and_unlock(deployment.client);
}

static nxl_command build_command(const nxl_deployment *deployment, const char *name,
                                 const nxl_break_options *options)
{
    nxl_command command =
        nxl_build_revoke_command(deployment->keyspace, name, options, NXL_MAX_PARTICIPANTS);
    command.is_non_idempotent = true; /* A resent command could revoke the next holder. */
    return command;
}

/* Keeps a rejection, or else the first page that lists a holder. `user_data` is a bool that is set
 * if a rejection follows such a page. */
static void merge_page(void *user_data, nxl_pipeline_entry *entry, nxl_reply **page)
{
    nxl_reply **kept_page = &entry->command.reply;
    nxl_lock_description description;
    bool has_revoked =
        nxl_parse_lock_description(*kept_page, 0, &description) && description.entry_count;
    bool is_rejection = nxl_parse_revoke_result(*page) != NXL_REVOKE_DONE;
    *(bool *)user_data |= has_revoked && is_rejection;
    if (is_rejection || !has_revoked) {
        nxl_reply *discarded_page = *kept_page;
        *kept_page = *page;
        *page = discarded_page;
    }
}

static nxl_status revoke_holds(nxl_deployment *deployment, const char *name,
                               const nxl_break_options *options, const nxl_state **state)
{
    nxl_pipeline pipeline = {.client = deployment->client};
    bool is_partial = false;
    nxl_deployment_add_command(deployment, &pipeline, build_command(deployment, name, options), 0);
    nxl_status status = nxl_deployment_await(deployment, &pipeline);
    if (status == NXL_OK)
        status = nxl_deployment_read_pages(deployment, &pipeline,
                                           build_command(deployment, name, options), merge_page,
                                           &is_partial);
    bool has_replies = status == NXL_OK;
    if (has_replies)
        status = read_replies(deployment, &pipeline, name, is_partial, state);
    if (!has_replies || status == NXL_NO_RESOURCES)
        status = fail_if_maybe_applied(&pipeline, name, status);
    nxl_pipeline_clear(&pipeline);
    return status;
}

static nxl_status finish_revocation(const nxl_deployment *deployment,
                                    const nxl_break_options *options, const nxl_state *state)
{
    if (options->owner && !state->holder_count)
        return nxl_fail(nxl_get_thread_error(), NXL_LOST,
                        "owner \"%s\" does not hold \"%s\" on %s; nothing was broken",
                        nxl_escape_text(options->owner).text, nxl_escape_text(state->name).text,
                        state->server);
    if ((options->now || options->expire_ms) && !deployment->is_quorum)
        wake_waiters(deployment->client, state->key);
    return NXL_OK;
}

nxl_status nxl_break(nxl_client *client, const char *name, const nxl_break_options *caller_options,
                     const nxl_state **state)
{
    nxl_break_options options = NXL_BREAK_OPTIONS_INIT;
    const nxl_state *revoked_state = nullptr;
    nxl_deployment deployment;
    nxl_status status = nxl_deployment_init(client, &deployment);
    if (status == NXL_OK)
        status = validate_break_arguments(name, caller_options, &options);
    if (status == NXL_OK && options.reason && *options.reason)
        record_reason(deployment, name, &options);
    if (status == NXL_OK)
        status = revoke_holds(&deployment, name, &options, &revoked_state);
    if (revoked_state)
        status = finish_revocation(&deployment, &options, revoked_state);
    nxl_deployment_free(&deployment);
    if (state)
        *state = status == NXL_OK ? revoked_state : nullptr;
    if (!state || status != NXL_OK)
        nxl_state_free(revoked_state);
    return status;
}
