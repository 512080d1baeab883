#include "client.h"

#include "checkers.h"
#include "config/url_parser.h"
#include "lock/acquire.h"
#include "lock/shutdown.h"
#include "network.h"

#include <stdio.h>
#include <stdlib.h>

/* More iterations than this in one step indicate a livelock. */
constexpr int MAX_ITERATIONS = 1000;

constexpr nxl_time WARM_UP_TIMEOUT = 120 * NXL_SECOND;

/* Long enough for the last rollback to reach its server. */
constexpr nxl_time WARM_UP_SETTLING_TIME = 300 * NXL_MS;

client clients[MAX_CLIENTS];

void client_update_clock(client *self)
{
    self->core.context.now = clock_read(&self->clock);
}

static void perform_io(client *self, nxl_connection *client_connection)
{
    if (client_connection->must_close && client_connection->socket)
        connection_close(client_connection->socket);
    if (client_connection->must_open)
        client_connection->socket = connection_open(self, client_connection);
    client_connection->must_close = false;
    client_connection->must_open = false;
    if (client_connection->output.length)
        connection_send(client_connection->socket, &client_connection->output);
    nxl_buffer_clear(&client_connection->output);
}

static void process_pending_work(client *self, bool flush)
{
    nxl_core *core = &self->core;
    int iteration_count = 0;
    do {
        nxl_core_process_queues(core);
        if (flush)
            nxl_core_flush(core);
        for (nxl_connection *client_connection;
             (client_connection = nxl_connection_pop_output(&core->context));)
            perform_io(self, client_connection);
    } while (nxl_core_has_work(core) && ++iteration_count < MAX_ITERATIONS);
    if (iteration_count == MAX_ITERATIONS)
        simulation_fail("livelock: %s still has work after %d iterations", self->name,
                        MAX_ITERATIONS);
    for (nxl_log_line *line; (line = nxl_log_pop(&core->context.log)); free(line))
        TRACE(self->name, "logs: %s", line->text);
}

/* Randomly defers the flush, as the runtime does to form a batch. */
void client_run_core(client *self)
{
    nxl_core *core = &self->core;
    process_pending_work(self, !random_one_in(8));
    nxl_time next =
        clock_to_true_time(&self->clock, nxl_timer_heap_get_next_deadline(&core->context.timers));
    if (nxl_core_get_backlog(core))
        next = nxl_min(next, simulation.now + random_between(0, config.latency));
    sim_timer_set(&self->timer, next);
    check_holders();
}

bool client_defer_timer_if_paused(const client *self, nxl_timer *timer)
{
    if (simulation.now < self->paused_until)
        sim_timer_set(timer, self->paused_until + random_between(0, config.latency));
    return simulation.now < self->paused_until;
}

static void on_timer(nxl_timer *timer)
{
    client *self = NXL_CONTAINER_OF(timer, client, timer);
    if (client_defer_timer_if_paused(self, timer))
        return;
    client_update_clock(self);
    nxl_core_fire_timers(&self->core);
    client_run_core(self);
}

static void start_workers(client *self)
{
    for (size_t i = 0; i < self->worker_count && config.faults_end_at; i++)
        worker_start(&self->workers[i]);
}

static void on_open_or_close_complete(nxl_completion *completion)
{
    client *self = NXL_CONTAINER_OF(completion, client, completion);
    if (self->state == CLIENT_OPENING && completion->status == NXL_OK) {
        self->state = CLIENT_OPEN;
        start_workers(self);
    } else {
        sim_timer_set(&self->lifecycle_timer, simulation.now);
    }
}

static void start_client(client *self)
{
    char url[256];
    const char *fragment = config.deployment->url_fragment;
    snprintf(url, sizeof url, "%s?timeout=%dms&restart_wait=%dms%s%s", config.base_url,
             (int)(config.timeout / NXL_MS), (int)(self->restart_wait / NXL_MS),
             config.requires_replica ? "&replicas=1" : "", fragment ? fragment : "");
    TRACE(self->name, "opens %s with clock drift %+d ppm", url, (int)self->clock.drift_ppm);
    nxl_context *context = &self->core.context;
    self->core = (nxl_core){};
    context->url = &self->url;
    context->fill_random = random_fill;
    context->log.is_enabled = simulation.is_tracing;
    nxl_origin_init(&context->origin, 1, self->name);
    client_update_clock(self);
    nxl_error error;
    if (nxl_url_parse(url, &self->url, &error) != NXL_OK ||
        nxl_core_init(&self->core, &error) != NXL_OK) {
        fprintf(stderr, "%s\n", error.text);
        abort();
    }
    context->uncontended_release_threshold = 1 + (unsigned)random_below(4);
    self->state = CLIENT_OPENING;
    self->started_at = simulation.now;
    nxl_completion_reset(&self->completion, 1);
    nxl_core_open(&self->core, &self->completion);
    client_run_core(self);
}

