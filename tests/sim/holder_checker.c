/* Checks each holder's view of its hold against other holders and against the servers' records. */
#include "checkers.h"
#include "deployment.h"
#include "eviction.h"
#include "network.h"

#include <inttypes.h>
#include <stdlib.h>

/* One worker's hold on one name. */
typedef struct observed_hold {
    const worker *worker;
    size_t name_index;
    const ticket *ticket;
    const nxl_hold_reference *reference; /* null for a ticket whose handle was freed */
    char nonce[NXL_NONCE_LENGTH];
    char mode;
    nxl_time acquired_at;
    nxl_time valid_until;     /* true time at which nxl_is_held() becomes false, unless renewed */
    nxl_time grace_starts_at; /* in true time */
    bool has_expired;         /* It was observed after valid_until. */
} observed_hold;

/* One entry in the history of successful acquires. */
typedef struct grant {
    size_t name_index;
    char mode;
    uint64_t fence;
    char nonce[NXL_NONCE_LENGTH];
    nxl_time requested_at;
    nxl_time granted_at;
    nxl_time min_hold_ends_at;    /* lower bound, in true time */
    bool is_fault_free;           /* No fault affected the acquire. */
    const client *explicit_owner; /* or nullptr */
} grant;

static observed_hold observed_holds[64];
static size_t observed_hold_count;
static grant grants[512];
static size_t grant_count;

/* For each name: the last hold, if it had retain_ms and has been released; else zeroed. */
static struct idle_record {
    char nonce[NXL_NONCE_LENGTH];
    nxl_time released_at;
} idle_records[NAME_COUNT];

void holder_checker_init()
{
    observed_hold_count = 0;
    grant_count = 0;
    memset(idle_records, 0, sizeof idle_records);
}

static bool is_hold_valid(const observed_hold *self)
{
    return simulation.now < self->valid_until && !(self->ticket && self->ticket->released);
}

static void refresh_hold(observed_hold *self)
{
    if (!self->reference)
        return;
    client *owner = self->worker->client;
    client_update_clock(owner);
    nxl_time remaining = nxl_reference_get_remaining_time(self->reference);
    self->has_expired |= simulation.now >= self->valid_until;
    self->valid_until =
        remaining ? clock_to_true_time(&owner->clock, clock_read(&owner->clock) + remaining) : 0;
    self->mode = nxl_reference_get_owner_id(self->reference)[NXL_MODE_OFFSET];
    nxl_time before_grace = remaining - self->worker->parameters.policy.grace_ms * NXL_MS;
    if (before_grace > 0)
        self->grace_starts_at =
            clock_to_true_time(&owner->clock, clock_read(&owner->clock) + before_grace);
    if (self->has_expired && remaining)
        simulation_fail("guarantee 1: %s holds \"%s\" again after its hold expired",
                        self->worker->name, NAMES[self->name_index]);
}

static bool modes_conflict(char a, char b)
{
    return a == NXL_MODE_EXCLUSIVE || b == NXL_MODE_EXCLUSIVE || a == NXL_MODE_ONCE;
}

/* A break that deletes a record gives up exclusion for its holder. */
static bool is_protected(const observed_hold *self)
{
    return is_hold_valid(self) && get_revocation(self->nonce) != REVOKED_BY_DELETION;
}

/* Workers with one explicit owner re-enter one hold, which has one fence. */
static bool is_same_hold(const observed_hold *a, const observed_hold *b)
{
    return a->reference && b->reference && a->worker->client == b->worker->client &&
           a->worker->parameters.policy.has_explicit_owner &&
           b->worker->parameters.policy.has_explicit_owner &&
           nxl_reference_get_fence(a->reference) == nxl_reference_get_fence(b->reference);
}

static bool are_contenders(const observed_hold *a, const observed_hold *b)
{
    return a != b && a->name_index == b->name_index && !(a->ticket && a->ticket == b->ticket) &&
           !is_same_hold(a, b);
}

