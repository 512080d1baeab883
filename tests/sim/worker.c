#include "worker.h"

#include "checkers.h"
#include "client.h"
#include "commands.h"
#include "lock/acquire.h"
#include "lock/release.h"
#include "recovery.h"
#include "workload.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Tickets are shared between clients, and kept after they end so that stale tickets are tested. */
static ticket tickets[16];
static size_t ticket_count;

static nxl_time random_delay(nxl_time max)
{
    if (config.workload_features & FEATURE_SHORT_DELAYS && !random_one_in(6))
        return random_log_uniform(10, 2 * NXL_MS);
    return random_one_in(2) ? random_log_uniform(10, max) : random_between(0, max);
}

void worker_schedule_next_iteration(worker *self)
{
    self->state = self->is_final_iteration ? WORKER_DONE : WORKER_IDLE;
    nxl_time next = simulation.now + random_delay(config.lease_ms * NXL_MS);
    if (!self->remaining_iterations)
        next = nxl_max(next, config.faults_end_at);
    sim_timer_set(&self->timer, self->is_final_iteration ? NXL_NEVER : next);
}

/* ---- Release ---- */

static void on_released(nxl_completion *completion)
{
    worker *self = NXL_CONTAINER_OF(completion, worker, completion);
    TRACE(self->name, "release completes: %s", nxl_status_name(completion->status));
    nxl_completion_clear_result(completion);
    if (self->client->state == CLIENT_OPEN)
        worker_schedule_next_iteration(self);
}

void worker_prepare_completion(worker *self, void (*on_complete)(nxl_completion *completion),
                               size_t pending_count)
{
    self->state = WORKER_AWAITING_COMPLETION;
    self->completion.on_complete = on_complete;
    nxl_completion_reset(&self->completion, (unsigned)pending_count);
}

static void release_references(worker *self, nxl_completion *completion,
                               void (*release)(nxl_hold_reference *, nxl_completion *))
{
    checker_on_released(self);
    for (size_t i = 0; i < self->name_count; i++) {
        self->references[i].on_loss = nullptr;
        release(&self->references[i], completion);
    }
    self->is_holding = false;
}

void worker_release_lock(worker *self)
{
    TRACE(self->name, "releases");
    if (random_one_in(3)) {
        release_references(self, nullptr, nxl_reference_release);
        worker_schedule_next_iteration(self);
    } else {
        worker_prepare_completion(self, on_released, self->name_count);
        release_references(self, &self->completion, nxl_reference_release);
    }
}

static void on_committed(nxl_completion *completion)
{
    if (completion->status == NXL_OK)
        checker_on_once_committed(NXL_CONTAINER_OF(completion, worker, completion));
    on_released(completion);
}

static void commit_once(worker *self)
{
    TRACE(self->name, "commits for %d ms", (int)self->parameters.policy.window_ms);
    self->committed_at = simulation.now;
    worker_prepare_completion(self, on_committed, 1);
    release_references(self, &self->completion, nxl_reference_commit);
}

/* ---- Hold ---- */

void worker_schedule_hold_action(worker *self)
{
    self->state = WORKER_HOLDING;
    nxl_time lease = self->parameters.policy.lease_ms * NXL_MS;
    nxl_time duration = self->is_final_iteration ? random_log_uniform(10, lease / 4)
                                                 : random_delay(lease * random_between(1, 3));
    sim_timer_set(&self->timer, simulation.now + duration);
}

static void on_loss_notified(nxl_completion *completion)
{
    worker *self = NXL_CONTAINER_OF(completion, worker, loss_notification);
    if (!self->is_holding)
        return;
    TRACE(self->name, "is notified that its hold is ending");
    self->was_notified = true;
    checker_on_loss_notified(self);
}

static void on_hold_changed(nxl_completion *completion)
{
    worker *self = NXL_CONTAINER_OF(completion, worker, completion);
    TRACE(self->name, "the change completes: %s", nxl_status_name(completion->status));
    nxl_completion_clear_result(completion);
    if (self->is_holding)
        worker_schedule_hold_action(self);
}

