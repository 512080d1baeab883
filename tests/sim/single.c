/* A primary and its replica behind one plain address, which leads to the current primary. */
#include "deployment.h"
#include "network.h"
#include "protocol/constants.h"

static server *current_primary;
static server *replaced_primary; /* null once it has been demoted */
static nxl_timer demotion_timer;
static nxl_time next_failover_at;

/* Some clients still reach a replaced primary, as through a stale DNS cache. */
static server *resolve_host(size_t client_index)
{
    return replaced_primary && client_index % 2 ? replaced_primary : current_primary;
}

static server *get_primary([[maybe_unused]] size_t name_index)
{
    return current_primary;
}

/* Returns false if the current state permits no failover from `target`. */
static bool promote_replica(server *target)
{
    server *replica = target->replica;
    if (!replica || !replica->running || simulation.now < next_failover_at ||
        deployment_hides_demotion(replica))
        return false;
    deployment_promote_replica(replica);
    current_primary = replica;
    next_failover_at = simulation.now + MIN_FAILOVER_INTERVAL;
    return true;
}

static nxl_time fail_over(server *target)
{
    if (!promote_replica(target))
        return -1;
    nxl_time downtime = random_log_uniform(NXL_MS, NXL_SECOND);
    if (random_one_in(2) && !deployment_needs_script_cache(target)) {
        TRACE(target->name, "passes its connections to %s", current_primary->name);
        network_move_connections(target, current_primary);
    }
    if (deployment_needs_script_cache(target) || random_one_in(2))
        deployment_crash_server(target, downtime);
    server_set_primary(target, current_primary);
    return downtime;
}

static void on_demotion([[maybe_unused]] nxl_timer *timer)
{
    TRACE(replaced_primary->name, "is made a replica");
    replaced_primary->is_replaced = false;
    server_set_primary(replaced_primary, current_primary);
    replaced_primary = nullptr;
}

/* With suspect_until, the primary has already counted its replica as lost. */
static bool has_recorded_replica(const server *primary)
{
    for (const key *entry = primary->data.keys; entry; entry = entry->next)
        if (key_is_auxiliary(entry, "epoch:"))
            return strstr(entry->members->prev->text, "replica_count=1") &&
                   !strstr(entry->members->prev->text, "suspect_until=") &&
                   strstr(entry->members->prev->text, primary->replication_id);
    return false;
}

/* The old primary wakes and serves its open connections until it is demoted. With replicas=1 it can
 * confirm nothing. Otherwise only the loss of a healthy replica during the freeze distinguishes it
 * from the limit on two primaries behind one address. */
static nxl_time replace_frozen_primary(server *target)
{
    if (!target->running || !(config.requires_replica || has_recorded_replica(target)) ||
        !promote_replica(target))
        return -1;
    nxl_time freeze = random_between(0, config.restart_wait);
    bool sees_closed_link = random_one_in(2);
    if (!config.requires_replica)
        freeze += nxl_max(sees_closed_link ? MIN_FAILOVER_INTERVAL : MIN_REPLACED_FREEZE,
                          config.max_restart_wait / 2);
    nxl_time duration = freeze + random_between(0, config.restart_wait * 19 / 10);
    replaced_primary = target;
    target->is_replaced = true;
    target->frozen_until = nxl_max(target->frozen_until, simulation.now + freeze);
    if (sees_closed_link)
        target->link_closes_at = target->frozen_until + random_between(0, NXL_REPLICA_PROBE_US / 2);
    target->stale_until = simulation.now + duration;
    sim_timer_set(&demotion_timer, target->stale_until);
    return duration;
}

static const char *create_servers()
{
    current_primary = deployment_add_server("standalone");
    server_set_primary(deployment_add_server("standalone"), current_primary);
    replaced_primary = nullptr;
    next_failover_at = 0;
    sim_timer_init(&demotion_timer, on_demotion);
    if (!random_one_in(4))
        return "redis://192.0.2.1";
    config.old_primary_window = NXL_SECOND;
    return "redis://db";
}

const deployment SINGLE = {
    .name = "single",
    .create_servers = create_servers,
    .get_primary = get_primary,
    .fail_over = fail_over,
    .replace_frozen_primary = replace_frozen_primary,
    .resolve_host = resolve_host,
};