static void check_exclusion(const observed_hold *self)
{
    int used_permits = self->worker->weight;
    for (const observed_hold *other = observed_holds; other < observed_holds + observed_hold_count;
         other++) {
        if (!are_contenders(self, other) || !is_protected(other))
            continue;
        used_permits += other->worker->weight;
        if (modes_conflict(self->mode, other->mode) ||
            (self->mode == NXL_MODE_PERMIT && used_permits > self->worker->permits))
            simulation_fail("guarantee 1: %s and %s both hold \"%s\"", self->worker->name,
                            other->worker->name, NAMES[self->name_index]);
    }
}

/* A server that has lost the record must grant nothing for restart_wait, which check_exclusion()
 * verifies. */
static bool server_protects_hold(const server *host, const observed_hold *self)
{
    nxl_time lost_at = host->data_lost_at;
    /* The slot may have migrated from a node that had lost the record. */
    for (size_t i = 0; i < server_count && config.deployment->migrate_slot; i++)
        lost_at = nxl_max(lost_at, servers[i].data_lost_at);
    return (lost_at &&
            self->valid_until <= lost_at + config.old_primary_window + config.restart_wait) ||
           self->valid_until <= get_record_expiry(host, self->name_index, self->nonce);
}

/* Stricter than detecting an overlap: if the holder were partitioned at this time, its hold must
 * expire before its record does. */
static void check_server_protection(const observed_hold *self)
{
    size_t count = 0;
    for (size_t i = 0; config.deployment->is_quorum && i < server_count; i++)
        count += !servers[i].running || server_protects_hold(&servers[i], self);
    if (config.deployment->is_quorum
            ? count > server_count / 2
            : server_protects_hold(config.deployment->get_primary(self->name_index), self))
        return;
    simulation_fail(
        "guarantee 2: %s considers \"%s\" valid until %.3f ms, after its record expires",
        self->worker->name, NAMES[self->name_index], (double)self->valid_until / NXL_MS);
}

/* Stricter than detecting an overlap: a Cluster's old primary that still serves would grant the
 * lock once its own record has expired. One that was frozen, or is in a restart delay, grants
 * nothing. */
static void check_old_primary_protection(const observed_hold *self)
{
    for (const server *host = servers; host < servers + server_count; host++) {
        if (!host->running || host->stale_until <= simulation.now || host->frozen_until)
            continue;
        nxl_time expiry = get_record_expiry(host, self->name_index, self->nonce);
        nxl_time delay_ends_at = host->data_lost_at ? host->data_lost_at + config.restart_wait : 0;
        if (expiry &&
            nxl_max(expiry, delay_ends_at) < nxl_min(self->valid_until, host->stale_until))
            simulation_fail("guarantee 2: %s considers \"%s\" valid after its record expires on "
                            "the old primary %s",
                            self->worker->name, NAMES[self->name_index], host->name);
    }
}

/* A paused process is not notified until it resumes. */
static bool is_notification_pending(const observed_hold *self)
{
    const worker *holder = self->worker;
    return self->reference && !holder->was_notified && holder->loss_notification.pending_count &&
           simulation.now > holder->client->paused_until + config.latency;
}

/* A lease without renewal is equivalent to a max_hold_ms of the same length. */
static void check_hold_limits(const observed_hold *self)
{
    const worker *holder = self->worker;
    nxl_time max_hold = holder->parameters.policy.max_hold_ms * NXL_MS * 101 / 100;
    if (self->reference && max_hold &&
        self->valid_until > nxl_max(self->acquired_at, holder->extended_at) + max_hold)
        simulation_fail("%s considers \"%s\" valid beyond max_hold_ms", holder->name,
                        NAMES[self->name_index]);
    if (is_notification_pending(self) && simulation.now > self->grace_starts_at + NXL_MS)
        simulation_fail("guarantee 2: %s was not notified when the grace period of \"%s\" began",
                        holder->name, NAMES[self->name_index]);
}

void check_holders()
{
    for (size_t i = 0; i < observed_hold_count; i++)
        refresh_hold(&observed_holds[i]);
    for (size_t i = 0; i < observed_hold_count; i++) {
        check_hold_limits(&observed_holds[i]);
        if (is_protected(&observed_holds[i])) {
            check_exclusion(&observed_holds[i]);
            check_server_protection(&observed_holds[i]);
            if (config.deployment == &CLUSTER)
                check_old_primary_protection(&observed_holds[i]);
        }
    }
}

