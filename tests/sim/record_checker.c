/* Checks the records that servers store, before and after each script. */
#include "checkers.h"
#include "deployment.h"
#include "eviction.h"
#include "model/command.h"
#include "network.h"

#include <inttypes.h>
#include <stdlib.h>

constexpr int MAX_RECORDS = 32;
constexpr int CACHE_WAITER_LEASE_MS = 1000;
constexpr int MAX_PROVISIONAL_LEASE_MS = 1000;

/* Maximum lead of a fence over a server's clock, due to reserved fences or clock skew. */
constexpr nxl_time MAX_FENCE_LEAD = 400 * NXL_MS;

typedef struct record {
    char id[NXL_MODE_OFFSET + 1]; /* prefix of the owner id, before the mode */
    int64_t expires_ms;
    int64_t max_ttl_ms;
    bool is_revoked;
    const client *owner;
    bool is_done_marker; /* Any plain lock may displace it, and any request may put it back. */
} record;

typedef struct record_list {
    size_t count;
    bool is_from_index; /* The lock's key is missing. */
    record items[MAX_RECORDS];
} record_list;

typedef struct revocation {
    record record;
    size_t name_index;
    revocation_kind kind;
    nxl_time revoked_at;
} revocation;

static revocation revocations[128];
static size_t revocation_count;

/* From the reply of the current script. */
static struct restart_delay {
    bool is_running;
    int64_t epoch_id;
} reported_delay;

void record_checker_init()
{
    revocation_count = 0;
}

static bool has_nonce(const char *id, const char *nonce)
{
    return memcmp(id + NXL_NONCE_OFFSET, nonce, NXL_NONCE_LENGTH) == 0;
}

/* `stored_id` ends with its label at `end`, and has the prefix "!" if it is revoked. */
static void append_record(record_list *list, const char *stored_id, const char *end,
                          int64_t expires_ms)
{
    if (list->count == MAX_RECORDS)
        return;
    record *item = &list->items[list->count++];
    *item = (record){.expires_ms = expires_ms, .is_revoked = *stored_id == '!'};
    item->is_done_marker = stored_id[item->is_revoked + NXL_MODE_OFFSET] == NXL_MODE_DONE;
    memcpy(item->id, stored_id + item->is_revoked, NXL_MODE_OFFSET);
    /* The host is the client's name: "c" and its number. */
    item->owner = &clients[strstr(stored_id + NXL_MODE_OFFSET, ":1:c")[strlen(":1:c")] - '1'];
    const char *label = (const char *)memrchr(stored_id, ':', (size_t)(end - stored_id)) + 1;
    /* Without a label, the last field is the host name. */
    item->max_ttl_ms = *label <= '9' ? strtoll(label, nullptr, 10) : CACHE_WAITER_LEASE_MS;
}

/* An entry of the holder index is "e<stored id> <lock key>", scored by its expiry. */
static void read_indexed_records(const server *host, size_t name_index, record_list *found)
{
    int64_t now_ms = server_get_time_ms(host);
    for (const key *entry = host->data.keys; entry; entry = entry->next) {
        if (!entry->is_sorted_set || entry->members->score >= 0)
            continue;
        for (const member *item = entry->members; item; item = item->next) {
            const char *end = *item->text == 'e' ? strchr(item->text, ' ') : nullptr;
            if (end && item->score >= now_ms && strcmp(end + 1, KEYS[name_index]) == 0)
                append_record(found, item->text + 1, end, item->score);
        }
    }
}

