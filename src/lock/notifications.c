#include "lock/notifications.h"

#include "lock/lease.h"
#include "lock/retention.h"
#include "lock/wait.h"
#include "lock/wait_group.h"

/* Whether the hold may start with a provisional lease, and extend it later. */
static bool accepts_provisional_lease(const nxl_hold_policy *policy)
{
    return !policy->is_ticket && !policy->max_hold_ms && !policy->min_hold_ms && !policy->grace_ms;
}

void nxl_lock_table_handle_notification(nxl_lock_table *table,
                                        const nxl_grant_notification *notification)
{
    if (notification->recalled_key) {
        nxl_retention_handle_recall(table, notification->recalled_key, notification->nonce);
        return;
    }
    nxl_wait *wait = nullptr;
    HASH_FIND(hh, table->waits, notification->nonce, NXL_NONCE_LENGTH, wait);
    if (!wait)
        return;
    nxl_hold *hold = wait->group ? nxl_wait_group_get_leader(wait->group) : wait->hold;
    if (!hold)
        return;
    /* Version 0.1 grants only one name of a group. The server's reply to a retry shows that. */
    if (hold != wait->hold || notification->is_group != (wait->group != nullptr)) {
        nxl_wait_retry(hold);
        return;
    }
    if (notification->fence) {
        wait->may_have_server_state = true;
        nxl_owner_id_set_fence(hold->owner_id, notification->fence);
    }
    /* The notification may have been unread for any time, so the grant is dated from the waiter's
     * own request. The 1% allows for a fast server clock. */
    nxl_time granted_at =
        notification->sent_at + notification->elapsed - notification->elapsed / 100;
    bool is_usable = notification->fence && accepts_provisional_lease(&hold->policy) &&
                     notification->sent_at >= wait->started_at &&
                     granted_at <= table->context->now &&
                     notification->provisional_lease_ms <= hold->policy.lease_ms;
    /* A later acquire that is in flight will recover the grant. If it arrived after the grant had
     * expired, it would acquire the lock again without the hold knowing. The same applies to a lost
     * acquire, until the next request has set the stale-request watermark. A later acquire that was
     * answered with busy has found the grant deleted, or has discarded it as revoked. */
    nxl_time last_sent_at =
        nxl_max(hold->operation ? hold->operation->routing.sent_at : 0, wait->last_request_at);
    if (is_usable && last_sent_at <= notification->sent_at &&
        nxl_lease_init(hold, granted_at, notification->provisional_lease_ms)) {
        /* The notification may have overtaken the reply that names the epoch. */
        if (!hold->epoch_id && hold->operation)
            hold->epoch_id = hold->operation->routing.epoch_id;
        nxl_wait_accept_grant(hold, notification->fence, notification->reserved_fence_count,
                              notification->provisional_lease_ms < hold->policy.lease_ms);
    } else {
        nxl_wait_retry(hold);
    }
}

void nxl_lock_table_handle_subscription_change(nxl_lock_table *table, bool is_subscribed)
{
    if (!is_subscribed)
        nxl_retention_end_all(table);
    for (nxl_wait *wait = table->waits; wait; wait = wait->hh.next)
        if (wait->queue_score && wait->is_subscribed != is_subscribed && !wait->hold->operation)
            nxl_wait_retry(wait->hold);
}

static void retry_if_polling(nxl_hold *hold)
{
    if (hold && hold->wait->needs_polling)
        nxl_wait_retry(hold);
}

void nxl_lock_table_handle_key_change(nxl_lock_table *table, const char *key)
{
    if (!key) {
        for (nxl_wait *wait = table->waits; wait; wait = wait->hh.next)
            retry_if_polling(wait->hold);
        return;
    }
    nxl_lock_entry *entry = nullptr;
    HASH_FIND_STR(table->entries, key, entry);
    if (!entry)
        return;
    retry_if_polling(entry->local_waiters);
    for (nxl_hold *hold = entry->remote_waiters; hold; hold = hold->next)
        retry_if_polling(hold);
}