static void check_previous_holders_notified(const observed_hold *self)
{
    for (const observed_hold *other = observed_holds; other < observed_holds + observed_hold_count;
         other++)
        if (are_contenders(self, other) && modes_conflict(self->mode, other->mode) &&
            is_notification_pending(other) && !(other->ticket && other->ticket->released) &&
            get_revocation(other->nonce) != REVOKED_BY_DELETION)
            simulation_fail("guarantee 2: %s acquired \"%s\" before %s was notified of its loss",
                            self->worker->name, NAMES[self->name_index], other->worker->name);
}

bool keys_were_evicted_since(nxl_time start)
{
    for (size_t i = 0; i < server_count; i++)
        if (servers[i].evicted_at && servers[i].evicted_at >= start)
            return true;
    return false;
}

bool data_was_lost_since(nxl_time start)
{
    for (size_t i = 0; i < server_count; i++)
        if (servers[i].data_lost_at && servers[i].data_lost_at + config.old_primary_window >= start)
            return true;
    for (size_t i = 0; i < server_count; i++)
        if (servers[i].stale_until && servers[i].stale_until >= start)
            return true;
    return false;
}

/* The fences of two permits give the order in which they were granted. */
static void check_permit_order(const worker *acquirer, const grant *self, const grant *previous)
{
    const grant *first = self->fence < previous->fence ? self : previous;
    const grant *second = first == self ? previous : self;
    if (must_have_arrived_first(second->requested_at, first->requested_at) &&
        !get_revocation_since(self->name_index, second->requested_at))
        simulation_fail("guarantee 6: permits %.4s and %.4s (of %s) were granted out of order",
                        previous->nonce, self->nonce, acquirer->name);
}

/* Concurrent holds may be reported in a different order than they were granted in. Each server of a
 * quorum may also have granted them in a different order. */
static void check_against_history(const worker *acquirer, const grant *self)
{
    for (const grant *previous = grants; previous < self; previous++) {
        if (previous->name_index != self->name_index ||
            get_revocation(self->nonce) == REVOKED_BY_DELETION ||
            get_revocation(previous->nonce) == REVOKED_BY_DELETION)
            continue;
        bool must_precede =
            modes_conflict(previous->mode, self->mode) || previous->granted_at < self->requested_at;
        /* A quorum has no single server that orders its shared holds. */
        bool is_duplicate = self->fence == previous->fence && !config.deployment->is_quorum;
        if (must_precede ? self->fence <= previous->fence : is_duplicate)
            simulation_fail("guarantee 3: %s acquired \"%s\" with fence %" PRIu64 " after %" PRIu64,
                            acquirer->name, NAMES[self->name_index], self->fence, previous->fence);
        if (self->mode == NXL_MODE_EXCLUSIVE && simulation.now < previous->min_hold_ends_at &&
            !data_was_lost_since(previous->requested_at) && !get_revocation(previous->nonce))
            simulation_fail("%s acquired \"%s\" within min_hold_ms of %.4s", acquirer->name,
                            NAMES[self->name_index], previous->nonce);
        if (self->mode == NXL_MODE_PERMIT && self->is_fault_free && previous->is_fault_free)
            check_permit_order(acquirer, self, previous);
    }
}

/* Returns true if the hold was handed off within its process, reusing the record of an earlier
 * hold. The earlier hold may be missing from `grants` if it was part of a failed multi-lock. */
static bool check_local_handoff(const worker *acquirer, const grant *self, const char *id)
{
    const grant *first = grants;
    while (memcmp(first->nonce, self->nonce, NXL_NONCE_LENGTH) != 0)
        first++;
    /* A multi-lock is reported only after it has acquired both names, and a loader after a read. */
    bool is_after_window = first != self && acquirer->name_count == 1 &&
                           self->name_index != NAME_C &&
                           simulation.now - first->granted_at > MAX_LOCAL_HANDOFF_WINDOW;
    if (is_after_window && !acquirer->parameters.policy.retain_ms)
        simulation_fail("guarantee 6: %s received \"%s\" after the local handoff window",
                        acquirer->name, NAMES[self->name_index]);
    statistics.retained_handoffs += is_after_window;
    /* A fault of the acquirer's client can delay a recall, but it excludes this check. */
    if (is_after_window)
        check_fifo_order(acquirer, self->name_index, self->mode);
    return first != self || self->fence != strtoull(id + NXL_FENCE_OFFSET, nullptr, 10);
}

