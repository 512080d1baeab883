#include "connection/command_window.h"

#include <assert.h>

constexpr size_t INITIAL_LIMIT = 8;
constexpr size_t TARGET_IN_FLIGHT_BYTES = 2 << 20;

static size_t get_limit(const nxl_command_window *window)
{
    return window->limit ? window->limit : INITIAL_LIMIT;
}

static void set_limit(nxl_command_window *window, size_t limit, size_t command_size)
{
    size_t max_limit = TARGET_IN_FLIGHT_BYTES / (command_size + 1) + 1;
    window->limit = limit < max_limit ? limit : max_limit;
}

/* A value is the reply itself or one of its elements. */
static size_t get_value_size(const nxl_reply *reply)
{
    size_t size = reply->length;
    for (size_t i = 0; i < nxl_reply_get_count(reply); i++)
        size += nxl_reply_get_element(reply, i)->length;
    return size;
}

bool nxl_command_window_is_full(const nxl_command_window *window)
{
    return window->in_flight_count >= get_limit(window);
}

void nxl_command_window_record_request(nxl_command_window *window, const nxl_operation *operation)
{
    window->in_flight_count++;
    window->large_count += nxl_operation_may_be_large(operation);
    set_limit(window, get_limit(window), operation->command.text.length);
}

void nxl_command_window_record_reply(nxl_command_window *window, const nxl_operation *operation,
                                     const nxl_reply *reply, bool has_backlog)
{
    assert(window->in_flight_count > 0);
    window->in_flight_count--;
    window->large_count -= nxl_operation_may_be_large(operation);
    set_limit(window, get_limit(window) + has_backlog,
              operation->command.text.length + get_value_size(reply));
}
