#include "admin/name_page.h"

#include <stdlib.h>
#include <string.h>

/* Includes the name's pointer and the allocator's overhead. */
static size_t estimate_memory_size(const char *name)
{
    return strlen(name) + 32;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void free_name(nxl_name_page *page, char *name)
{
    page->used_bytes -= estimate_memory_size(name);
    free(name);
}

void nxl_name_page_sort(nxl_name_page *page)
{
    if (!page->count)
        return;
    qsort(page->names, page->count, sizeof *page->names, compare_names);
    size_t unique_count = 1;
    for (size_t i = 1; i < page->count; i++) {
        if (strcmp(page->names[i], page->names[unique_count - 1]) == 0)
            free_name(page, page->names[i]);
        else
            page->names[unique_count++] = page->names[i];
    }
    page->count = unique_count;
}

/* Evicts the highest names until a quarter of `max_bytes` is free, so that sorting is infrequent.
 */
static void evict_highest_names(nxl_name_page *page)
{
    nxl_name_page_sort(page);
    while (page->used_bytes > page->max_bytes / 4 * 3) {
        char *last = page->names[--page->count];
        stpcpy(page->upper_bound, last);
        free_name(page, last);
    }
}

bool nxl_name_page_add(nxl_name_page *page, const char *name)
{
    if (strcmp(name, page->lower_bound) < 0 ||
        (*page->upper_bound && strcmp(name, page->upper_bound) >= 0))
        return true;
    if (page->count == page->capacity) {
        size_t capacity = 2 * page->capacity + 64;
        char **names = reallocarray(page->names, capacity, sizeof *names);
        if (!names)
            return false;
        page->names = names;
        page->capacity = capacity;
    }
    char *copy = strdup(name);
    if (!copy)
        return false;
    page->names[page->count++] = copy;
    page->used_bytes += estimate_memory_size(copy);
    if (page->used_bytes > page->max_bytes)
        evict_highest_names(page);
    return true;
}

bool nxl_name_page_advance(nxl_name_page *page)
{
    for (size_t i = 0; i < page->count; i++)
        free(page->names[i]);
    free(page->names);
    nxl_name_page next_page = {.max_bytes = page->max_bytes};
    stpcpy(next_page.lower_bound, page->upper_bound);
    *page = next_page;
    return *page->lower_bound;
}
