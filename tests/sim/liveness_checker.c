/* Checks that a client unaffected by faults makes progress, acquires in FIFO order and loses no
 * hold. */
#include "checkers.h"
#include "deployment.h"
#include "eviction.h"

/* An unresponsive connection is probed after 3 s, and a queue entry expires after the same time. */
constexpr nxl_time FAULT_RECOVERY_TIME = 3100 * NXL_MS;

/* A request that got TRYAGAIN is resent after 10 ms. */
constexpr nxl_time REDIRECT_RECOVERY_TIME = 15 * NXL_MS;

/* Waiters resend their acquire every second. */
constexpr nxl_time MAX_UNLOCKED_TIME = 1100 * NXL_MS;

/* A client that is still subscribing renews a retained record this often. */
constexpr nxl_time MAX_RECALL_RETRY_TIME = 102 * NXL_MS;

/* A client may use a report of a restart delay for this long after the delay has ended. */
constexpr nxl_time DELAY_RECOVERY_TIME = 200 * NXL_MS;

/* A client asks the other nodes of a Cluster again this long after one was delayed. */
constexpr nxl_time EVIDENCE_RETRY_TIME = 300 * NXL_MS;

/* More reports in one schedule mean that a client repeats its epoch check without a limit. */
constexpr unsigned MAX_UNREPLICATED_EPOCH_REPORTS = 2000;

static unsigned unreplicated_epoch_report_count;
static nxl_time fault_effects_until;
static nxl_time migration_ends_at;
static nxl_time queue_loss_effects_until;
static nxl_time delay_effects_until;
static nxl_time evidence_effects_until;
static nxl_time data_lost_at;

/* For each server: NXL_NEVER from its first use or a loss of data until it reports the delay. */
static nxl_time delay_is_expected_until[MAX_SERVERS];
static nxl_time unlocked_since[NAME_COUNT];

void liveness_checker_init()
{
    fault_effects_until = queue_loss_effects_until = delay_effects_until = data_lost_at = 0;
    migration_ends_at = evidence_effects_until = 0;
    unreplicated_epoch_report_count = 0;
    for (size_t i = 0; i < MAX_SERVERS; i++)
        delay_is_expected_until[i] = NXL_NEVER;
    memset(unlocked_since, 0, sizeof unlocked_since);
}

void checker_on_fault(client *target, nxl_time duration)
{
    nxl_time *until = target ? &target->fault_effects_until : &fault_effects_until;
    *until = nxl_max(*until, simulation.now + duration + FAULT_RECOVERY_TIME + 2 * config.timeout);
}

void checker_on_slot_migration(nxl_time duration)
{
    migration_ends_at = simulation.now + duration;
}

void checker_on_queue_loss()
{
    queue_loss_effects_until = simulation.now + FAULT_RECOVERY_TIME;
}

/* A Cluster's slots and holders may move from `host` to any other node. */
void checker_on_data_loss(const server *host)
{
    for (size_t i = 0; i < server_count; i++)
        if (host == &servers[i] || config.deployment == &CLUSTER)
            delay_is_expected_until[i] = NXL_NEVER;
    data_lost_at = simulation.now;
    checker_on_queue_loss();
}

static nxl_time get_max_delay()
{
    return config.max_restart_wait + config.old_primary_window + DELAY_RECOVERY_TIME;
}

static bool has_healthy_replica(const server *host)
{
    return host->replica && host->replica->running && simulation.now >= host->replica->lags_until;
}

/* A request from before the loss may arrive as late as the effects of other faults last, and start
 * a second delay. */
void checker_on_restart_delay(const server *host, int epoch_state, nxl_time duration)
{
    nxl_time *expected_until = &delay_is_expected_until[host - servers];
    nxl_time max_delay = get_max_delay();
    delay_effects_until =
        nxl_max(delay_effects_until, simulation.now + duration * 102 / 100 + DELAY_RECOVERY_TIME);
    if (epoch_state == NXL_EPOCH_AWAITING_REPLICAS &&
        ++unreplicated_epoch_report_count > MAX_UNREPLICATED_EPOCH_REPORTS)
        simulation_fail("availability: %s has reported an unreplicated epoch over %u times",
                        host->name, MAX_UNREPLICATED_EPOCH_REPORTS);
    if (epoch_state == NXL_EPOCH_SUSPECT) {
        checker_on_fault(nullptr, 0);
        if (has_healthy_replica(host))
            simulation_fail("availability: %s suspects a failover, but has its replica",
                            host->name);
    } else if (duration > max_delay) {
        simulation_fail("availability: %s delays for %d ms", host->name, (int)(duration / NXL_MS));
    } else if (*expected_until == NXL_NEVER) {
        if (epoch_state == NXL_EPOCH_DELAYED)
            *expected_until = nxl_max(simulation.now, get_quiescent_time()) + max_delay * 102 / 100;
    } else if (simulation.now > *expected_until &&
               !(data_lost_at && simulation.now < get_quiescent_time() + max_delay)) {
        simulation_fail("availability: %s is in a restart delay without a loss of state",
                        host->name);
    }
}

