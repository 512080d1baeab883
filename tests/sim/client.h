/* A simulated process that uses nxlock: a real nxl_core, with this module in place of
 * src/runtime. A client that exits is restarted. */
#ifndef SIM_CLIENT_H
#define SIM_CLIENT_H

#include "core/core.h"
#include "worker.h"

typedef enum client_state : uint8_t {
    CLIENT_DEAD,
    CLIENT_OPENING,
    CLIENT_OPEN,
    CLIENT_CLOSING
} client_state;

typedef struct client {
    char name[8];
    client_state state;
    sim_clock clock;
    nxl_time restart_wait;
    nxl_time started_at;       /* of the current process, in true time */
    nxl_timer timer;           /* fires the core's timers */
    nxl_timer lifecycle_timer; /* starts or terminates the process */
    nxl_completion completion; /* open or close */
    worker workers[MAX_WORKERS];
    size_t worker_count;
    unsigned connection_count;

    nxl_time paused_until;
    nxl_time partitioned_until;
    nxl_time fault_effects_until; /* end of the effects of its last fault */

    nxl_url url;
    nxl_core core;
} client;

extern client clients[MAX_CLIENTS];

void clients_init();
void clients_destroy();

/* Runs the simulation until each of the first `count` clients has acquired a lock on each primary.
 */
void clients_warm_up(size_t count);
void clients_start_workers();

/* Returns true if every worker has completed an acquire since fault injection ended. */
bool clients_are_done();

/* Call client_update_clock() before each use of the core, and client_run_core() after it. */
void client_update_clock(client *self);
void client_run_core(client *self);

/* If the client is paused, reschedules `timer` for the end of the pause and returns true. */
bool client_defer_timer_if_paused(const client *self, nxl_timer *timer);

void client_kill(client *self);
void client_close(client *self);

#endif
