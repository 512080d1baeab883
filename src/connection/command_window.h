/* Limits how many commands are in flight on a connection, so that an acquire or a release waits
 * behind few bytes. The size of a reply is unknown until it arrives, so the limit starts low, grows
 * while it is reached, and drops when a request or a reply is large. Initially zeroed. */
#ifndef NXL_CONNECTION_COMMAND_WINDOW_H
#define NXL_CONNECTION_COMMAND_WINDOW_H

#include "engine/operation.h"

typedef struct nxl_command_window {
    size_t in_flight_count;
    size_t large_count; /* those in flight that may be large */
    size_t limit;       /* 0 for the initial limit */
} nxl_command_window;

bool nxl_command_window_is_full(const nxl_command_window *window);

void nxl_command_window_record_request(nxl_command_window *window, const nxl_operation *operation);

/* `has_backlog` is whether operations are waiting to be sent. */
void nxl_command_window_record_reply(nxl_command_window *window, const nxl_operation *operation,
                                     const nxl_reply *reply, bool has_backlog);

#endif