/* Stricter than detecting an overlap: the old primary may have confirmed a hold just before it
 * stopped. */
static void check_restart_delay(const worker *acquirer, size_t name_index)
{
    nxl_time stopped_at = config.deployment->is_quorum
                              ? 0
                              : config.deployment->get_primary(name_index)->old_primary_stopped_at;
    if (stopped_at && acquirer->requested_at > stopped_at &&
        simulation.now < stopped_at + config.restart_wait * 99 / 100)
        simulation_fail(
            "guarantee 1: %s acquired \"%s\" while the old primary's holds may be valid",
            acquirer->name, NAMES[name_index]);
}

static bool has_watermark(const server *host, const client *owner)
{
    const char *client_id = owner->core.context.keyspace.client_id;
    for (const key *entry = host->data.keys; entry; entry = entry->next)
        if (key_is_auxiliary(entry, "void:") &&
            memmem(entry->name, entry->length, client_id, NXL_NONCE_LENGTH))
            return true;
    return false;
}

/* Stricter than detecting a second grant: if the holder were partitioned at this time, a lost
 * acquire that arrives after the hold must be rejected. */
static void check_lost_acquire(const worker *acquirer, const grant *self)
{
    if ((config.deployment != &SINGLE && config.deployment != &CLUSTER) ||
        !network_has_orphaned_acquire(self->nonce) || data_was_lost_since(0))
        return;
    /* On a Cluster the watermark migrates with its slot. */
    bool is_rejected = false;
    for (const server *host = servers; host < servers + server_count; host++)
        is_rejected |= !host->primary && has_watermark(host, acquirer->client);
    if (!is_rejected)
        simulation_fail("guarantee 4: %s holds \"%s\", but its lost acquire could still be granted",
                        acquirer->name, NAMES[self->name_index]);
}

static void check_eviction_policy(const worker *acquirer)
{
    if (requires_durable_record(acquirer) && !servers->denies_info &&
        !was_policy_in_effect(EVICT_NOTHING, acquirer->requested_at) &&
        !was_policy_in_effect(EVICT_VOLATILE_KEYS, acquirer->requested_at))
        simulation_fail("%s was granted a lock that allkeys-lru can evict undetected",
                        acquirer->name);
}

static void add_grant(const observed_hold *source)
{
    const worker *acquirer = source->worker;
    grant *self = &grants[grant_count++];
    *self = (grant){
        .name_index = source->name_index,
        .mode = source->mode,
        .fence = nxl_reference_get_fence(source->reference),
        .requested_at = acquirer->requested_at,
        .granted_at = simulation.now,
        .min_hold_ends_at =
            acquirer->requested_at + acquirer->parameters.policy.min_hold_ms * NXL_MS * 99 / 100,
        .is_fault_free = is_unaffected_by_faults(acquirer),
        .explicit_owner =
            acquirer->parameters.policy.has_explicit_owner ? acquirer->client : nullptr,
    };
    memcpy(self->nonce, source->nonce, NXL_NONCE_LENGTH);
    statistics.holds++;
    check_against_history(acquirer, self);
    check_recipe_grant(acquirer);
    if (check_local_handoff(acquirer, self, nxl_reference_get_owner_id(source->reference))) {
        statistics.local_handoffs++;
    } else {
        check_eviction_policy(acquirer);
        check_restart_delay(acquirer, self->name_index);
        check_lost_acquire(acquirer, self);
        check_fifo_order(acquirer, self->name_index, self->mode);
    }
}

