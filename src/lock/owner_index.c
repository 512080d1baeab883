#include "lock/owner_index.h"

#include "util/list.h"

constexpr size_t MAX_HOLDS_PER_BUCKET = 4; /* on average */
constexpr size_t GROWTH_FACTOR = 4;

static nxl_owner_role get_role(const nxl_hold *hold)
{
    bool is_held = hold->state == NXL_HOLD_HELD;
    if (!hold->policy.owner)
        return NXL_OWNER_UNINDEXED;
    if (hold->policy.is_reentrant)
        return is_held ? NXL_OWNER_REENTRANT_HOLDER : NXL_OWNER_REENTRANT_WAITER;
    return is_held && nxl_hold_get_mode(hold) == NXL_MODE_SHARED ? NXL_OWNER_SHARED_HOLDER
                                                                 : NXL_OWNER_UNINDEXED;
}

static nxl_hold **get_bucket(const nxl_lock_entry *entry, uint64_t owner, nxl_owner_role role)
{
    nxl_owner_index *index = &entry->table->owner_index;
    if (!index->buckets)
        return &index->first_bucket;
    /* Fibonacci hashing, with the high bits folded in, since owners may differ in any bits. */
    constexpr uint64_t MULTIPLIER = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = (owner ^ owner >> 32) * MULTIPLIER + entry->hh.hashv + role;
    hash = (hash ^ hash >> 32) * MULTIPLIER >> 32;
    return &index->buckets[hash & index->bucket_mask];
}

static void link_hold(nxl_hold *hold)
{
    nxl_hold **bucket = get_bucket(hold->entry, hold->policy.owner, get_role(hold));
    DL_APPEND2(*bucket, hold, owner_prev, owner_next);
}

/* If out of memory, the chains get longer instead. */
static void grow_index(nxl_owner_index *index)
{
    size_t old_count = index->bucket_mask + 1;
    nxl_hold **buckets = (nxl_hold **)calloc(old_count * GROWTH_FACTOR, sizeof(nxl_hold *));
    if (!buckets)
        return;
    nxl_owner_index old_index = *index;
    *index = (nxl_owner_index){.buckets = buckets,
                               .bucket_mask = old_count * GROWTH_FACTOR - 1,
                               .hold_count = old_index.hold_count};
    for (size_t i = 0; i < old_count; i++) {
        nxl_hold *hold = old_index.buckets ? old_index.buckets[i] : old_index.first_bucket;
        for (nxl_hold *next = nullptr; hold; hold = next) {
            next = hold->owner_next;
            link_hold(hold);
        }
    }
    free((void *)old_index.buckets);
}

void nxl_owner_index_add(nxl_hold *hold)
{
    if (get_role(hold) == NXL_OWNER_UNINDEXED)
        return;
    nxl_owner_index *index = &hold->entry->table->owner_index;
    if (++index->hold_count > (index->bucket_mask + 1) * MAX_HOLDS_PER_BUCKET)
        grow_index(index);
    link_hold(hold);
}

void nxl_owner_index_remove(nxl_hold *hold)
{
    if (!hold->owner_prev)
        return;
    nxl_owner_index *index = &hold->entry->table->owner_index;
    nxl_hold **bucket = get_bucket(hold->entry, hold->policy.owner, get_role(hold));
    DL_DELETE2(*bucket, hold, owner_prev, owner_next);
    hold->owner_prev = nullptr;
    if (--index->hold_count == 0) {
        free((void *)index->buckets);
        *index = (nxl_owner_index){};
    }
}

nxl_hold *nxl_owner_index_find(const nxl_lock_entry *entry, const nxl_hold_policy *policy,
                               nxl_owner_role role)
{
    nxl_hold *hold = *get_bucket(entry, policy->owner, role);
    while (hold && !(hold->entry == entry && hold->policy.owner == policy->owner &&
                     hold->policy.has_explicit_owner == policy->has_explicit_owner &&
                     get_role(hold) == role))
        hold = hold->owner_next;
    return hold;
}
