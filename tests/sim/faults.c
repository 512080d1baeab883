#include "faults.h"

#include "checkers.h"
#include "deployment.h"
#include "eviction.h"

typedef enum fault_scope : uint8_t {
    AFFECTS_CLIENT, /* only the client of the connection */
    AFFECTS_ALL_CLIENTS,
    AFFECTS_ROUTING, /* Requests are redirected, but no connection fails. */
    AFFECTS_DATA,    /* Every request is answered as usual, so no holder may lose its lock. */
} fault_scope;

typedef struct fault {
    const char *description;
    /* Returns the fault's duration, or -1 if the current state does not permit it. */
    nxl_time (*inject)(connection *target, nxl_time duration);
    fault_scope scope;
    bool loses_state;
} fault;

static nxl_timer timer;
static connection *pending_target;
static unsigned enabled_faults; /* bit set of fault_type */
static size_t mean_events_per_fault;
static int remaining_fault_count;
static bool has_lost_state;
static nxl_time
    next_fault_not_before; /* spaces the faults, so that some occur while locks are held */

static nxl_time delay_requests(connection *target, nxl_time duration)
{
    target->requests.stalled_until = simulation.now + duration;
    return duration;
}

static nxl_time delay_replies(connection *target, nxl_time duration)
{
    target->replies.stalled_until = simulation.now + duration;
    return duration;
}

/* A grant notification arrives on the subscriber connection, not on that of the acquire. */
static nxl_time delay_notifications(connection *target, nxl_time duration)
{
    for (session *other = target->server->sessions; other; other = other->next)
        if (*other->channels[0])
            delay_replies(NXL_CONTAINER_OF(other, connection, session), duration);
    return duration;
}

static nxl_time drop_replies(connection *target, nxl_time duration)
{
    target->replies.drops_packets = true;
    return 0 * duration;
}

static nxl_time blackhole_connection(connection *target, nxl_time duration)
{
    target->requests.drops_packets = true;
    return drop_replies(target, duration);
}

static nxl_time reset_connection(connection *target, nxl_time duration)
{
    session_close(&target->session);
    target->accepted = true;
    connection_reset(target);
    return 0 * duration;
}

static nxl_time reset_and_delay_requests(connection *target, nxl_time duration)
{
    connection_reset(target);
    return delay_requests(target, duration);
}

static nxl_time partition_client(connection *target, nxl_time duration)
{
    target->client->partitioned_until =
        nxl_max(target->client->partitioned_until, simulation.now + duration);
    return duration;
}

static nxl_time pause_client(connection *target, nxl_time duration)
{
    target->client->paused_until = nxl_max(target->client->paused_until, simulation.now + duration);
    return duration;
}

static nxl_time kill_client(connection *target, nxl_time duration)
{
    if (random_one_in(2))
        network_blackhole(target->client, nullptr);
    client_kill(target->client);
    return 0 * duration;
}

static nxl_time close_client(connection *target, nxl_time duration)
{
    client_close(target->client);
    return 0 * duration;
}

static nxl_time freeze_server(connection *target, nxl_time duration)
{
    target->server->frozen_until = nxl_max(target->server->frozen_until, simulation.now + duration);
    return duration;
}

static nxl_time flush_scripts(connection *target, nxl_time duration)
{
    target->server->scripts = 0;
    target->server->cached_marker_count = 0;
    if (deployment_needs_script_cache(target->server))
        checker_on_data_loss(target->server);
    return 0 * duration;
}

static nxl_time restart_server(connection *target, nxl_time duration)
{
    if (target->server->is_replaced)
        return -1;
    deployment_crash_server(target->server, duration / 4);
    return duration / 4;
}

static nxl_time lag_replica(connection *target, nxl_time duration)
{
    if (!target->server->replica)
        return -1;
    if (simulation.now >= target->server->replica->lags_until)
        target->server->replicated_at = simulation.now;
    target->server->replica->lags_until = simulation.now + duration;
    return duration;
}

/* Usually the server of `target`, but also one that no client is connected to. */
static server *pick_server(const connection *target)
{
    bool is_random = config.deployment == &PROXY || random_one_in(4);
    return is_random ? &servers[random_below(server_count)] : target->server;
}

static bool is_active_primary(const server *host)
{
    return host->running && !host->primary && !host->is_replaced &&
           strcmp(host->mode, "sentinel") != 0;
}

static nxl_time flush_data(connection *target, nxl_time duration)
{
    server *host = pick_server(target);
    if (!is_active_primary(host))
        return -1;
    TRACE(host->name, "executes FLUSHALL");
    keyspace_clear(&host->data);
    deployment_record_data_loss(host);
    return 0 * duration;
}

