#include "workload.h"

#include "checkers.h"
#include "client.h"

/* A loader that stores no value keeps the lock for up to this long if there is a stale value. */
constexpr uint32_t MAX_LOADER_BACKOFF_MS = 1000;

/* All workers of a client use this owner, and so re-enter each other's holds. */
constexpr uint64_t EXPLICIT_OWNER = 1;

bool should_use_feature(workload_feature feature, size_t inverse_probability)
{
    return config.workload_features & feature && random_one_in(inverse_probability);
}

static uint32_t random_lease_ms(int64_t max)
{
    return (uint32_t)random_between(NXL_LEASE_MIN_MS, nxl_max(max, NXL_LEASE_MIN_MS));
}

/* Sets self->name_indexes and self->name_count, and returns the mode. */
static char choose_names(worker *self)
{
    size_t *first = self->name_indexes;
    self->name_count = 1;
    if (self->ticket) {
        *first = self->ticket->name_index;
        return NXL_MODE_EXCLUSIVE;
    }
    if (!self->is_final_iteration && should_use_feature(FEATURE_ONCE, 2)) {
        *first = NAME_O;
        /* A plain lock displaces the done marker. */
        return random_one_in(4) ? NXL_MODE_EXCLUSIVE : NXL_MODE_ONCE;
    }
    if (should_use_feature(FEATURE_CACHE, 2)) {
        *first = NAME_C;
        return NXL_MODE_EXCLUSIVE;
    }
    if (should_use_feature(FEATURE_PERMITS, 2)) {
        *first = NAME_P;
        return NXL_MODE_PERMIT;
    }
    *first = should_use_feature(FEATURE_MULTI_LOCK, 3) ? NAME_B : NAME_A;
    if (*first == NAME_A && should_use_feature(FEATURE_MULTI_LOCK, 2))
        self->name_indexes[self->name_count++] = NAME_B;
    return should_use_feature(FEATURE_SHARED, 2) ? NXL_MODE_SHARED : NXL_MODE_EXCLUSIVE;
}

static uint32_t limit_lease_ms(int64_t lease_ms)
{
    return (uint32_t)nxl_max(lease_ms, 30 * config.latency / NXL_MS);
}

static uint32_t choose_lease_ms()
{
    int64_t lease_ms = should_use_feature(FEATURE_VARIED_OPTIONS, 2)
                           ? random_lease_ms(2 * config.lease_ms)
                           : config.lease_ms;
    return limit_lease_ms(lease_ms);
}

/* Returns a policy that the public functions would accept for a lock that is not a ticket. */
static nxl_hold_policy choose_policy(size_t name_index, char mode)
{
    bool is_recipe = name_index == NAME_O || name_index == NAME_C;
    nxl_hold_policy policy = {.lease_ms = choose_lease_ms()};
    policy.strict_order = should_use_feature(FEATURE_VARIED_OPTIONS, 4);
    policy.is_reentrant = !is_recipe && should_use_feature(FEATURE_REENTRANCY, 2);
    policy.is_extendable = should_use_feature(FEATURE_MAX_HOLD, 4);
    if (policy.is_extendable)
        policy.max_hold_ms = policy.lease_ms; /* a fixed lease */
    else if (should_use_feature(FEATURE_MAX_HOLD, 4))
        policy.max_hold_ms = policy.lease_ms / 4 + random_lease_ms(policy.lease_ms * 5 / 4);
    if (!is_recipe && should_use_feature(FEATURE_MIN_HOLD, 3))
        policy.min_hold_ms = (uint32_t)random_between(1, policy.lease_ms * 3 / 2);
    if (should_use_feature(FEATURE_VARIED_OPTIONS, 4))
        policy.grace_ms = (uint32_t)nxl_min(policy.lease_ms, config.restart_wait / NXL_MS) / 4;
    if (mode == NXL_MODE_ONCE)
        policy.window_ms = random_lease_ms(2 * config.lease_ms);
    return policy;
}

/* Most acquires of a schedule have the same lease, so that they can receive a retained record. */
static nxl_hold_policy choose_retained_policy(size_t name_index)
{
    nxl_hold_policy varied = choose_policy(name_index, NXL_MODE_EXCLUSIVE);
    return (nxl_hold_policy){.lease_ms = varied.lease_ms,
                             .grace_ms = varied.grace_ms,
                             .is_reentrant = varied.is_reentrant,
                             .retain_ms = (uint32_t)random_between(1, 3 * config.lease_ms)};
}

/* Sets self->permits and self->weight. */
static void choose_permits(worker *self, char mode)
{
    self->permits = self->weight = 0;
    if (mode != NXL_MODE_PERMIT)
        return;
    self->permits = config.permits + (should_use_feature(FEATURE_WEIGHTS, 6) ? 2 : 0);
    self->weight =
        should_use_feature(FEATURE_WEIGHTS, 2) ? (int)random_between(1, self->permits) : 1;
}

void choose_parameters(worker *self)
{
    char mode = choose_names(self);
    nxl_hold_policy policy = {.is_ticket = true, .attached_to_ticket = self->ticket != nullptr};
    bool is_plain_lock =
        self->name_count == 1 && self->name_indexes[0] <= NAME_B && mode == NXL_MODE_EXCLUSIVE;
    if (self->ticket)
        policy.lease_ms = self->ticket->lease_ms;
    else if (is_plain_lock && should_use_feature(FEATURE_TICKETS, 3))
        policy.lease_ms = choose_lease_ms();
    else if (is_plain_lock && should_use_feature(FEATURE_EXPLICIT_OWNER, 2))
        policy = (nxl_hold_policy){.lease_ms = limit_lease_ms(config.lease_ms),
                                   .is_reentrant = true,
                                   .has_explicit_owner = true};
    else if (is_plain_lock && config.workload_features & FEATURE_RETENTION && !random_one_in(6))
        policy = choose_retained_policy(self->name_indexes[0]);
    else
        policy = choose_policy(self->name_indexes[0], mode);
    policy.owner =
        policy.has_explicit_owner ? EXPLICIT_OWNER : (uint64_t)(self - self->client->workers) + 1;
    choose_permits(self, mode);

    /* The checkers read the record's maximum TTL from the label. */
    char label[NXL_DECIMAL_SIZE + 1] = "";
    uint32_t unattended_ms =
        self->name_indexes[0] == NAME_C ? MAX_LOADER_BACKOFF_MS : policy.window_ms;
    nxl_format_decimal(label, nxl_max(nxl_max(policy.lease_ms, policy.min_hold_ms), unattended_ms));
    nxl_owner_id_format(self->owner_id, mode, self->permits, &self->client->core.context.origin,
                        label);
    if (self->weight > 1)
        nxl_owner_id_insert_weight(self->owner_id, self->weight);
    if (policy.retain_ms)
        nxl_owner_id_append_retainer(self->owner_id, label, nullptr,
                                     self->client->core.context.keyspace.client_id);
    self->parameters = (nxl_acquire_parameters){
        .policy = policy, .owner_id = self->ticket ? self->ticket->id : self->owner_id};
}

int64_t choose_wait_ms(const worker *self)
{
    if (self->ticket || self->name_indexes[0] == NAME_O)
        return 0;
    if (self->is_final_iteration || random_one_in(2))
        return NXL_FOREVER;
    return random_one_in(4) ? 0 : random_log_uniform(1, 2 * config.lease_ms);
}
