/* A snapshot of a client's primaries for the duration of one admin call. Call these functions
 * without the client mutex; they report errors through nxl_last_error(). */
#ifndef NXL_ADMIN_DEPLOYMENT_H
#define NXL_ADMIN_DEPLOYMENT_H

#include "admin/pipeline.h"

typedef struct nxl_deployment {
    nxl_client *client;
    const nxl_keyspace *keyspace;
    nxl_primary *primaries;
    size_t primary_count;
    bool is_clustered;
    bool is_quorum;
    size_t copy_count; /* number of servers that store each lock */
    bool
        has_failed[NXL_SERVERS_MAX]; /* quorum members that have failed; later commands skip them */
} nxl_deployment;

/* Validates `client` and takes the snapshot. Call nxl_deployment_free() even on failure. */
[[nodiscard]] nxl_status nxl_deployment_init(nxl_client *client, nxl_deployment *deployment);
void nxl_deployment_free(nxl_deployment *deployment);

bool nxl_deployment_has_primary_failed(const nxl_deployment *deployment, size_t primary_index);

/* Returns the state of the last handshake with `primary`; zeroed if there was none. */
nxl_handshake nxl_deployment_get_handshake(const nxl_deployment *deployment,
                                           const nxl_primary *primary);

/* Returns the display name of the server that stores `key`. */
nxl_address_text nxl_deployment_get_server_name(const nxl_deployment *deployment, const char *key);

/* Whether one script may read several names of a shard, which a sharding proxy would route by the
 * first. If that is unknown, probes it unless `name_count` is small. */
bool nxl_deployment_can_batch_names(const nxl_deployment *deployment, size_t name_count);

/* Returns an index that is equal for names on the same servers, according to the current slot map.
 */
unsigned nxl_deployment_get_shard_index(const nxl_deployment *deployment, const char *name);

/* Adds `command` to `pipeline` once for each server that stores its keys. Takes ownership of
 * `command`.
 */
void nxl_deployment_add_command(const nxl_deployment *deployment, nxl_pipeline *pipeline,
                                nxl_command command, size_t tag);

/* Awaits `pipeline`. Fails if any command failed, except on a minority of a quorum's servers. */
[[nodiscard]] nxl_status nxl_deployment_await(nxl_deployment *deployment, nxl_pipeline *pipeline);

/* Sends `command` to the servers that store its keys and discards the replies; otherwise like
 * nxl_deployment_await(). Takes ownership of `command`. */
nxl_status nxl_deployment_run_command(nxl_deployment *deployment, nxl_command command);

/* Receives a further page from the server that answered `entry`. `*page` is freed afterwards,
 * unless the handler takes it. */
typedef void (*nxl_page_handler)(void *user_data, nxl_pipeline_entry *entry, nxl_reply **page);

/* Continues a script whose reply ends with a cursor, or with "" on the last page. For each reply in
 * `pipeline`, repeats `command` on that server with the cursor as an additional argument. Fails
 * like nxl_deployment_await(). Takes ownership of `command`. */
[[nodiscard]] nxl_status nxl_deployment_read_pages(nxl_deployment *deployment,
                                                   nxl_pipeline *pipeline, nxl_command command,
                                                   nxl_page_handler on_page, void *user_data);

/* Reports a malformed reply to the command `command_name`. Returns NXL_UNAVAILABLE. */
nxl_status nxl_deployment_fail_protocol(const nxl_deployment *deployment, const char *command_name);

#endif