static void downgrade_lock(worker *self)
{
    TRACE(self->name, "downgrades");
    worker_prepare_completion(self, on_hold_changed, self->name_count);
    for (size_t i = 0; i < self->name_count; i++)
        nxl_reference_downgrade(&self->references[i], &self->completion);
}

/* The duration stays within the maximum TTL that the label declares. */
static void extend_lease(worker *self)
{
    uint32_t lease_ms =
        (uint32_t)random_between(NXL_LEASE_MIN_MS, self->parameters.policy.lease_ms);
    TRACE(self->name, "extends by %u ms", lease_ms);
    self->extended_at = simulation.now;
    worker_prepare_completion(self, on_hold_changed, self->name_count);
    for (size_t i = 0; i < self->name_count; i++)
        nxl_reference_extend(&self->references[i], lease_ms, &self->completion);
}

/* The new label starts with the same maximum TTL. */
static void change_label(worker *self)
{
    char label[NXL_LABEL_MAX];
    snprintf(label, sizeof label, "%s-%d", strrchr(self->owner_id, ':') + 1, (int)random_below(3));
    TRACE(self->name, "sets the label %s", label);
    worker_prepare_completion(self, on_hold_changed, self->name_count);
    for (size_t i = 0; i < self->name_count; i++)
        nxl_reference_set_label(&self->references[i], label, &self->completion);
}

void ignore_completion([[maybe_unused]] nxl_completion *completion)
{
}

/* Acquires the name again and releases the inner reference, which must not change the hold. */
static void reenter_lock(worker *self)
{
    nxl_core *core = &self->client->core;
    const nxl_hold_reference *outer = self->references;
    if (!nxl_reference_get_remaining_time(outer)) {
        worker_schedule_hold_action(self); /* The acquire would start a new hold. */
        return;
    }
    TRACE(self->name, "re-enters");
    nxl_acquire_parameters parameters = {.policy = self->parameters.policy,
                                         .owner_id = nxl_reference_get_owner_id(outer)};
    nxl_hold_reference inner = {};
    nxl_completion completion = {.on_complete = ignore_completion, .pending_count = 1};
    nxl_error error;
    bool is_valid = nxl_reference_get_loss(outer, &error) == NXL_LOSS_NONE;
    nxl_hold_acquire(&core->lock_table, nxl_reference_get_name(outer), &parameters,
                     core->context.now, NXL_NEVER, &inner, &completion);
    if (completion.pending_count || inner.hold != (is_valid ? outer->hold : nullptr))
        simulation_fail("%s did not re-enter its own hold", self->name);
    nxl_reference_roll_back(&inner);
    nxl_core_process_queues(core);
    nxl_completion_clear_result(&completion);
    worker_schedule_hold_action(self);
}

static void run_hold_action(worker *self)
{
    bool exclusive =
        nxl_reference_get_owner_id(self->references)[NXL_MODE_OFFSET] == NXL_MODE_EXCLUSIVE;
    size_t name_index = self->name_indexes[0];
    const nxl_hold_policy *policy = &self->parameters.policy;
    /* A long run of further actions would keep the other workers from finishing in time. */
    if (simulation.now > config.faults_end_at + 20 * NXL_SECOND) {
        worker_release_lock(self);
        return;
    }
    if (can_recover_hold(self) && !random_one_in(4))
        recover_hold(self);
    else if (!policy->is_ticket && should_use_feature(FEATURE_LABELS, 3))
        change_label(self);
    else if (policy->is_extendable && random_one_in(2))
        extend_lease(self);
    else if (self->parameters.policy.window_ms && !random_one_in(4))
        commit_once(self);
    else if (name_index == NAME_C && !random_one_in(4))
        store_cached_value(self);
    else if (name_index == NAME_A && exclusive && !self->is_final_iteration &&
             should_use_feature(FEATURE_FENCED_WRITES, 2))
        write_fenced_value(self);
    else if (exclusive && !self->ticket && name_index != NAME_C && !policy->has_explicit_owner &&
             should_use_feature(FEATURE_DOWNGRADE, 3))
        downgrade_lock(self);
    else if (policy->is_reentrant && random_one_in(3))
        reenter_lock(self);
    else
        worker_release_lock(self);
}

