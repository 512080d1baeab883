#include "util/buffer.h"

#include <stdlib.h>

static constexpr size_t MIN_SPARE_CAPACITY = 256;
static constexpr size_t MAX_RETAINED_CAPACITY = 256 << 10;

bool nxl_buffer_grow(nxl_buffer *buffer, size_t extra)
{
    size_t capacity = buffer->capacity * 2;
    if (capacity < buffer->length + extra + MIN_SPARE_CAPACITY)
        capacity = buffer->length + extra + MIN_SPARE_CAPACITY;
    char *data = realloc(buffer->data, capacity);
    if (!data) {
        buffer->failed = true;
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void nxl_buffer_clear(nxl_buffer *buffer)
{
    if (buffer->capacity > MAX_RETAINED_CAPACITY)
        nxl_buffer_free(buffer);
    buffer->length = 0;
    buffer->failed = false;
}

void nxl_buffer_free(nxl_buffer *buffer)
{
    free(buffer->data);
    *buffer = (nxl_buffer){};
}
