/* The values that callers supply: as arguments, or through the builder type nxl_draft. */
#ifndef NXL_API_VALUE_H
#define NXL_API_VALUE_H

#include "protocol/value.h"
#include "util/error.h"

/* `data` may be nullptr for an empty value; bytes->data never is. */
[[nodiscard]] nxl_status nxl_value_validate(const void *data, size_t size, nxl_bytes *bytes);

/* Initially zeroed. */
struct nxl_draft {
    const nxl_value *value; /* owned */
    bool is_deleted;
    int64_t ttl_ms;
    nxl_status status; /* with `error`: of an nxl_draft_* call that failed */
    nxl_error error;
};

/* Returns the outcome of the caller's callback for `name`, which returned `callback_result`. */
nxl_status nxl_draft_get_status(const nxl_draft *draft, bool callback_result, const char *name);

#endif
