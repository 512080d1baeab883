/* A simulated thread that repeatedly acquires, holds and releases locks of every mode. */
#ifndef SIM_WORKER_H
#define SIM_WORKER_H

#include "deployment.h"
#include "lock/multi_lock.h"
#include "lock/reference.h"
#include "lock/single_flight.h"
#include "schedule.h"

/* Each schedule enables a random subset, so that every combination is exercised (swarm testing). */
typedef enum workload_feature : unsigned {
    FEATURE_SHARED = 1 << 0,
    FEATURE_PERMITS = 1 << 1,
    FEATURE_MULTI_LOCK = 1 << 2,
    FEATURE_TICKETS = 1 << 3,
    FEATURE_REENTRANCY = 1 << 4,
    FEATURE_DOWNGRADE = 1 << 5,
    FEATURE_CANCELLATION = 1 << 6,
    FEATURE_MAX_HOLD = 1 << 7,
    FEATURE_MIN_HOLD = 1 << 8,
    FEATURE_VARIED_OPTIONS = 1 << 9,
    FEATURE_SHORT_DELAYS = 1 << 10,
    FEATURE_ONCE = 1 << 11,
    FEATURE_CACHE = 1 << 12,
    FEATURE_FENCED_WRITES = 1 << 13,
    FEATURE_BREAK = 1 << 14,
    FEATURE_WEIGHTS = 1 << 15, /* and different numbers of permits */
    FEATURE_LABELS = 1 << 16,
    FEATURE_EXPLICIT_OWNER = 1 << 17,
    FEATURE_RETENTION = 1 << 18,
    ALL_FEATURES = (1 << 19) - 1
} workload_feature;

typedef enum worker_state : uint8_t {
    WORKER_IDLE,
    WORKER_WAITING,
    WORKER_HOLDING,
    WORKER_AWAITING_COMPLETION, /* a change of the hold, a release or a command */
    WORKER_DONE
} worker_state;

typedef struct ticket {
    size_t name_index;
    char id[NXL_ID_SIZE];
    uint32_t lease_ms;
    bool released; /* A release has started, so the ticket must not be relied on. */
} ticket;

typedef struct worker {
    char name[8];
    struct client *client;
    worker_state state;
    nxl_timer timer;
    unsigned remaining_iterations; /* until fault injection ends */

    /* State of the current iteration. */
    size_t name_indexes[2]; /* sorted */
    size_t name_count;
    nxl_acquire_parameters parameters;
    char owner_id[NXL_ID_SIZE];
    int permits, weight;  /* 0 unless the lock is a semaphore */
    nxl_time extended_at; /* when it last extended a fixed lease */
    ticket *ticket;
    nxl_time requested_at;
    nxl_time wait_deadline;
    nxl_time committed_at;   /* when it started to commit a `once` */
    bool is_final_iteration; /* It started after fault injection ended and must succeed. */
    nxl_completion completion;
    nxl_multi_lock *acquire_operation;
    nxl_cache_waiter cache_waiter;     /* in use while its `completion` is not null */
    nxl_command commands[MAX_SERVERS]; /* a break on a quorum has one for each server */
    int64_t value_id;                  /* of the value that is being written */
    nxl_hold_reference references[2];
    bool is_holding; /* It has acquired `references` and not released them. */
    nxl_completion loss_notification;
    bool was_notified; /* of the loss of the hold */
} worker;

void workers_reset_tickets();
void worker_init(worker *self, struct client *owner, size_t number);
void worker_start(worker *self);

/* Stops the worker because its client terminates. Call client_update_clock() first and run the core
 * afterwards. */
void worker_stop(worker *self);

void ignore_completion(nxl_completion *completion);

/* Transitions that commands.c shares with worker.c. */

void worker_prepare_completion(worker *self, void (*on_complete)(nxl_completion *completion),
                               size_t pending_count);
void worker_schedule_next_iteration(worker *self);
void worker_schedule_hold_action(worker *self);
void worker_release_lock(worker *self);

#endif
