/* Passes the events of the subscriber connections to the holds that they concern. */
#ifndef NXL_LOCK_NOTIFICATIONS_H
#define NXL_LOCK_NOTIFICATIONS_H

#include "lock/lock_table.h"
#include "protocol/notification.h"

void nxl_lock_table_handle_notification(nxl_lock_table *table,
                                        const nxl_grant_notification *notification);

/* Makes waiters retry if their queue entries record the opposite subscription state. Without a
 * subscription, retention ends. */
void nxl_lock_table_handle_subscription_change(nxl_lock_table *table, bool is_subscribed);

/* Makes the waiters retry that track `key` or, with nullptr, any key. */
void nxl_lock_table_handle_key_change(nxl_lock_table *table, const char *key);

#endif
