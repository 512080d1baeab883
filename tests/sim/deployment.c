#include "deployment.h"

#include "checkers.h"
#include "model/command.h"
#include "network.h"

#include <stdio.h>

constexpr nxl_time EPOCH = 1800000000 * NXL_SECOND;
constexpr nxl_time MAX_CLOCK_SKEW = 40 * NXL_MS;

server servers[MAX_SERVERS];
size_t server_count;

typedef struct machine {
    nxl_timer boot_timer;
    keyspace snapshot;
} machine;

static machine machines[MAX_SERVERS];
static nxl_timer save_timer;

void deployment_record_data_loss(server *target)
{
    target->data_lost_at = nxl_max(target->data_lost_at, simulation.now);
    checker_on_data_loss(target);
}

bool deployment_needs_script_cache(const server *host)
{
    return host->denies_info && host->has_fixed_address;
}

bool deployment_hides_demotion(const server *replica)
{
    if (!replica->denies_info || replica->has_fixed_address)
        return false;
    for (const key *entry = replica->data.keys; entry; entry = entry->next)
        if ((key_is_auxiliary(entry, "epoch:") || key_is_auxiliary(entry, "node")) &&
            strstr(entry->members->prev->text, strchr(replica->function_text, 'x') + 1))
            return true;
    return false;
}

void deployment_boot_server(server *target)
{
    keyspace *snapshot = &machines[target - servers].snapshot;
    if (random_one_in(2))
        keyspace_clear(snapshot);
    TRACE(target->name, "starts %s", snapshot->keys ? "from a snapshot" : "empty");
    keyspace_copy(&target->data, snapshot);
    server_start_process(target);
    if (strcmp(target->mode, "sentinel") != 0)
        deployment_record_data_loss(target);
    server_replicate(target->primary ? target->primary : target);
}

static void on_boot(nxl_timer *timer)
{
    deployment_boot_server(&servers[NXL_CONTAINER_OF(timer, machine, boot_timer) - machines]);
}

/* Saves or replicates at random times, so that snapshots and replicas lag by varying amounts. */
static void on_save(nxl_timer *timer)
{
    size_t i = random_below(server_count);
    if (random_one_in(2))
        server_replicate(&servers[i]);
    else if (servers[i].running)
        keyspace_copy(&machines[i].snapshot, &servers[i].data);
    if (simulation.now < config.faults_end_at)
        sim_timer_set(timer, simulation.now + random_between(0, config.fault_period / 4 /
                                                                    (int64_t)server_count));
}

server *deployment_add_server(const char *mode)
{
    size_t i = server_count++;
    server *self = &servers[i];
    *self = (server){
        .clock = clock_create_random(EPOCH + random_between(0, 1) *
                                                 random_between(-MAX_CLOCK_SKEW, MAX_CLOCK_SKEW)),
        .mode = mode,
        .has_coarse_clock = config.scenario->is_crowded && !config.scenario->evicts_steadily,
        .script_hook = run_script_with_checks,
    };
    snprintf(self->name, sizeof self->name, "s%c", (char)('1' + i));
    server_start_process(self);
    sim_timer_init(&machines[i].boot_timer, on_boot);
    return self;
}

void deployment_init()
{
    server_count = 0;
    deployment_commands = nullptr;
    config.base_url = config.deployment->create_servers();
    config.requires_replica = servers[0].replica && random_one_in(8);
    bool denies_info = random_one_in(8) || config.scenario->denies_info;
    bool has_fixed_address = config.deployment != &PROXY && random_one_in(denies_info ? 4 : 32);
    bool denies_pubsub = random_one_in(64) || config.deployment == &PROXY;
    TRACE("config", "%s%s%s%s", config.deployment->name, denies_info ? ", without INFO" : "",
          has_fixed_address ? ", without address randomization" : "",
          denies_pubsub ? ", without pub/sub" : "");
    for (size_t i = 0; i < server_count; i++) {
        servers[i].denies_info = denies_info;
        servers[i].denies_pubsub = denies_pubsub;
        servers[i].has_fixed_address = has_fixed_address;
        if (has_fixed_address)
            server_start_process(&servers[i]);
        TRACE(servers[i].name, "has clock offset %+d us and drift %+d ppm",
              (int)(servers[i].clock.offset - EPOCH), (int)servers[i].clock.drift_ppm);
    }
}

void deployment_start_saving()
{
    sim_timer_init(&save_timer, on_save);
    sim_timer_set(&save_timer, simulation.now);
}

void deployment_destroy()
{
    for (size_t i = 0; i < server_count; i++) {
        keyspace_clear(&servers[i].data);
        keyspace_clear(&machines[i].snapshot);
    }
}

server *deployment_resolve_host(size_t client_index, const char *host)
{
    return config.deployment->resolve_host ? config.deployment->resolve_host(client_index)
                                           : &servers[host[strlen(host) - 1] - '1'];
}

void deployment_crash_server(server *target, nxl_time downtime)
{
    if (random_one_in(4))
        network_blackhole(nullptr, target);
    server_stop_process(target);
    checker_on_data_loss(target);
    sim_timer_set(&machines[target - servers].boot_timer, simulation.now + downtime);
}

void deployment_promote_replica(server *replica)
{
    TRACE(replica->name, "is promoted");
    server_promote(replica);
    deployment_record_data_loss(replica);
}

/* ---- Quorum of independent servers ---- */

static const char *create_quorum_servers()
{
    size_t count = random_one_in(8) ? 5 : 3;
    while (server_count < count)
        deployment_add_server("standalone");
    return count == 5 ? "redis-quorum://192.0.2.1,192.0.2.2,192.0.2.3,192.0.2.4,192.0.2.5"
                      : "redis-quorum://192.0.2.1,192.0.2.2,192.0.2.3";
}

const deployment QUORUM = {
    .name = "quorum", .is_quorum = true, .create_servers = create_quorum_servers};
