#include "lock/retention.h"

#include "lock/lease.h"
#include "lock/release.h"
#include "lock/wait.h"
#include "util/list.h"

/* A local waiter that has sent its acquire needs the record to be released, like any other. */
static bool may_retain(const nxl_hold *hold)
{
    const nxl_context *context = nxl_hold_get_context(hold);
    const nxl_hold *waiter = hold->entry->local_waiters;
    return hold->held.retention != NXL_RETENTION_OFF && !context->is_closing &&
           context->now < hold->held.idle_until && nxl_lease_get_loss(hold) == NXL_LOSS_NONE &&
           !hold->entry->remote_waiters && (!waiter || waiter->wait->phase == NXL_WAIT_UNSENT);
}

static void update_idle_hold(nxl_hold *hold, nxl_completion *completion)
{
    nxl_context *context = nxl_hold_get_context(hold);
    if (!may_retain(hold))
        nxl_hold_set_retention(hold, NXL_RETENTION_OFF);
    if (nxl_wait_try_local_handoff(hold)) {
        nxl_completion_succeed(context, completion);
        nxl_hold_finish(hold);
    } else if (may_retain(hold)) {
        nxl_completion_succeed(context, completion);
        nxl_lease_maintain_idle(hold);
    } else {
        nxl_hold_set_retention(hold, NXL_RETENTION_OFF);
        nxl_release_start(hold, NXL_RELEASE_NORMAL, completion);
        nxl_wait_advance_local_queue(hold->entry);
    }
}

static void on_idle_timer(nxl_timer *timer)
{
    update_idle_hold(NXL_CONTAINER_OF(timer, nxl_hold, timer), nullptr);
}

void nxl_retention_release(nxl_hold *hold, nxl_completion *completion)
{
    hold->held.idle_until = nxl_hold_get_context(hold)->now + hold->policy.retain_ms * NXL_MS;
    hold->timer.fire = on_idle_timer;
    update_idle_hold(hold, completion);
}

/* `nonce` is nullptr for any record. A hold that is handed off has a successor at the end of the
 * list, so the entry is not freed. */
static void end_retention(nxl_lock_entry *entry, const char *nonce)
{
    nxl_hold *hold = nullptr;
    nxl_hold *next = nullptr;
    DL_FOREACH_SAFE (entry->holders, hold, next)
        if (hold->state == NXL_HOLD_HELD &&
            (!nonce || memcmp(hold->owner_id + NXL_NONCE_OFFSET, nonce, NXL_NONCE_LENGTH) == 0))
            nxl_hold_end_retention(hold);
    /* After a break, a waiter that expects a handoff would be overtaken on the server. */
    nxl_wait_advance_local_queue(entry);
}

void nxl_retention_handle_recall(nxl_lock_table *table, const char *key,
                                 const char nonce[NXL_NONCE_LENGTH])
{
    nxl_lock_entry *entry = nullptr;
    HASH_FIND_STR(table->entries, key, entry);
    if (entry)
        end_retention(entry, nonce);
}

void nxl_retention_end_all(nxl_lock_table *table)
{
    for (nxl_lock_entry *entry = table->entries; entry && table->context->retained_count;
         entry = entry->hh.next)
        end_retention(entry, nullptr);
}