/* Reads the unexpired records of a lock, from the holder index if its key is missing. */
static void read_records(const server *host, size_t name_index, record_list *found)
{
    int64_t now_ms = server_get_time_ms(host);
    const key *lock = keyspace_find(
        &host->data, (byte_string){KEYS[name_index], strlen(KEYS[name_index])}, now_ms);
    found->count = 0;
    found->is_from_index = !lock;
    if (!lock)
        read_indexed_records(host, name_index, found);
    for (const member *holder = lock ? lock->members : nullptr; holder; holder = holder->next) {
        int64_t expires_ms =
            lock->is_sorted_set ? nxl_min(holder->score, lock->expires_ms) : lock->expires_ms;
        /* The further members of a weighted hold repeat its id. */
        if (expires_ms >= now_ms && !memchr(holder->text, '#', holder->length))
            append_record(found, holder->text, holder->text + holder->length, expires_ms);
    }
}

nxl_time get_record_expiry(const server *host, size_t name_index, const char *nonce)
{
    record_list found;
    read_records(host, name_index, &found);
    int64_t last_ms = 0;
    for (size_t i = 0; i < found.count; i++)
        if (!nonce || has_nonce(found.items[i].id, nonce))
            last_ms = nxl_max(last_ms, found.items[i].expires_ms);
    return last_ms ? clock_to_true_time(&host->clock, (last_ms + 1) * NXL_MS) : 0;
}

static const record *find_record(const record_list *list, const record *target)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].id, target->id) == 0)
            return &list->items[i];
    return nullptr;
}

/* One request acquires all names of a group, whose nonces differ in their last byte. */
static bool is_request_from_owner(const request *call, const record *item)
{
    for (size_t i = 2; i < call->count; i++)
        if (memmem(call->arguments[i].text, call->arguments[i].length, item->id + NXL_NONCE_OFFSET,
                   NXL_NONCE_LENGTH - 2))
            return true;
    return false;
}

static uint64_t get_fence(const record *item)
{
    return strtoull(item->id + NXL_FENCE_OFFSET, nullptr, 10);
}

/* A snapshot can restore the record of a hold that has ended. The current holder may replace it. */
static bool is_from_earlier_term(const server *host, const record *item)
{
    nxl_time changed_at = nxl_max(host->data_lost_at, host->epoch_changed_at);
    /* A record from another node's snapshot arrives with its slot. */
    for (size_t i = 0; i < server_count && config.deployment == &CLUSTER; i++)
        changed_at = nxl_max(changed_at, servers[i].data_lost_at);
    nxl_time term_started_at = clock_read(&host->clock) - (simulation.now - changed_at);
    return changed_at && (nxl_time)get_fence(item) < term_started_at + MAX_FENCE_LEAD;
}

revocation_kind get_revocation(const char *nonce)
{
    revocation_kind kind = NOT_REVOKED;
    for (const revocation *item = revocations; item < revocations + revocation_count; item++)
        if (item->kind > kind && has_nonce(item->record.id, nonce))
            kind = item->kind;
    return kind;
}

revocation_kind get_revocation_since(size_t name_index, nxl_time start)
{
    revocation_kind kind = NOT_REVOKED;
    for (const revocation *item = revocations; item < revocations + revocation_count; item++)
        if (item->kind > kind && item->name_index == name_index && item->revoked_at >= start)
            kind = item->kind;
    return kind;
}

static bool has_argument(const request *call, const char *text)
{
    for (size_t i = 4; i < call->count; i++)
        if (request_argument_equals(call, i, text))
            return true;
    return false;
}

static bool is_break_of(const request *call, size_t name_index)
{
    return request_argument_equals(call, 3, KEYS[name_index]) &&
           (has_argument(call, "mark") || has_argument(call, "delete"));
}

static void add_revocation(const request *call, size_t name_index, const record *old,
                           const record_list *after)
{
    const record *item = find_record(after, old);
    if (!item && has_argument(call, "mark") && old->expires_ms > server_get_time_ms(call->server))
        simulation_fail("guarantee 1: on %s, a break without `now` deleted the record of %.4s",
                        call->server->name, old->id + NXL_NONCE_OFFSET);
    else if (revocation_count == COUNT_OF(revocations))
        simulation_fail("checker capacity exceeded: %zu revocations", revocation_count);
    else if (!item || item->is_revoked)
        revocations[revocation_count++] = (revocation){
            *old, name_index, item ? REVOKED_BY_MARK : REVOKED_BY_DELETION, simulation.now};
}

