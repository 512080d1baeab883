/* Connects a cancel token to the calls that use it. A token belongs to no client. Cancelling it
 * wakes the background thread of each listener's client, which then cancels the call. */
#ifndef NXL_RUNTIME_CANCEL_TOKEN_H
#define NXL_RUNTIME_CANCEL_TOKEN_H

#include "runtime/client.h"

typedef struct nxl_cancel_listener nxl_cancel_listener;

/* Called with the mutex, at most once, and only while the listener is registered. */
typedef void (*nxl_cancel_callback)(nxl_cancel_listener *listener);

/* Initially zeroed. */
struct nxl_cancel_listener {
    nxl_cancel_token *token; /* nullptr unless registered */
    nxl_client *client;
    nxl_cancel_callback on_cancel;
    nxl_cancel_listener *token_prev;
    _Atomic(nxl_cancel_listener *) token_next;
    nxl_cancel_listener *prev, *next; /* in the client's notified or cancelled listeners */
};

/* Adds a reference, which nxl_cancel_token_destroy() drops. Both accept nullptr. */
void nxl_cancel_token_ref(nxl_cancel_token *token);
bool nxl_cancel_token_is_cancelled(const nxl_cancel_token *token);

/* The remaining functions are called with the client's mutex. */

/* `token` may be nullptr. If it has been cancelled, fails `completion` and returns false. */
[[nodiscard]] bool nxl_cancel_listener_register(nxl_cancel_listener *listener, nxl_client *client,
                                                nxl_cancel_token *token,
                                                nxl_cancel_callback on_cancel,
                                                nxl_completion *completion);

/* Must be called before the call's result is delivered. Accepts an unregistered listener. */
void nxl_cancel_listener_unregister(nxl_cancel_listener *listener);

/* Runs the callback of each listener whose token has been cancelled. */
void nxl_client_apply_cancellations(nxl_client *client);

#endif
