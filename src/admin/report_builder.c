#include "admin/report_builder.h"

#include "util/list.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct nxl_allocation {
    struct nxl_allocation *next;
    max_align_t memory[];
} allocation;

static_assert(offsetof(nxl_report_builder, report) == 0,
              "nxl_report_free() casts the report to its builder");

nxl_report_builder *nxl_report_builder_create()
{
    nxl_report_builder *builder = calloc(1, sizeof *builder);
    if (builder)
        builder->report =
            (nxl_report){.promises = builder->guarantee_pointers, .notes = builder->notes};
    return builder;
}

void nxl_report_free(const nxl_report *report)
{
    nxl_report_builder *builder = (nxl_report_builder *)report;
    if (!builder)
        return;
    allocation *block = nullptr;
    allocation *next = nullptr;
    LL_FOREACH_SAFE (builder->allocations, block, next)
        free(block);
    free(builder);
}

void *nxl_report_allocate(nxl_report_builder *builder, size_t size)
{
    allocation *block = calloc(1, sizeof *block + size);
    builder->out_of_memory |= !block;
    if (!block)
        return nullptr;
    LL_PREPEND(builder->allocations, block);
    return block->memory;
}

const char *nxl_report_format_text(nxl_report_builder *builder, const char *format, ...)
{
    char text[NXL_ACL_LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    char *copy = nxl_report_allocate(builder, strlen(text) + 1);
    return copy ? memcpy(copy, text, strlen(text)) : "";
}

void nxl_report_add_note(nxl_report_builder *builder, const char *server, const char *text)
{
    size_t index = 0;
    while (index < NXL_MAX_NOTES && builder->note_keys[index] && builder->note_keys[index] != text)
        index++;
    if (index < NXL_MAX_NOTES && !builder->note_keys[index]) {
        builder->note_keys[index] = text;
        builder->notes[index] = nxl_report_format_text(builder, "%s %s", server, text);
    }
}

void nxl_report_set_lock_error(nxl_report_builder *builder, nxl_status status, const char *error)
{
    if (builder->report.lock_status != NXL_OK)
        return;
    builder->report.lock_status = status;
    builder->report.lock_error = nxl_report_format_text(builder, "%s", error);
}
