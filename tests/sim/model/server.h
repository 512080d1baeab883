/* A model of a Redis server that speaks RESP and runs the real scripts in Lua 5.1. It supports only
 * the commands and options that nxlock uses, and fails the schedule on any other. */
#ifndef SIM_MODEL_SERVER_H
#define SIM_MODEL_SERVER_H

#include "model/keyspace.h"
#include "util/buffer.h"

constexpr int MAX_CHANNELS = 4;
constexpr int CHANNEL_SIZE = 64;
constexpr int RUN_ID_SIZE = 41;
constexpr int MAX_CACHED_MARKERS = 64;

typedef enum eviction_policy : uint8_t {
    EVICT_NOTHING,
    EVICT_VOLATILE_KEYS,
    EVICT_ALL_KEYS,
    EVICTION_POLICY_COUNT
} eviction_policy;

extern const char *const EVICTION_POLICY_NAMES[EVICTION_POLICY_COUNT];

/* The commands that only some servers have. Their flags continue those of command_flag. */
enum optional_command : unsigned { COMMAND_MSETEX = 16, COMMAND_DELEX = 32, COMMAND_DELIFEQ = 64 };
constexpr unsigned OPTIONAL_COMMANDS = COMMAND_MSETEX | COMMAND_DELEX | COMMAND_DELIFEQ;

/* What a server reports about its software. In all else, every server behaves as Redis 7.0. */
typedef struct server_software {
    const char *product; /* as reported by HELLO, like `version` */
    const char *version;
    const char *redis_version;  /* as reported by INFO */
    int redis_version_number;   /* redis.REDIS_VERSION_NUM */
    unsigned optional_commands; /* bit set of optional_command */
} server_software;

typedef struct server server;
typedef struct request request;

/* The server-side state of a connection. */
typedef struct session {
    struct session *prev, *next;
    server *server; /* null after the session has ended */
    char channels[MAX_CHANNELS][CHANNEL_SIZE];
    bool asking;
    nxl_time blocked_until; /* set by WAIT; also delays later requests and replies */
    void (*send)(struct session *self, const nxl_buffer *bytes);
    void (*disconnect)(struct session *self);
} session;

struct server {
    char name[8]; /* also its host name */
    sim_clock clock;
    bool has_coarse_clock; /* TIME reports whole milliseconds, unless it evicts. */
    nxl_time last_time_reply;
    bool running;
    const server_software *software;
    const char *mode; /* as reported by HELLO */
    bool denies_info; /* as under an ACL without @dangerous */
    bool denies_pubsub;
    bool has_fixed_address; /* as on a host without address randomization */
    bool is_nearly_full;    /* It has a maxmemory under noeviction too. */
    eviction_policy eviction_policy;
    unsigned evicted_count;

    keyspace data;
    uint64_t scripts;                           /* script cache, as a bit set */
    int64_t cached_markers[MAX_CACHED_MARKERS]; /* the cached scripts of the form "return N" */
    size_t cached_marker_count;
    session *sessions;

    nxl_time started_at;    /* by its own clock */
    char function_text[32]; /* tostring(redis.call), whose address differs between processes */
    char run_id[RUN_ID_SIZE];
    char replication_id[RUN_ID_SIZE];
    char previous_replication_id[RUN_ID_SIZE];
    server *primary;             /* null unless this server is a replica */
    server *replica;             /* null if it has no replica */
    server *unreachable_replica; /* was promoted, but this server still lists it */
    nxl_time link_closes_at;     /* when it stops listing unreachable_replica; 0 if it never does */
    nxl_time replicated_at;      /* when its replica last acknowledged, in true time */
    nxl_time lags_until;         /* As a replica, it receives no data until this time. */

    /* Optional. Returns true if it has replied with a Cluster redirection for `keys`. */
    bool (*redirect)(request *call, const byte_string *keys, size_t count);
    /* Optional. As a proxy, returns the server that executes `call`. */
    server *(*route)(const request *call);
    /* Optional. Wraps run() to inspect the changes made by a script or by a client's write. */
    void (*script_hook)(request *call, void (*run)(request *call));

    /* Used by fault injection and the checkers. Times are in true time. */
    bool is_replaced;     /* Its plain address leads to another primary, but it still serves. */
    nxl_time stale_until; /* until when it served, or will serve, after a failover; else 0 */
    nxl_time frozen_until;
    nxl_time data_lost_at; /* when it last became a primary that may lack data; else 0 */
    int64_t reported_epoch_id;
    nxl_time epoch_changed_at; /* also without a loss of data, as after SCRIPT FLUSH; else 0 */
    nxl_time evicted_at;       /* when it last evicted a key; else 0 */
    nxl_time replica_read_at;  /* when it last answered MGET as a replica; or 0 */
    nxl_time old_primary_stopped_at; /* when the primary that it replaced stopped serving; else 0 */
};

/* Starts the server with its current data, new ids and an empty script cache. Chooses its software
 * at random on the first start, and on some restarts. */
void server_start_process(server *self);

/* As when a first replica attaches, which creates the replication backlog. */
void server_reset_replication_ids(server *self);

/* Both end every session. */
void server_stop_process(server *self);
void server_disconnect_clients(server *self);

void server_set_primary(server *self, server *primary);
void server_promote(server *self);

/* Copies the data to the replica. Returns false if no replica is reachable. */
bool server_replicate(server *self);

int64_t server_get_time_ms(const server *self);

/* Ends the subscriptions in `slot`, or all if `slot` is -1, and notifies the subscribers. */
void server_unsubscribe(server *self, int slot);

void session_open(session *self, server *host);
void session_close(session *self);

/* Runs complete requests and sends their replies. Overwrites `bytes`. */
void session_receive(session *self, char *bytes, size_t length);

#endif
