/* A node's pub/sub connection, on which grant notifications and recalls arrive. It opens when the
 * first acquire is queued or retained, and closes after an idle timeout. Without an active
 * subscription waiters poll, and their queue entries record that. */
#ifndef NXL_CONNECTION_SUBSCRIBER_H
#define NXL_CONNECTION_SUBSCRIBER_H

#include "connection/connection.h"
#include "connection/node_events.h"

typedef struct nxl_subscriber {
    nxl_node_events *events;
    nxl_connection connection;
    struct nxl_subscription *subscriptions; /* a hash table by slot */
    struct nxl_subscription *unconfirmed;   /* in the order sent */
    nxl_timer idle_timer;
    nxl_time accept_grants_until; /* A later grant only makes its waiter retry the acquire. */
    bool was_channel_denied;      /* The last rejection was for the channel, not the command. */
} nxl_subscriber;

/* `address` must outlive the subscriber. Returns false if out of memory. */
[[nodiscard]] bool nxl_subscriber_init(nxl_subscriber *subscriber, nxl_context *context,
                                       nxl_node_events *events, const nxl_address *address);

/* The subscriber must be stopped, or never have been used. Accepts a zeroed struct. */
void nxl_subscriber_destroy(nxl_subscriber *subscriber);

/* Whether the subscription to this client's channel in `slot` is active. */
bool nxl_subscriber_is_subscribed(const nxl_subscriber *subscriber, uint16_t slot);

/* Whether that subscription has been requested, and has neither succeeded nor failed yet. */
bool nxl_subscriber_is_subscribing(const nxl_subscriber *subscriber, uint16_t slot);

/* The same as nxl_subscriber_is_subscribed(), but also subscribes, or restarts the subscription's
 * idle timeout. Waiters call it every second, and only these calls probe the connection. */
bool nxl_subscriber_subscribe(nxl_subscriber *subscriber, uint16_t slot, bool is_sharded);

/* The same for key-tracking invalidations. Returns the client id to redirect them to, or 0 if the
 * subscription is not active. */
int64_t nxl_subscriber_subscribe_to_invalidations(nxl_subscriber *subscriber);

/* Closes the connection if it is open. The next queued acquire opens a new one. */
void nxl_subscriber_reconnect(nxl_subscriber *subscriber);

void nxl_subscriber_stop(nxl_subscriber *subscriber);

#endif
