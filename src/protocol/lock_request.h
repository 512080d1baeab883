/* One acquire, extension or release, as lock.lua executes it. */
#ifndef NXL_PROTOCOL_LOCK_REQUEST_H
#define NXL_PROTOCOL_LOCK_REQUEST_H

#include "protocol/constants.h"
#include "util/time.h"

#include <stddef.h>

typedef enum nxl_lock_action : uint8_t {
    NXL_ACTION_ACQUIRE, /* for `duration_ms` */
    NXL_ACTION_EXTEND,  /* to at least `duration_ms` */
    NXL_ACTION_RELEASE, /* at once, or after `duration_ms` */
} nxl_lock_action;

typedef enum nxl_lock_flag : unsigned {
    /* Set by the hold. */
    NXL_LOCK_ENQUEUE = 1 << 0,         /* If the lock is busy, enter or stay in its queue. */
    NXL_LOCK_RESERVE_FENCES = 1 << 1,  /* for local handoffs */
    NXL_LOCK_SET_MISSING_TTL = 1 << 2, /* on a foreign record */
    NXL_LOCK_MATCH_BY_NONCE = 1 << 3,  /* The stored fence or mode is unknown. */
    NXL_LOCK_DEQUEUE = 1 << 4,         /* A release that also removes the caller's queue entry. */
    NXL_LOCK_REWRITE = 1 << 5,         /* Replace the stored mode and fence by those of the id. */
    NXL_LOCK_RETRY = 1 << 6,           /* An earlier attempt may have been applied. */
    /* On a quorum: write a missing record if the lock admits it, and still report NXL_LOST. On an
     * acquire it forces the second round, which does that. */
    NXL_LOCK_REPAIR = 1 << 7,
    NXL_LOCK_COMMIT = 1 << 8,         /* A release that leaves a done marker for `duration_ms`. */
    NXL_LOCK_TICK = 1 << 9,           /* With COMMIT: `duration_ms` is the length of a tick. */
    NXL_LOCK_YIELD_WINDOWS = 1 << 10, /* Foreign clients use this name. */
    NXL_LOCK_TRACK_KEY = 1 << 11,     /* Request a notification of the key's next change. */

    NXL_LOCK_TICKET = 1 << 14,
    /* The record must outlast a restart delay without a holder that restores it. */
    NXL_LOCK_DURABLE = 1 << 18,

    /* An extension of a hold that is not valid: never write a missing record, and fail during a
     * restart delay. */
    NXL_LOCK_RECOVER = 1 << 19,

    /* An acquire of all `group_names`, or the rollback of one of them. */
    NXL_LOCK_GROUP = 1 << 20,
    NXL_LOCK_SPANS_SLOTS = 1 << 21, /* The names of the group have different slots. */

    /* An extension that reserves fences if the lock has no waiter, and subscribes to recalls.
     * A release with it probably has a waiter, so it is a script, which can grant the lock. */
    NXL_LOCK_RETAIN = 1 << 23,

    /* Set by the node that sends the request. */
    NXL_LOCK_SUBSCRIBED = 1 << 12,     /* The subscription for grant notifications is active. */
    NXL_LOCK_KEY_IS_TRACKED = 1 << 13, /* TRACK_KEY took effect. */

    NXL_LOCK_FORCE_WRITE = 1 << 15, /* Write even without a change, so that WAIT covers it. */
    NXL_LOCK_CLUSTERED = 1 << 16,   /* The slot may be migrating. */
    NXL_LOCK_MIGRATING = 1 << 17,   /* The slot is known to be migrating. */

    /* Restore a missing record even outside a restart delay; see connection/missing_record.h. */
    NXL_LOCK_FORCE_RESTORE = 1 << 22,
} nxl_lock_flag;

typedef struct nxl_lock_request {
    nxl_lock_action action;
    uint16_t slot;
    unsigned flags; /* a set of nxl_lock_flag */

    /* Both strings are NUL-terminated. With REWRITE or MATCH_BY_NONCE, owner_id_length may extend
     * over earlier ids that the record may have instead, each after a NUL. */
    const char *key;
    char *owner_id;
    uint16_t key_length;
    uint16_t owner_id_length;

    /* The hash tag, the name and a NUL for each name of a group, starting with that of `key`. */
    uint32_t group_names_length; /* 0 unless this is the acquire of a group */
    const char *group_names;

    int64_t duration_ms;
    /* With NXL_LOCK_TICKET, a step id; in the acquire of a `once`, its anchored period; or 0. */
    int64_t argument;
    int64_t queue_score; /* from an earlier reply; 0 if unknown */
    union {
        nxl_time waited_us; /* an acquire without queue_score: backdates its arrival */
        nxl_time held_us;   /* a commit with NXL_LOCK_TICK */
    };
    uint32_t epoch_id;          /* of the server that last confirmed the hold; 0 if unknown */
    nxl_time confirmed_at;      /* when the last confirmed request was sent; 0 if there was none */
    nxl_time record_expires_at; /* an extension: the record lasts at least until then without it */
} nxl_lock_request;

/* Whether the request's write must survive a failover: all except a plain release. */
static inline bool nxl_lock_request_needs_replication(const nxl_lock_request *request)
{
    return request->action != NXL_ACTION_RELEASE || request->flags & NXL_LOCK_COMMIT;
}

#endif
