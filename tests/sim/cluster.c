/* Two shards, each a primary and a replica. A lock's slot migrates between them key by key. */
#include "checkers.h"
#include "deployment.h"
#include "model/command.h"
#include "protocol/slot.h"
#include "schedule.h"

#include <inttypes.h>
#include <stdio.h>

/* A node id is the number of its server, padded to 40 digits. */
#define NODE_ID_SUFFIX "000000000000000000000000000000000000000"

constexpr int SHARD_COUNT = 2;

/* A real Cluster takes longer than this between two elections in one shard. */
constexpr nxl_time MIN_ELECTION_INTERVAL = 5 * NXL_SECOND;

/* A primary that hears from no other node for this long confirms nothing. */
constexpr nxl_time MAX_ISOLATION_TIME = 4 * NXL_SECOND;

typedef struct shard {
    server *primary;
    server *old_primary; /* unaware of the failover; keeps serving if it is running */
    nxl_timer demotion_timer;
    nxl_time partitioned_at; /* since when old_primary has not heard from another node */
    bool is_takeover;        /* No node has marked old_primary as failed. */
    nxl_time next_failover_at;
} shard;

typedef struct migration {
    nxl_timer timer;
    bool in_progress;
    size_t name_index;
    nxl_time ends_at;
} migration;

static shard shards[SHARD_COUNT];
static uint16_t slots[NAME_COUNT];
static size_t shard_indexes[NAME_COUNT];
static int config_epochs[MAX_SERVERS];
static int current_epoch; /* the highest config epoch */
static migration active_migration;
static int finished_migration_count;
static bool denies_cluster_command;
static bool permits_takeover;
/* Shared holds and permits expire at an absolute time, so a migration to a server with a different
 * clock would be a clock step for them. */
static bool clocks_are_synchronized;

static size_t get_slot_owner(unsigned slot)
{
    for (size_t name_index = 0; name_index < NAME_COUNT; name_index++)
        if (slots[name_index] == slot)
            return shard_indexes[name_index];
    return slot / (NXL_SLOT_COUNT / SHARD_COUNT);
}

static shard *get_shard(const server *node)
{
    return &shards[(node - servers) / 2];
}

static int get_node_id(const server *node)
{
    return (int)(node - servers) + 1;
}

static server *get_primary_known_to(const server *node, unsigned slot)
{
    const shard *owner = &shards[get_slot_owner(slot)];
    return owner->old_primary == node ? owner->old_primary : owner->primary;
}

static server *get_migration_source()
{
    return shards[shard_indexes[active_migration.name_index]].primary;
}

static server *get_migration_target()
{
    return shards[!shard_indexes[active_migration.name_index]].primary;
}

static server *get_primary(size_t name_index)
{
    server *owner = shards[shard_indexes[name_index]].primary;
    bool has_moved = active_migration.in_progress && active_migration.name_index == name_index &&
                     get_record_expiry(get_migration_target(), name_index, nullptr) >
                         get_record_expiry(owner, name_index, nullptr);
    return has_moved ? get_migration_target() : owner;
}

/* ---- Requests ---- */

static bool reply_redirect(request *call, const char *code, unsigned slot, const server *node)
{
    char line[80];
    snprintf(line, sizeof line, "-%s %u %s:6379", code, slot, node->name);
    reply_line(call,
               call->is_from_script ? "-ERR Script attempted to access a non local key" : line);
    return true;
}

static bool redirect_request(request *call, const byte_string *keys, size_t count)
{
    const server *node = call->server;
    unsigned slot = nxl_compute_slot(keys->text, keys->length);
    size_t missing_count = 0;
    bool has_multiple_keys = false;
    for (size_t i = 0; i < count; i++) {
        if (nxl_compute_slot(keys[i].text, keys[i].length) != slot)
            return reply_redirect(call, "CROSSSLOT", slot, node);
        has_multiple_keys |=
            keys[i].length != keys->length || strcmp(keys[i].text, keys->text) != 0;
        missing_count += !keyspace_find(&node->data, keys[i], server_get_time_ms(node));
    }
    bool migrating = active_migration.in_progress && slots[active_migration.name_index] == slot &&
                     !request_argument_equals(call, 0, "SSUBSCRIBE");
    if (migrating && node == get_migration_target() && call->session->asking)
        return has_multiple_keys && missing_count && reply_redirect(call, "TRYAGAIN", slot, node);
    if (node != get_primary_known_to(node, slot))
        return reply_redirect(call, "MOVED", slot, get_primary_known_to(node, slot));
    return migrating && missing_count &&
           reply_redirect(call, missing_count < count ? "TRYAGAIN" : "ASK", slot,
                          get_migration_target());
}

