/* The validated options of an acquire. */
#ifndef NXL_LOCK_ACQUIRE_PARAMETERS_H
#define NXL_LOCK_ACQUIRE_PARAMETERS_H

#include <nxlock.h>

/* The bits of nxl_hold_policy.window_ms. */
constexpr uint64_t NXL_WINDOW_MASK = (UINT64_C(1) << 40) - 1;
static_assert(NXL_WINDOW_MAX_MS <= NXL_WINDOW_MASK);

/* The part that a hold keeps for its lifetime. A zero duration means none. */
typedef struct nxl_hold_policy {
    uint64_t owner; /* for re-entry, and to detect an upgrade that would deadlock; or 0 */
    uint32_t lease_ms;
    uint32_t max_hold_ms;
    uint32_t min_hold_ms;
    uint32_t grace_ms;
    uint64_t window_ms : 40; /* `once`: the TTL of the done marker */
    bool is_tick : 1; /* `once`: the marker lasts to the end of a tick of window_ms instead. */
    bool is_reentrant : 1;
    bool has_explicit_owner : 1; /* Otherwise `owner` is a thread id. */
    bool is_extendable : 1; /* max_hold_ms is that of a fixed lease, and not the caller's limit. */
    bool strict_order : 1;
    bool set_missing_ttl : 1;
    bool is_ticket : 1;          /* Releasing the reference leaves the record on the server. */
    bool attached_to_ticket : 1; /* The id has been granted already: extend instead of acquire. */
    bool is_step : 1;            /* Attached, and registered on the server; see ticket_steps.lua. */
    uint16_t backoff_ms; /* A release keeps the record this long, to delay the next cache loader. */
    uint32_t retain_ms;  /* How long the record may stay idle; see retention.h. */
} nxl_hold_policy;

typedef struct nxl_acquire_parameters {
    nxl_hold_policy policy;
    const char *owner_id; /* borrowed: from nxl_owner_id_format(), or that of a ticket */
    void (*on_lost)(nxl_lock *lock, void *user_data);
    void *user_data;
    nxl_cancel_token *cancel_token; /* or nullptr */
    struct nxl_wait_group *group;   /* which the new hold joins; or nullptr */
} nxl_acquire_parameters;

#endif