/* The worker that was granted the hold may have released its reference already. */
static bool is_reentry(const observed_hold *self)
{
    for (const grant *previous = grants; previous < grants + grant_count; previous++)
        if (previous->explicit_owner == self->worker->client &&
            previous->name_index == self->name_index &&
            previous->fence == nxl_reference_get_fence(self->reference))
            return self->worker->parameters.policy.has_explicit_owner;
    return false;
}

void checker_on_acquired(const worker *self)
{
    if (observed_hold_count + 2 > COUNT_OF(observed_holds) || grant_count + 2 > COUNT_OF(grants)) {
        simulation_fail("checker capacity exceeded: %zu holds, %zu grants", observed_hold_count,
                        grant_count);
        return;
    }
    for (size_t i = 0; i < self->name_count; i++) {
        observed_hold *added = &observed_holds[observed_hold_count++];
        *added = (observed_hold){self,
                                 self->name_indexes[i],
                                 self->ticket,
                                 &self->references[i],
                                 .acquired_at = simulation.now,
                                 .valid_until = NXL_NEVER,
                                 .grace_starts_at = simulation.now};
        memcpy(added->nonce, nxl_reference_get_owner_id(added->reference) + NXL_NONCE_OFFSET,
               NXL_NONCE_LENGTH);
        idle_records[added->name_index].released_at = 0;
        refresh_hold(added);
        check_holders();
        if (is_protected(added))
            check_previous_holders_notified(added);
        if (!is_hold_valid(added) && !added->ticket)
            simulation_fail("%s acquired \"%s\" with an expired lease", self->name,
                            NAMES[added->name_index]);
        if (!self->parameters.policy.attached_to_ticket && !is_reentry(added))
            add_grant(added);
    }
}

/* A recovered hold keeps its fence, so it must have excluded the others throughout. As the limits
 * state, a snapshot can bring back its record after another hold. */
static void check_recovered_hold(const observed_hold *self)
{
    uint64_t fence = nxl_reference_get_fence(self->reference);
    for (const grant *other = grants; other < grants + grant_count; other++)
        if (other->name_index == self->name_index && other->fence > fence &&
            modes_conflict(self->mode, other->mode) && !data_was_lost_since(other->requested_at))
            simulation_fail("guarantee 3: %s recovered \"%s\" after it was granted to %.4s",
                            self->worker->name, NAMES[self->name_index], other->nonce);
}

void checker_on_recovered(const worker *self)
{
    statistics.recoveries++;
    for (observed_hold *hold = observed_holds; hold < observed_holds + observed_hold_count;
         hold++) {
        if (hold->worker != self || !hold->reference)
            continue;
        hold->has_expired = false;
        hold->valid_until = NXL_NEVER;
        refresh_hold(hold);
        check_recovered_hold(hold);
    }
    check_holders();
}

uint64_t get_first_fence(const char *nonce)
{
    for (const grant *previous = grants; previous < grants + grant_count; previous++)
        if (memcmp(previous->nonce, nonce, NXL_NONCE_LENGTH) == 0)
            return data_was_lost_since(previous->requested_at) ? 0 : previous->fence;
    return 0;
}

nxl_time get_idle_start(size_t name_index)
{
    const struct idle_record *record = &idle_records[name_index];
    bool is_idle =
        record->released_at &&
        get_record_expiry(config.deployment->get_primary(name_index), name_index, record->nonce);
    return is_idle ? record->released_at : NXL_NEVER;
}

static void record_release(observed_hold *self)
{
    if (self->reference && self->worker->parameters.policy.retain_ms) {
        memcpy(idle_records[self->name_index].nonce, self->nonce, NXL_NONCE_LENGTH);
        idle_records[self->name_index].released_at = simulation.now;
    }
    self->reference = nullptr;
}

/* A ticket remains valid after its handle is freed, until the handle's last known expiry. */
void checker_on_released(const worker *self)
{
    size_t kept_count = 0;
    for (size_t i = 0; i < observed_hold_count; i++) {
        if (observed_holds[i].worker == self)
            record_release(&observed_holds[i]);
        if (observed_holds[i].reference ||
            (observed_holds[i].ticket && is_hold_valid(&observed_holds[i])))
            observed_holds[kept_count++] = observed_holds[i];
    }
    observed_hold_count = kept_count;
}