static void append_node(nxl_buffer *out, const server *node)
{
    nxl_resp_begin_command(out, 2);
    nxl_resp_append_text(out, node->name);
    reply_integer(out, 6379);
}

/* Returns the last slot of the range that starts at `first`. Each lock's slot is a separate
 * range. */
static unsigned get_range_end(unsigned first)
{
    unsigned last = first | (NXL_SLOT_COUNT / SHARD_COUNT - 1);
    for (size_t name_index = 0; name_index < NAME_COUNT; name_index++)
        if (slots[name_index] >= first && slots[name_index] <= last)
            last = slots[name_index] - (slots[name_index] > first);
    return last;
}

static void reply_slot_map(request *call)
{
    size_t count = 0;
    for (unsigned first = 0; first < NXL_SLOT_COUNT; first = get_range_end(first) + 1)
        count++;
    nxl_resp_begin_command(call->reply, count);
    for (unsigned first = 0; first < NXL_SLOT_COUNT; first = get_range_end(first) + 1) {
        const server *primary = get_primary_known_to(call->server, first);
        nxl_resp_begin_command(call->reply, 4);
        reply_integer(call->reply, first);
        reply_integer(call->reply, get_range_end(first));
        append_node(call->reply, primary);
        append_node(call->reply, &servers[(primary - servers) ^ 1]);
    }
}

static void append_slot_ranges(nxl_buffer *out, const server *viewer, const server *node)
{
    for (unsigned first = 0, last = 0; first < NXL_SLOT_COUNT; first = last + 1) {
        last = get_range_end(first);
        if (get_primary_known_to(viewer, first) != node)
            continue;
        while (last + 1 < NXL_SLOT_COUNT && get_primary_known_to(viewer, last + 1) == node)
            last = get_range_end(last + 1);
        append_formatted(out, " %u", first);
        if (last > first)
            append_formatted(out, "-%u", last);
    }
    if (!active_migration.in_progress || viewer != node)
        return;
    unsigned slot = slots[active_migration.name_index];
    if (node == get_migration_source())
        append_formatted(out, " [%u->-%d" NODE_ID_SUFFIX "]", slot,
                         get_node_id(get_migration_target()));
    else if (node == get_migration_target())
        append_formatted(out, " [%u-<-%d" NODE_ID_SUFFIX "]", slot,
                         get_node_id(get_migration_source()));
}

static int64_t get_last_pong_ms(const server *viewer)
{
    const shard *self = get_shard(viewer);
    nxl_time age = self->old_primary == viewer ? simulation.now - self->partitioned_at : 0;
    return server_get_time_ms(viewer) - age / NXL_MS;
}

/* A partitioned old primary still sees itself as the primary of its shard. */
static void append_node_line(nxl_buffer *out, const server *viewer, const server *node)
{
    const shard *self = get_shard(node);
    const server *primary = self->old_primary == viewer ? viewer : self->primary;
    bool has_failed =
        node != viewer && (node == self->old_primary ? !self->is_takeover : !node->running);
    bool is_primary = node == primary || node == self->old_primary;
    append_formatted(out, "%d" NODE_ID_SUFFIX " %s:6379@16379 %s%s%s ", get_node_id(node),
                     node->name, node == viewer ? "myself," : "", is_primary ? "master" : "slave",
                     has_failed ? ",fail" : "");
    if (is_primary)
        append_formatted(out, "-");
    else
        append_formatted(out, "%d" NODE_ID_SUFFIX, get_node_id(primary));
    append_formatted(out, " 0 %" PRId64 " %d %s", node == viewer ? 0 : get_last_pong_ms(viewer),
                     config_epochs[(is_primary ? node : primary) - servers],
                     has_failed ? "disconnected" : "connected");
    append_slot_ranges(out, viewer, node);
    append_formatted(out, "\n");
}

static void reply_node_list(request *call)
{
    static nxl_buffer text;
    nxl_buffer_clear(&text);
    for (const server *node = servers; node < servers + server_count; node++)
        append_node_line(&text, call->server, node);
    nxl_resp_append_bytes(call->reply, text.data, text.length);
}