static nxl_time replace_server(connection *target, nxl_time duration)
{
    server *host = pick_server(target);
    if (!is_active_primary(host) || deployment_needs_script_cache(host))
        return -1;
    deployment_boot_server(host);
    return 0 * duration;
}

static nxl_time evict_keys(connection *target, nxl_time duration)
{
    return evict_in_burst(pick_server(target)) ? 0 * duration : -1;
}

static nxl_time change_policy([[maybe_unused]] connection *target, nxl_time duration)
{
    return change_eviction_policy() ? 0 * duration : -1;
}

/* A server that has been a replica has a replication backlog already. */
static nxl_time attach_first_replica(connection *target, nxl_time duration)
{
    server *host = target->server;
    if (!is_active_primary(host) || strspn(host->previous_replication_id, "0") < RUN_ID_SIZE - 1)
        return -1;
    server_reset_replication_ids(host);
    return 0 * duration;
}

static nxl_time replace_frozen_primary(connection *target, [[maybe_unused]] nxl_time duration)
{
    return config.deployment->replace_frozen_primary
               ? config.deployment->replace_frozen_primary(target->server)
               : -1;
}

static nxl_time fail_over(connection *target, nxl_time duration)
{
    server *host = pick_server(target);
    nxl_time fault_duration =
        config.deployment->fail_over ? config.deployment->fail_over(host) : -1;
    /* The partition also affects the old primary's clients: some disconnect and some stay. */
    for (session *next = fault_duration > 0 ? host->sessions : nullptr; next;) {
        connection *other = NXL_CONTAINER_OF(next, connection, session);
        next = next->next;
        if (random_one_in(3))
            reset_connection(other, 0);
        else if (random_one_in(3))
            fault_duration =
                nxl_max(fault_duration, delay_requests(other, random_between(0, duration)));
    }
    return fault_duration;
}

static nxl_time migrate_slot([[maybe_unused]] connection *target, nxl_time duration)
{
    return config.deployment->migrate_slot ? config.deployment->migrate_slot(duration) : -1;
}

static const fault FAULTS[] = {
    [FAULT_DELAY_REQUESTS] = {"requests are delayed", delay_requests, AFFECTS_CLIENT, false},
    [FAULT_DELAY_REPLIES] = {"replies are delayed", delay_replies, AFFECTS_CLIENT, false},
    [FAULT_DELAY_NOTIFICATIONS] = {"all notifications are delayed", delay_notifications,
                                   AFFECTS_ALL_CLIENTS, false},
    [FAULT_DROP_REPLIES] = {"replies are lost", drop_replies, AFFECTS_CLIENT, false},
    [FAULT_BLACKHOLE_CONNECTION] = {"the connection drops all packets", blackhole_connection,
                                    AFFECTS_CLIENT, false},
    [FAULT_RESET_CONNECTION] = {"the connection is reset", reset_connection, AFFECTS_CLIENT, false},
    [FAULT_LATE_REQUESTS] = {"the connection is reset, but its requests arrive late",
                             reset_and_delay_requests, AFFECTS_CLIENT, false},
    [FAULT_PARTITION_CLIENT] = {"the client is partitioned", partition_client, AFFECTS_CLIENT,
                                false},
    [FAULT_PAUSE_CLIENT] = {"the client is paused", pause_client, AFFECTS_CLIENT, false},
    [FAULT_KILL_CLIENT] = {"the client is killed", kill_client, AFFECTS_CLIENT, false},
    [FAULT_CLOSE_CLIENT] = {"the client is closed", close_client, AFFECTS_CLIENT, false},
    [FAULT_FREEZE_SERVER] = {"the server is frozen", freeze_server, AFFECTS_ALL_CLIENTS, false},
    [FAULT_FLUSH_SCRIPTS] = {"the server's scripts are flushed", flush_scripts, AFFECTS_ALL_CLIENTS,
                             false},
    [FAULT_LAG_REPLICA] = {"the server's replica lags", lag_replica, AFFECTS_ALL_CLIENTS, false},
    [FAULT_ATTACH_FIRST_REPLICA] = {"a first replica attaches", attach_first_replica, AFFECTS_DATA,
                                    false},
    [FAULT_CHANGE_POLICY] = {"the eviction policy changes", change_policy, AFFECTS_DATA, false},
    [FAULT_EVICT_KEYS] = {"keys are evicted", evict_keys, AFFECTS_DATA, false},
    [FAULT_FLUSH_DATA] = {"the data is flushed", flush_data, AFFECTS_DATA, true},
    [FAULT_REPLACE_SERVER] = {"the server is replaced behind open connections", replace_server,
                              AFFECTS_DATA, true},
    [FAULT_REPLACE_FROZEN_PRIMARY] = {"the server is frozen and replaced", replace_frozen_primary,
                                      AFFECTS_ALL_CLIENTS, true},
    [FAULT_CRASH_SERVER] = {"the server crashes", restart_server, AFFECTS_ALL_CLIENTS, true},
    [FAULT_FAIL_OVER] = {"the server fails over", fail_over, AFFECTS_ALL_CLIENTS, true},
    [FAULT_MIGRATE_SLOT] = {"a slot migrates", migrate_slot, AFFECTS_ROUTING, false},
};

