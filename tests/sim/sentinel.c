/* A primary, its replica and three Sentinels. Each Sentinel learns of a failover at a different
 * time, and the old primary, if it is running, accepts writes for several more seconds. */
#include "deployment.h"
#include "model/command.h"
#include "schedule.h"

constexpr int FIRST_SENTINEL = 2;
constexpr int SENTINEL_COUNT = 3;

typedef struct sentinel_view {
    nxl_timer timer;
    server *primary;
    int64_t config_epoch;
} sentinel_view;

static sentinel_view views[SENTINEL_COUNT];
static server *elected_primary; /* the most recently promoted server */
static server *old_primary;     /* null once it has been demoted */
static int64_t config_epoch;    /* of the latest failover */
static nxl_timer demotion_timer;
static nxl_time next_failover_at;

static server *get_majority_primary([[maybe_unused]] size_t name_index)
{
    return views[views[0].primary == views[1].primary ? 0 : 2].primary;
}

static void on_failover_propagated(nxl_timer *timer)
{
    sentinel_view *self = NXL_CONTAINER_OF(timer, sentinel_view, timer);
    TRACE(servers[FIRST_SENTINEL + (self - views)].name, "reports %s as the primary",
          elected_primary->name);
    server *previous_primary = get_majority_primary(0);
    self->primary = elected_primary;
    self->config_epoch = config_epoch;
    if (get_majority_primary(0) != previous_primary)
        deployment_record_data_loss(elected_primary);
}

static void on_demotion([[maybe_unused]] nxl_timer *timer)
{
    TRACE(old_primary->name, "is made a replica");
    server_disconnect_clients(old_primary);
    server_set_primary(old_primary, elected_primary);
    old_primary = nullptr;
}

static nxl_time fail_over(server *target)
{
    server *replica = target->replica;
    if (!replica || !replica->running || old_primary || simulation.now < next_failover_at)
        return -1;
    nxl_time propagation_time = random_log_uniform(NXL_MS, NXL_SECOND);
    nxl_time fault_duration = propagation_time + random_log_uniform(10 * NXL_MS, 3 * NXL_SECOND);
    if (random_one_in(3))
        deployment_crash_server(target, random_between(0, fault_duration));
    server_disconnect_clients(replica);
    deployment_promote_replica(replica);
    next_failover_at = simulation.now + MIN_FAILOVER_INTERVAL;
    target->stale_until = simulation.now + fault_duration;
    elected_primary = replica;
    config_epoch++;
    old_primary = target;
    for (size_t i = 0; i < SENTINEL_COUNT; i++)
        sim_timer_set(&views[i].timer, simulation.now + random_between(0, propagation_time));
    sim_timer_set(&demotion_timer, simulation.now + fault_duration);
    return fault_duration;
}

static nxl_time replace_frozen_primary(server *target)
{
    nxl_time duration = fail_over(target);
    target->frozen_until =
        nxl_max(target->frozen_until, simulation.now + random_between(0, nxl_max(duration, 0)));
    return duration;
}

static void reply_other_sentinels(request *call)
{
    nxl_resp_begin_command(call->reply, SENTINEL_COUNT - 1);
    for (const server *other = &servers[FIRST_SENTINEL]; other < servers + server_count; other++)
        if (other != call->server)
            nxl_resp_append_command(
                call->reply, NXL_ARGV("ip", other->name, "port", "26379", "runid", other->name));
}

static void reply_primary_state(request *call, const sentinel_view *self)
{
    char epoch[NXL_DECIMAL_SIZE + 1] = "";
    nxl_format_decimal(epoch, self->config_epoch);
    nxl_resp_append_command(call->reply, NXL_ARGV("name", "main", "ip", self->primary->name, "port",
                                                  "6379", "runid", self->primary->run_id, "flags",
                                                  "master", "config-epoch", epoch, "quorum", "2"));
}

static void handle_sentinel(request *call)
{
    const sentinel_view *self = &views[call->server - servers - FIRST_SENTINEL];
    if (request_argument_equals(call, 1, "MYID"))
        nxl_resp_append_text(call->reply, call->server->name);
    else if (request_argument_equals(call, 1, "SENTINELS"))
        reply_other_sentinels(call);
    else if (request_argument_equals(call, 1, "MASTER"))
        reply_primary_state(call, self);
    else if (request_argument_equals(call, 1, "GET-MASTER-ADDR-BY-NAME"))
        nxl_resp_append_command(call->reply, NXL_ARGV(self->primary->name, "6379"));
    else
        request_fail_unsupported(call);
}

static const char *create_servers()
{
    static const command COMMANDS[] = {{"SENTINEL", handle_sentinel, 2, 0}, {}};
    deployment_commands = COMMANDS;
    elected_primary = deployment_add_server("standalone");
    old_primary = nullptr;
    config_epoch = 0;
    next_failover_at = 0;
    server_set_primary(deployment_add_server("standalone"), elected_primary);
    for (size_t i = 0; i < SENTINEL_COUNT; i++) {
        deployment_add_server("sentinel");
        views[i].primary = elected_primary;
        views[i].config_epoch = 0;
        sim_timer_init(&views[i].timer, on_failover_propagated);
    }
    sim_timer_init(&demotion_timer, on_demotion);
    /* For this long, clients may still rely on a Sentinel majority for the old primary. */
    config.old_primary_window =
        nxl_min(nxl_max(config.max_restart_wait / 5, 500 * NXL_MS), 2 * NXL_SECOND);
    return random_one_in(4) ? "redis-sentinel://s3:26379,s4:26379"
                            : "redis-sentinel://s3:26379,s4:26379,s5:26379";
}

const deployment SENTINEL = {
    .name = "sentinel",
    .create_servers = create_servers,
    .url_fragment = "#main",
    .get_primary = get_majority_primary,
    .fail_over = fail_over,
    .replace_frozen_primary = replace_frozen_primary,
};
