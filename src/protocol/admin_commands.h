/* The commands that list, describe and revoke locks, and parsers for their replies. */
#ifndef NXL_PROTOCOL_ADMIN_COMMANDS_H
#define NXL_PROTOCOL_ADMIN_COMMANDS_H

#include "protocol/command.h"
#include "protocol/epoch.h"
#include "protocol/keyspace.h"

/* One SCAN step for the locks whose names match `pattern`. The first cursor is "0". The reply is
 * the next cursor and a list of keys. */
nxl_command nxl_build_scan_command(const nxl_keyspace *keyspace, const char *cursor,
                                   const char *pattern);

/* Returns the name of the lock that has `key`, or nullptr if `key` cannot be a lock's. */
const char *nxl_keyspace_get_lock_name(const nxl_keyspace *keyspace, const nxl_reply *key);

/* The reply lists at most `max_count` holders, and as many waiters, for each name. On a Cluster the
 * names should be on one node. A large `max_count` requires one name, and the reply then ends with
 * a cursor. */
nxl_command nxl_build_inspect_command(const nxl_keyspace *keyspace, const char *const *names,
                                      size_t count, bool is_cluster, int max_count);

/* Whether the reply to that command reports that the names are on different nodes. */
bool nxl_is_cross_node_reply(const nxl_reply *reply);

/* Describes the epoch of the server that stores `name`. Requires a nonzero restart_wait. */
nxl_command nxl_build_inspect_epoch_command(const nxl_keyspace *keyspace, const char *name,
                                            const nxl_epoch_settings *settings);

/* The reply describes the selected holders as lock 0, and has a result code and a cursor. */
nxl_command nxl_build_revoke_command(const nxl_keyspace *keyspace, const char *name,
                                     const nxl_break_options *options, int max_count);

/* One of the NXL_REVOKE_* codes. */
typedef int nxl_revoke_result;
constexpr nxl_revoke_result NXL_REVOKE_PROTOCOL_ERROR = NXL_REVOKE_IS_DATA + 1;

nxl_revoke_result nxl_parse_revoke_result(const nxl_reply *reply);

/* One server's description of one lock. It points into the reply. */
typedef struct nxl_lock_description {
    nxl_time now; /* on the server's clock */
    size_t holder_count;
    size_t waiter_count;
    size_t entry_count; /* listed holders, followed by listed waiters */
    const nxl_reply *list;
} nxl_lock_description;

typedef struct nxl_participant_entry {
    const char *id;
    size_t id_length;
    bool is_waiter;
    bool is_foreign;
    union {
        int64_t ttl_ms;      /* of a holder; negative if it has no expiry */
        nxl_time arrived_at; /* of a waiter, on the server's clock */
    };
} nxl_participant_entry;

/* Both return false if the reply is malformed. */
bool nxl_parse_lock_description(const nxl_reply *reply, size_t lock_index,
                                nxl_lock_description *description);
bool nxl_parse_participant_entry(const nxl_lock_description *description, size_t index,
                                 nxl_participant_entry *entry);

#endif
