/* A pause between the steps of a call. Timers do not fire on a closed client, so closing cancels
 * every delay. These functions are called with the client's mutex. */
#ifndef NXL_RUNTIME_DELAY_H
#define NXL_RUNTIME_DELAY_H

#include "runtime/client.h"

/* Initially zeroed. */
typedef struct nxl_delay {
    nxl_timer timer;
    struct nxl_delay *prev, *next;
    nxl_client *client;
    nxl_completion *completion; /* nullptr unless the delay is pending */
} nxl_delay;

/* Completes `completion` after `duration`. */
void nxl_delay_start(nxl_delay *delay, nxl_client *client, nxl_time duration,
                     nxl_completion *completion);

/* Fails a pending delay with NXL_CANCELLED. Accepts one that is not pending. */
void nxl_delay_cancel(nxl_delay *delay);

void nxl_client_cancel_delays(nxl_client *client);

#endif
