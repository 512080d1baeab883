#include "engine/completion.h"

#include "util/list.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void nxl_completion_reset(nxl_completion *completion, unsigned pending_count)
{
    nxl_completion_clear_result(completion);
    completion->pending_count = pending_count;
}

void nxl_completion_succeed(nxl_context *context, nxl_completion *completion)
{
    if (completion && --completion->pending_count == 0)
        DL_APPEND(context->ready_completions, completion);
}

void nxl_completion_fail(nxl_context *context, nxl_completion *completion, nxl_status status,
                         const char *format, ...)
{
    if (completion && completion->status == NXL_OK) {
        completion->status = status;
        va_list arguments;
        va_start(arguments, format);
        if (vasprintf(&completion->message, format, arguments) < 0)
            completion->message = nullptr;
        va_end(arguments);
    }
    nxl_completion_succeed(context, completion);
}

void nxl_completion_fail_with_message(nxl_context *context, nxl_completion *completion,
                                      nxl_status status, const char *message)
{
    if (completion && completion->status == NXL_OK) {
        completion->status = status;
        completion->message = strdup(message);
    }
    nxl_completion_succeed(context, completion);
}

void nxl_completion_fail_out_of_memory(nxl_context *context, nxl_completion *completion)
{
    nxl_completion_fail(context, completion, NXL_NO_RESOURCES, "out of memory");
}

void nxl_completion_prewake_waiter(nxl_completion *completion)
{
    if (completion->prewake_waiter)
        completion->prewake_waiter(completion);
}

const char *nxl_completion_get_message(const nxl_completion *completion)
{
    return completion->message ? completion->message : "out of memory";
}

void nxl_completion_move_result(nxl_completion *target, nxl_completion *source)
{
    nxl_completion_clear_result(target);
    target->status = source->status;
    target->remaining_ms = source->remaining_ms;
    target->message = source->message;
    source->message = nullptr;
}

void nxl_completion_clear_result(nxl_completion *completion)
{
    free(completion->message);
    completion->message = nullptr;
    completion->status = NXL_OK;
    completion->remaining_ms = 0;
}
