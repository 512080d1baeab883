/* Key tracking (CLIENT TRACKING), which notifies a waiter or a watch of an unpublished change.
 *
 * The request connection reads the key just before the acquire, and the server reports the key's
 * next change to the subscriber. Tracking is enabled when a waiter first needs it, and covers only
 * those reads. If the server rejects any of these commands, waiters poll. */
#ifndef NXL_CONNECTION_KEY_TRACKING_H
#define NXL_CONNECTION_KEY_TRACKING_H

#include "connection/subscriber.h"

typedef struct nxl_key_tracking {
    nxl_connection *connection; /* for requests */
    nxl_subscriber *subscriber;
    int64_t redirect_id; /* the subscriber's client id, as sent on `connection`; or 0 */
    bool is_enabled;     /* The server has accepted redirect_id. */
    nxl_time retry_at;
} nxl_key_tracking;

/* Must be called just before the request that reads `key` is written. Returns whether the key's
 * next change will be reported. */
bool nxl_key_tracking_track(nxl_key_tracking *tracking, const char *key);

/* Called when the request connection has closed, which ends its tracking. */
void nxl_key_tracking_reset(nxl_key_tracking *tracking);

#endif
