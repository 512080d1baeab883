#include "runtime/wait_callback.h"

#include "runtime/last_error.h"

#include <setjmp.h>

/* A signal that arrives just before a sleep, or on another thread, does not interrupt it. */
constexpr nxl_time CALLBACK_INTERVAL = 50 * NXL_MS;

typedef struct wait_callback {
    void (*run)(void *argument);
    void *argument;
    /* A forked child cannot finish the call, since the client's state may be inconsistent. */
    jmp_buf fork_exit;
} wait_callback;

static thread_local wait_callback *current_callback;

nxl_status nxl_call_with_wait_callback(nxl_status (*call)(void *argument),
                                       void (*on_wait)(void *argument), void *argument)
{
    if (!call || !on_wait)
        return nxl_fail(nxl_get_thread_error(), NXL_INVALID, "parameter \"%s\" is NULL",
                        call ? "on_wait" : "call");
    wait_callback *outer_callback = current_callback;
    wait_callback callback;
    callback.run = on_wait;
    callback.argument = argument;
    if (setjmp(callback.fork_exit)) {
        current_callback = outer_callback;
        return nxl_fail(nxl_get_thread_error(), NXL_CANCELLED,
                        "the process forked during the wait, which continues in the parent");
    }
    current_callback = &callback;
    nxl_status status = call(argument);
    current_callback = outer_callback;
    return status;
}

nxl_time nxl_wait_callback_get_deadline()
{
    return current_callback ? nxl_read_clock() + CALLBACK_INTERVAL : NXL_NEVER;
}

void nxl_wait_callback_run(const nxl_client *client)
{
    wait_callback *callback = current_callback;
    current_callback = nullptr; /* Its own calls must not re-enter it. */
    callback->run(callback->argument);
    if (nxl_client_is_inherited(client))
        longjmp(callback->fork_exit, 1);
    current_callback = callback;
}
