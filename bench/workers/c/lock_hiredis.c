/* Adapters written directly on hiredis, with one connection per thread. */
#include "support.h"
#include "thread_slot.h"

#include <hiredis/hiredis.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

constexpr int TOKEN_SIZE = 48;
constexpr int SHA_SIZE = 41;
constexpr int DEFAULT_POLL_MS = 100;

static const char RELEASE_SCRIPT[] =
    "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return 0";

static char release_sha[SHA_SIZE];
/* The format of the native compare-and-delete command, or nullptr to use RELEASE_SCRIPT. */
static const char *delete_format;

/* hiredis flushes its output buffer only when no reply is buffered, which batches requests. */
static redisReply *read_reply(redisContext *redis)
{
    void *result = nullptr;
    if (redisGetReply(redis, &result) != REDIS_OK)
        errx(1, "%s", redis->errstr);
    redisReply *reply = result;
    if (reply->type == REDIS_REPLY_ERROR)
        errx(1, "%s", reply->str);
    return reply;
}

/* Reads a reply, and returns true unless it is nil or 0. */
static bool read_success(redisContext *redis)
{
    redisReply *reply = read_reply(redis);
    bool succeeded =
        reply->type == REDIS_REPLY_INTEGER ? reply->integer != 0 : reply->type != REDIS_REPLY_NIL;
    freeReplyObject(reply);
    return succeeded;
}

static void require_success(redisContext *redis)
{
    if (!read_success(redis))
        errx(1, "unexpected nil or 0 reply: the lock was lost");
}

static redisContext *connect_to_url(const char *url)
{
    static const char url_prefix[] = "redis://127.0.0.1:";
    if (strncmp(url, url_prefix, strlen(url_prefix)) != 0)
        errx(2, "url '%s' must have the form %sPORT", url, url_prefix);
    redisContext *redis = redisConnect("127.0.0.1", (int)parse_number(url + strlen(url_prefix)));
    if (!redis || redis->err)
        errx(1, "%s: %s", url, redis ? redis->errstr : "out of memory");
    return redis;
}

static int64_t get_connection_count(const struct job *job)
{
    return strcmp(job->mode, "async") == 0 ? 1 : job->concurrency;
}

static void open_connections(struct thread_slot *slots)
{
    const struct job *job = slots->job;
    for (int64_t i = 0; i < job->concurrency; i++) {
        slots[i].client = i < get_connection_count(job) ? connect_to_url(job->url) : slots->client;
        slots[i].handle = allocate_or_exit(1, TOKEN_SIZE);
    }
    delete_format = nullptr;
    redisAppendCommand(slots->client, "SCRIPT LOAD %s", RELEASE_SCRIPT);
    redisReply *reply = read_reply(slots->client);
    (void)snprintf(release_sha, sizeof release_sha, "%s", reply->str);
    freeReplyObject(reply);
}

static void close_connections(struct thread_slot *slots)
{
    for (int64_t i = 0; i < slots->job->concurrency; i++) {
        if (i < get_connection_count(slots->job))
            redisFree(slots[i].client);
        free(slots[i].handle);
    }
}

static const char *generate_token(struct thread_slot *slot)
{
    (void)snprintf(slot->handle, TOKEN_SIZE, "%" PRId64 ":%" PRId64, slot->iteration.slot_index,
                   slot->iteration.requested_ns);
    return slot->handle;
}

/* Calls `send_request` until its reply is a success (true) or the deadline passes (false). */
static bool poll_until_acquired(struct thread_slot *slot,
                                void (*send_request)(struct thread_slot *))
{
    int64_t poll_ms = slot->job->poll_ms ? slot->job->poll_ms : DEFAULT_POLL_MS;
    for (send_request(slot); !read_success(slot->client); send_request(slot)) {
        int64_t remaining_ms = job_get_remaining_ms(slot->job);
        sleep_ns((poll_ms < remaining_ms ? poll_ms : remaining_ms) * NS_PER_MS);
        if (remaining_ms <= poll_ms)
            return false;
    }
    return true;
}

/* ---- Bare: SET NX PX, then compare-and-delete ---- */

static void send_set(struct thread_slot *slot)
{
    redisAppendCommand(slot->client, "SET %s %s NX PX 10000", slot->names[0], generate_token(slot));
}

static void send_delete(struct thread_slot *slot)
{
    if (delete_format)
        redisAppendCommand(slot->client, delete_format, slot->names[0], slot->handle);
    else
        redisAppendCommand(slot->client, "EVALSHA %s 1 %s %s", release_sha, slot->names[0],
                           slot->handle);
}

static bool bare_acquire(struct thread_slot *slot)
{
    return poll_until_acquired(slot, send_set);
}

static void bare_release(struct thread_slot *slot)
{
    send_delete(slot);
    require_success(slot->client);
}

