/* The events that connections report to the layers above them. The core implements these callbacks
 * and forwards them to the topology or the lock table. Unlike the context's queues, they are called
 * synchronously, while a reply is being processed. */
#ifndef NXL_CONNECTION_NODE_EVENTS_H
#define NXL_CONNECTION_NODE_EVENTS_H

#include "engine/operation.h"
#include "protocol/notification.h"

typedef struct nxl_node nxl_node;
typedef struct nxl_node_events nxl_node_events;

struct nxl_node_events {
    void (*on_notification)(nxl_node_events *events, const nxl_grant_notification *notification);
    /* Grant notifications have started or stopped reaching this client. */
    void (*on_subscription_change)(nxl_node_events *events, bool is_subscribed);
    /* A tracked key has changed; with nullptr, any key may have. */
    void (*on_key_change)(nxl_node_events *events, const char *key);
    /* The URL's server is a Cluster node. Called at most once. */
    void (*on_cluster_detected)(nxl_node_events *events);
    /* See nxl_topology_interface.on_error. */
    bool (*on_error)(nxl_node_events *events, nxl_node *node, nxl_operation *operation,
                     const char *error_reply);
};

#endif