/* A revoked record keeps its mark and its expiry, which a mark may round up. A quorum's renewal can
 * repair a record on a server where it was broken, and so can the restore of a lost record. A
 * replaced primary or a lagging replica has not seen the break. */
static void check_revoked_record(const request *call, const record *item)
{
    for (const revocation *old = revocations; old < revocations + revocation_count; old++)
        if (strcmp(old->record.id, item->id) == 0 && old->kind == REVOKED_BY_MARK &&
            (!item->is_revoked || item->expires_ms > old->record.expires_ms + 1) &&
            old->name_index != NAME_O && !config.deployment->is_quorum &&
            !call->server->stale_until && !call->server->primary &&
            !data_was_lost_since(old->revoked_at - config.max_restart_wait))
            simulation_fail("on %s, the revoked record of %.4s was renewed", call->server->name,
                            item->id + NXL_NONCE_OFFSET);
}

static bool has_renewal_from_other_epoch(const request *call, int64_t epoch_id)
{
    for (size_t i = 3; i < call->count; i++) {
        const char *text = call->arguments[i].text;
        text += *text == NXL_UNIFORM_EXTEND;
        const char *separator = strchr(text, '@');
        if ((*text == NXL_OPCODE_EXTEND || *text == NXL_OPCODE_FAST_EXTEND) && separator &&
            strtoll(separator + 1, nullptr, 10) != epoch_id)
            return true;
    }
    return false;
}

/* A server of a quorum may have missed the release of an earlier hold. */
static bool is_replaced_by_restore(const request *call, const record *old, const record_list *after)
{
    return config.deployment->is_quorum && call->server->epoch_changed_at && after->count &&
           get_fence(after->items) > get_fence(old) &&
           has_renewal_from_other_epoch(call, call->server->reported_epoch_id);
}

static void check_old_record(const request *call, const record *old, const record_list *after)
{
    const record *item = find_record(after, old);
    /* A record in its last millisecond may be deleted with its key. */
    bool changed = item ? item->expires_ms != old->expires_ms
                        : old->expires_ms > server_get_time_ms(call->server) &&
                              !is_from_earlier_term(call->server, old) &&
                              !is_replaced_by_restore(call, old, after);
    if (changed && !old->is_done_marker && !is_request_from_owner(call, old))
        simulation_fail("guarantee 4: on %s, a non-owner's request %s the record of %.4s",
                        call->server->name, item ? "changed" : "removed",
                        old->id + NXL_NONCE_OFFSET);
}

static size_t count_records_with_nonce(const record_list *list, const record *item)
{
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        count += has_nonce(list->items[i].id, item->id + NXL_NONCE_OFFSET);
    return count;
}

static void check_new_record(const request *call, const record *item, const record_list *before,
                             const record_list *after)
{
    const record *old = find_record(before, item);
    int64_t ttl_ms = item->expires_ms - server_get_time_ms(call->server);
    /* min_hold_ms is rounded up. */
    if (ttl_ms > item->max_ttl_ms + 1 && (!old || item->expires_ms > old->expires_ms))
        simulation_fail("guarantee 5: on %s, the record of %.4s has a TTL of %" PRId64 " ms",
                        call->server->name, item->id + NXL_NONCE_OFFSET, ttl_ms);
    check_revoked_record(call, item);
    if (old || item->is_done_marker)
        return;
    if (ttl_ms > MAX_PROVISIONAL_LEASE_MS && !is_request_from_owner(call, item))
        simulation_fail("guarantee 6: on %s, %.4s would block the queue for %" PRId64
                        " ms if it is frozen",
                        call->server->name, item->id + NXL_NONCE_OFFSET, ttl_ms);
    uint64_t first_fence =
        config.deployment->is_quorum ? 0 : get_first_fence(item->id + NXL_NONCE_OFFSET);
    /* Stale data can restore a current holder's queue entry, which then gets a provisional
     * lease. A request that has outlived its connection is executed if the watermark is lost. */
    bool is_orphaned = !NXL_CONTAINER_OF(call->session, connection, session)->client_connection;
    bool is_restored =
        call->server->data_lost_at && (is_orphaned || !is_request_from_owner(call, item));
    if ((count_records_with_nonce(after, item) > 1 && !is_restored) ||
        (first_fence && first_fence != get_fence(item) &&
         !get_revocation(item->id + NXL_NONCE_OFFSET)))
        simulation_fail("guarantee 4: on %s, the acquire of %.4s is granted twice",
                        call->server->name, item->id + NXL_NONCE_OFFSET);
}