/* One pipeline, in which each reply triggers its slot's next request. Replies are ordered, so slots
 * are served round-robin, and once one slot reaches the deadline, all later slots have too. */
static void bare_run_async(struct thread_slot *slots)
{
    int64_t active_count = 0;
    for (; active_count < slots->job->concurrency && slot_begin_iteration(&slots[active_count]);
         active_count++)
        send_set(&slots[active_count]);
    while (active_count) {
        for (int64_t i = 0; i < active_count; i++) {
            if (!slot_finish_acquire(&slots[i], read_success(slots->client)))
                errx(2, "lock 'hiredis' in mode 'async' requires name_count >= concurrency");
            send_delete(&slots[i]);
        }
        int64_t next_active_count = 0;
        for (int64_t i = 0; i < active_count; i++) {
            require_success(slots->client);
            if (slot_begin_iteration(&slots[i]))
                send_set(&slots[next_active_count++]);
        }
        active_count = next_active_count;
    }
}

const struct lock_adapter lock_hiredis = {"hiredis",    open_connections, close_connections,
                                          bare_acquire, bare_release,     bare_run_async};

static bool has_command(redisContext *redis, const char *command)
{
    redisAppendCommand(redis, "COMMAND INFO %s", command);
    redisReply *reply = read_reply(redis);
    bool exists = reply->elements == 1 && reply->element[0]->type != REDIS_REPLY_NIL;
    freeReplyObject(reply);
    return exists;
}

static void open_with_native_delete(struct thread_slot *slots)
{
    open_connections(slots);
    if (has_command(slots->client, "DELEX"))
        delete_format = "DELEX %s IFEQ %s";
    else if (has_command(slots->client, "DELIFEQ"))
        delete_format = "DELIFEQ %s %s";
    else
        errx(1, "lock 'delex' requires a server with DELEX or DELIFEQ");
}

const struct lock_adapter lock_delex = {"delex",           open_with_native_delete,
                                        close_connections, bare_acquire,
                                        bare_release,      bare_run_async};

/* ---- The textbook recipe: SETNX and EXPIRE, then a WATCH/MULTI release ---- */

static void send_setnx(struct thread_slot *slot)
{
    redisAppendCommand(slot->client, "SETNX %s %s", slot->names[0], generate_token(slot));
}

static bool textbook_acquire(struct thread_slot *slot)
{
    if (!poll_until_acquired(slot, send_setnx))
        return false;
    redisAppendCommand(slot->client, "EXPIRE %s 10", slot->names[0]);
    require_success(slot->client);
    return true;
}

/* Two round trips, the minimum for this recipe. */
static void textbook_release(struct thread_slot *slot)
{
    redisContext *redis = slot->client;
    redisAppendCommand(redis, "WATCH %s", slot->names[0]);
    redisAppendCommand(redis, "GET %s", slot->names[0]);
    require_success(redis);
    redisReply *owner = read_reply(redis);
    if (!owner->str || strcmp(owner->str, slot->handle) != 0)
        errx(1, "lock '%s' has another owner", slot->names[0]);
    freeReplyObject(owner);

    redisAppendCommand(redis, "MULTI");
    redisAppendCommand(redis, "DEL %s", slot->names[0]);
    redisAppendCommand(redis, "EXEC");
    for (int i = 0; i < 3; i++)
        require_success(redis);
}

const struct lock_adapter lock_textbook = {"textbook",       open_connections, close_connections,
                                           textbook_acquire, textbook_release, nullptr};

/* ---- PING: the measured wait is the round-trip time ---- */

static bool execute_ping(struct thread_slot *slot)
{
    redisAppendCommand(slot->client, "PING");
    return read_success(slot->client);
}

const struct lock_adapter lock_ping = {"ping",       open_connections,     close_connections,
                                       execute_ping, slot_release_nothing, nullptr};

/* ---- Lookups: GET and SET NX on an existing key ---- */

static void open_with_entries(struct thread_slot *slots)
{
    static const char value[CACHED_VALUE_SIZE];
    open_connections(slots);
    for (int64_t i = 0; i < slots->job->concurrency; i++) {
        redisAppendCommand(slots->client, "SET %s %b PX %d", slots[i].names[0], value, sizeof value,
                           ENTRY_TTL_MS);
        require_success(slots->client);
    }
}

static bool execute_get(struct thread_slot *slot)
{
    redisAppendCommand(slot->client, "GET %s", slot->names[0]);
    return read_success(slot->client);
}

static bool execute_set_nx(struct thread_slot *slot)
{
    redisAppendCommand(slot->client, "SET %s 1 NX PX 10000", slot->names[0]);
    return !read_success(slot->client);
}

const struct lock_adapter lock_get = {"get",       open_with_entries,    close_connections,
                                      execute_get, slot_release_nothing, nullptr};

const struct lock_adapter lock_set_nx = {"set-nx",       open_with_entries,    close_connections,
                                         execute_set_nx, slot_release_nothing, nullptr};
