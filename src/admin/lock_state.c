#include "admin/lock_state.h"

#include "api/validation.h"

#include <stdlib.h>

/* `view` is the first member here and in lock_state, so a public pointer converts to its container.
 */
typedef struct participant {
    nxl_party view;
    nxl_owner owner;
    int revoked_count; /* number of servers on which the hold is revoked */
    char id[];
} participant;

typedef struct participant_list {
    nxl_party **items; /* null-terminated */
    size_t count;
} participant_list;

typedef struct lock_state {
    nxl_state view;
    participant_list holders, waiters;
    bool needs_sorting; /* Its holders come from several replies. */
    nxl_address_text server;
    char key[];
} lock_state;

static_assert(offsetof(participant, view) == 0 && offsetof(lock_state, view) == 0);

const char *nxl_kind_name(nxl_kind kind)
{
    static const char *const NAMES[] = {
        [NXL_KIND_FREE] = "free",       [NXL_KIND_EXCLUSIVE] = "exclusive",
        [NXL_KIND_SHARED] = "shared",   [NXL_KIND_SEMAPHORE] = "semaphore",
        [NXL_KIND_ONCE] = "once",       [NXL_KIND_DONE] = "done",
        [NXL_KIND_FOREIGN] = "foreign",
    };
    return (size_t)kind < sizeof NAMES / sizeof *NAMES ? NAMES[kind] : "unknown";
}

static nxl_kind get_kind_for_mode(char mode)
{
    switch (mode) {
    case NXL_MODE_EXCLUSIVE:
        return NXL_KIND_EXCLUSIVE;
    case NXL_MODE_SHARED:
        return NXL_KIND_SHARED;
    case NXL_MODE_PERMIT:
        return NXL_KIND_SEMAPHORE;
    case NXL_MODE_ONCE:
        return NXL_KIND_ONCE;
    case NXL_MODE_DONE:
        return NXL_KIND_DONE;
    default:
        return NXL_KIND_FOREIGN;
    }
}

static participant *create_participant(const nxl_participant_entry *source, nxl_time now)
{
    participant *created = calloc(1, sizeof *created + source->id_length + 1);
    if (!created)
        return nullptr;
    nxl_owner *owner = &created->owner;
    if (source->is_foreign || !nxl_owner_id_parse(source->id, owner) ||
        get_kind_for_mode(owner->mode) == NXL_KIND_FOREIGN)
        *owner = (nxl_owner){};
    size_t size = source->id_length - owner->is_revoked;
    memcpy(created->id, source->id + owner->is_revoked, size);
    created->revoked_count = owner->is_revoked;
    created->view = (nxl_party){.owner = created->id,
                                .owner_size = size,
                                .kind = get_kind_for_mode(owner->mode),
                                .host = owner->host,
                                .pid = owner->pid,
                                .label = owner->label,
                                .fence = owner->fence,
                                .program = owner->program,
                                .broken = owner->is_revoked,
                                .weight = owner->weight,
                                .servers = 1};
    /* A fence is the server's time of the grant, in microseconds. */
    nxl_time start_time =
        source->is_waiter ? nxl_max(source->arrived_at, 0) : (nxl_time)owner->fence;
    created->view.age_ms = owner->mode ? nxl_max(now - start_time, 0) / NXL_MS : 0;
    if (!source->is_waiter)
        created->view.left_ms = source->ttl_ms < 0 ? NXL_FOREVER : source->ttl_ms;
    return created;
}

nxl_party *nxl_create_party(const nxl_participant_entry *entry, nxl_time now)
{
    return (nxl_party *)create_participant(entry, now);
}

/* Compares nxlock owner ids by nonce, since each server of a quorum may have assigned a different
 * fence to the same holder. */
static bool is_same_owner(const nxl_party *a, const nxl_party *b)
{
    if (a->kind != NXL_KIND_FOREIGN && b->kind != NXL_KIND_FOREIGN)
        return memcmp(a->owner + NXL_NONCE_OFFSET, b->owner + NXL_NONCE_OFFSET, NXL_NONCE_LENGTH) ==
               0;
    return a->owner_size == b->owner_size && memcmp(a->owner, b->owner, a->owner_size) == 0;
}

/* Takes ownership of `added`. Merges it with a duplicate among the first `merged_count` items,
 * which come from other servers, or else appends it. */
static void add_participant(participant_list *list, size_t merged_count, participant *added)
{
    size_t index = 0;
    while (index < merged_count && !is_same_owner(list->items[index], &added->view))
        index++;
    if (index == merged_count) {
        list->items[list->count++] = &added->view;
        return;
    }
    participant *existing = (participant *)list->items[index];
    participant *kept = added->view.fence > existing->view.fence ? added : existing;
    kept->revoked_count = existing->revoked_count + added->revoked_count;
    kept->view.servers = existing->view.servers + 1;
    kept->view.left_ms = nxl_max(existing->view.left_ms, added->view.left_ms);
    list->items[index] = &kept->view;
    free(kept == added ? existing : added);
}

static bool reserve_participants(participant_list *list, size_t extra_count)
{
    nxl_party **items =
        reallocarray(list->items, list->count + extra_count + 1, sizeof(nxl_party *));
    if (items)
        list->items = items;
    return items;
}

/* Adds the participants of one page. `merged_count` is the number of holders from other servers.
 * `*extra_weight` grows by the weights of the page's holders, less one each. */
