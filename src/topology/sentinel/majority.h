/* Determines which primary a majority of the Sentinels name.
 *
 * The majority is of all the Sentinels that monitor the primary, by their own count, even if the
 * URL lists fewer. Any two majorities share a Sentinel, and no Sentinel reverts to a demoted
 * primary. So once one client has seen a majority for the new primary, no later query finds one for
 * the old.
 *
 * Sentinels that are down still count: from the minority side of a partition, the majority is down.
 * Only the URL's sentinel_count can state that some have been removed permanently. */
#ifndef NXL_TOPOLOGY_SENTINEL_MAJORITY_H
#define NXL_TOPOLOGY_SENTINEL_MAJORITY_H

#include "config/url.h"

constexpr size_t NXL_MAX_SENTINEL_COUNT = 32;
constexpr size_t NXL_SENTINEL_ID_LENGTH = 40;

/* The latest replies of one Sentinel. Initially zeroed. */
typedef struct nxl_sentinel_view {
    char id[NXL_SENTINEL_ID_LENGTH + 1]; /* empty if unknown */
    size_t sentinel_count;               /* that it knows, including itself */
    nxl_address primary;
    nxl_time queried_at;  /* when the query for `primary` was sent; 0 if it has named none */
    size_t down_count;    /* of sentinel_count, those that it cannot reach */
    int64_t config_epoch; /* of `primary`, plus 1 because the first is 0; 0 if unknown */
} nxl_sentinel_view;

typedef struct nxl_sentinel_majority {
    size_t sentinel_count;
    size_t down_count;
    size_t reply_count;         /* from distinct Sentinels */
    const nxl_address *primary; /* nullptr without a majority */
    nxl_time queried_at;        /* A majority has named `primary` since then. */
    int64_t config_epoch;       /* the highest among the replies that name `primary` */
} nxl_sentinel_majority;

/* Counts the replies to queries that were sent at or after `since`, which must be positive. A
 * Sentinel that is known under two addresses counts once. */
nxl_sentinel_majority nxl_find_sentinel_majority(const nxl_sentinel_view *views, size_t count,
                                                 nxl_time since);

bool nxl_is_same_sentinel(const nxl_sentinel_view *a, const nxl_sentinel_view *b);

#endif
