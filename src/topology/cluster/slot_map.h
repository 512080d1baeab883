/* The client's view of which Cluster member serves each slot. */
#ifndef NXL_TOPOLOGY_CLUSTER_SLOT_MAP_H
#define NXL_TOPOLOGY_CLUSTER_SLOT_MAP_H

#include "config/url.h"
#include "protocol/reply.h"
#include "protocol/slot.h"

typedef struct nxl_member {
    nxl_address address;
    unsigned slot_count;
    struct nxl_node *node; /* set by the user of the map */
} nxl_member;

/* A zeroed struct is an empty map. */
typedef struct nxl_slot_map {
    nxl_member *members;
    size_t member_count;
    uint16_t owners[NXL_SLOT_COUNT]; /* a one-based index into `members`; 0 if unknown */
} nxl_slot_map;

/* Accepts nullptr. */
void nxl_slot_map_free(nxl_slot_map *map);

/* Finds or adds a member, which invalidates pointers to the others. Returns nullptr if out of
 * memory, or past the size of any real Cluster. */
nxl_member *nxl_slot_map_get_member(nxl_slot_map *map, const nxl_address *address);

void nxl_slot_map_assign(nxl_slot_map *map, unsigned first, unsigned last, nxl_member *member);

static inline nxl_member *nxl_slot_map_get_owner(const nxl_slot_map *map, uint16_t slot)
{
    return map->owners[slot] ? &map->members[map->owners[slot] - 1] : nullptr;
}

/* Returns the lowest slot of `member`, which must serve at least one. */
uint16_t nxl_slot_map_get_first_slot(const nxl_slot_map *map, const nxl_member *member);

/* Adds the primaries and replicas in the reply of `source` to CLUSTER SLOTS, applying the URL's
 * address_map. Returns false if the reply is malformed. */
bool nxl_slot_map_parse(nxl_slot_map *map, const nxl_reply *reply, const nxl_address *source,
                        const nxl_url *url);

#endif
