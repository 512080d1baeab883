/* The WAITING holds of one multi-lock that the server grants together; see group_queue.lua.
 *
 * The first hold, the leader, sends the acquire for all of them. They succeed together. When the
 * wait of one fails, the group is dissolved: the others send nothing more, and their owner must
 * cancel them. Each then rolls back its own name. */
#ifndef NXL_LOCK_WAIT_GROUP_H
#define NXL_LOCK_WAIT_GROUP_H

#include "lock/hold.h"

/* Bounds the work of one script for one queue entry. */
constexpr size_t NXL_MAX_GROUP_SIZE = 32;

typedef struct nxl_wait_group {
    nxl_hold *members[NXL_MAX_GROUP_SIZE]; /* invalid once the group is granted or dissolved */
    size_t member_count;
    size_t name_count; /* The leader sends its first acquire when member_count reaches this. */
    bool spans_slots;
    bool is_dissolved;
    bool needs_fallback; /* The names must be acquired separately. */
    bool was_queued;
    size_t names_length;
    char names[]; /* as in nxl_lock_request.group_names */
} nxl_wait_group;

/* Whether `name_count` names with this policy may form a group. */
bool nxl_wait_group_is_eligible(const nxl_lock_table *table, const nxl_hold_policy *policy,
                                size_t name_count);

/* `names_size` is the size of all names with their NULs. Returns nullptr if out of memory. The
 * caller frees the group once no member is WAITING. */
[[nodiscard]] nxl_wait_group *nxl_wait_group_create(size_t name_count, size_t names_size);

/* Adds a new hold, and derives its nonce from the leader's. */
void nxl_wait_group_add_member(nxl_wait_group *group, nxl_hold *hold);

/* Returns nullptr if the group is incomplete or dissolved. */
nxl_hold *nxl_wait_group_get_leader(const nxl_wait_group *group);

/* Stops the leader, and tells each member what it must roll back. May be repeated. */
void nxl_wait_group_dissolve(nxl_wait_group *group);

#endif
