#include "runtime/events.h"

#include "runtime/async_call.h"
#include "runtime/callback_queue.h"

#include <stdlib.h>

/* Bounds the memory that a slow on_event can cost. */
constexpr unsigned MAX_QUEUED_EVENT_COUNT = 65536;

typedef struct queued_event {
    nxl_request request;
    nxl_finish_hook hook;
    nxl_event event;
    char name[];
} queued_event;

static void deliver_event(nxl_request *request, [[maybe_unused]] nxl_status status)
{
    queued_event *self = NXL_CONTAINER_OF(request, queued_event, request);
    nxl_client *client = request->client;
    atomic_fetch_sub(&client->queued_event_count, 1);
    client->options.on_event(&self->event, client->options.user_data);
    free(self);
}

static void push_event(nxl_finish_hook *hook, nxl_status status)
{
    queued_event *self = NXL_CONTAINER_OF(hook, queued_event, hook);
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): false positive for NXL_CONTAINER_OF. */
    nxl_client *client = self->request.client;
    self->event.status = status;
    if (client->callbacks.is_stopping ||
        atomic_load(&client->queued_event_count) >= MAX_QUEUED_EVENT_COUNT) {
        client->core.context.counters.events_dropped++;
        free(self);
        return;
    }
    atomic_fetch_add(&client->queued_event_count, 1);
    nxl_callback_queue_push(&self->request);
}

/* Returns the hook that queues the event, or nullptr if out of memory. */
static nxl_finish_hook *create_event(nxl_client *client, const nxl_event *event)
{
    size_t name_size = strlen(event->name) + 1;
    queued_event *self = malloc(sizeof *self + name_size);
    if (!self) {
        client->core.context.counters.events_dropped++;
        return nullptr;
    }
    nxl_async_init(&self->request, client, deliver_event);
    self->request.async.on_event_loop = false;
    self->hook.run = push_event;
    self->event = *event;
    self->event.name = memcpy(self->name, event->name, name_size);
    return &self->hook;
}

void nxl_event_emit(nxl_client *client, const nxl_event *event)
{
    nxl_finish_hook *hook = create_event(client, event);
    if (hook)
        push_event(hook, event->status);
}

void nxl_report_acquire(nxl_client *client, const char *name, nxl_status status,
                        nxl_time started_at)
{
    if (nxl_client_has_events(client))
        nxl_event_emit(client, &(nxl_event){.type = NXL_EVENT_ACQUIRE,
                                            .status = status,
                                            .name = name,
                                            .wait_us = client->core.context.now - started_at});
}

void nxl_event_emit_on_finish(nxl_request *request, const nxl_event *event)
{
    request->finish_hook = create_event(request->client, event);
}
