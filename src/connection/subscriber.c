#include "connection/subscriber.h"

#include "util/list.h"

#include <uthash.h>

constexpr nxl_time PROBE_INTERVAL = 2 * NXL_SECOND;
constexpr nxl_time IDLE_TIMEOUT = 30 * NXL_SECOND;
constexpr nxl_time RETRY_INTERVAL = 5 * NXL_SECOND;

/* The channel for key tracking is stored under a slot number that no key has. */
#define INVALIDATION_CHANNEL "__redis__:invalidate"
constexpr uint16_t INVALIDATION_SLOT = NXL_SLOT_COUNT;

typedef enum subscription_state { UNSUBSCRIBED, SUBSCRIBING, SUBSCRIBED } subscription_state;

typedef struct nxl_subscription {
    UT_hash_handle hh;
    struct nxl_subscription *prev, *next;
    uint16_t slot;
    bool is_sharded;
    subscription_state state;
    nxl_time last_used_at;
    nxl_time retry_at;
    nxl_channel channel;
} subscription;

static nxl_subscriber *get_subscriber(nxl_connection *connection)
{
    return NXL_CONTAINER_OF(connection, nxl_subscriber, connection);
}

static subscription *find_subscription(const nxl_subscriber *subscriber, uint16_t slot)
{
    subscription *found = nullptr;
    HASH_FIND(hh, subscriber->subscriptions, &slot, sizeof slot, found);
    return found;
}

static void send_command(nxl_subscriber *subscriber, const char *command, const subscription *entry)
{
    nxl_resp_append_command(&subscriber->connection.output, NXL_ARGV(command, entry->channel.text));
    nxl_connection_send(&subscriber->connection, nullptr);
}

static void send_subscribe(nxl_subscriber *subscriber, subscription *entry)
{
    send_command(subscriber, entry->is_sharded ? "SSUBSCRIBE" : "SUBSCRIBE", entry);
    entry->state = SUBSCRIBING;
    DL_APPEND(subscriber->unconfirmed, entry);
}

static void on_ready(nxl_connection *connection)
{
    nxl_subscriber *subscriber = get_subscriber(connection);
    for (subscription *entry = subscriber->subscriptions; entry; entry = entry->hh.next)
        send_subscribe(subscriber, entry);
}

static void on_subscribe_reply(nxl_subscriber *subscriber, bool is_rejected)
{
    subscription *entry = subscriber->unconfirmed;
    if (!entry)
        return;
    DL_DELETE(subscriber->unconfirmed, entry);
    entry->state = is_rejected ? UNSUBSCRIBED : SUBSCRIBED;
    entry->retry_at = is_rejected ? subscriber->connection.context->now + RETRY_INTERVAL : 0;
    if (!is_rejected && entry->slot == INVALIDATION_SLOT)
        subscriber->events->on_key_change(subscriber->events, nullptr);
    else if (!is_rejected)
        subscriber->events->on_subscription_change(subscriber->events, true);
}

/* The server ends a sharded subscription by itself when its slot moves. */
static void on_unsubscribed(nxl_subscriber *subscriber, const char *channel)
{
    subscription *entry = find_subscription(subscriber, nxl_compute_slot(channel, strlen(channel)));
    if (entry && entry->state == SUBSCRIBED) {
        entry->state = UNSUBSCRIBED;
        subscriber->events->on_subscription_change(subscriber->events, false);
    }
}

static void on_message(nxl_subscriber *subscriber, const char *message)
{
    nxl_grant_notification notification;
    if (!message || !nxl_parse_grant_notification(message, &notification))
        return;
    const nxl_connection *connection = &subscriber->connection;
    if (connection->context->now >
        nxl_min(subscriber->accept_grants_until, connection->address_valid_until))
        notification.fence = 0;
    subscriber->events->on_notification(subscriber->events, &notification);
}

/* FLUSHALL is reported as an empty key list. */
static void on_invalidation(nxl_subscriber *subscriber, const nxl_reply *keys)
{
    size_t i = 0;
    do
        subscriber->events->on_key_change(subscriber->events,
                                          nxl_reply_get_text(nxl_reply_get_element(keys, i)));
    while (++i < nxl_reply_get_count(keys));
}

