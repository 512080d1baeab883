/* A pipeline: commands that are sent together, each with its own result.
 *
 * Add commands, optionally call nxl_pipeline_send(), call nxl_pipeline_await(), read the entries,
 * then call nxl_pipeline_clear(). Call all of these without the client mutex. */
#ifndef NXL_ADMIN_PIPELINE_H
#define NXL_ADMIN_PIPELINE_H

#include "core/core.h"
#include "runtime/last_error.h"
#include "runtime/request.h"

typedef struct nxl_pipeline_entry {
    nxl_command command;       /* contains the reply on success */
    nxl_completion completion; /* contains the status and error message */
    struct nxl_pipeline *pipeline;
    size_t tag; /* caller-defined */

    /* Further pages of the reply, which are freed with the entry. */
    nxl_reply **pages;
    size_t page_count;
} nxl_pipeline_entry;

/* Zero-initialize all but `client`. */
typedef struct nxl_pipeline {
    nxl_client *client;
    nxl_pipeline_entry *entries;
    size_t count;
    size_t capacity;
    bool out_of_memory;
    bool is_in_flight;
    nxl_request request;
} nxl_pipeline;

/* Takes ownership of `command`. It is routed to `primary`, or by its own slot if `primary` is null.
 * Returns the new entry, which is valid until the next is added, or null if out of memory, which
 * nxl_pipeline_await() also reports. */
nxl_pipeline_entry *nxl_pipeline_add_command(nxl_pipeline *pipeline, nxl_command command,
                                             const nxl_primary *primary, size_t tag);

/* Like nxl_pipeline_add_command(), for a null-terminated argument vector. */
void nxl_pipeline_add_argv(nxl_pipeline *pipeline, const char *const *argv,
                           const nxl_primary *primary, size_t tag);

void nxl_pipeline_send(nxl_pipeline *pipeline);

/* Sends the pipeline unless it is in flight, and blocks until every entry has a result. Fails only
 * if out of memory. */
nxl_status nxl_pipeline_await(nxl_pipeline *pipeline);

/* Waits for any commands in flight and frees all entries. The pipeline can then be reused. */
void nxl_pipeline_clear(nxl_pipeline *pipeline);

#endif
