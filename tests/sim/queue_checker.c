/* Checks that a wait enters and leaves the server's queue promptly. A violation would only rarely
 * show as a wrong order or as a stalled lock. */
#include "checkers.h"
#include "model/command.h"

/* A waiter without notifications polls every 25 ms. */
constexpr nxl_time MAX_POLL_TIME = 30 * NXL_MS;

typedef struct observed_client {
    /* Whether each worker's acquire must reach a server, and has not yet. */
    bool is_arrival_pending[MAX_WORKERS];
    nxl_time wait_ended_at[NAME_COUNT]; /* the last among the client's workers */
} observed_client;

static observed_client observed_clients[MAX_CLIENTS];
static nxl_time released_at[NAME_COUNT]; /* 0 unless the name is free since a release */

void queue_checker_init()
{
    memset(observed_clients, 0, sizeof observed_clients);
    memset(released_at, 0, sizeof released_at);
}

static bool uses_name(const worker *self, size_t name_index)
{
    for (size_t i = 0; i < self->name_count; i++)
        if (self->name_indexes[i] == name_index)
            return true;
    return false;
}

/* An acquire may wait within its client behind another worker. */
void checker_on_wait_started(const worker *self)
{
    const client *owner = self->client;
    bool is_alone = true;
    for (const worker *other = owner->workers; other < owner->workers + owner->worker_count;
         other++)
        if (other != self && (other->state == WORKER_WAITING || other->is_holding))
            is_alone &= !uses_name(other, self->name_indexes[0]);
    observed_clients[owner - clients].is_arrival_pending[self - owner->workers] = is_alone;
}

void checker_on_wait_ended(const worker *self)
{
    for (size_t i = 0; i < self->name_count; i++)
        observed_clients[self->client - clients].wait_ended_at[self->name_indexes[i]] =
            simulation.now;
}

static bool contains_nonce(const request *call, const char *nonce)
{
    for (size_t i = 2; i < call->count; i++)
        if (memmem(call->arguments[i].text, call->arguments[i].length, nonce, NXL_NONCE_LENGTH))
            return true;
    return false;
}

/* Returns false if the worker's acquire is still to arrive. A fault can leave an idle connection
 * dead or misdirected until its next request, however much later that is. */
static bool check_arrival(const worker *self, const request *call)
{
    if (!is_queued_for(self, self->name_indexes[0]) || !self->references->hold ||
        has_had_fault(self->client))
        return true;
    if (simulation.now - self->requested_at > get_max_arrival_delay())
        simulation_fail("guarantee 6: the acquire of %s has not reached a server after %.3f ms",
                        self->name, (double)(simulation.now - self->requested_at) / NXL_MS);
    return contains_nonce(call, nxl_reference_get_owner_id(self->references) + NXL_NONCE_OFFSET);
}

void checker_on_records_changed(size_t name_index, bool is_released)
{
    released_at[name_index] = is_released ? simulation.now : 0;
}

/* Unlike an expiry, a release must not leave a waiter to its next periodic request. A free name may
 * be reserved for a multi-lock. */
static void check_release_was_noticed(const worker *self)
{
    size_t name_index = self->name_indexes[0];
    if (released_at[name_index] && is_queued_for(self, name_index) && !get_quiescent_time() &&
        !(config.workload_features & FEATURE_MULTI_LOCK) && !may_await_deleted_hold(self) &&
        simulation.now - nxl_max(released_at[name_index], self->requested_at) >
            2 * get_max_arrival_delay() + MAX_POLL_TIME)
        simulation_fail("guarantee 6: %s is still waiting for \"%s\", %.3f ms after its release",
                        self->name, NAMES[name_index],
                        (double)(simulation.now - released_at[name_index]) / NXL_MS);
}

void check_waiters(const request *call)
{
    for (size_t i = 0; i < config.client_count && !config.deployment->is_quorum; i++) {
        bool *is_pending = observed_clients[i].is_arrival_pending;
        for (size_t j = 0; j < clients[i].worker_count; j++) {
            is_pending[j] = is_pending[j] && !check_arrival(&clients[i].workers[j], call);
            check_release_was_noticed(&clients[i].workers[j]);
        }
    }
}

void check_handoff_recipient(const client *recipient, size_t name_index)
{
    nxl_time ended_at = observed_clients[recipient - clients].wait_ended_at[name_index];
    if (!ended_at || name_index == NAME_C || simulation.now < ended_at + get_max_arrival_delay() ||
        ended_at < get_quiescent_time())
        return;
    for (size_t i = 0; i < recipient->worker_count; i++)
        if (recipient->workers[i].state == WORKER_WAITING &&
            uses_name(&recipient->workers[i], name_index))
            return;
    simulation_fail("guarantee 6: \"%s\" was handed to %s, whose last wait ended %.3f ms earlier",
                    NAMES[name_index], recipient->name,
                    (double)(simulation.now - ended_at) / NXL_MS);
}