/* Collecting evidence takes a few round trips. It may fail only after a fault, and then the
 * importing node waits for the current import and the next. */
void checker_on_evidence_request(int evidence_kind)
{
    bool may_fail =
        evidence_kind == NXL_EVIDENCE_PEERS &&
        (data_lost_at || simulation.now < nxl_max(fault_effects_until, delay_effects_until));
    evidence_effects_until = simulation.now + 2 * NXL_REPLICA_PROBE_US + 32 * config.latency;
    if (may_fail)
        delay_effects_until = nxl_max(delay_effects_until, simulation.now + EVIDENCE_RETRY_TIME);
}

void checker_on_delayed_peer(const server *host)
{
    checker_on_restart_delay(host, NXL_EPOCH_DELAYED, get_max_delay());
}

nxl_time get_quiescent_time()
{
    nxl_time quiescent_at = nxl_max(fault_effects_until, queue_loss_effects_until);
    if (migration_ends_at)
        quiescent_at =
            nxl_max(quiescent_at, migration_ends_at + FAULT_RECOVERY_TIME + 2 * config.timeout);
    for (size_t i = 0; i < config.client_count; i++)
        quiescent_at = nxl_max(quiescent_at, clients[i].fault_effects_until);
    return quiescent_at;
}

bool has_had_fault(const client *self)
{
    return fault_effects_until || data_lost_at || self->fault_effects_until;
}

/* Returns true if every request of the worker has been answered as usual. */
static bool has_reached_servers(const worker *self)
{
    return self->requested_at >= nxl_max(fault_effects_until, self->client->fault_effects_until) &&
           self->requested_at >=
               migration_ends_at + (migration_ends_at ? REDIRECT_RECOVERY_TIME : 0);
}

static bool must_be_answered(const worker *self)
{
    return has_reached_servers(self) &&
           self->requested_at >= nxl_max(queue_loss_effects_until, delay_effects_until);
}

/* A request for evidence reorders requests, but must not fail them. */
bool is_unaffected_by_faults(const worker *self)
{
    return must_be_answered(self) && self->requested_at >= evidence_effects_until;
}

/* Excludes multi-locks and cache reads: they release names while they wait, so they have no single
 * arrival time. */
bool is_queued_for(const worker *self, size_t name_index)
{
    return self->state == WORKER_WAITING && self->name_count == 1 && name_index != NAME_C &&
           self->name_indexes[0] == name_index && !self->parameters.policy.attached_to_ticket &&
           is_unaffected_by_faults(self) &&
           simulation.now + (simulation.now - self->requested_at) / 100 < self->wait_deadline;
}

bool may_await_deleted_hold(const worker *self)
{
    return get_revocation_since(self->name_indexes[0],
                                self->requested_at - MAX_LOCAL_HANDOFF_WINDOW) ==
           REVOKED_BY_DELETION;
}

nxl_time get_max_arrival_delay()
{
    return 16 * config.latency + NXL_MS;
}

bool must_have_arrived_first(nxl_time requested_at, nxl_time other_requested_at)
{
    nxl_time drift = (simulation.now - requested_at) / 100;
    statistics.order_checks++;
    return requested_at + get_max_arrival_delay() + drift < other_requested_at;
}

void check_fifo_order(const worker *self, size_t name_index, char mode)
{
    if (config.deployment->is_quorum || !is_unaffected_by_faults(self))
        return;
    for (const client *other = clients; other < clients + config.client_count; other++) {
        for (const worker *contender = other->workers; contender < other->workers + MAX_WORKERS;
             contender++) {
            /* A break may have revoked the contender's grant before it was notified, or deleted the
             * record whose local handoff it awaits. */
            if (contender == self || !is_queued_for(contender, name_index) ||
                get_revocation_since(name_index,
                                     contender->requested_at - MAX_LOCAL_HANDOFF_WINDOW))
                continue;
            bool exclusive =
                contender->parameters.owner_id[NXL_MODE_OFFSET] == NXL_MODE_EXCLUSIVE ||
                mode == NXL_MODE_EXCLUSIVE ||
                (name_index == NAME_P && self->weight + contender->weight > self->permits);
            if (exclusive && must_have_arrived_first(contender->requested_at, self->requested_at))
                simulation_fail(
                    "guarantee 6: %s acquired \"%s\" before %s, which requested it %.3f ms earlier",
                    self->name, NAMES[name_index], contender->name,
                    (double)(self->requested_at - contender->requested_at) / NXL_MS);
        }
    }
}