static void on_reply(nxl_connection *connection, [[maybe_unused]] nxl_operation *operations,
                     nxl_reply **reply)
{
    nxl_subscriber *subscriber = get_subscriber(connection);
    const nxl_reply *kind = nxl_reply_get_element(*reply, 0);
    const char *channel = nxl_reply_get_text(nxl_reply_get_element(*reply, 1));
    const char *message = nxl_reply_get_text(nxl_reply_get_element(*reply, 2));
    if (nxl_reply_equals(kind, "message") && channel &&
        strcmp(channel, INVALIDATION_CHANNEL) == 0) {
        on_invalidation(subscriber, nxl_reply_get_element(*reply, 2));
    } else if (nxl_reply_equals(kind, "message") || nxl_reply_equals(kind, "smessage")) {
        on_message(subscriber, message);
    } else if (nxl_reply_equals(kind, "subscribe") || nxl_reply_equals(kind, "ssubscribe")) {
        on_subscribe_reply(subscriber, false);
    } else if (nxl_reply_equals(kind, "sunsubscribe") && channel) {
        on_unsubscribed(subscriber, channel);
    } else if (nxl_reply_get_error(*reply)) {
        subscriber->was_channel_denied = nxl_is_pattern_error(nxl_reply_get_error(*reply));
        on_subscribe_reply(subscriber, true);
    }
}

/* Waiters retry their acquires, which reopens the connection. */
static void on_down(nxl_connection *connection, const nxl_connection_failure *failure)
{
    nxl_subscriber *subscriber = get_subscriber(connection);
    bool was_subscribed = false;
    for (subscription *entry = subscriber->subscriptions; entry; entry = entry->hh.next) {
        was_subscribed |= entry->state == SUBSCRIBED;
        entry->state = UNSUBSCRIBED;
    }
    /* Some proxies close the connection instead of rejecting SUBSCRIBE. */
    if (subscriber->unconfirmed && !was_subscribed && !failure->is_timeout &&
        (nxl_is_restricted_proxy(&connection->handshake) || connection->consecutive_failures > 2))
        connection->retry_at = connection->context->now + RETRY_INTERVAL;
    subscriber->unconfirmed = nullptr;
    if (was_subscribed)
        subscriber->events->on_subscription_change(subscriber->events, false);
}

static void remove_subscription(nxl_subscriber *subscriber, subscription *entry)
{
    if (entry->state == SUBSCRIBED)
        send_command(subscriber, entry->is_sharded ? "SUNSUBSCRIBE" : "UNSUBSCRIBE", entry);
    /* NOLINTNEXTLINE(clang-analyzer-*): false positive: it assumes that the table is empty. */
    HASH_DELETE(hh, subscriber->subscriptions, entry);
    free(entry);
}

static void on_idle_timer(nxl_timer *timer)
{
    nxl_subscriber *subscriber = NXL_CONTAINER_OF(timer, nxl_subscriber, idle_timer);
    nxl_context *context = subscriber->connection.context;
    subscription *entry = nullptr;
    subscription *next = nullptr;
    HASH_ITER (hh, subscriber->subscriptions, entry, next)
        if (entry->state != SUBSCRIBING && context->now - entry->last_used_at >= IDLE_TIMEOUT)
            remove_subscription(subscriber, entry);
    if (subscriber->subscriptions)
        nxl_timer_set(&context->timers, timer, context->now + IDLE_TIMEOUT);
    else
        nxl_subscriber_stop(subscriber);
}

static const nxl_connection_handler HANDLER = {
    .on_ready = on_ready, .on_reply = on_reply, .on_down = on_down, .is_subscriber = true};

