#include "lock/messages.h"

#include <stdio.h>

typedef struct description {
    char text[352];
} description;

static description describe_holder(const char *owner_id)
{
    description result_text = {"a client other than nxlock"};
    nxl_owner owner;
    if (!owner_id || !nxl_owner_id_parse(owner_id, &owner))
        return result_text;
    char role[64] = "";
    if (owner.mode == NXL_MODE_SHARED)
        stpcpy(role, "readers, among them ");
    else if (owner.mode == NXL_MODE_PERMIT)
        (void)snprintf(role, sizeof role, "holders with permits=%d, among them ", owner.permits);
    int length = snprintf(result_text.text, sizeof result_text.text, "%spid %d on %.100s", role,
                          owner.pid, nxl_escape_text(owner.host).text);
    if (*owner.label)
        (void)snprintf(result_text.text + length, sizeof result_text.text - (size_t)length,
                       " (%.160s)", nxl_escape_text(owner.label).text);
    return result_text;
}

static description describe_kind(const char *owner_id)
{
    description result_text = {"a lock"};
    nxl_owner owner;
    if (!owner_id || !nxl_owner_id_parse(owner_id, &owner))
        return result_text;
    if (owner.mode == NXL_MODE_ONCE || owner.mode == NXL_MODE_DONE)
        return (description){"a `once` guard"};
    if (owner.mode == NXL_MODE_PERMIT)
        (void)snprintf(result_text.text, sizeof result_text.text, "a semaphore with %d permit%s",
                       owner.permits, owner.permits == 1 ? "" : "s");
    return result_text;
}

static const char *get_server_name(const nxl_hold *hold)
{
    return nxl_hold_get_context(hold)->server.text;
}

void nxl_describe_busy(const nxl_hold *hold, const nxl_result *result, nxl_error *message)
{
    if (result->status == NXL_DONE) {
        nxl_fail(message, NXL_DONE, "\"%s\" on %s has been done, and stays so for %lld ms",
                 nxl_hold_escape_name(hold).text, get_server_name(hold),
                 (long long)(result->remaining_time / NXL_MS));
        return;
    }
    if (result->is_in_yield_window) {
        nxl_fail(message, NXL_BUSY,
                 "\"%s\" on %s has earlier waiters, and is kept free for clients other than "
                 "nxlock",
                 nxl_hold_escape_name(hold).text, get_server_name(hold));
        return;
    }
    char remaining_lease[48] = "with no expiry";
    if (result->remaining_time != NXL_NEVER)
        (void)snprintf(remaining_lease, sizeof remaining_lease,
                       "with %lld.%03lld s of its lease left",
                       (long long)(result->remaining_time / NXL_SECOND),
                       (long long)(result->remaining_time / NXL_MS % 1000));
    bool may_be_data = result->has_foreign_holder && result->remaining_time == NXL_NEVER &&
                       !nxl_hold_get_context(hold)->keyspace.prefix_length;
    nxl_fail(message, NXL_BUSY, "\"%s\" on %s is held by %s, %s%s", nxl_hold_escape_name(hold).text,
             get_server_name(hold), describe_holder(result->text).text, remaining_lease,
             may_be_data ? "; under an empty prefix it may be data, so heal does not apply" : "");
}

void nxl_describe_conflict(const nxl_hold *hold, const char *holder_id, nxl_error *message)
{
    nxl_fail(message, NXL_CONFLICT, "\"%s\" on %s is in use as %s, and cannot be taken as %s",
             nxl_hold_escape_name(hold).text, get_server_name(hold), describe_kind(holder_id).text,
             describe_kind(hold->owner_id).text);
}

void nxl_describe_loss(const nxl_hold *hold, nxl_loss loss, nxl_error *message)
{
    static const char *const CAUSES[] = {
        [NXL_LOSS_NONE] = "it has been released",
        [NXL_LOSS_UNCONFIRMED] = "the server confirmed no renewal before the deadline",
        [NXL_LOSS_TIME_UP] = "its fixed lease or max_hold_ms has elapsed",
        [NXL_LOSS_GONE] = "its key is gone or has another owner",
        [NXL_LOSS_BROKEN] = "an operator revoked it",
        [NXL_LOSS_CLOSED] = "the client was closed",
    };
    nxl_fail(message, NXL_LOST, "lost the lock \"%s\" on %s: %s", nxl_hold_escape_name(hold).text,
             get_server_name(hold),
             loss == NXL_LOSS_BROKEN && hold->policy.is_step
                 ? "the ticket was released, or an operator revoked it"
                 : CAUSES[loss]);
}

void nxl_describe_lost_ticket(const nxl_hold *hold, bool is_revoked, nxl_error *message)
{
    nxl_fail(message, NXL_LOST, "that id does not hold \"%s\" on %s: %s",
             nxl_hold_escape_name(hold).text, get_server_name(hold),
             is_revoked ? "it was released, or an operator revoked the lock"
                        : "it has expired, was released, or was never granted");
}
