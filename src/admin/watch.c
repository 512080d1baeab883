/* nxl_watch_holder(): reports the holder of a lock and each change of it.
 *
 * The inspect script reads the lock with key tracking, and runs again when the server invalidates
 * the key or the holder's lease ends. So holders publish nothing, and changes by any client are
 * seen. A client's watches of one name share these reads. */
#include "admin/lock_state.h"
#include "api/validation.h"
#include "engine/command_submission.h"
#include "runtime/async_call.h"
#include "runtime/callback_queue.h"
#include "runtime/event_loop.h"
#include "util/text.h"

#include <stdlib.h>

/* After a failure, and while the key is not tracked. */
constexpr nxl_time RETRY_INTERVAL = 250 * NXL_MS;

/* Keeps the subscriber from its idle timeout, and follows a slot that moved without the key. */
constexpr nxl_time REFRESH_INTERVAL = 10 * NXL_SECOND;

/* The result of one read. Immutable, and shared by the callbacks that report it. */
typedef struct snapshot {
    atomic_uint reference_count;
    nxl_status status;
    nxl_party *holder; /* or nullptr */
    nxl_error error;
} snapshot;

/* Freed once it has no watch and no pending read. */
typedef struct nxl_watched_lock {
    UT_hash_handle hh;
    nxl_client *client;
    nxl_watch *watches;
    snapshot *latest; /* nullptr until the first read has completed */
    nxl_timer timer;
    nxl_command command;
    nxl_completion completion;
    bool is_reading;
    bool is_outdated; /* The key may have changed since the pending read was executed. */
    char key[];
} watched_lock;

struct nxl_watch {
    nxl_request request;
    nxl_watch *prev, *next;
    watched_lock *lock;
    snapshot *undelivered; /* or nullptr */
    nxl_holder_fn callback;
    void *user_data;
};

static void release_snapshot(snapshot *self)
{
    if (self && atomic_fetch_sub(&self->reference_count, 1) == 1) {
        free(self->holder);
        free(self);
    }
}

/* The callback may free the watch. */
static void deliver_snapshot(nxl_request *request, [[maybe_unused]] nxl_status status)
{
    nxl_watch *watch = NXL_CONTAINER_OF(request, nxl_watch, request);
    nxl_client_lock(request->client);
    snapshot *current = watch->undelivered;
    watch->undelivered = nullptr;
    nxl_client_unlock(request->client);
    if (!current)
        return;
    if (current->status != NXL_OK)
        *nxl_get_thread_error() = current->error;
    watch->callback(current->status, current->holder, watch->user_data);
    release_snapshot(current);
}

static void queue_callback(nxl_watch *watch)
{
    release_snapshot(watch->undelivered);
    watch->undelivered = watch->lock->latest;
    atomic_fetch_add(&watch->undelivered->reference_count, 1);
    if (!watch->request.async.queue)
        nxl_callback_queue_push(&watch->request);
}

static bool is_same_snapshot(const snapshot *a, const snapshot *b)
{
    if (!a->holder || !b->holder)
        return a->holder == b->holder && a->status == b->status;
    return a->holder->broken == b->holder->broken &&
           a->holder->owner_size == b->holder->owner_size &&
           memcmp(a->holder->owner, b->holder->owner, a->holder->owner_size) == 0;
}

/* Takes ownership of `current`. */
static void publish_snapshot(watched_lock *lock, snapshot *current)
{
    bool has_changed = !lock->latest || !is_same_snapshot(lock->latest, current);
    release_snapshot(lock->latest);
    lock->latest = current;
    for (nxl_watch *watch = lock->watches; has_changed && watch; watch = watch->next)
        queue_callback(watch);
}

static nxl_status parse_holder(const watched_lock *lock, nxl_party **holder, nxl_error *error)
{
    if (lock->completion.status != NXL_OK)
        return nxl_fail(error, lock->completion.status, "%s",
                        nxl_completion_get_message(&lock->completion));
    nxl_lock_description description;
    nxl_participant_entry entry;
    if (!nxl_parse_lock_description(lock->command.reply, 0, &description) ||
        (description.holder_count && !nxl_parse_participant_entry(&description, 0, &entry)))
        return nxl_fail(error, NXL_UNAVAILABLE,
                        "protocol error from %s: unexpected reply to the inspect script",
                        lock->client->core.context.server.text);
    if (!description.holder_count)
        return NXL_OK;
    *holder = nxl_create_party(&entry, description.now);
    return *holder ? NXL_OK : nxl_fail_out_of_memory(error);
}

static void read_holder(watched_lock *lock)
{
    lock->is_outdated = lock->is_reading;
    if (lock->is_reading)
        return;
    nxl_context *context = &lock->client->core.context;
    const char *name = lock->key + context->keyspace.prefix_length;
    lock->is_reading = true;
    lock->command = nxl_build_inspect_command(&context->keyspace, &name, 1, false, 1);
    lock->command.tracked_key = lock->key;
    nxl_timer_set(&context->timers, &lock->timer, NXL_NEVER);
    nxl_completion_reset(&lock->completion, 1);
    nxl_submit_command(context, &lock->command, &lock->completion);
}

/* The server may expire a key late, and the expiry of one of several holders changes no key. */
static void schedule_read(watched_lock *lock, const snapshot *current)
{
    nxl_context *context = &lock->client->core.context;
    bool is_tracked = current && current->status == NXL_OK && lock->command.is_key_tracked;
    nxl_time deadline = context->now + (is_tracked ? REFRESH_INTERVAL : RETRY_INTERVAL);
    if (current && current->holder)
        deadline = nxl_min(deadline, nxl_add_ms(context->now + NXL_MS, current->holder->left_ms));
    if (lock->is_outdated && current && current->status == NXL_OK)
        read_holder(lock);
    else
        nxl_timer_set(&context->timers, &lock->timer, deadline);
}