void client_kill(client *self)
{
    if (self->state == CLIENT_DEAD)
        return;
    self->state = CLIENT_DEAD;
    network_close_connections(self);
    /* The remaining calls only free memory: a stopped core sends nothing. */
    nxl_core *core = &self->core;
    client_update_clock(self);
    nxl_core_stop(core);
    for (size_t i = 0; i < self->worker_count; i++)
        worker_stop(&self->workers[i]);
    process_pending_work(self, false);
    nxl_lock_table_close(&core->lock_table, nullptr);
    nxl_core_fire_timers(core);
    process_pending_work(self, false);
    if (core->lock_table.entries || core->context.outstanding_count)
        simulation_fail("%s has holds or operations left after it was closed", self->name);
    nxl_core_destroy(core);
    nxl_url_free(&self->url);
    nxl_completion_clear_result(&self->completion);
    self->paused_until = 0;
    sim_timer_set(&self->timer, NXL_NEVER);
    sim_timer_set(&self->lifecycle_timer,
                  simulation.now + random_log_uniform(50 * NXL_MS, NXL_SECOND));
}

void client_close(client *self)
{
    if (self->state != CLIENT_OPEN || simulation.now < self->paused_until)
        return;
    self->state = CLIENT_CLOSING;
    client_update_clock(self);
    nxl_completion_reset(&self->completion, 1);
    nxl_core_close(&self->core, &self->completion);
    for (size_t i = 0; i < self->worker_count; i++)
        worker_stop(&self->workers[i]);
    client_run_core(self);
}

static void on_lifecycle_timer(nxl_timer *timer)
{
    client *self = NXL_CONTAINER_OF(timer, client, lifecycle_timer);
    if (self->state == CLIENT_DEAD)
        start_client(self);
    else
        client_kill(self);
}

void clients_init()
{
    for (size_t i = 0; i < config.client_count; i++) {
        client *self = &clients[i];
        memset(self, 0, offsetof(client, url));
        snprintf(self->name, sizeof self->name, "c%c", (char)('1' + i));
        self->clock = clock_create_random(random_log_uniform(NXL_SECOND, 1000000 * NXL_SECOND));
        self->restart_wait = i % 2 ? config.max_restart_wait : config.restart_wait;
        self->completion.on_complete = on_open_or_close_complete;
        sim_timer_init(&self->timer, on_timer);
        sim_timer_init(&self->lifecycle_timer, on_lifecycle_timer);
        sim_timer_set(&self->lifecycle_timer, random_between(0, NXL_MS));
        self->worker_count = random_one_in(3) ? (size_t)random_between(2, MAX_WORKERS) : 1;
        if (config.scenario->is_crowded)
            self->worker_count = MAX_WORKERS;
        for (size_t j = 0; j < self->worker_count; j++)
            worker_init(&self->workers[j], self, j + 1);
    }
}

static void acquire_and_roll_back(client *self, size_t name_index)
{
    char owner_id[NXL_ID_SIZE];
    nxl_acquire_parameters parameters = {.policy.lease_ms = 1000, .owner_id = owner_id};
    nxl_hold_reference reference = {};
    nxl_completion completion = {.on_complete = ignore_completion, .pending_count = 1};
    nxl_context *context = &self->core.context;
    nxl_owner_id_format(owner_id, NXL_MODE_EXCLUSIVE, 0, &context->origin, "1000");
    client_update_clock(self);
    nxl_hold_acquire(&self->core.lock_table, NAMES[name_index], &parameters, context->now,
                     NXL_NEVER, &reference, &completion);
    client_run_core(self);
    while (completion.pending_count && simulation_run_step(WARM_UP_TIMEOUT))
        continue;
    if (completion.pending_count)
        simulation_fail("%s was not granted its first lock", self->name);
    client_update_clock(self);
    nxl_reference_roll_back(&reference);
    client_run_core(self);
    nxl_completion_clear_result(&completion);
}

static bool is_first_name_on_its_primary(size_t name_index)
{
    for (size_t i = 0; i < name_index; i++)
        if (config.deployment->is_quorum ||
            config.deployment->get_primary(i) == config.deployment->get_primary(name_index))
            return false;
    return true;
}

void clients_warm_up(size_t count)
{
    for (client *self = clients; self < clients + count; self++) {
        while (self->state != CLIENT_OPEN && simulation_run_step(WARM_UP_TIMEOUT))
            continue;
        for (size_t i = 0; i < NAME_COUNT && self->state == CLIENT_OPEN; i++)
            if (is_first_name_on_its_primary(i))
                acquire_and_roll_back(self, i);
    }
    simulation_run_until(simulation.now + WARM_UP_SETTLING_TIME);
}

void clients_start_workers()
{
    for (size_t i = 0; i < config.client_count; i++)
        if (clients[i].state == CLIENT_OPEN)
            start_workers(&clients[i]);
}

void clients_destroy()
{
    for (size_t i = 0; i < config.client_count; i++)
        client_kill(&clients[i]);
}

bool clients_are_done()
{
    for (size_t i = 0; i < config.client_count; i++)
        for (size_t j = 0; j < clients[i].worker_count; j++)
            if (clients[i].workers[j].state != WORKER_DONE)
                return false;
    return true;
}
