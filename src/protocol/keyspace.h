/* The names of a client's keys and channels. docs/storage.md describes their contents.
 *
 *   <prefix><name>                   the lock record
 *   <prefix>\0{tag}<kind><name>      an auxiliary key, such as queue:<name> or fence
 *   <prefix>{tag}wake:<client id>    the channel for the client's grant notifications
 *
 * No name contains a NUL, so an auxiliary key cannot collide with a lock. The hash tag puts it into
 * the lock's slot. Outside a Cluster, keys that belong to no name have the tag of slot 0. */
#ifndef NXL_PROTOCOL_KEYSPACE_H
#define NXL_PROTOCOL_KEYSPACE_H

#include "config/url.h"
#include "protocol/constants.h"
#include "protocol/slot.h"
#include "util/buffer.h"

typedef struct nxl_keyspace {
    const nxl_url *url;
    size_t prefix_length;
    char client_id[NXL_NONCE_LENGTH]; /* random hex digits, without a NUL */
} nxl_keyspace;

typedef struct nxl_key {
    char text[NXL_PREFIX_MAX + NXL_NAME_MAX + 1];
} nxl_key;

/* Writes the key of the lock `name`, and returns key->text. */
const char *nxl_format_lock_key(const nxl_keyspace *keyspace, const char *name, nxl_key *key);

/* Appends the RESP argument <prefix>\0{tag}<kind><name>. */
void nxl_keyspace_append_auxiliary_key(const nxl_keyspace *keyspace, nxl_buffer *output,
                                       uint16_t slot, const char *kind, const char *name,
                                       size_t name_length);

/* Append the keys of the epoch and of this client's stale-request watermark. */
void nxl_keyspace_append_epoch_key(const nxl_keyspace *keyspace, nxl_buffer *output, uint16_t slot,
                                   int database);
void nxl_keyspace_append_watermark_key(const nxl_keyspace *keyspace, nxl_buffer *output,
                                       uint16_t slot);

typedef struct nxl_channel {
    size_t length;
    char text[NXL_PREFIX_MAX + NXL_TAG_LENGTH + sizeof "wake:" + NXL_NONCE_LENGTH];
} nxl_channel;

void nxl_keyspace_format_channel(const nxl_keyspace *keyspace, uint16_t slot, nxl_channel *channel);

/* The key of a Cluster node's epoch record; `tag` is nxl_epoch.record_tag. */
void nxl_keyspace_append_node_key(const nxl_keyspace *keyspace, nxl_buffer *output, int tag);

#endif
