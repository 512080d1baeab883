/* Log lines that wait for the callback thread, which passes them to `on_log`. */
#ifndef NXL_UTIL_LOG_H
#define NXL_UTIL_LOG_H

#include "util/error.h"

typedef struct nxl_log_line {
    struct nxl_log_line *prev, *next;
    nxl_log_level level;
    char text[];
} nxl_log_line;

typedef struct nxl_log_queue {
    bool is_enabled;
    nxl_log_line *lines;
    size_t line_count;
} nxl_log_queue;

/* Drops the line if the queue is disabled or full. */
[[gnu::format(printf, 3, 4)]] void nxl_log(nxl_log_queue *queue, nxl_log_level level,
                                           const char *format, ...);

/* Removes the oldest line, which the caller must free. Returns nullptr if there is none. */
nxl_log_line *nxl_log_pop(nxl_log_queue *queue);

#endif