static void handle_cluster(request *call)
{
    if (denies_cluster_command)
        reply_line(call, "-NOPERM this user has no permissions to run the 'cluster' command");
    else if (request_argument_equals(call, 1, "SLOTS"))
        reply_slot_map(call);
    else if (request_argument_equals(call, 1, "NODES"))
        reply_node_list(call);
    else
        request_fail_unsupported(call);
}

static void handle_asking(request *call)
{
    reply_line(call, "+OK");
}

/* ---- Failover ---- */

static void demote_old_primary(shard *self)
{
    TRACE(self->old_primary->name, "becomes a replica");
    if (self->old_primary->running && self->old_primary->frozen_until < self->partitioned_at)
        self->primary->old_primary_stopped_at = simulation.now;
    server_set_primary(self->old_primary, self->primary);
    server_unsubscribe(self->old_primary, -1);
    self->old_primary = nullptr;
    self->is_takeover = false;
}

static void on_demotion(nxl_timer *timer)
{
    demote_old_primary(NXL_CONTAINER_OF(timer, shard, demotion_timer));
}

/* Promotes the replica of `target`, which keeps serving for `duration` if it is running. */
static void promote_replica(server *target, nxl_time duration)
{
    shard *self = get_shard(target);
    server *replica = target->replica;
    deployment_promote_replica(replica);
    config_epochs[replica - servers] = ++current_epoch;
    self->primary = replica;
    self->old_primary = target;
    self->partitioned_at = simulation.now;
    self->next_failover_at = simulation.now + MIN_ELECTION_INTERVAL;
    target->stale_until = simulation.now + duration;
    if (duration)
        sim_timer_set(&self->demotion_timer, target->stale_until);
    else
        demote_old_primary(self);
}

static bool hides_promotion(const server *replica)
{
    bool was_primary = config_epochs[replica - servers] != 0;
    return deployment_needs_script_cache(replica) ? was_primary
                                                  : deployment_hides_demotion(replica);
}

static bool can_fail_over(const server *target)
{
    return target->replica && target->replica->running &&
           !(denies_cluster_command && hides_promotion(target->replica)) &&
           simulation.now >= get_shard(target)->next_failover_at;
}

/* Simulates a manual failover without data loss, a failover after a crash, or a failover from a
 * partitioned primary that detects the partition within the time that nxlock tolerates, or a
 * takeover from a primary that has just been partitioned. */
static nxl_time fail_over(server *target)
{
    if (!can_fail_over(target))
        return -1;
    bool is_manual = random_one_in(3) && server_replicate(target);
    nxl_time fault_duration = is_manual ? 0 : random_between(1, config.restart_wait * 7 / 10);
    get_shard(target)->is_takeover = permits_takeover && !is_manual;
    if (get_shard(target)->is_takeover)
        fault_duration = random_between(1, MAX_ISOLATION_TIME);
    else if (!is_manual && random_one_in(2))
        deployment_crash_server(target, fault_duration + 1);
    promote_replica(target, fault_duration);
    return fault_duration;
}

/* A primary that wakes serves its clients before it reads the cluster bus. */
static nxl_time replace_frozen_primary(server *target)
{
    if (!can_fail_over(target) || !target->running || denies_cluster_command)
        return -1;
    nxl_time freeze = MIN_REPLACED_FREEZE + random_between(0, 2 * config.restart_wait);
    nxl_time duration = freeze + random_log_uniform(config.latency, 100 * NXL_MS);
    target->frozen_until = nxl_max(target->frozen_until, simulation.now + freeze);
    promote_replica(target, duration);
    return duration;
}

/* ---- Migration ---- */

static key *pick_key_to_migrate(const server *node)
{
    key *picked = nullptr;
    size_t candidate_count = 0;
    for (key *entry = node->data.keys; entry; entry = entry->next)
        if (nxl_compute_slot(entry->name, entry->length) == slots[active_migration.name_index] &&
            random_one_in(++candidate_count))
            picked = entry;
    return picked;
}

/* Keys move only between two primaries that are running and agree on the configuration. */
static bool can_migrate_keys()
{
    return shards[0].primary->running && !shards[0].old_primary && shards[1].primary->running &&
           !shards[1].old_primary;
}

/* Without CLUSTER NODES no script can see that a slot has arrived. As the limits state, a migration
 * must then not end while a hold whose record the source has lost may be valid. */
static nxl_time get_lost_holds_end(const server *source)
{
    return denies_cluster_command && source->data_lost_at
               ? source->data_lost_at + config.old_primary_window + config.max_restart_wait
               : 0;
}