/* ---- Acquire ---- */

static void begin_hold(worker *self)
{
    const nxl_hold_policy *policy = &self->parameters.policy;
    const nxl_hold_reference *first = self->references;
    TRACE(self->name, "HOLDS %.4s with fence %" PRIu64 ", valid for %" PRId64 " ms",
          nxl_reference_get_owner_id(first) + NXL_NONCE_OFFSET, nxl_reference_get_fence(first),
          nxl_reference_get_remaining_time(first) / NXL_MS);
    self->is_holding = true;
    self->was_notified = false;
    if (policy->is_ticket && !self->ticket && ticket_count < COUNT_OF(tickets)) {
        self->ticket = &tickets[ticket_count++];
        *self->ticket = (ticket){self->name_indexes[0], .lease_ms = policy->lease_ms};
        stpcpy(self->ticket->id, nxl_reference_get_owner_id(first));
    }
    worker_schedule_hold_action(self);
    checker_on_acquired(self);
    nxl_completion_reset(&self->loss_notification, 1);
    for (size_t i = 0; i < self->name_count; i++)
        nxl_reference_watch_loss(&self->references[i], &self->loss_notification);
    if (policy->is_ticket && !policy->attached_to_ticket)
        sim_timer_set(&self->timer, simulation.now);
}

static void handle_acquire_failure(worker *self)
{
    if (self->client->state != CLIENT_OPEN)
        return;
    TRACE(self->name, "fails: %s", nxl_completion_get_message(&self->completion));
    checker_on_acquire_failed(self, &self->completion);
    /* A rejection is permanent. */
    self->is_final_iteration &= self->completion.status == NXL_INVALID;
    worker_schedule_next_iteration(self);
}

static void on_acquire_complete(nxl_completion *completion)
{
    worker *self = NXL_CONTAINER_OF(completion, worker, completion);
    bool is_acquired = nxl_multi_lock_finish(self->acquire_operation);
    self->acquire_operation = nullptr;
    checker_on_wait_ended(self);
    if (is_acquired)
        begin_hold(self);
    else
        handle_acquire_failure(self);
    nxl_completion_clear_result(completion);
}

static void on_cache_read_complete(nxl_completion *completion)
{
    worker *self = NXL_CONTAINER_OF(completion, worker, completion);
    nxl_cache_waiter *waiter = &self->cache_waiter;
    waiter->completion = nullptr;
    if (waiter->reference.hold) {
        nxl_reference_move(self->references, &waiter->reference);
        begin_hold(self);
    } else if (waiter->value) {
        TRACE(self->name, "reads the cached value %s", (const char *)waiter->value->data);
        checker_on_cached_value_read(self, waiter->value);
        nxl_value_free(waiter->value);
        worker_schedule_next_iteration(self);
    } else {
        handle_acquire_failure(self);
    }
    nxl_completion_clear_result(completion);
}

static void trace_acquire(const worker *self, int64_t wait_ms)
{
    const nxl_hold_policy *policy = &self->parameters.policy;
    simulation_trace(
        self->name,
        "%s %s%s as %c: wait %d, lease %u, max_hold %u, min_hold %u, grace %u, retain %u%s%s",
        policy->attached_to_ticket ? "attaches to the ticket of" : "requests",
        NAMES[self->name_indexes[0]], self->name_count > 1 ? " and b" : "",
        self->parameters.owner_id[NXL_MODE_OFFSET], wait_ms == NXL_FOREVER ? -1 : (int)wait_ms,
        policy->lease_ms, policy->max_hold_ms, policy->min_hold_ms, policy->grace_ms,
        policy->retain_ms, policy->is_ticket ? ", ticket" : "",
        policy->strict_order ? ", strict" : "");
}

