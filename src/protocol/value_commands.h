/* The commands of the recipes that store values. The scripts reply with a value, nil, or one of the
 * NXL_VALUES_* codes.
 *
 *   <prefix>\0{tag}value:<name>   a cached value, for its TTL plus stale_ms
 *   <prefix>\0{tag}fresh:<name>   exists for its TTL; both are in the slot of the lock <name>
 *   <prefix>\0{tag}mark:<key>     the highest fence that has used <key>, in the slot of <key> */
#ifndef NXL_PROTOCOL_VALUE_COMMANDS_H
#define NXL_PROTOCOL_VALUE_COMMANDS_H

#include "protocol/command.h"
#include "protocol/keyspace.h"
#include "protocol/value.h"

/* The reply is a pair: nil unless the value is fresh, and the value or nil. */
nxl_command nxl_build_cache_read_command(const nxl_keyspace *keyspace, const char *name);

/* Rejected unless `owner_id` holds the lock `name`. */
nxl_command nxl_build_cache_put_command(const nxl_keyspace *keyspace, const char *name,
                                        const char *owner_id, nxl_bytes value, int64_t ttl_ms,
                                        int64_t stale_ms);

/* Rejected if `expected` is present and differs from the value. */
nxl_command nxl_build_cache_delete_command(const nxl_keyspace *keyspace, const char *name,
                                           nxl_bytes expected);

nxl_command nxl_build_update_read_command(const char *key);

/* Rejected unless the key's value is `expected`. If `ttl_ms` is 0, the key keeps its TTL. */
nxl_command nxl_build_update_write_command(const char *key, nxl_bytes expected, nxl_bytes value,
                                           int64_t ttl_ms);

/* A read if `value` is nullptr. Rejected if a higher fence has used the key. */
nxl_command nxl_build_fenced_command(const nxl_keyspace *keyspace, const char *key, uint64_t fence,
                                     const nxl_fenced_options *options, const nxl_bytes *value);

#endif
