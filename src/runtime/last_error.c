#include "runtime/last_error.h"

static thread_local nxl_error last_error;
static thread_local int64_t last_busy_ms;
static thread_local nxl_denial last_denial;

nxl_error *nxl_get_thread_error()
{
    return &last_error;
}

const char *nxl_last_error()
{
    return last_error.text;
}

int64_t nxl_last_busy_ms()
{
    return last_busy_ms;
}

nxl_denial nxl_last_denial()
{
    return last_denial;
}

void nxl_set_last_denial(nxl_denial denial)
{
    last_denial = denial;
}

nxl_status nxl_capture_failure(nxl_status (*call)(void *argument), void *argument,
                               nxl_failure *failure)
{
    if (!call || !failure)
        return nxl_fail(&last_error, NXL_INVALID, "parameter \"%s\" is NULL",
                        call ? "failure" : "call");
    static_assert(sizeof failure->message == sizeof last_error.text);
    last_error.text[0] = '\0';
    last_busy_ms = 0;
    nxl_status status = call(argument);
    failure->busy_ms = status == NXL_OK ? 0 : last_busy_ms;
    failure->denial = status == NXL_DENIED ? nxl_last_denial() : NXL_DENIAL_NONE;
    stpcpy(failure->message, status == NXL_OK ? "" : last_error.text);
    return status;
}

void nxl_clear_busy_ms()
{
    last_busy_ms = 0;
}

nxl_status nxl_report_result(nxl_completion *completion)
{
    nxl_status status = completion->status;
    if (status == NXL_OK)
        return NXL_OK;
    const char *message = nxl_completion_get_message(completion);
    *(char *)mempcpy(last_error.text, message, strnlen(message, sizeof last_error.text - 1)) = '\0';
    last_busy_ms = completion->remaining_ms;
    nxl_completion_clear_result(completion);
    return status;
}
