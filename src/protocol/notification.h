/* The pub/sub message that a script sends to a waiter, or to a client that retains a record. */
#ifndef NXL_PROTOCOL_NOTIFICATION_H
#define NXL_PROTOCOL_NOTIFICATION_H

#include "protocol/constants.h"
#include "util/time.h"

/* A grant, a recall or, if `fence` is 0 and there is no recalled_key, a request that the waiter
 * retry its acquire. */
typedef struct nxl_grant_notification {
    char nonce[NXL_NONCE_LENGTH];
    const char *recalled_key; /* points into the message; nullptr unless this is a recall */
    uint64_t fence;
    unsigned reserved_fence_count;
    nxl_time sent_at;             /* of the waiter's last request, on the waiter's clock */
    nxl_time elapsed;             /* on the server, from that request to the grant */
    int64_t provisional_lease_ms; /* how long the grant lasts unless it is extended */
    bool is_group;                /* It grants all names of a group, with consecutive fences. */
} nxl_grant_notification;

/* Parses "<nonce>", "<nonce> recall <lock key>" or "<nonce> <fence> <reserved fences> <sent>
 * <elapsed> <provisional lease>". The last may end with " group". */
[[nodiscard]] bool nxl_parse_grant_notification(const char *message,
                                                nxl_grant_notification *notification);

#endif
