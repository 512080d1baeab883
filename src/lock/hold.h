/* A hold: one attempt to own one lock, from its acquire to the end of its release. One state
 * machine serves every kind of lock; the kinds differ only in the server's admission rule.
 *
 *             grant or local handoff            last reference released
 *   WAITING --------------------------> HELD ----------------------------> RELEASING
 *    (wait.c)                        (lease.c)                            (release.c)
 *      |                                 |                                     |
 *      | failure or cancellation: to     | a lost hold stays HELD,             | confirmed, or
 *      | RELEASING if the server may     | with `loss` set, until              v expired
 *      ` have state, else to FINISHED    ` it is released                  FINISHED
 *
 * Invariant: while a hold is HELD and before lease.deadline, no server grants a conflicting hold.
 */
#ifndef NXL_LOCK_HOLD_H
#define NXL_LOCK_HOLD_H

#include "engine/operation.h"
#include "lock/acquire_parameters.h"
#include "lock/lock_table.h"
#include "util/text.h"

/* One caller's reference to a hold; re-entry gives a hold several. Initially zeroed. */
typedef struct nxl_hold_reference {
    nxl_hold *hold;
    struct nxl_hold_reference *prev, *next;
    nxl_completion *on_loss; /* or nullptr */
    bool is_shared_reentry;  /* It re-entered an exclusive hold in shared mode. */
} nxl_hold_reference;

typedef enum nxl_hold_state : uint8_t {
    NXL_HOLD_WAITING,
    NXL_HOLD_HELD,
    NXL_HOLD_RELEASING,
    NXL_HOLD_FINISHED
} nxl_hold_state;

/* The state of a WAITING hold. It is allocated separately, to keep held locks small. */
typedef struct nxl_wait {
    UT_hash_handle hh;
    nxl_hold *hold;
    struct nxl_wait_group *group; /* or nullptr */
    nxl_time started_at;
    nxl_time deadline;
    nxl_time last_request_at; /* when the last completed request was sent */
    int64_t queue_score;      /* 0 if unknown */
    enum : uint8_t {
        NXL_WAIT_UNSENT,        /* behind other local waiters, or expecting a local handoff */
        NXL_WAIT_FIRST_REQUEST, /* The first request is in flight. */
        NXL_WAIT_RETRYING,      /* A request has been answered with busy, or has failed. */
        NXL_WAIT_OUT_OF_MEMORY, /* A request could not be allocated; the timer fails the wait. */
    } phase;
    uint8_t split_vote_count;   /* retries of a `once` on a quorum */
    bool is_local;              /* It is in entry->local_waiters. */
    bool may_have_server_state; /* a queue entry or a grant */
    bool is_subscribed;         /* as recorded in its queue entry */
    bool needs_polling;         /* The lock may become free without a notification. */
    bool reserves_fences;       /* It follows an idle hold that it could not receive. */
    bool is_reply_outdated;     /* An event has overtaken the request that is in flight. */
} nxl_wait;

/* Set by a grant. */
typedef struct nxl_lease {
    nxl_time started_at;   /* no later than the grant; local handoffs keep the first hold's */
    nxl_time granted_at;   /* no earlier than the grant */
    nxl_time confirmed_at; /* when the last confirmed request was sent */
    nxl_time deadline;
    nxl_time renew_at;
} nxl_lease;

typedef enum nxl_release_kind : uint8_t {
    NXL_RELEASE_NORMAL,   /* respects min_hold_ms */
    NXL_RELEASE_ROLLBACK, /* No caller has used the hold: ignores min_hold_ms, deletes a ticket. */
    NXL_RELEASE_COMMIT,   /* replaces the record of a `once` by its done marker */
} nxl_release_kind;

/* See retention.h. */
typedef enum nxl_retention : uint8_t {
    NXL_RETENTION_OFF,
    NXL_RETENTION_REQUESTED,
    NXL_RETENTION_CONFIRMED,
} nxl_retention;

/* Kept small, since a client may have hundreds of thousands. */
struct nxl_hold {
    nxl_timer timer; /* Its callback is that of the current state. */
    nxl_hold *prev, *next;
    nxl_lock_entry *entry;
    nxl_operation *operation;       /* the one request in flight, or nullptr */
    nxl_completion *completion;     /* of the pending acquire, change or release; or nullptr */
    nxl_hold_reference *references; /* those with is_shared_reentry come last */
    char *owner_id;                 /* initial_owner_id or, after a label change, allocated */
    nxl_hold_policy policy;
    nxl_lease lease;
    uint64_t fence;

