/* Builds the nxl_report of nxl_doctor() and owns its memory. */
#ifndef NXL_ADMIN_REPORT_BUILDER_H
#define NXL_ADMIN_REPORT_BUILDER_H

#include <nxlock.h>

constexpr size_t NXL_GUARANTEE_COUNT = 7;
constexpr size_t NXL_MAX_NOTES = 16;

typedef struct nxl_report_builder {
    nxl_report report;
    struct nxl_allocation *allocations; /* freed with the report */
    bool out_of_memory;
    const char *exclusion_failure; /* why no lock can be exclusive on this deployment; or null */
    nxl_promise guarantees[NXL_GUARANTEE_COUNT];
    const nxl_promise *guarantee_pointers[NXL_GUARANTEE_COUNT + 1];
    const char *notes[NXL_MAX_NOTES + 1];
    const char *note_keys[NXL_MAX_NOTES]; /* the `text` argument of each note, for deduplication */
} nxl_report_builder;

/* Returns null if out of memory. Free it by passing `&builder->report` to nxl_report_free(). */
[[nodiscard]] nxl_report_builder *nxl_report_builder_create();

/* Returns zeroed memory owned by the report, or null after setting `out_of_memory`. */
[[nodiscard]] void *nxl_report_allocate(nxl_report_builder *builder, size_t size);

/* Returns a formatted string owned by the report, or "" after setting `out_of_memory`. */
[[nodiscard, gnu::format(printf, 2, 3)]]
const char *nxl_report_format_text(nxl_report_builder *builder, const char *format, ...);

/* Adds the note "<server> <text>", unless a note with the same `text` pointer exists. */
void nxl_report_add_note(nxl_report_builder *builder, const char *server, const char *text);

/* Sets the report's `lock_status` and `lock_error`, unless they already record a failure. */
void nxl_report_set_lock_error(nxl_report_builder *builder, nxl_status status, const char *error);

#endif
