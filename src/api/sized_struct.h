/* Public structs that start with their size, so that programs built against an older or a newer
 * header keep working.
 *
 * To add a field, append it at or after the previous sizeof, never in the tail padding: callers do
 * not clear padding, and the size would not change. The assertions in sized_struct.c pin every
 * released layout. */
#ifndef NXL_API_SIZED_STRUCT_H
#define NXL_API_SIZED_STRUCT_H

#include <nxlock.h>

typedef struct nxl_struct_layout {
    const char *initializer; /* the macro to name in messages */
    size_t min_size;         /* in the first release */
    size_t size;
} nxl_struct_layout;

extern const nxl_struct_layout NXL_OPTIONS_LAYOUT, NXL_CLIENT_OPTIONS_LAYOUT, NXL_COUNTERS_LAYOUT,
    NXL_CACHED_OPTIONS_LAYOUT, NXL_FENCED_OPTIONS_LAYOUT, NXL_BREAK_OPTIONS_LAYOUT,
    NXL_RECORDER_OPTIONS_LAYOUT;

/* Copies the fields that the caller's struct has over `target`, which holds the defaults. `source`
 * may be nullptr. Fails if it is too small, or sets a field that this version does not know. */
[[nodiscard]] nxl_status nxl_copy_sized_struct(void *target, const void *source,
                                               const nxl_struct_layout *layout);

#endif