static void destroy_if_unused(watched_lock *lock)
{
    if (lock->watches || lock->is_reading)
        return;
    HASH_DELETE(hh, lock->client->watched_locks, lock);
    nxl_timer_destroy(&lock->client->core.context.timers, &lock->timer);
    nxl_completion_clear_result(&lock->completion);
    release_snapshot(lock->latest);
    free(lock);
}

static void on_read_complete(nxl_completion *completion)
{
    watched_lock *lock = NXL_CONTAINER_OF(completion, watched_lock, completion);
    bool is_active = lock->watches && !lock->client->core.context.is_closing;
    snapshot *current = is_active ? calloc(1, sizeof *current) : nullptr;
    if (current) {
        current->reference_count = 1;
        current->status = parse_holder(lock, &current->holder, &current->error);
        publish_snapshot(lock, current);
    }
    nxl_reply_free(lock->command.reply);
    lock->is_reading = false;
    if (is_active)
        schedule_read(lock, current);
    destroy_if_unused(lock);
}

static void on_timer(nxl_timer *timer)
{
    read_holder(NXL_CONTAINER_OF(timer, watched_lock, timer));
}

static void on_key_change(nxl_core *core, const char *key)
{
    const nxl_client *client = NXL_CONTAINER_OF(core, nxl_client, core);
    watched_lock *lock = nullptr;
    if (!key) {
        for (lock = client->watched_locks; lock; lock = lock->hh.next)
            read_holder(lock);
        return;
    }
    HASH_FIND_STR(client->watched_locks, key, lock);
    if (lock)
        read_holder(lock);
}

/* Finds or creates the entry for `name`. Returns nullptr if out of memory. */
static watched_lock *get_watched_lock(nxl_client *client, const char *name)
{
    nxl_context *context = &client->core.context;
    nxl_key key;
    nxl_format_lock_key(&context->keyspace, name, &key);
    watched_lock *lock = nullptr;
    HASH_FIND_STR(client->watched_locks, key.text, lock);
    if (lock)
        return lock;

    lock = calloc(1, sizeof *lock + strlen(key.text) + 1);
    if (!lock)
        return nullptr;
    stpcpy(lock->key, key.text);
    lock->client = client;
    lock->completion.on_complete = on_read_complete;
    if (nxl_timer_init(&context->timers, &lock->timer, on_timer))
        HASH_ADD_STR(client->watched_locks, key, lock);
    if (!lock->hh.tbl) {
        nxl_timer_destroy(&context->timers, &lock->timer);
        free(lock);
        return nullptr;
    }
    client->core.on_key_change = on_key_change;
    read_holder(lock);
    return lock;
}

static nxl_status validate_arguments(const nxl_client *client, const char *name,
                                     nxl_holder_fn callback)
{
    nxl_status status = nxl_validate_client(client);
    if (status != NXL_OK)
        return status;
    if (client->url.topology == NXL_TOPOLOGY_QUORUM)
        return NXL_FAIL_INVALID("a holder cannot be watched on a quorum, whose clients receive no "
                                "notifications; call nxl_inspect() instead");
    return callback ? nxl_validate_name(name) : NXL_FAIL_NULL("callback");
}

static nxl_status start_watch(nxl_client *client, const char *name, nxl_holder_fn callback,
                              void *user_data, bool on_event_loop, nxl_watch **result)
{
    if (!result)
        return NXL_FAIL_NULL("watch");
    *result = nullptr;
    nxl_status status = validate_arguments(client, name, callback);
    if (status == NXL_OK && !on_event_loop)
        status = nxl_callback_queue_start_thread(client, nxl_get_thread_error());
    if (status == NXL_OK)
        status = nxl_async_lock_client(client);
    if (status != NXL_OK)
        return status;

    nxl_watch *watch = malloc(sizeof *watch);
    watched_lock *lock = watch ? get_watched_lock(client, name) : nullptr;
    if (!lock) {
        free(watch);
        nxl_client_unlock(client);
        return nxl_fail_out_of_memory(nxl_get_thread_error());
    }
    *watch = (nxl_watch){.lock = lock, .callback = callback, .user_data = user_data};
    nxl_async_init(&watch->request, client, deliver_snapshot);
    watch->request.async.on_event_loop = on_event_loop;
    nxl_client_ref(client);
    DL_APPEND(lock->watches, watch);
    *result = watch;
    if (lock->latest)
        queue_callback(watch);
    nxl_client_flush_and_unlock(client);
    return NXL_OK;
}

nxl_status nxl_watch_holder(nxl_client *client, const char *name, nxl_holder_fn callback,
                            void *user_data, nxl_watch **watch)
{
    return start_watch(client, name, callback, user_data, false, watch);
}

nxl_status nxl_watch_holder_async(nxl_client *client, const char *name, nxl_holder_fn callback,
                                  void *user_data, nxl_watch **watch)
{
    return start_watch(client, name, callback, user_data, true, watch);
}

void nxl_watch_stop(nxl_watch *watch)
{
    if (!watch || nxl_client_is_inherited(watch->request.client))
        return;
    nxl_client *client = watch->request.client;
    nxl_client_lock(client);
    DL_DELETE(watch->lock->watches, watch);
    destroy_if_unused(watch->lock);
    release_snapshot(watch->undelivered);
    watch->undelivered = nullptr;
    nxl_callback_queue_remove(&watch->request);
    nxl_callback_queue_wait(&watch->request);
    nxl_client_unlock(client);
    free(watch);
    nxl_client_unref(client);
}
