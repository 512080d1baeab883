/* Finds out whether a plain address is one server.
 *
 * A sharding proxy sends a script to the shard of its first key, and does not check the other keys.
 * A batch of several names would then lock them on the wrong shard. So names share a batch only
 * once scripts with many different first keys have all been executed by the same process. */
#ifndef NXL_CONNECTION_SHARD_PROBE_H
#define NXL_CONNECTION_SHARD_PROBE_H

#include "connection/connection.h"

/* Zeroed for each new connection. */
typedef struct nxl_shard_probe {
    enum : uint8_t {
        NXL_PROBE_NOT_STARTED,
        NXL_PROBE_RUNNING,
        NXL_PROBE_ONE_SERVER,
        NXL_PROBE_MAY_BE_SHARDED
    } state;
    unsigned split_count;   /* batches that were split for lack of a result */
    unsigned pending_count; /* replies */
    char server_id[48];     /* from the first reply */
} nxl_shard_probe;

/* Records that a batch was split, and starts the probe once that has happened often enough to be
 * worth its cost. Must not be called while a request is partly written. */
void nxl_shard_probe_record_split(nxl_shard_probe *probe, nxl_connection *connection);

#endif
