/* The connections to the Sentinels, and the queries on each: its id, the other Sentinels that it
 * knows, and the address and configuration epoch of the primary. */
#ifndef NXL_TOPOLOGY_SENTINEL_SENTINEL_CONNECTION_H
#define NXL_TOPOLOGY_SENTINEL_SENTINEL_CONNECTION_H

#include "connection/connection.h"
#include "topology/sentinel/majority.h"

typedef struct nxl_sentinel_set nxl_sentinel_set;

typedef struct nxl_sentinel {
    nxl_sentinel_set *set;
    nxl_address address;
    nxl_connection connection;
    bool is_poll_pending;
    bool lacks_epoch_query;     /* It has rejected SENTINEL MASTER on this connection. */
    nxl_address polled_primary; /* until the reply with its epoch */
    nxl_time polled_at;
    nxl_time failed_at;
    nxl_time peers_queried_at;
    nxl_time announced_at; /* when another Sentinel last listed it */
} nxl_sentinel;

struct nxl_sentinel_set {
    nxl_context *context;
    void (*on_poll_finished)(nxl_sentinel_set *set); /* One Sentinel has replied or failed. */

    /* Those in the URL, followed by those that were discovered. */
    nxl_sentinel members[NXL_MAX_SENTINEL_COUNT];
    nxl_sentinel_view views[NXL_MAX_SENTINEL_COUNT];
    size_t count;

    nxl_status status; /* with `failure`: the most specific failure since the last majority */
    nxl_error failure;
};

/* Returns false if out of memory, or if the set is full. */
[[nodiscard]] bool nxl_sentinel_set_add(nxl_sentinel_set *set, const nxl_address *address);

void nxl_sentinel_poll(nxl_sentinel *sentinel);

#endif
