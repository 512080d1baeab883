/* Checks `once`, cached values and fenced writes. The holder checker covers their locks, and so
 * verifies that a value has one loader at a time. */
#include "checkers.h"

#include <stdlib.h>

/* A cached or fenced write. Its value is its index in `writes`. Times are in true time. */
typedef struct value_write {
    const worker *worker;
    bool is_fenced;
    uint64_t fence;
    nxl_time started_at;
    nxl_time finished_at; /* NXL_NEVER while it is pending */
    nxl_time fresh_until; /* lower bound */
    bool is_confirmed;
} value_write;

static value_write writes[256];
static size_t write_count;

/* The latest confirmed commit of the `once`. */
static nxl_time once_requested_at;
static nxl_time once_window_ends_at; /* lower bound */

void recipe_checker_init()
{
    write_count = 0;
    once_window_ends_at = 0;
}

/* Returns the earliest true time at which a TTL of `duration_ms` that starts at `start` expires. */
static nxl_time get_earliest_expiry(nxl_time start, int64_t duration_ms)
{
    return start + duration_ms * NXL_MS * 99 / 100 - 2 * NXL_MS;
}

void checker_on_once_committed(const worker *self)
{
    once_requested_at = self->requested_at;
    once_window_ends_at =
        get_earliest_expiry(self->committed_at, (int64_t)self->parameters.policy.window_ms);
}

static void check_once_grant(const worker *self)
{
    if (simulation.now < once_window_ends_at && !data_was_lost_since(once_requested_at) &&
        get_revocation_since(NAME_O, nxl_min(once_requested_at, self->requested_at)) !=
            REVOKED_BY_DELETION)
        simulation_fail("%s was granted \"%s\" within the window of a commit", self->name,
                        NAMES[NAME_O]);
}

/* Returns the last cached write that was confirmed before `time` and must still be stored. */
static const value_write *find_last_cached_write(nxl_time time)
{
    for (size_t i = write_count; i-- > 0;) {
        const value_write *item = &writes[i];
        if (item->is_fenced)
            continue;
        /* A later unconfirmed write may have replaced it. */
        bool is_stored = item->is_confirmed && item->finished_at < time &&
                         !data_was_lost_since(item->started_at) &&
                         !keys_were_evicted_since(item->started_at);
        return is_stored ? item : nullptr;
    }
    return nullptr;
}

/* A loader reads the value again while it holds the lock, so it sees every earlier write. */
static void check_loader_grant(const worker *self)
{
    const value_write *last = find_last_cached_write(simulation.now);
    if (last && get_revocation_since(NAME_C, self->requested_at) != REVOKED_BY_DELETION &&
        simulation.now < last->fresh_until)
        simulation_fail("%s must load \"%s\" although value %td is fresh", self->name,
                        NAMES[NAME_C], last - writes);
}

void check_recipe_grant(const worker *self)
{
    if (self->parameters.policy.window_ms)
        check_once_grant(self);
    else if (self->name_indexes[0] == NAME_C)
        check_loader_grant(self);
}

/* A demoted primary answers reads on its open connections, from data that may lag. */
static bool was_replica_read_since(nxl_time start)
{
    for (size_t i = 0; i < server_count; i++)
        if (servers[i].replica_read_at && servers[i].replica_read_at >= start)
            return true;
    return false;
}

void checker_on_cached_value_read(const worker *self, const nxl_value *value)
{
    const value_write *source = &writes[strtoul(value->data, nullptr, 10)];
    const value_write *last = find_last_cached_write(self->requested_at);
    if (value->stale && !self->cache_waiter.stale_ms)
        simulation_fail("%s received a stale value without stale_ms", self->name);
    if (last && source->fence < last->fence && !was_replica_read_since(self->requested_at))
        simulation_fail("%s read value %td, which value %td had replaced", self->name,
                        source - writes, last - writes);
}

int64_t checker_on_write_started(const worker *self, int64_t ttl_ms)
{
    if (write_count == COUNT_OF(writes)) {
        simulation_fail("checker capacity exceeded: %zu writes", write_count);
        return 0;
    }
    writes[write_count] = (value_write){.worker = self,
                                        .is_fenced = self->name_indexes[0] != NAME_C,
                                        .fence = nxl_reference_get_fence(self->references),
                                        .started_at = simulation.now,
                                        .finished_at = NXL_NEVER,
                                        .fresh_until = get_earliest_expiry(simulation.now, ttl_ms)};
    return (int64_t)write_count++;
}

void checker_on_write_finished(int64_t value_id, bool is_confirmed)
{
    writes[value_id].finished_at = simulation.now;
    writes[value_id].is_confirmed = is_confirmed;
}

int64_t read_fenced_value(const server *host)
{
    const key *entry = keyspace_find(&host->data, (byte_string){FENCED_KEY, sizeof FENCED_KEY - 1},
                                     server_get_time_ms(host));
    return entry ? strtoll(entry->members->text, nullptr, 10) : -1;
}

/* A process cannot order its writes after those of another process that has the same fence. */
static bool must_precede(const value_write *a, const value_write *b)
{
    const client *owner = a->worker->client;
    return a->fence < b->fence ||
           (a->fence == b->fence && owner == b->worker->client &&
            a->started_at >= owner->started_at && a->finished_at <= b->started_at);
}

void check_fenced_overwrite(const server *host, int64_t old_value_id)
{
    int64_t value_id = read_fenced_value(host);
    if (value_id < 0 || value_id == old_value_id)
        return;
    /* The confirmed value itself may have been evicted. */
    for (const value_write *old = writes; old < writes + write_count; old++)
        if (old->is_fenced && old->is_confirmed && must_precede(&writes[value_id], old) &&
            !data_was_lost_since(old->started_at))
            simulation_fail(
                "guarantee 4: on %s, the earlier write %d overwrote the confirmed write %td",
                host->name, (int)value_id, old - writes);
}
