/* A growable byte buffer; the zero value is empty. An allocation failure sets `failed`, which is
 * sticky, so a writer can append several times and check once. */
#ifndef NXL_UTIL_BUFFER_H
#define NXL_UTIL_BUFFER_H

#include <stddef.h>
#include <string.h>

typedef struct nxl_buffer {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
} nxl_buffer;

/* Makes room for more than `extra` further bytes. Returns false if out of memory. */
bool nxl_buffer_grow(nxl_buffer *buffer, size_t extra);

/* Appends `length` uninitialized bytes and returns their address, or null if out of memory. */
static inline char *nxl_buffer_extend(nxl_buffer *buffer, size_t length)
{
    if (length >= buffer->capacity - buffer->length && !nxl_buffer_grow(buffer, length))
        return nullptr;
    buffer->length += length;
    return buffer->data + buffer->length - length;
}

static inline void nxl_buffer_append(nxl_buffer *buffer, const void *bytes, size_t length)
{
    char *end = nxl_buffer_extend(buffer, length);
    if (end && length)
        memcpy(end, bytes, length);
}

/* Resets `length` and `failed`. Keeps the allocation for reuse unless it is large. */
void nxl_buffer_clear(nxl_buffer *buffer);

void nxl_buffer_free(nxl_buffer *buffer);

#endif