/* A queue has no TTL while it has the marker of an indexed ticket. The holder index deletes a
 * watermark that has none. */
static bool is_persistent_by_design(const key *entry)
{
    return strcmp(entry->name, FENCED_KEY) == 0 || key_is_auxiliary(entry, "mark:") ||
           key_is_auxiliary(entry, "epoch:") || key_is_auxiliary(entry, "node") ||
           key_is_auxiliary(entry, "void:") ||
           (key_is_auxiliary(entry, "queue:") &&
            entry->members->prev->score == NXL_TICKET_MARKER_SCORE);
}

static void check_key(const server *host, const key *entry)
{
    if (entry->expires_ms == NXL_NEVER && !is_persistent_by_design(entry))
        simulation_fail("guarantee 5: on %s, %s has no expiry", host->name,
                        key_get_display_name(entry));
}

/* A report is ["epoch", index mode, record tag, id, restart_wait, state, delay, ...]. Its tenth
 * integer is the kind of evidence that it requests. */
static void check_epoch_report(const request *call, size_t reply_offset)
{
    constexpr char FIRST_ELEMENT[] = "\n$5\r\nepoch\r\n";
    size_t length = call->reply->length - reply_offset;
    size_t max_prefix_length = sizeof "*99\r" + sizeof FIRST_ELEMENT;
    char *cursor = memmem(call->reply->data + reply_offset,
                          length < max_prefix_length ? length : max_prefix_length, FIRST_ELEMENT,
                          sizeof FIRST_ELEMENT - 1);
    if (!cursor)
        return;
    int64_t fields[10];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = strtoll(strchr(cursor, ':') + 1, &cursor, 10);
    if (call->server->reported_epoch_id && call->server->reported_epoch_id != fields[2])
        call->server->epoch_changed_at = simulation.now;
    call->server->reported_epoch_id = fields[2];
    if (fields[4] == NXL_EPOCH_GRANTING)
        return;
    reported_delay = (struct restart_delay){true, fields[2]};
    if (fields[9] != NXL_EVIDENCE_NONE) {
        checker_on_evidence_request((int)fields[9]);
        return;
    }
    checker_on_restart_delay(call->server, (int)fields[4], fields[5]);
}

/* A client that has not yet learned of the index may leave an entry. A record in its last
 * millisecond may be deleted with its key. */
static void check_index_after_removal(const server *host, size_t name_index,
                                      const record_list *before, const record_list *after)
{
    if (before->is_from_index || !after->is_from_index || data_was_lost_since(0))
        return;
    for (size_t i = 0; i < after->count; i++)
        if (find_record(before, &after->items[i]) &&
            after->items[i].expires_ms > server_get_time_ms(host))
            simulation_fail("guarantee 7: \"%s\" was released, but keeps its index entry",
                            NAMES[name_index]);
}

/* Stricter than detecting an overlap: a holder whose record is lost need not exist. A renewal from
 * another epoch can start a delay after an earlier operation of its batch. */
