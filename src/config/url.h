/* A parsed URL: the server addresses and the client's configuration. */
#ifndef NXL_CONFIG_URL_H
#define NXL_CONFIG_URL_H

#include "config/address.h"
#include "util/error.h"
#include "util/time.h"

constexpr int NXL_QUORUM_MIN = 3; /* servers */
constexpr int NXL_SERVERS_MAX = 15;
constexpr int NXL_PREFIX_MAX = 256; /* bytes */

typedef enum nxl_topology_type : uint8_t {
    NXL_TOPOLOGY_DIRECT, /* one server, or seed nodes of a Cluster */
    NXL_TOPOLOGY_SENTINEL,
    NXL_TOPOLOGY_QUORUM
} nxl_topology_type;

typedef enum nxl_format : uint8_t { NXL_FORMAT_STRING, NXL_FORMAT_REDISSON } nxl_format;

/* If both ports are 0, it maps every port of a host. */
typedef struct nxl_address_mapping {
    nxl_address announced;
    nxl_address reachable;
} nxl_address_mapping;

/* Owns its strings. Those that were not specified are null, except `prefix`. */
typedef struct nxl_url {
    nxl_topology_type topology;
    nxl_address servers[NXL_SERVERS_MAX];
    size_t server_count;
    /* For a quorum opened with one URL per server, those URLs (credentials, database and TLS).
     * Otherwise null. */
    struct nxl_url *members;
    char *master;       /* Sentinel's name for the primary */
    int sentinel_count; /* how many are running; 0 to use their own count */
    nxl_address_mapping *mappings;
    size_t mapping_count;
    int database;

    char *user;
    char *password;
    char *password_file;
    char *sentinel_user;
    char *sentinel_password;
    bool has_password_in_query; /* While parsing: what follows may be part of that password. */

    bool tls;
    bool insecure;
    char *cacert;
    char *cert;
    char *key;
    char *sni;

    char *prefix;
    nxl_format format;
    nxl_time max_validity_time; /* the format may lose a record after this; 0 for no limit */
    bool openings;              /* use yield windows even before a foreign client is seen */
    nxl_time timeout;
    nxl_time restart_wait;
    int replicas;
} nxl_url;

/* Zeroes and frees a string. Accepts null. */
void nxl_secret_free(char *secret);

/* Returns the URL with the connection settings of the server at `index`. */
const nxl_url *nxl_url_get_member(const nxl_url *url, size_t index);

/* Zeroes and frees the strings. Accepts a zero-initialized `url`. */
void nxl_url_free(nxl_url *url);

#endif
