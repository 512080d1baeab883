/* Reference-counted values, shared by all the callers that one reply serves. */
#ifndef NXL_PROTOCOL_VALUE_H
#define NXL_PROTOCOL_VALUE_H

#include "protocol/reply.h"

#include <nxlock.h>

/* A borrowed byte string. `data` is nullptr for an absent value. */
typedef struct nxl_bytes {
    const void *data;
    size_t size;
} nxl_bytes;

/* Takes ownership of `reply`, and returns a value that points to `string`, which is `reply` or one
 * of its elements. Returns nullptr if out of memory. */
const nxl_value *nxl_value_wrap_reply(nxl_reply *reply, const nxl_reply *string, bool is_stale);

/* Returns nullptr if out of memory. */
const nxl_value *nxl_value_copy_bytes(nxl_bytes bytes);

/* Adds a reference, and returns `value`. */
const nxl_value *nxl_value_retain(const nxl_value *value);

/* Accepts nullptr, for which the result is absent. */
nxl_bytes nxl_value_get_bytes(const nxl_value *value);

#endif