bool nxl_subscriber_init(nxl_subscriber *subscriber, nxl_context *context, nxl_node_events *events,
                         const nxl_address *address)
{
    nxl_login login = {.user = context->url->user, .password = context->url->password};
    subscriber->events = events;
    /* WAIT covers only the writes of its own connection, so the waiter must write itself. */
    subscriber->accept_grants_until = context->url->replicas ? 0 : NXL_NEVER;
    return nxl_connection_init(&subscriber->connection, context, &HANDLER, address, login) &&
           nxl_timer_init(&context->timers, &subscriber->idle_timer, on_idle_timer);
}

void nxl_subscriber_destroy(nxl_subscriber *subscriber)
{
    if (subscriber->connection.context)
        nxl_timer_destroy(&subscriber->connection.context->timers, &subscriber->idle_timer);
    nxl_connection_destroy(&subscriber->connection);
}

bool nxl_subscriber_is_subscribed(const nxl_subscriber *subscriber, uint16_t slot)
{
    const subscription *entry = find_subscription(subscriber, slot);
    return entry && entry->state == SUBSCRIBED;
}

bool nxl_subscriber_is_subscribing(const nxl_subscriber *subscriber, uint16_t slot)
{
    const nxl_connection *connection = &subscriber->connection;
    const subscription *entry = find_subscription(subscriber, slot);
    return entry &&
           (entry->state == SUBSCRIBING || connection->state == NXL_CONNECTION_HANDSHAKING);
}

static subscription *add_subscription(nxl_subscriber *subscriber, uint16_t slot, bool is_sharded)
{
    subscription *entry = calloc(1, sizeof *entry);
    if (!entry)
        return nullptr;
    entry->slot = slot;
    entry->is_sharded = is_sharded;
    if (slot == INVALIDATION_SLOT)
        entry->channel = (nxl_channel){sizeof INVALIDATION_CHANNEL - 1, INVALIDATION_CHANNEL};
    else
        nxl_keyspace_format_channel(&subscriber->connection.context->keyspace, slot,
                                    &entry->channel);
    HASH_ADD(hh, subscriber->subscriptions, slot, sizeof slot, entry);
    if (entry->hh.tbl)
        return entry;
    free(entry);
    return nullptr;
}

bool nxl_subscriber_subscribe(nxl_subscriber *subscriber, uint16_t slot, bool is_sharded)
{
    nxl_context *context = subscriber->connection.context;
    subscription *entry = find_subscription(subscriber, slot);
    if (!entry)
        entry = add_subscription(subscriber, slot, is_sharded);
    if (!entry)
        return false;
    entry->last_used_at = context->now;
    nxl_timer_set_if_earlier(&context->timers, &subscriber->idle_timer,
                             context->now + IDLE_TIMEOUT);
    nxl_connection_open(&subscriber->connection);
    nxl_connection_probe(&subscriber->connection, PROBE_INTERVAL);
    if (subscriber->connection.state == NXL_CONNECTION_READY && entry->state == UNSUBSCRIBED &&
        context->now >= entry->retry_at)
        send_subscribe(subscriber, entry);
    return entry->state == SUBSCRIBED;
}

int64_t nxl_subscriber_subscribe_to_invalidations(nxl_subscriber *subscriber)
{
    bool is_subscribed = nxl_subscriber_subscribe(subscriber, INVALIDATION_SLOT, false);
    return is_subscribed ? subscriber->connection.handshake.server_info.client_id : 0;
}

void nxl_subscriber_reconnect(nxl_subscriber *subscriber)
{
    if (subscriber->connection.state == NXL_CONNECTION_READY)
        nxl_connection_fail(&subscriber->connection, NXL_CANCELLED, "the server has changed");
}

void nxl_subscriber_stop(nxl_subscriber *subscriber)
{
    subscription *entry = subscriber->subscriptions;
    HASH_CLEAR(hh, subscriber->subscriptions);
    while (entry) {
        subscription *next = entry->hh.next;
        free(entry);
        entry = next;
    }
    nxl_timer_set(&subscriber->connection.context->timers, &subscriber->idle_timer, NXL_NEVER);
    nxl_connection_fail(&subscriber->connection, NXL_CANCELLED, "the subscriber is idle");
}
