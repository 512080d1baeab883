#include "lock/shutdown.h"

#include "lock/lease.h"
#include "lock/reference.h"
#include "lock/wait.h"
#include "util/list.h"

/* Cancelling the last hold frees the entry, so both list heads are read first. An interrupt does
 * not cancel attaching to a ticket, which never waits for another holder. */
static void cancel_waits(nxl_lock_entry *entry, bool is_closing)
{
    nxl_hold *lists[] = {entry->local_waiters, entry->remote_waiters};
    for (size_t i = 0; i < sizeof lists / sizeof(nxl_hold *); i++) {
        nxl_hold *hold = nullptr;
        nxl_hold *next = nullptr;
        DL_FOREACH_SAFE (lists[i], hold, next)
            if (is_closing || !hold->policy.attached_to_ticket)
                nxl_wait_cancel(hold, is_closing ? "the client was closed"
                                                 : "the client was interrupted");
    }
}

void nxl_lock_table_interrupt(nxl_lock_table *table)
{
    table->is_interrupted = true;
    nxl_lock_entry *entry = nullptr;
    nxl_lock_entry *next = nullptr;
    HASH_ITER (hh, table->entries, entry, next)
        cancel_waits(entry, table->context->is_closing);
}

void nxl_lock_table_close(nxl_lock_table *table, nxl_completion *completion)
{
    table->context->is_closing = true;
    nxl_lock_table_interrupt(table);
    for (nxl_lock_entry *entry = table->entries; entry; entry = entry->hh.next) {
        nxl_hold *hold = nullptr;
        DL_FOREACH (entry->holders, hold) {
            if (hold->state == NXL_HOLD_HELD) {
                /* The hold has a reference or sends a release, so this does not free it. */
                nxl_loss loss =
                    nxl_lease_is_valid(hold) ? NXL_LOSS_CLOSED : nxl_lease_get_loss(hold);
                nxl_hold_release(hold, NXL_RELEASE_NORMAL, nullptr);
                hold->loss = (uint8_t)loss;
            } else if (hold->state == NXL_HOLD_RELEASING && !hold->operation) {
                nxl_hold_set_timer(hold, table->context->now);
            }
        }
    }
    if (table->releasing_count)
        table->close_completion = completion;
    else
        nxl_completion_succeed(table->context, completion);
}
