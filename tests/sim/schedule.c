/* Runs one schedule: the workload with fault injection, a final iteration of each worker without
 * faults, and a check for leftover keys. */
#include "checkers.h"
#include "deployment.h"
#include "eviction.h"
#include "faults.h"

/* Far longer than the final iterations of all workers take. */
constexpr nxl_time COMPLETION_TIMEOUT = 90 * NXL_SECOND;

const char *const NAMES[] = {"a", "b", "p", "o", "c"};
const char *const KEYS[] = {"lock:a", "lock:b", "lock:p", "lock:o", "lock:c"};

schedule_config config;
sim_statistics statistics;

static const scenario *choose_scenario(const schedule_options *options)
{
    static const scenario UNCONSTRAINED = {};
    const scenario *picked = &SCENARIOS[random_below(SCENARIO_COUNT)];
    bool is_compatible =
        !options->deployment || !picked->deployment || picked->deployment == options->deployment;
    if (!random_one_in(8) || !is_compatible)
        picked = &UNCONSTRAINED;
    return options->scenario ? options->scenario : picked;
}

static void generate_config(const schedule_options *options)
{
    const scenario *constraints = choose_scenario(options);
    /* Waiters on a quorum or behind the proxy poll, so those schedules are the slowest. */
    static const deployment *const NOTIFYING_DEPLOYMENTS[] = {&SINGLE, &SENTINEL, &CLUSTER};
    const deployment *picked = NOTIFYING_DEPLOYMENTS[random_below(COUNT_OF(NOTIFYING_DEPLOYMENTS))];
    if (random_one_in(16))
        picked = random_one_in(3) ? &PROXY : &QUORUM;
    if (constraints->deployment)
        picked = constraints->deployment;
    config = (schedule_config){.deployment = options->deployment ? options->deployment : picked,
                               .scenario = constraints};
    config.latency = random_log_uniform(20, 10 * NXL_MS);
    config.lease_ms = random_log_uniform(300, 4000);
    config.timeout = random_log_uniform(200, 2000) * NXL_MS;
    config.restart_wait = random_log_uniform(500, 4000) * NXL_MS;
    if (config.deployment->is_quorum || config.deployment == &PROXY) {
        /* With polling, long waits would add run time without adding coverage. */
        config.latency = random_log_uniform(20, 3 * NXL_MS);
        config.lease_ms = random_between(100, 160);
        config.timeout = random_log_uniform(50, 200) * NXL_MS;
        config.restart_wait = random_log_uniform(400, 600) * NXL_MS;
    }
    if (constraints->has_short_leases) {
        config.lease_ms = random_between(600, 1500);
        config.timeout = 200 * NXL_MS;
        config.restart_wait = 4 * NXL_SECOND;
    }
    if (constraints->has_long_leases)
        config.restart_wait = nxl_min(config.restart_wait, 500 * NXL_MS);
    config.max_restart_wait = config.restart_wait;
    if (random_one_in(8) || constraints->has_mixed_restart_waits)
        config.max_restart_wait *= random_between(2, 4);
    config.permits = (int)random_between(1, 3);
    config.client_count = (size_t)random_between(2, MAX_CLIENTS - config.deployment->is_quorum);
    config.workload_features = (unsigned)random_between(0, ALL_FEATURES);
    if (random_one_in(2))
        config.workload_features &= (unsigned)random_between(0, ALL_FEATURES);
    if (random_one_in(4))
        config.workload_features |= FEATURE_SHORT_DELAYS;
    if (random_one_in(2))
        config.workload_features &= ~(FEATURE_ONCE | FEATURE_CACHE | FEATURE_BREAK);
    if (constraints->name)
        config.workload_features =
            constraints->workload_features | (random_one_in(4) ? config.workload_features : 0);
    if (constraints->is_crowded) {
        config.client_count = MAX_CLIENTS;
        config.latency = random_log_uniform(20, 200);
    }
    /* A quorum supports no semaphores, values or retention. */
    if (config.deployment->is_quorum)
        config.workload_features &=
            ~(FEATURE_PERMITS | FEATURE_CACHE | FEATURE_FENCED_WRITES | FEATURE_RETENTION);
    config.fault_period = random_between(1, 3) * config.lease_ms * NXL_MS;
}

/* Returns the time by which all lock keys must be gone. Without faults, the last release deletes
 * them. After a fault, an orphaned grant may last for one lease and a dead waiter's queue entry for
 * 3 s. Tickets, min_hold_ms, retention, done markers and cached values keep keys by design. */
static nxl_time get_cleanup_deadline()
{
    nxl_time max_ttl = (3 * config.lease_ms + 1000) * NXL_MS * 101 / 100;
    nxl_time deadline = simulation.now + 20 * config.latency;
    if (config.workload_features & (FEATURE_TICKETS | FEATURE_MIN_HOLD | FEATURE_ONCE |
                                    FEATURE_CACHE | FEATURE_BREAK | FEATURE_RETENTION))
        deadline += max_ttl;
    return get_quiescent_time() ? nxl_max(deadline, get_quiescent_time() + max_ttl) : deadline;
}

/* The first use of a server starts a restart delay, which most schedules complete before their
 * workload. Clients with different restart_wait values learn of each other then. */
static void start_workload()
{
    bool has_mixed_waits = config.max_restart_wait > config.restart_wait;
    if (has_mixed_waits || !random_one_in(8))
        clients_warm_up(has_mixed_waits ? config.client_count : 1);
    else
        config.fault_period += config.restart_wait + config.old_primary_window;
    TRACE("config", "the workload starts");
    config.faults_end_at = simulation.now + config.fault_period;
    clients_start_workers();
    deployment_start_saving();
    faults_init();
}

const char *schedule_run(uint64_t seed, const schedule_options *options)
{
    simulation_init(seed, options->is_tracing);
    generate_config(options);
    holder_checker_init();
    liveness_checker_init();
    queue_checker_init();
    record_checker_init();
    recipe_checker_init();
    workers_reset_tickets();
    clients_init();
    deployment_init();
    eviction_init();
    start_workload();

    simulation_run_until(config.faults_end_at);
    TRACE("config", "fault injection ends");
    while (!clients_are_done() && simulation_run_step(config.faults_end_at + COMPLETION_TIMEOUT))
        continue;
    if (!clients_are_done())
        simulation_fail("workers did not finish within %d s after fault injection ended",
                        (int)(COMPLETION_TIMEOUT / NXL_SECOND));
    simulation_run_until(get_cleanup_deadline());
    check_leftover_keys();

    simulation.is_tracing = false;
    clients_destroy();
    network_destroy();
    deployment_destroy();
    simulation_destroy();
    return *simulation.failure ? simulation.failure : nullptr;
}