    union {
        struct {
            nxl_hold *owner_prev, *owner_next; /* in the owner index */
            union {
                nxl_wait *wait;
                struct {
                    union {
                        nxl_time recovery_sent_at; /* of the last confirmed recovery; or 0 */
                        nxl_time idle_until;       /* of an idle hold */
                    };
                    uint32_t reentry_count; /* references besides the first */
                    uint16_t reserved_fence_count;
                    nxl_retention retention : 2;
                    bool is_downgrading : 1; /* The record may lack owner_id's mode or label. */
                    bool is_renewal_failing : 1;
                    bool was_reentered : 1;
                    bool was_extended : 1;
                    bool is_release_pending
                        : 1; /* `completion` is that of a reference's release. */
                } held;
            };
        };
        struct {
            int64_t queue_score; /* with NXL_LOCK_DEQUEUE; 0 if unknown */
            nxl_time retry_until;
            uint32_t flags : 24; /* nxl_lock_flag, for each attempt */
            nxl_release_kind kind : 8;
        } releasing;
    };

    union {
        uint32_t step_id;   /* random and nonzero with policy.is_step */
        uint32_t fence_gap; /* with policy.retain_ms: between `fence` and the reserved fences */
    };
    uint32_t epoch_id;         /* of the server's last reply to this hold; 0 if unknown */
    uint16_t refill_threshold; /* A retained hold with fewer reserved fences renews early. */
    nxl_hold_state state;
    uint8_t loss;            /* an nxl_loss */
    bool deadline_is_capped; /* lease.deadline is the end of max_hold_ms, and will not move. */
    char initial_owner_id[];
};

static inline nxl_context *nxl_hold_get_context(const nxl_hold *hold)
{
    return hold->entry->table->context;
}

static inline char nxl_hold_get_mode(const nxl_hold *hold)
{
    return hold->owner_id[NXL_MODE_OFFSET];
}

/* A delayed request can restore an earlier label, so such a hold's record is matched by nonce. */
static inline bool nxl_hold_is_relabeled(const nxl_hold *hold)
{
    return hold->owner_id != hold->initial_owner_id;
}

/* Whether the hold has been released and retains its record. */
static inline bool nxl_hold_is_idle(const nxl_hold *hold)
{
    return hold->state == NXL_HOLD_HELD && !hold->references;
}

/* Replaces owner_id. Until nxl_hold_confirm_owner_id(), requests also carry the earlier ids, since
 * the server cannot search a large set of holders by nonce. Returns false if out of memory. */
[[nodiscard]] bool nxl_hold_set_owner_id(nxl_hold *hold, const char *owner_id);

/* Records that the server has stored owner_id. */
void nxl_hold_confirm_owner_id(nxl_hold *hold);

/* Creates a WAITING hold that is on no list. Returns nullptr if out of memory. */
[[nodiscard]] nxl_hold *nxl_hold_create(nxl_lock_entry *entry, const char *owner_id,
                                        const nxl_hold_policy *policy,
                                        void (*on_timer)(nxl_timer *timer));

/* Moves to a later state, and sets the timer's callback. */
void nxl_hold_set_state(nxl_hold *hold, nxl_hold_state state, void (*on_timer)(nxl_timer *timer));

/* Moves to FINISHED, and frees the hold if it has no reference. May be repeated. */
void nxl_hold_finish(nxl_hold *hold);

/* Sets the retention of a HELD hold. One that ceases to be CONFIRMED loses its reserved fences. */
void nxl_hold_set_retention(nxl_hold *hold, nxl_retention retention);

/* Runs the timer callback of an idle hold, which may release it, or hand it off and free it. */
void nxl_hold_update_idle(nxl_hold *hold);

/* Sets the retention of a HELD hold to OFF, and updates the hold if it is idle. */
void nxl_hold_end_retention(nxl_hold *hold);

void nxl_hold_add_reference(nxl_hold *hold, nxl_hold_reference *reference);

const char *nxl_hold_get_name(const nxl_hold *hold);
nxl_escaped_text nxl_hold_escape_name(const nxl_hold *hold);

void nxl_hold_set_timer(nxl_hold *hold, nxl_time deadline);

/* Submits hold->operation, and returns its request for the caller to fill in before the core next
 * runs. Returns nullptr if out of memory. */
[[nodiscard]] nxl_lock_request *nxl_hold_submit(nxl_hold *hold, nxl_lock_action action,
                                                nxl_result_callback on_result);

/* The same for the acquire of a group. */
[[nodiscard]] nxl_lock_request *nxl_hold_submit_group(nxl_hold *hold, const char *group_names,
                                                      size_t group_names_length,
                                                      nxl_result_callback on_result);

void nxl_hold_abandon_operation(nxl_hold *hold);

/* Clears and returns hold->completion, which may be nullptr. */
nxl_completion *nxl_hold_detach_completion(nxl_hold *hold);

#endif
