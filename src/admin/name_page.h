/* Sorts and deduplicates any number of names in bounded memory. (SCAN and quorum servers return
 * duplicates.) Each pass adds every name to the page, which keeps the lowest that fit. If it
 * evicted any, the next pass adds every name again and keeps the following range. */
#ifndef NXL_ADMIN_NAME_PAGE_H
#define NXL_ADMIN_NAME_PAGE_H

#include <nxlock.h>

/* Zero-initialize all but `max_bytes`, which must fit several names of the maximum length. */
typedef struct nxl_name_page {
    size_t max_bytes;
    size_t used_bytes;
    char **names;
    size_t count;
    size_t capacity;
    char lower_bound[NXL_NAME_MAX + 1]; /* inclusive; lower names were on earlier pages */
    char upper_bound[NXL_NAME_MAX + 1]; /* exclusive; the lowest evicted name, or "" */
} nxl_name_page;

/* Copies `name` if it is within the page's bounds. Returns false if out of memory. */
[[nodiscard]] bool nxl_name_page_add(nxl_name_page *page, const char *name);

/* Sorts the names in byte order and removes duplicates. */
void nxl_name_page_sort(nxl_name_page *page);

/* Frees the names and moves to the next range. Returns false if there is none. */
bool nxl_name_page_advance(nxl_name_page *page);

#endif
