/* A client's view of one server's epoch, which it exchanges with lock.lua (see epoch.lua). */
#ifndef NXL_PROTOCOL_EPOCH_H
#define NXL_PROTOCOL_EPOCH_H

#include "config/url.h"
#include "protocol/constants.h"
#include "protocol/reply.h"

/* What the last report said. The script reports only what differs from the client's argument. */
typedef struct nxl_epoch {
    uint32_t id;                  /* 0 before the first report */
    int index_mode;               /* NXL_INDEX_* */
    int record_tag;               /* on a Cluster, the hash tag of the node's record; else -1 */
    nxl_time restart_wait;        /* the smallest among the clients of the prefix */
    nxl_time longer_restart_wait; /* one under which holds may still be valid, or 0 */
    int64_t slot_generation;      /* of the verified slots; 0 if the node does not verify slots */
} nxl_epoch;

typedef struct nxl_epoch_report {
    nxl_epoch epoch;
    int state;                   /* NXL_EPOCH_* */
    nxl_time remaining_delay;    /* until the server grants */
    nxl_time old_primary_window; /* for how long the previous primary may still grant */
    const char *verified_slots;  /* borrowed; see lua/epoch/slot_ranges.lua */
    int evidence_kind;           /* NXL_EVIDENCE_* */
    int64_t evidence_id;         /* the id of the import, or the marker */
    const char *evidence_text; /* borrowed: a time and a slot of each peer, or the marker's SHA-1 */
} nxl_epoch_report;

/* A marker is the number that a script of the form "return <number>" returns. */
typedef struct nxl_script_cache_evidence {
    int64_t looked_up_marker;
    int64_t cached_marker; /* differs from looked_up_marker if that was not in the cache */
} nxl_script_cache_evidence;

typedef struct nxl_epoch_settings {
    char topology_code; /* NXL_TOPOLOGY_CODE_* */
    nxl_time old_primary_window;
    uint32_t acknowledged_id; /* the epoch whose record `replicas` replicas have acknowledged */
    int64_t sentinel_config_epoch;
    bool has_unverified_slot; /* forces a full check for `unverified_slot` */
    uint16_t unverified_slot;
    int64_t import_evidence; /* see lua/epoch/slot_imports.lua */
    bool checks_script_cache;
    nxl_script_cache_evidence script_cache;
} nxl_epoch_settings;

/* "<index mode> <record tag> <id> <smallest restart_wait>/<longer restart_wait>/<slot state>
 * <topology code> <restart_wait> <window> <replicas> <acknowledged id>[/<looked-up marker>/<cached
 * marker>] <config epoch> <prefix>", with times in microseconds; or "0" with restart_wait=0. The
 * slot state is the slot generation, or "s" and an unverified slot. On a Cluster the import
 * evidence replaces the config epoch. */
typedef struct nxl_epoch_argument {
    char text[260 + NXL_PREFIX_MAX];
} nxl_epoch_argument;

void nxl_epoch_format_argument(const nxl_url *url, const nxl_epoch *epoch,
                               const nxl_epoch_settings *settings, nxl_epoch_argument *argument);

/* If *reply is ["epoch", index mode, record tag, id, restart_wait, state, delay, window, longer
 * restart_wait, slot generation, verified slots, evidence kind, evidence id, evidence text,
 * results], fills *report, sets *reply to the results, and returns true. */
bool nxl_epoch_parse_report(const nxl_reply **reply, nxl_epoch_report *report);

/* The reply of lua/inspect_epoch.lua. */
typedef struct nxl_epoch_description {
    int64_t id;
    int state;   /* NXL_EPOCH_* */
    bool is_new; /* The next lock request starts this epoch. */
    nxl_time remaining_delay;
    nxl_time min_restart_wait;
    nxl_time max_restart_wait;
    bool detects_restart;
    bool detects_promotion;
    bool knows_eviction_policy;
} nxl_epoch_description;

/* Returns false if `reply` is null or malformed. */
bool nxl_epoch_parse_description(const nxl_reply *reply, nxl_epoch_description *description);

#endif
