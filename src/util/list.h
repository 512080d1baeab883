/* Intrusive linked lists, provided by utlist. */
#ifndef NXL_UTIL_LIST_H
#define NXL_UTIL_LIST_H

#include <stddef.h>
#include <utlist.h>

/* Converts `pointer`, the address of field `member`, to the address of the enclosing `type`. */
#define NXL_CONTAINER_OF(pointer, type, member)                                                    \
    ((type *)(void *)((char *)(pointer) - offsetof(type, member)))

#endif
