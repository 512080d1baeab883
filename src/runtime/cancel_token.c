/* Cancelling runs in signal handlers, so it traverses the token's listeners without a lock. A
 * listener that has been unlinked therefore stays valid until that traversal has ended.
 *
 * The token's state records process ids, so that a forked child ignores the lock, the traversal
 * and the listeners that it inherits from other threads. */
#include "runtime/cancel_token.h"

#include "runtime/last_error.h"

#include <stdlib.h>
#include <unistd.h>

constexpr pid_t ACTIVE = 0;
constexpr pid_t CANCELLED = -1;
constexpr nxl_time SPIN_INTERVAL_US = 10;

struct nxl_cancel_token {
    atomic_uint reference_count;
    _Atomic(pid_t) state;       /* ACTIVE, the pid while it traverses the listeners, or CANCELLED */
    _Atomic(pid_t) locking_pid; /* a spin lock for changes to `listeners`; 0 if free */
    _Atomic(pid_t) listener_pid;
    _Atomic(nxl_cancel_listener *) listeners;
};

nxl_status nxl_cancel_token_create(nxl_cancel_token **token)
{
    if (!token)
        return nxl_fail(nxl_get_thread_error(), NXL_INVALID, "parameter \"token\" is NULL");
    *token = calloc(1, sizeof **token);
    nxl_cancel_token_ref(*token);
    return *token ? NXL_OK : nxl_fail_out_of_memory(nxl_get_thread_error());
}

void nxl_cancel_token_ref(nxl_cancel_token *token)
{
    if (token)
        atomic_fetch_add(&token->reference_count, 1);
}

bool nxl_cancel_token_is_cancelled(const nxl_cancel_token *token)
{
    return token && atomic_load(&token->state) != ACTIVE;
}

static void wait_for_traversal(const nxl_cancel_token *token)
{
    for (pid_t state; (state = atomic_load(&token->state)) > 0 && state == getpid();)
        nxl_sleep(SPIN_INTERVAL_US);
}

void nxl_cancel_token_destroy(nxl_cancel_token *token)
{
    if (!token || atomic_fetch_sub(&token->reference_count, 1) != 1)
        return;
    wait_for_traversal(token);
    free(token);
}

static void notify_listener(nxl_cancel_listener *listener)
{
    nxl_client *client = listener->client;
    nxl_cancel_listener *top = atomic_load(&client->notified_listeners);
    do
        listener->next = top;
    while (!atomic_compare_exchange_weak(&client->notified_listeners, &top, listener));
    if (!top)
        nxl_poller_wake_background(client->poller);
}

void nxl_cancel_token_cancel(nxl_cancel_token *token)
{
    pid_t pid = getpid();
    pid_t expected = ACTIVE;
    if (!token || !atomic_compare_exchange_strong(&token->state, &expected, pid))
        return;
    if (atomic_load(&token->listener_pid) == pid)
        for (nxl_cancel_listener *listener = atomic_load(&token->listeners); listener;
             listener = atomic_load(&listener->token_next))
            notify_listener(listener);
    atomic_store(&token->state, CANCELLED);
}

static void lock_listeners(nxl_cancel_token *token, pid_t pid)
{
    while (atomic_exchange(&token->locking_pid, pid) == pid)
        nxl_sleep(SPIN_INTERVAL_US);
    if (atomic_load(&token->listener_pid) != pid) {
        atomic_store(&token->listeners, nullptr);
        atomic_store(&token->listener_pid, pid);
    }
}

static void link_listener(nxl_cancel_token *token, nxl_cancel_listener *listener)
{
    lock_listeners(token, listener->client->pid);
    nxl_cancel_listener *first = atomic_load(&token->listeners);
    atomic_store(&listener->token_next, first);
    if (first)
        first->token_prev = listener;
    atomic_store(&token->listeners, listener);
    atomic_store(&token->locking_pid, 0);
}

static void unlink_listener(nxl_cancel_token *token, nxl_cancel_listener *listener)
{
    lock_listeners(token, listener->client->pid);
    nxl_cancel_listener *next = atomic_load(&listener->token_next);
    if (next)
        next->token_prev = listener->token_prev;
    atomic_store(listener->token_prev ? &listener->token_prev->token_next : &token->listeners,
                 next);
    atomic_store(&token->locking_pid, 0);
}

bool nxl_cancel_listener_register(nxl_cancel_listener *listener, nxl_client *client,
                                  nxl_cancel_token *token, nxl_cancel_callback on_cancel,
                                  nxl_completion *completion)
{
    /* A call on a closing client fails by itself, and the poller may be gone. */
    if (!token || client->core.context.is_closing)
        return true;
    *listener = (nxl_cancel_listener){.token = token, .client = client, .on_cancel = on_cancel};
    nxl_cancel_token_ref(token);
    link_listener(token, listener);
    /* Checked after linking, so that either this or the traversal sees the other. */
    if (!nxl_cancel_token_is_cancelled(token))
        return true;
    nxl_cancel_listener_unregister(listener);
    nxl_completion_fail(&client->core.context, completion, NXL_CANCELLED, "the call was cancelled");
    return false;
}

/* Moves the lock-free stack to a list from which any listener can be removed. */
static void collect_notified_listeners(nxl_client *client)
{
    nxl_cancel_listener *listener = atomic_exchange(&client->notified_listeners, nullptr);
    for (nxl_cancel_listener *next = nullptr; listener; listener = next) {
        next = listener->next;
        DL_APPEND(client->cancelled_listeners, listener);
    }
}

static void remove_from_client(nxl_cancel_listener *listener)
{
    if (listener->prev)
        DL_DELETE(listener->client->cancelled_listeners, listener);
    listener->prev = nullptr;
}

void nxl_cancel_listener_unregister(nxl_cancel_listener *listener)
{
    nxl_cancel_token *token = listener->token;
    if (!token)
        return;
    unlink_listener(token, listener);
    if (nxl_cancel_token_is_cancelled(token)) {
        wait_for_traversal(token);
        collect_notified_listeners(listener->client);
        remove_from_client(listener);
    }
    listener->token = nullptr;
    nxl_cancel_token_destroy(token);
}

void nxl_client_apply_cancellations(nxl_client *client)
{
    collect_notified_listeners(client);
    while (client->cancelled_listeners) {
        /* A call whose result is already queued finishes here, and unregisters its listener. */
        nxl_core_process_queues(&client->core);
        nxl_cancel_listener *listener = client->cancelled_listeners;
        if (!listener)
            return;
        remove_from_client(listener);
        listener->on_cancel(listener);
    }
}
