#include "runtime/delay.h"

/* Returns the delay's completion. */
static nxl_completion *end_delay(nxl_delay *delay)
{
    nxl_completion *completion = delay->completion;
    delay->completion = nullptr;
    DL_DELETE(delay->client->delays, delay);
    nxl_timer_destroy(&delay->client->core.context.timers, &delay->timer);
    return completion;
}

static void on_timer(nxl_timer *timer)
{
    nxl_delay *delay = NXL_CONTAINER_OF(timer, nxl_delay, timer);
    nxl_completion_succeed(&delay->client->core.context, end_delay(delay));
}

void nxl_delay_start(nxl_delay *delay, nxl_client *client, nxl_time duration,
                     nxl_completion *completion)
{
    nxl_context *context = &client->core.context;
    if (context->is_closing) {
        nxl_completion_fail(context, completion, NXL_CANCELLED, "the client was closed");
    } else if (!nxl_timer_init(&context->timers, &delay->timer, on_timer)) {
        nxl_completion_fail_out_of_memory(context, completion);
    } else {
        delay->client = client;
        delay->completion = completion;
        DL_APPEND(client->delays, delay);
        nxl_timer_set(&context->timers, &delay->timer, context->now + duration);
    }
}

void nxl_delay_cancel(nxl_delay *delay)
{
    if (delay->completion)
        nxl_completion_fail(&delay->client->core.context, end_delay(delay), NXL_CANCELLED,
                            "the call was cancelled");
}

void nxl_client_cancel_delays(nxl_client *client)
{
    while (client->delays)
        nxl_completion_fail(&client->core.context, end_delay(client->delays), NXL_CANCELLED,
                            "the client was closed");
}