static void check_waiter_progress(const worker *self)
{
    size_t name_index = self->name_indexes[0];
    if (!is_queued_for(self, name_index))
        return;
    nxl_time idle_time = simulation.now - nxl_max(get_idle_start(name_index), self->requested_at);
    if (!get_quiescent_time() && !may_await_deleted_hold(self) &&
        idle_time > MAX_RECALL_RETRY_TIME + get_max_arrival_delay())
        simulation_fail("guarantee 6: %s is still waiting for \"%s\", whose record is idle",
                        self->name, NAMES[name_index]);
    nxl_time *unlocked_at = &unlocked_since[name_index];
    *unlocked_at =
        nxl_max(*unlocked_at,
                get_record_expiry(config.deployment->get_primary(name_index), name_index, nullptr));
    /* An earlier fault may have left an idle connection dead, which only a timeout detects. */
    nxl_time reconnect_time = has_had_fault(self->client) ? config.timeout : 0;
    if (simulation.now - nxl_max(*unlocked_at, self->requested_at) >
        MAX_UNLOCKED_TIME + get_max_arrival_delay() + reconnect_time)
        simulation_fail("guarantee 6: %s is still waiting for \"%s\", which has no holder",
                        self->name, NAMES[name_index]);
}

void check_progress()
{
    for (size_t i = 0; i < config.client_count && !config.deployment->is_quorum; i++)
        for (size_t j = 0; j < clients[i].worker_count; j++)
            check_waiter_progress(&clients[i].workers[j]);
}

bool requires_durable_record(const worker *self)
{
    const nxl_hold_policy *policy = &self->parameters.policy;
    int64_t unattended_ms = nxl_max(nxl_max((int64_t)policy->window_ms, policy->min_hold_ms),
                                    policy->is_ticket ? policy->lease_ms : 0);
    return config.deployment == &CLUSTER || unattended_ms * NXL_MS > self->client->restart_wait;
}

void checker_on_acquire_failed(const worker *self, const nxl_completion *completion)
{
    bool is_past_deadline =
        simulation.now + (simulation.now - self->requested_at) / 100 + 1 >= self->wait_deadline;
    bool was_vote_broken = config.deployment->is_quorum &&
                           get_revocation_since(self->name_indexes[0], self->requested_at);
    bool is_rejected = completion->status == NXL_INVALID && requires_durable_record(self) &&
                       was_policy_in_effect(EVICT_ALL_KEYS, self->requested_at - config.timeout);
    bool is_expected_status =
        (completion->status == NXL_DONE && self->name_indexes[0] == NAME_O) ||
        completion->status == NXL_BUSY || completion->status == NXL_CANCELLED ||
        (completion->status == NXL_LOST && self->parameters.policy.attached_to_ticket) ||
        (completion->status == NXL_UNAVAILABLE &&
         (!must_be_answered(self) || self->name_count > 1 || was_vote_broken));
    is_rejected |= completion->status == NXL_CONFLICT && self->name_indexes[0] == NAME_O;
    /* A hold that is ending cannot be re-entered. */
    is_rejected |= completion->status == NXL_LOST && self->parameters.policy.has_explicit_owner;
    if (!is_rejected && (!is_past_deadline || !is_expected_status))
        simulation_fail("acquire of %s failed %s: %s", self->name,
                        is_past_deadline ? "with an unexpected status" : "before its deadline",
                        nxl_completion_get_message(completion));
}

/* A holder restores a lost record. It may have to wait for the end of old_primary_window. */
static bool must_keep_lock(const worker *self)
{
    const nxl_hold_policy *policy = &self->parameters.policy;
    nxl_time validity = nxl_min(policy->lease_ms * NXL_MS, config.restart_wait);
    bool can_restore = !config.old_primary_window ||
                       (validity / 3 > config.old_primary_window && !policy->max_hold_ms);
    bool is_unsupported =
        config.deployment == &CLUSTER && was_policy_in_effect(EVICT_ALL_KEYS, self->requested_at);
    /* An explicit owner's hold may be older than the worker's request. */
    bool may_precede_fault = policy->has_explicit_owner && get_quiescent_time();
    if (!has_reached_servers(self) || is_unsupported || may_precede_fault)
        return false;
    if (self->ticket)
        return !self->ticket->released && !data_lost_at;
    return can_restore || self->requested_at >= delay_effects_until;
}

/* An extension that is requested less than a round trip before the deadline cannot be confirmed in
 * time. */
static bool is_late_extension(const worker *self, nxl_loss loss)
{
    return loss == NXL_LOSS_UNCONFIRMED && self->extended_at >= self->requested_at &&
           simulation.now - self->extended_at < get_max_arrival_delay();
}

void checker_on_loss_notified(const worker *self)
{
    for (size_t i = 0; i < self->name_count; i++) {
        nxl_error error;
        nxl_loss loss = nxl_reference_get_loss(&self->references[i], &error);
        if (loss == NXL_LOSS_NONE || loss == NXL_LOSS_TIME_UP)
            continue;
        statistics.losses++;
        const char *nonce = nxl_reference_get_owner_id(&self->references[i]) + NXL_NONCE_OFFSET;
        if (must_keep_lock(self) && !get_revocation(nonce) && !is_late_extension(self, loss))
            simulation_fail("unexpected loss without a fault: %s %s", self->name, error.text);
    }
}
