/* Queues events for `on_event`, which runs on the callback thread. These functions are called with
 * the client's mutex, and copy the event and its name. Events must be enabled, unless stated. */
#ifndef NXL_RUNTIME_EVENTS_H
#define NXL_RUNTIME_EVENTS_H

#include "runtime/client.h"

static inline bool nxl_client_has_events(const nxl_client *client)
{
    return client->options.on_event != nullptr;
}

void nxl_event_emit(nxl_client *client, const nxl_event *event);

/* Emits the result of an acquire call, if events are enabled. */
void nxl_report_acquire(nxl_client *client, const char *name, nxl_status status,
                        nxl_time started_at);

/* Emits the event when `request` finishes, with its status. Uses the request's finish_hook. */
void nxl_event_emit_on_finish(nxl_request *request, const nxl_event *event);

#endif
