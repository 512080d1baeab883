#include "api/sized_struct.h"

#include "runtime/last_error.h"

constexpr size_t MAX_STRUCT_SIZE = 4096;

/* The size that a struct had when `field` was its last one. */
#define SIZE_THROUGH(type, field)                                                                  \
    ((offsetof(type, field) + sizeof((type){}.field) + alignof(type) - 1) / alignof(type) *        \
     alignof(type))

#define LAYOUT(type, initializer, last_field_of_first_release)                                     \
    {#initializer, SIZE_THROUGH(type, last_field_of_first_release), sizeof(type)}

const nxl_struct_layout NXL_OPTIONS_LAYOUT = LAYOUT(nxl_options, NXL_OPTIONS_INIT, heal);
const nxl_struct_layout NXL_CLIENT_OPTIONS_LAYOUT =
    LAYOUT(nxl_client_options, NXL_CLIENT_OPTIONS_INIT, skip_restart_pause);
const nxl_struct_layout NXL_COUNTERS_LAYOUT = LAYOUT(nxl_counters, NXL_COUNTERS_INIT, waited_us);
const nxl_struct_layout NXL_CACHED_OPTIONS_LAYOUT =
    LAYOUT(nxl_cached_options, NXL_CACHED_OPTIONS_INIT, lock);
const nxl_struct_layout NXL_FENCED_OPTIONS_LAYOUT =
    LAYOUT(nxl_fenced_options, NXL_FENCED_OPTIONS_INIT, memory_ms);
const nxl_struct_layout NXL_BREAK_OPTIONS_LAYOUT =
    LAYOUT(nxl_break_options, NXL_BREAK_OPTIONS_INIT, now);
const nxl_struct_layout NXL_RECORDER_OPTIONS_LAYOUT =
    LAYOUT(nxl_recorder_options, NXL_RECORDER_OPTIONS_INIT, retention_ms);

/* The layouts of version 0.1. nxl_options, nxl_client_options and nxl_break_options end in a bool
 * and 7 bytes of padding. */
#ifdef __LP64__
static_assert(offsetof(nxl_options, heal) == 72 && SIZE_THROUGH(nxl_options, heal) == 80);
static_assert(offsetof(nxl_client_options, skip_restart_pause) == 24);
static_assert(offsetof(nxl_counters, waited_us) == 48);
static_assert(offsetof(nxl_cached_options, lock) == 16);
static_assert(offsetof(nxl_fenced_options, memory_ms) == 16);
static_assert(offsetof(nxl_break_options, now) == 24);
#endif
static_assert(NXL_VALUE_MAX == NXL_MAX_VALUE_BYTES);

nxl_status nxl_copy_sized_struct(void *target, const void *source, const nxl_struct_layout *layout)
{
    if (!source)
        return NXL_OK;
    size_t size = *(const size_t *)source;
    if (size < layout->min_size || size > MAX_STRUCT_SIZE)
        return nxl_fail(nxl_get_thread_error(), NXL_INVALID,
                        "options.size (%zu) is invalid; initialize the options with %s", size,
                        layout->initializer);
    for (size_t offset = layout->size; offset < size; offset++)
        if (((const char *)source)[offset])
            return nxl_fail(nxl_get_thread_error(), NXL_INVALID,
                            "the options set a field at offset %zu that nxlock %s does not know",
                            offset, NXL_VERSION);
    memcpy(target, source, size < layout->size ? size : layout->size);
    return NXL_OK;
}