static void on_migration_step(nxl_timer *timer)
{
    if (!can_migrate_keys()) {
        checker_on_fault(nullptr, 0);
        sim_timer_set(timer, simulation.now + 100 * NXL_MS);
        return;
    }
    key *entry = pick_key_to_migrate(get_migration_source());
    if (entry) {
        TRACE(get_migration_source()->name, "migrates %s", key_get_display_name(entry));
        /* MIGRATE skips an expired key, which must not replace a restored record. */
        if (entry->expires_ms >= server_get_time_ms(get_migration_source()))
            keyspace_copy_key(&get_migration_target()->data, entry);
        keyspace_delete(&get_migration_source()->data, entry);
        sim_timer_set(timer, simulation.now +
                                 random_between(
                                     0, nxl_max(active_migration.ends_at - simulation.now, 0) / 2));
    } else if (simulation.now < active_migration.ends_at) {
        sim_timer_set(timer, active_migration.ends_at);
    } else if (simulation.now < get_lost_holds_end(get_migration_source())) {
        checker_on_fault(nullptr, get_lost_holds_end(get_migration_source()) - simulation.now);
        sim_timer_set(timer, get_lost_holds_end(get_migration_source()));
    } else {
        TRACE(get_migration_target()->name, "now serves the slot of \"%s\"",
              NAMES[active_migration.name_index]);
        server_unsubscribe(get_migration_source(), slots[active_migration.name_index]);
        if (config_epochs[get_migration_target() - servers] != current_epoch)
            config_epochs[get_migration_target() - servers] = ++current_epoch;
        /* Without INFO, a node that has its earlier slots again, under a higher config epoch,
         * cannot be distinguished from one that has been a replica. */
        if (servers->denies_info && finished_migration_count++)
            checker_on_data_loss(get_migration_target());
        active_migration.in_progress = false;
        shard_indexes[active_migration.name_index] ^= 1;
    }
}

static nxl_time migrate_slot(nxl_time duration)
{
    if (!clocks_are_synchronized || active_migration.in_progress || !can_migrate_keys())
        return -1;
    active_migration.name_index = random_one_in(2) ? NAME_A : random_below(NAME_COUNT);
    active_migration.ends_at = simulation.now + duration;
    active_migration.in_progress = true;
    for (key *stale; (stale = pick_key_to_migrate(get_migration_target()));)
        keyspace_delete(&get_migration_target()->data, stale);
    sim_timer_set(&active_migration.timer, simulation.now + random_between(0, duration / 2));
    return duration;
}

static const char *create_servers()
{
    static const command COMMANDS[] = {
        {"ASKING", handle_asking, 1, 0}, {"CLUSTER", handle_cluster, 2, 0}, {}};
    deployment_commands = COMMANDS;
    current_epoch = 0;
    memset(config_epochs, 0, sizeof config_epochs);
    for (shard *self = shards; self < shards + SHARD_COUNT; self++) {
        *self = (shard){.primary = deployment_add_server("cluster")};
        server_set_primary(deployment_add_server("cluster"), self->primary);
        self->primary->redirect = self->primary->replica->redirect = redirect_request;
        config_epochs[self->primary - servers] = ++current_epoch;
        sim_timer_init(&self->demotion_timer, on_demotion);
    }
    for (size_t name_index = 0; name_index < NAME_COUNT; name_index++) {
        slots[name_index] = nxl_compute_slot(KEYS[name_index], strlen(KEYS[name_index]));
        shard_indexes[name_index] = random_below(SHARD_COUNT);
    }
    clocks_are_synchronized = !random_one_in(4);
    for (size_t i = 1; clocks_are_synchronized && i < server_count; i++)
        servers[i].clock = servers[0].clock;
    active_migration = (migration){};
    finished_migration_count = 0;
    sim_timer_init(&active_migration.timer, on_migration_step);
    denies_cluster_command = random_one_in(64);
    permits_takeover = !denies_cluster_command && random_one_in(8);
    config.old_primary_window = nxl_max(config.max_restart_wait * 3 / 4,
                                        permits_takeover ? MAX_ISOLATION_TIME + 100 * NXL_MS : 0);
    return random_one_in(8) ? "redis://s2" : "redis://s1";
}

const deployment CLUSTER = {
    .name = "cluster",
    .create_servers = create_servers,
    .get_primary = get_primary,
    .fail_over = fail_over,
    .replace_frozen_primary = replace_frozen_primary,
    .migrate_slot = migrate_slot,
};
