#include "support/exclusion_checker.h"

#include "support/locks.h"

#include <inttypes.h>
#include <unistd.h>

thread_slot *checker_allocate_slot(exclusion_checker *checker)
{
    int index = checker->slot_count++;
    require(index < MAX_THREAD_SLOTS);
    return &checker->slots[index];
}

static void store_max(_Atomic uint64_t *highest, uint64_t value)
{
    uint64_t current = *highest;
    while (current < value && !atomic_compare_exchange_weak(highest, &current, value))
        continue;
}

typedef struct holder_summary {
    int holder_count;
    bool exclusive;
} holder_summary;

/* Summarizes the holders that entered before `entry_number` and have not left, and so were all in
 * the critical section at that entry. A killed holder counts until its valid_until_us. */
static holder_summary get_concurrent_holders(exclusion_checker *checker, long entry_number)
{
    holder_summary summary = {};
    for (thread_slot *slot = checker->slots; slot < checker->slots + MAX_THREAD_SLOTS; slot++) {
        long other_entry_number = slot->entry_number;
        if (other_entry_number == 0 || other_entry_number >= entry_number)
            continue;
        bool exclusive = slot->exclusive;
        int64_t valid_until_us = slot->valid_until_us;
        if (slot->entry_number == other_entry_number && now_us() < valid_until_us) {
            summary.holder_count++;
            summary.exclusive |= exclusive;
        }
    }
    return summary;
}

#define report_violation(checker, ...)                                                             \
    do {                                                                                           \
        (checker)->violation_count++;                                                              \
        fail_with(__VA_ARGS__);                                                                    \
    } while (false)

void checker_enter(exclusion_checker *checker, thread_slot *slot, const nxl_lock *lock,
                   uint64_t fence, const nxl_options *options)
{
    int permits = options ? options->permits : 0;
    bool exclusive = !(options && options->shared) && permits == 0;
    int64_t before_us = now_us();
    slot->valid_until_us = before_us + (nxl_remaining_ms(lock) - 1) * 1000;
    slot->exclusive = exclusive;
    slot->entry_number = ++checker->entry_count;

    holder_summary others = get_concurrent_holders(checker, slot->entry_number);
    uint64_t previous_fence = exclusive ? checker->highest_fence : checker->highest_exclusive_fence;
    /* No guarantee applies to a holder that was suspended past its lease, provided that
     * nxl_is_held() reports the loss. */
    if (!nxl_is_held(lock))
        return;
    if (others.exclusive || (exclusive && others.holder_count > 0))
        report_violation(checker, "mutual exclusion violated: %d other holders",
                         others.holder_count);
    if (permits > 0 && others.holder_count >= permits)
        report_violation(checker, "holder count (%d) exceeds permits (%d)", others.holder_count + 1,
                         permits);
    if (fence <= previous_fence)
        report_violation(checker,
                         "fence (%" PRIu64 ") is not above the previous fence (%" PRIu64 ")", fence,
                         previous_fence);

    store_max(&checker->highest_fence, fence);
    if (exclusive)
        store_max(&checker->highest_exclusive_fence, fence);
    if (others.holder_count >= checker->max_holder_count)
        checker->max_holder_count = others.holder_count + 1;
}

void checker_leave(thread_slot *slot)
{
    slot->entry_number = 0;
}

void checker_hold_lock(exclusion_checker *checker, thread_slot *slot, nxl_client *client,
                       const char *name, const nxl_options *options, int hold_us)
{
    nxl_lock *lock = acquire_lock(client, name, options);
    checker_enter(checker, slot, lock, nxl_fence(lock), options);
    if (hold_us > 0)
        usleep((useconds_t)hold_us);
    checker_leave(slot);
    /* The status is ignored: under load, a short lease may expire. */
    (void)nxl_release(lock);
}
