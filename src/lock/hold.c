#include "lock/hold.h"

#include "util/list.h"

#include <assert.h>

/* During an outage only the first changes can have been applied, so later ids are left out. */
constexpr size_t MAX_EARLIER_IDS_SIZE = 16 * (size_t)NXL_ID_SIZE;

nxl_hold *nxl_hold_create(nxl_lock_entry *entry, const char *owner_id,
                          const nxl_hold_policy *policy, void (*on_timer)(nxl_timer *timer))
{
    size_t id_size = strlen(owner_id) + 1;
    nxl_hold *hold = malloc(offsetof(nxl_hold, initial_owner_id) + id_size);
    if (!hold)
        return nullptr;
    *hold = (nxl_hold){.entry = entry, .policy = *policy};
    hold->owner_id = memcpy(hold->initial_owner_id, owner_id, id_size);
    if (nxl_timer_init(&entry->table->context->timers, &hold->timer, on_timer))
        return hold;
    free(hold);
    return nullptr;
}

void nxl_hold_set_state(nxl_hold *hold, nxl_hold_state state, void (*on_timer)(nxl_timer *timer))
{
    assert(state > hold->state && state != NXL_HOLD_FINISHED);
    assert(!hold->operation);
    hold->state = state;
    hold->timer.fire = on_timer;
}

void nxl_hold_finish(nxl_hold *hold)
{
    nxl_lock_entry *entry = hold->entry;
    assert(!hold->completion);
    hold->state = NXL_HOLD_FINISHED;
    nxl_hold_abandon_operation(hold);
    nxl_timer_destroy(&entry->table->context->timers, &hold->timer);
    if (hold->references)
        return;
    DL_DELETE(entry->holders, hold);
    if (nxl_hold_is_relabeled(hold))
        free(hold->owner_id);
    free(hold);
    nxl_lock_entry_free_if_empty(entry);
}

/* An allocated owner_id is a list of strings that ends with an empty one: the current id, and then
 * the earlier ids. Returns the size of the ids with their NULs. */
static size_t get_owner_ids_size(const nxl_hold *hold)
{
    size_t size = strlen(hold->owner_id) + 1;
    while (nxl_hold_is_relabeled(hold) && hold->owner_id[size])
        size += strlen(hold->owner_id + size) + 1;
    return size;
}

bool nxl_hold_set_owner_id(nxl_hold *hold, const char *owner_id)
{
    const char *earlier_ids = hold->owner_id;
    size_t earlier_size = get_owner_ids_size(hold);
    if (earlier_size > MAX_EARLIER_IDS_SIZE) {
        earlier_ids += strlen(hold->owner_id) + 1;
        earlier_size -= (size_t)(earlier_ids - hold->owner_id);
    }
    char *ids = malloc(strlen(owner_id) + 1 + earlier_size + 1);
    if (!ids)
        return false;
    *(char *)mempcpy(stpcpy(ids, owner_id) + 1, earlier_ids, earlier_size) = '\0';
    if (nxl_hold_is_relabeled(hold))
        free(hold->owner_id);
    hold->owner_id = ids;
    return true;
}

void nxl_hold_confirm_owner_id(nxl_hold *hold)
{
    if (nxl_hold_is_relabeled(hold))
        hold->owner_id[strlen(hold->owner_id) + 1] = '\0';
}

void nxl_hold_set_retention(nxl_hold *hold, nxl_retention retention)
{
    assert(hold->state == NXL_HOLD_HELD);
    nxl_context *context = nxl_hold_get_context(hold);
    context->retained_count += retention != NXL_RETENTION_OFF;
    context->retained_count -= hold->held.retention != NXL_RETENTION_OFF;
    if (hold->held.retention == NXL_RETENTION_CONFIRMED && retention != NXL_RETENTION_CONFIRMED)
        hold->held.reserved_fence_count = 0;
    hold->held.retention = retention;
}

void nxl_hold_update_idle(nxl_hold *hold)
{
    assert(nxl_hold_is_idle(hold));
    hold->timer.fire(&hold->timer);
}

void nxl_hold_end_retention(nxl_hold *hold)
{
    nxl_hold_set_retention(hold, NXL_RETENTION_OFF);
    if (nxl_hold_is_idle(hold))
        nxl_hold_update_idle(hold);
}

void nxl_hold_add_reference(nxl_hold *hold, nxl_hold_reference *reference)
{
    assert(!reference->hold);
    reference->hold = hold;
    if (reference->is_shared_reentry)
        DL_APPEND(hold->references, reference);
    else
        DL_PREPEND(hold->references, reference);
}

const char *nxl_hold_get_name(const nxl_hold *hold)
{
    return hold->entry->key + nxl_hold_get_context(hold)->keyspace.prefix_length;
}

nxl_escaped_text nxl_hold_escape_name(const nxl_hold *hold)
{
    return nxl_escape_text(nxl_hold_get_name(hold));
}

void nxl_hold_set_timer(nxl_hold *hold, nxl_time deadline)
{
    nxl_timer_set(&nxl_hold_get_context(hold)->timers, &hold->timer, deadline);
}

static nxl_lock_request *submit_request(nxl_hold *hold, nxl_lock_action action,
                                        const char *group_names, size_t group_names_length,
                                        nxl_result_callback on_result)
{
    const nxl_lock_entry *entry = hold->entry;
    assert(!hold->operation && hold->state != NXL_HOLD_FINISHED);
    nxl_lock_request request = {.action = action,
                                .slot = entry->slot,
                                .key = entry->key,
                                .owner_id = hold->owner_id,
                                .key_length = entry->key_length,
                                .owner_id_length = (uint16_t)(get_owner_ids_size(hold) - 1),
                                .group_names_length = (uint32_t)group_names_length,
                                .group_names = group_names,
                                .epoch_id = hold->state == NXL_HOLD_WAITING ? 0 : hold->epoch_id,
                                .confirmed_at = hold->lease.confirmed_at,
                                .record_expires_at = hold->lease.deadline};
    if (hold->policy.is_step)
        request.argument = hold->step_id;
    else if (hold->policy.is_tick && action == NXL_ACTION_ACQUIRE &&
             hold->policy.window_ms >= NXL_MIN_ANCHORED_PERIOD_MS)
        request.argument = (int64_t)hold->policy.window_ms;
    hold->operation =
        nxl_operation_create_for_lock(entry->table->context, &request, on_result, hold);
    if (!hold->operation)
        return nullptr;
    nxl_operation_submit(hold->operation);
    return &hold->operation->lock;
}

nxl_lock_request *nxl_hold_submit(nxl_hold *hold, nxl_lock_action action,
                                  nxl_result_callback on_result)
{
    return submit_request(hold, action, nullptr, 0, on_result);
}

nxl_lock_request *nxl_hold_submit_group(nxl_hold *hold, const char *group_names,
                                        size_t group_names_length, nxl_result_callback on_result)
{
    return submit_request(hold, NXL_ACTION_ACQUIRE, group_names, group_names_length, on_result);
}

void nxl_hold_abandon_operation(nxl_hold *hold)
{
    nxl_operation_abandon(hold->operation);
    hold->operation = nullptr;
}

nxl_completion *nxl_hold_detach_completion(nxl_hold *hold)
{
    nxl_completion *completion = hold->completion;
    hold->completion = nullptr;
    return completion;
}