static void start_acquire(worker *self)
{
    nxl_core *core = &self->client->core;
    choose_parameters(self);
    int64_t wait_ms = choose_wait_ms(self);
    bool is_cache_read = self->name_indexes[0] == NAME_C;
    if (simulation.is_tracing)
        trace_acquire(self, wait_ms);
    worker_prepare_completion(self, is_cache_read ? on_cache_read_complete : on_acquire_complete,
                              1);
    self->state = WORKER_WAITING;
    self->requested_at = simulation.now;
    self->wait_deadline = nxl_add_ms(simulation.now, wait_ms);
    memset(self->references, 0, sizeof self->references);
    checker_on_wait_started(self);
    if (!self->is_final_iteration && should_use_feature(FEATURE_CANCELLATION, 3))
        sim_timer_set(&self->timer,
                      simulation.now + random_log_uniform(10, config.lease_ms * NXL_MS));
    if (is_cache_read) {
        self->cache_waiter = (nxl_cache_waiter){.completion = &self->completion,
                                                .parameters = &self->parameters,
                                                .stale_ms = random_one_in(4) ? config.lease_ms : 0};
        nxl_single_flight_join(&core->single_flights, NAMES[NAME_C], wait_ms, &self->cache_waiter);
        return;
    }
    const char *names[] = {NAMES[self->name_indexes[self->name_count - 1]],
                           NAMES[self->name_indexes[0]]};
    self->acquire_operation =
        nxl_multi_lock_create(&core->lock_table, names, self->name_count, &self->parameters);
    nxl_multi_lock_start(self->acquire_operation, self->references, wait_ms, &self->completion,
                         nullptr);
}

static void release_ticket(worker *self)
{
    ticket *target = self->ticket;
    TRACE(self->name, "releases the ticket %.4s", target->id + NXL_NONCE_OFFSET);
    target->released = true;
    worker_prepare_completion(self, on_released, 1);
    nxl_release_ticket(&self->client->core.lock_table, NAMES[target->name_index], target->id,
                       &self->completion);
}

static void begin_iteration(worker *self)
{
    self->is_final_iteration = simulation.now >= config.faults_end_at;
    self->remaining_iterations -= self->remaining_iterations > 0;
    self->ticket = nullptr;
    if (!self->is_final_iteration && ticket_count && random_one_in(2))
        self->ticket = &tickets[random_one_in(4) ? random_below(ticket_count) : ticket_count - 1];
    if (self->ticket && random_one_in(2))
        release_ticket(self);
    else if (!self->is_final_iteration && should_use_feature(FEATURE_BREAK, 6))
        break_lock(self);
    else
        start_acquire(self);
}

static void cancel_acquire(worker *self)
{
    TRACE(self->name, "cancels");
    self->wait_deadline = simulation.now;
    if (self->acquire_operation)
        nxl_multi_lock_cancel(self->acquire_operation);
    else
        nxl_single_flight_cancel(&self->cache_waiter);
}

static void on_timer(nxl_timer *timer)
{
    worker *self = NXL_CONTAINER_OF(timer, worker, timer);
    if (client_defer_timer_if_paused(self->client, timer))
        return;
    client_update_clock(self->client);
    if (self->state == WORKER_IDLE)
        begin_iteration(self);
    else if (self->state == WORKER_WAITING)
        cancel_acquire(self);
    else
        run_hold_action(self);
    client_run_core(self->client);
}

void workers_reset_tickets()
{
    ticket_count = 0;
}

void worker_init(worker *self, client *owner, size_t number)
{
    *self = (worker){.client = owner, .loss_notification.on_complete = on_loss_notified};
    self->remaining_iterations =
        (unsigned)random_between(1, config.workload_features & FEATURE_SHORT_DELAYS ? 5 : 3);
    if (config.workload_features & FEATURE_RETENTION)
        self->remaining_iterations *= 2;
    snprintf(self->name, sizeof self->name, "%.2s.%c", owner->name, (char)('0' + number));
    sim_timer_init(&self->timer, on_timer);
}

void worker_start(worker *self)
{
    self->is_final_iteration = false;
    worker_schedule_next_iteration(self);
}

void worker_stop(worker *self)
{
    if (self->acquire_operation)
        nxl_multi_lock_cancel(self->acquire_operation);
    if (self->cache_waiter.completion)
        nxl_single_flight_cancel(&self->cache_waiter);
    if (self->is_holding)
        release_references(self, nullptr, nxl_reference_release);
    self->state = WORKER_IDLE;
    sim_timer_set(&self->timer, NXL_NEVER);
}