/* The last entries of FAULTS lose or move records, and are enabled more often. */
constexpr int TOPOLOGY_FAULT_COUNT = 8;

/* Returns a duration that often exceeds the timeout or the lease. */
static nxl_time random_fault_duration()
{
    nxl_time max = 2 * nxl_max(config.timeout, config.lease_ms * NXL_MS);
    return random_one_in(2) ? random_log_uniform(config.latency, max) : random_between(0, max);
}

/* Different restart_wait values are known only to the epoch record and to the processes that have
 * read it. As the limits state, a process that has not is not covered by a second loss of state. */
static bool are_restart_waits_known()
{
    for (size_t i = 0; i < config.client_count && config.max_restart_wait > config.restart_wait;
         i++)
        if (clients[i].state != CLIENT_OPEN ||
            clients[i].started_at > config.faults_end_at - config.fault_period)
            return false;
    return true;
}

bool faults_may_lose_state()
{
    return !has_lost_state || are_restart_waits_known();
}

void faults_on_state_loss()
{
    has_lost_state = true;
}

static void inject_random_fault(connection *target)
{
    size_t fault_index = random_below(COUNT_OF(FAULTS));
    while (!(enabled_faults >> fault_index & 1))
        fault_index = random_below(COUNT_OF(FAULTS));
    const fault *chosen = &FAULTS[fault_index];
    if (chosen->loses_state && !faults_may_lose_state())
        return;
    nxl_time fault_duration = chosen->inject(target, random_fault_duration());
    if (fault_duration < 0)
        return;
    TRACE("FAULT", "%s to %s: %s (%d ms)", target->name, target->server->name, chosen->description,
          (int)(fault_duration / NXL_MS));
    has_lost_state |= chosen->loses_state;
    if (chosen->scope == AFFECTS_ROUTING)
        checker_on_slot_migration(fault_duration);
    else if (chosen->scope != AFFECTS_DATA)
        checker_on_fault(chosen->scope == AFFECTS_CLIENT ? target->client : nullptr,
                         fault_duration);
    statistics.faults++;
    remaining_fault_count--;
    next_fault_not_before =
        simulation.now + random_between(0, 1) * random_between(0, config.fault_period / 4);
}

/* Faults are injected from a timer, so that none occurs within a step of a client or server. */
static void on_timer(nxl_timer *self)
{
    connection *target = pending_target ? pending_target : network_pick_connection();
    pending_target = nullptr;
    if (simulation.now >= config.faults_end_at || remaining_fault_count <= 0)
        return;
    if (target && target->client_connection)
        inject_random_fault(target);
    sim_timer_set(self, simulation.now + random_between(0, config.fault_period / 2));
}

void faults_on_traffic(connection *target)
{
    if (remaining_fault_count > 0 && simulation.now >= next_fault_not_before &&
        simulation.now < config.faults_end_at && random_one_in(mean_events_per_fault)) {
        pending_target = target;
        sim_timer_set(&timer, simulation.now);
    }
}

void faults_init()
{
    unsigned all_faults = (1U << COUNT_OF(FAULTS)) - 1;
    enabled_faults = (unsigned)random_between(1, all_faults);
    while (random_one_in(2))
        enabled_faults &= (unsigned)random_between(1, all_faults);
    while (random_one_in(3))
        enabled_faults |= 1U << (COUNT_OF(FAULTS) - 1 - random_below(TOPOLOGY_FAULT_COUNT));
    if (config.scenario->name)
        enabled_faults = config.scenario->faults;
    mean_events_per_fault = (size_t)random_log_uniform(4, 64);
    remaining_fault_count = !enabled_faults || random_one_in(10) ? 0 : (int)random_between(1, 12);
    next_fault_not_before =
        simulation.now + random_between(0, 1) * random_between(0, config.fault_period / 2);
    has_lost_state = false;
    pending_target = nullptr;
    sim_timer_init(&timer, on_timer);
    sim_timer_set(&timer, simulation.now + random_between(0, config.fault_period));
}
