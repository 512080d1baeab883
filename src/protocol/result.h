/* The result of one lock request or command. */
#ifndef NXL_PROTOCOL_RESULT_H
#define NXL_PROTOCOL_RESULT_H

#include "protocol/reply.h"
#include "util/time.h"

#include <nxlock.h>

/* Whether a request has changed the server's state. */
typedef enum nxl_effect : uint8_t { NXL_NOT_APPLIED, NXL_APPLIED, NXL_MAYBE_APPLIED } nxl_effect;

typedef struct nxl_result {
    nxl_status status;
    nxl_effect effect;
    bool is_permanent_failure; /* an error reply that a retry is unlikely to change */
    bool is_revoked;           /* NXL_LOST: by nxl_break() */
    bool is_rewrite_deferred;  /* NXL_OK: renewed, but NXL_LOCK_REWRITE was not applied */

    bool is_delayed;   /* The server is in a restart delay. */
    bool is_missing;   /* It lacks the record, and restores it only with NXL_LOCK_FORCE_RESTORE. */
    uint32_t epoch_id; /* of the server that replied; 0 with restart_wait=0 and on a quorum */

    /* A granted acquire. An extension with NXL_LOCK_RETAIN has a fence if nobody is waiting. */
    unsigned reserved_fence_count; /* consecutive fences after `fence` that the client may use */
    uint64_t fence;

    /* A busy acquire. The subscription is also reported for NXL_LOCK_RETAIN. */
    bool has_foreign_holder; /* A holder is not an nxlock client. */
    bool is_in_yield_window; /* There is no holder; the lock is kept free for foreign clients. */
    bool is_vote_split;      /* On a quorum, no holder is known to have a majority. */
    bool needs_polling;      /* The lock may become free without a notification. */
    bool is_subscribed;      /* A grant notification would reach this client. */
    bool lacks_subscription; /* The server has no subscriber on this client's channel. */
    bool is_subscribing;     /* The subscription is being established. */
    int64_t queue_score;     /* 0 if the caller is not in the queue */

    nxl_time remaining_time; /* of the conflicting hold, or of the restart delay */
    char *text;              /* owned: the holder's id if busy or in conflict, else the message */
    nxl_reply *reply;        /* owned: the reply to a command, unless it is an error */
} nxl_result;

#endif
