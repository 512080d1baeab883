#include "protocol/value.h"

#include "util/list.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct counted_value {
    nxl_value value;
    atomic_uint reference_count;
    nxl_reply *reply; /* owns the bytes, unless they are in `copy` */
    char copy[];
} counted_value;

static counted_value *allocate_value(size_t copy_size)
{
    counted_value *counted = malloc(sizeof *counted + copy_size);
    if (counted)
        *counted = (counted_value){.reference_count = 1};
    return counted;
}

const nxl_value *nxl_value_wrap_reply(nxl_reply *reply, const nxl_reply *string, bool is_stale)
{
    counted_value *counted = allocate_value(0);
    if (!counted) {
        nxl_reply_free(reply);
        return nullptr;
    }
    counted->reply = reply;
    counted->value = (nxl_value){string->text, string->length, is_stale};
    return &counted->value;
}

const nxl_value *nxl_value_copy_bytes(nxl_bytes bytes)
{
    counted_value *counted = allocate_value(bytes.size + 1);
    if (!counted)
        return nullptr;
    *(char *)mempcpy(counted->copy, bytes.data, bytes.size) = '\0';
    counted->value = (nxl_value){counted->copy, bytes.size, false};
    return &counted->value;
}

const nxl_value *nxl_value_retain(const nxl_value *value)
{
    atomic_fetch_add(&NXL_CONTAINER_OF(value, counted_value, value)->reference_count, 1);
    return value;
}

void nxl_value_free(const nxl_value *value)
{
    counted_value *counted = value ? NXL_CONTAINER_OF(value, counted_value, value) : nullptr;
    if (counted && atomic_fetch_sub(&counted->reference_count, 1) == 1) {
        nxl_reply_free(counted->reply);
        free(counted);
    }
}

nxl_bytes nxl_value_get_bytes(const nxl_value *value)
{
    return value ? (nxl_bytes){value->data, value->size} : (nxl_bytes){};
}
