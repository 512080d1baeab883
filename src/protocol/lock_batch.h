/* Encodes lock requests as one call of lock.lua, and parses its reply. */
#ifndef NXL_PROTOCOL_LOCK_BATCH_H
#define NXL_PROTOCOL_LOCK_BATCH_H

#include "protocol/keyspace.h"
#include "protocol/lock_request.h"
#include "protocol/result.h"

/* Small enough that the server executes one batch while the client prepares the next. */
constexpr size_t NXL_MAX_BATCH_SIZE = 64;

typedef struct nxl_batch {
    const nxl_lock_request *requests[NXL_MAX_BATCH_SIZE];
    size_t count; /* 0 to check only the epoch */
    const char *epoch_argument;
    int database;
    nxl_time sent_at;
    uint16_t slot;            /* of the fence counter and the channel */
    bool use_sharded_channel; /* Grants are published with SPUBLISH. */
    bool is_lock_key_only;    /* Declare no auxiliary key and serve no waiter. Not for acquires. */
    bool needs_holder_index;  /* Declare the epoch key even with is_lock_key_only. */
    bool send_script_source;  /* EVAL instead of EVALSHA */
    char uniform_kind;        /* NXL_UNIFORM_*, or 0 */
    int epoch_record_tag;     /* With uniform_kind: see nxl_epoch.record_tag. */
    /* Requests that were sent until this time must be rejected if they still arrive; or 0. */
    nxl_time stale_request_watermark;
} nxl_batch;

/* Whether `request` may be in a uniform batch that starts with `first`, which may be itself. */
bool nxl_batch_is_uniform_request(const nxl_keyspace *keyspace, const nxl_lock_request *request,
                                  const nxl_lock_request *first);

void nxl_batch_append_queue_keys(const nxl_keyspace *keyspace,
                                 const nxl_lock_request *const *requests, size_t count,
                                 nxl_buffer *output);

void nxl_batch_encode(const nxl_keyspace *keyspace, const nxl_batch *batch, nxl_buffer *output);

/* Returns the part of `reply` that belongs to request `index` of a batch of `count`. */
const nxl_reply *nxl_batch_get_element(const nxl_reply *reply, size_t index, size_t count);

/* Returns false if `element` is not a valid reply to `action`. */
[[nodiscard]] bool nxl_batch_parse_result(nxl_lock_action action, const nxl_reply *element,
                                          nxl_result *result);

#endif