static nxl_status merge_page(const nxl_deployment *deployment, lock_state *lock,
                             const nxl_lock_description *description, size_t merged_count,
                             size_t *extra_weight)
{
    if (!reserve_participants(&lock->holders, description->entry_count) ||
        !reserve_participants(&lock->waiters, description->entry_count))
        return nxl_fail_out_of_memory(nxl_get_thread_error());
    for (size_t i = 0; i < description->entry_count; i++) {
        nxl_participant_entry source;
        if (!nxl_parse_participant_entry(description, i, &source))
            return nxl_deployment_fail_protocol(deployment, "the inspect script");
        participant *added = create_participant(&source, description->now);
        if (!added)
            return nxl_fail_out_of_memory(nxl_get_thread_error());
        if (!source.is_waiter && added->view.weight > 1)
            *extra_weight += (size_t)added->view.weight - 1;
        add_participant(source.is_waiter ? &lock->waiters : &lock->holders,
                        source.is_waiter ? 0 : merged_count, added);
    }
    return NXL_OK;
}

/* The first page has the totals, in which each holder that it omits counts with its weight. */
static nxl_status merge_reply(const nxl_deployment *deployment, lock_state *lock,
                              const nxl_pipeline_entry *entry, size_t index)
{
    nxl_lock_description totals;
    if (!nxl_parse_lock_description(entry->command.reply, index, &totals))
        return nxl_deployment_fail_protocol(deployment, "the inspect script");
    size_t merged_count = lock->holders.count;
    size_t extra_weight = 0;
    nxl_status status = merge_page(deployment, lock, &totals, merged_count, &(size_t){0});
    for (size_t i = 0; status == NXL_OK && i < entry->page_count; i++) {
        nxl_lock_description page;
        status = nxl_parse_lock_description(entry->pages[i], index, &page)
                     ? merge_page(deployment, lock, &page, merged_count, &extra_weight)
                     : nxl_deployment_fail_protocol(deployment, "the inspect script");
    }
    nxl_state *view = &lock->view;
    view->answered++;
    if (totals.holder_count > view->holder_count + extra_weight)
        view->holder_count = totals.holder_count - extra_weight;
    view->waiter_count += totals.waiter_count;
    lock->needs_sorting |= view->answered > 1 || entry->page_count;
    return status;
}

/* Orders by descending server count, so that stale records on a minority of a quorum come last,
 * then by fence. */
static int compare_holders(const void *left, const void *right)
{
    const nxl_party *a = *(nxl_party *const *)left;
    const nxl_party *b = *(nxl_party *const *)right;
    if (a->servers != b->servers)
        return b->servers - a->servers;
    return (a->fence > b->fence) - (a->fence < b->fence);
}

static void finalize_state(lock_state *lock)
{
    nxl_state *view = &lock->view;
    participant_list *holders = &lock->holders;
    if (lock->needs_sorting)
        qsort(holders->items, holders->count, sizeof(nxl_party *), compare_holders);
    for (size_t i = 0; i < holders->count; i++) {
        participant *holder = (participant *)holders->items[i];
        holder->view.broken = holder->revoked_count &&
                              holder->view.servers - holder->revoked_count <= view->servers / 2;
    }
    if (holders->count) {
        view->kind = holders->items[0]->kind;
        view->permits = ((participant *)holders->items[0])->owner.permits;
    }
    if (lock->waiters.count > view->waiter_count)
        view->waiter_count = lock->waiters.count;
    /* The first page may count holders that turn out to have expired. */
    if (holders->count > view->holder_count || !holders->count)
        view->holder_count = holders->count;
    if (view->permits) {
        view->used_permits = (int)(view->holder_count - holders->count);
        for (size_t i = 0; i < holders->count; i++)
            view->used_permits += holders->items[i]->weight;
    }
    holders->items[holders->count] = nullptr;
    lock->waiters.items[lock->waiters.count] = nullptr;
    view->holders = (const nxl_party *const *)holders->items;
    view->waiters = (const nxl_party *const *)lock->waiters.items;
}

nxl_status nxl_parse_lock_state(const nxl_deployment *deployment, const char *name,
                                const nxl_pipeline_entry *entries, size_t count, size_t index,
                                const nxl_state **result)
{
    const nxl_keyspace *keyspace = deployment->keyspace;
    lock_state *lock = calloc(1, sizeof *lock + keyspace->prefix_length + strlen(name) + 1);
    if (!lock)
        return nxl_fail_out_of_memory(nxl_get_thread_error());
    stpcpy(stpcpy(lock->key, keyspace->url->prefix), name);
    lock->server = nxl_deployment_get_server_name(deployment, lock->key);
    lock->view = (nxl_state){.name = lock->key + keyspace->prefix_length,
                             .key = lock->key,
                             .server = lock->server.text,
                             .database = keyspace->url->database,
                             .servers = (int)deployment->copy_count,
                             .restart_delay_ms = -1};
    nxl_status status = NXL_OK;
    for (size_t i = 0; status == NXL_OK && i < count; i++)
        if (entries[i].command.reply)
            status = merge_reply(deployment, lock, &entries[i], index);
    if (status != NXL_OK || !lock->view.answered) {
        nxl_state_free(&lock->view);
        return status != NXL_OK ? status
                                : nxl_deployment_fail_protocol(deployment, "the inspect script");
    }
    finalize_state(lock);
    *result = &lock->view;
    return NXL_OK;
}

static void free_participants(participant_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
}

void nxl_state_free(const nxl_state *view)
{
    lock_state *lock = (lock_state *)view;
    if (!lock)
        return;
    free_participants(&lock->holders);
    free_participants(&lock->waiters);
    free(lock);
}
