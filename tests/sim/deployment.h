/* The servers of a schedule, and the faults that are specific to their topology. */
#ifndef SIM_DEPLOYMENT_H
#define SIM_DEPLOYMENT_H

#include "model/server.h"

constexpr int MAX_SERVERS = 5;

/* No failover takes less time than this. */
constexpr nxl_time MIN_FAILOVER_INTERVAL = 250 * NXL_MS;

/* A frozen primary that learns nothing from its connections is replaced only after it has been
 * unresponsive for at least this long. */
constexpr nxl_time MIN_REPLACED_FREEZE = 4100 * NXL_MS;

typedef struct deployment {
    const char *name;
    bool is_quorum; /* A hold requires a majority of the servers. There is no queue. */
    /* Adds the servers and returns the URL without its query string. */
    const char *(*create_servers)(void);
    const char *url_fragment;
    /* Returns the primary that stores the lock NAMES[name_index]. Null for a quorum. */
    server *(*get_primary)(size_t name_index);
    /* Optional. Each returns the fault's duration, or -1 if the current state does not permit
     * it. */
    nxl_time (*fail_over)(server *target);
    nxl_time (*replace_frozen_primary)(server *target);
    nxl_time (*migrate_slot)(nxl_time duration);
    /* Optional: overrides the resolution of a host name to the server whose number it ends with. */
    server *(*resolve_host)(size_t client_index);
} deployment;

extern const deployment SINGLE, QUORUM, SENTINEL, CLUSTER, PROXY;

extern server servers[MAX_SERVERS];
extern size_t server_count;

void deployment_init();
void deployment_start_saving();
void deployment_destroy();

/* Adds a running server. */
server *deployment_add_server(const char *mode);
server *deployment_resolve_host(size_t client_index, const char *host);

/* Returns whether only the script cache identifies the process. A client reads that once for each
 * connection, so, as the limits state, a new process must not take over open connections. */
bool deployment_needs_script_cache(const server *host);

/* Returns whether `replica` has been a primary, has replicated nothing since, and denies INFO. As
 * the limits state, only a configuration epoch would then show its promotion. */
bool deployment_hides_demotion(const server *replica);

/* Stops `target`. It restarts after `downtime`, empty or from its last snapshot. */
void deployment_crash_server(server *target, nxl_time downtime);

/* Starts a new process for `target`, empty or from its last snapshot. Open sessions continue. */
void deployment_boot_server(server *target);

/* Records that `target` may lack records from this time on. */
void deployment_record_data_loss(server *target);

/* Makes `replica` the primary. Writes that were not replicated are lost. */
void deployment_promote_replica(server *replica);

#endif