static void check_handoff(const request *call, size_t name_index, const record *item)
{
    if (reported_delay.is_running && !has_renewal_from_other_epoch(call, reported_delay.epoch_id))
        simulation_fail("guarantee 1: %s handed \"%s\" to a waiter during a restart delay",
                        call->server->name, NAMES[name_index]);
    if (config.deployment == &CLUSTER && !was_policy_in_effect(EVICT_NOTHING, simulation.now) &&
        !was_policy_in_effect(EVICT_VOLATILE_KEYS, simulation.now))
        simulation_fail("guarantee 1: %s handed \"%s\" to a waiter under allkeys-lru",
                        call->server->name, NAMES[name_index]);
    if (name_index != NAME_O)
        check_handoff_recipient(item->owner, name_index);
}

/* The call of confirm_epoch.lua is the only one with an epoch key and two arguments. */
static void check_peer_reply(const request *call, size_t reply_offset)
{
    constexpr char DELAYED_REPLY[] = ":0\r\n";
    if (call->count == 6 && request_argument_equals(call, 2, "1") &&
        memmem(call->arguments[3].text, call->arguments[3].length, "}epoch:", 7) &&
        call->reply->length - reply_offset == sizeof DELAYED_REPLY - 1 &&
        memcmp(call->reply->data + reply_offset, DELAYED_REPLY, sizeof DELAYED_REPLY - 1) == 0)
        checker_on_delayed_peer(call->server);
}

void run_script_with_checks(request *call, void (*run)(request *call))
{
    const server *host = call->server;
    record_list before[NAME_COUNT];
    for (size_t name_index = 0; name_index < NAME_COUNT; name_index++)
        read_records(host, name_index, &before[name_index]);
    check_progress();
    check_waiters(call);
    reported_delay.is_running = false;
    int64_t old_value_id = read_fenced_value(host);
    size_t reply_offset = call->reply->length;
    run(call);
    check_epoch_report(call, reply_offset);
    check_peer_reply(call, reply_offset);
    check_fenced_overwrite(host, old_value_id);
    statistics.scripts++;
    for (const key *entry = host->data.keys; entry; entry = entry->next)
        check_key(host, entry);
    for (size_t name_index = 0; name_index < NAME_COUNT; name_index++) {
        record_list after;
        read_records(host, name_index, &after);
        for (size_t i = 0; i < before[name_index].count; i++) {
            if (is_break_of(call, name_index) && call->reply->data[reply_offset] != '-')
                add_revocation(call, name_index, &before[name_index].items[i], &after);
            else
                check_old_record(call, &before[name_index].items[i], &after);
        }
        check_index_after_removal(host, name_index, &before[name_index], &after);
        if (before[name_index].count || after.count)
            checker_on_records_changed(name_index, !after.count && !is_break_of(call, name_index));
        for (const record *item = after.items; item < after.items + after.count; item++) {
            check_new_record(call, item, &before[name_index], &after);
            if (!find_record(&before[name_index], item) && !is_request_from_owner(call, item))
                check_handoff(call, name_index, item);
        }
    }
    evict_steadily(call->server);
    check_holders();
    check_progress();
}

static void check_leftover_data(const server *host)
{
    for (const key *entry = host->data.keys; entry; entry = entry->next)
        if (entry->expires_ms >= server_get_time_ms(host) && !is_persistent_by_design(entry) &&
            !key_is_auxiliary(entry, "fence"))
            simulation_fail("guarantee 7: %s is left on %s", key_get_display_name(entry),
                            host->name);
    for (size_t name_index = 0; name_index < NAME_COUNT; name_index++)
        if (get_record_expiry(host, name_index, nullptr))
            simulation_fail("guarantee 7: an index entry of \"%s\" is left on %s",
                            NAMES[name_index], host->name);
}

void check_leftover_keys()
{
    for (const server *host = servers; host < servers + server_count; host++)
        if (!host->primary)
            check_leftover_data(host);
}
