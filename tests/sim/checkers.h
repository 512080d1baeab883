/* Invariant checkers. They observe the results that workers receive and the data that servers
 * store, never a client's internal state. A failure message has the guarantee's number in
 * docs/guarantees.md. */
#ifndef SIM_CHECKERS_H
#define SIM_CHECKERS_H

#include "client.h"
#include "model/server.h"

/* Maximum duration of consecutive in-process handoffs, allowing for a slow clock. */
constexpr nxl_time MAX_LOCAL_HANDOFF_WINDOW = 5050 * NXL_MS / 1000;

/* holder_checker.c: guarantees 1, 2 and 3. */

void holder_checker_init();
void checker_on_acquired(const worker *self);
void checker_on_recovered(const worker *self);
void checker_on_released(const worker *self);
void check_holders();

/* Returns the fence of the successful acquire with `nonce`. Returns 0 if there is none, or if a
 * server has lost data since, which may have restored its queue entry. */
uint64_t get_first_fence(const char *nonce);

/* Returns since when the record of the name has been retained without a holder, or NXL_NEVER. */
nxl_time get_idle_start(size_t name_index);

/* Writes to an old primary after a failover count as lost data. */
bool data_was_lost_since(nxl_time start);
bool keys_were_evicted_since(nxl_time start);

/* recipe_checker.c: `once`, cached values and fenced writes. */

void recipe_checker_init();
void check_recipe_grant(const worker *self);
void checker_on_once_committed(const worker *self);
void checker_on_cached_value_read(const worker *self, const nxl_value *value);

/* Returns the id of the value to write. `ttl_ms` is that of a cached value. */
int64_t checker_on_write_started(const worker *self, int64_t ttl_ms);
void checker_on_write_finished(int64_t value_id, bool is_confirmed);

/* Returns the id of the value of FENCED_KEY, or -1 if the key is missing. */
int64_t read_fenced_value(const server *host);
void check_fenced_overwrite(const server *host, int64_t old_value_id);

/* liveness_checker.c: guarantee 6, and progress of clients that no fault affects. */

void liveness_checker_init();

/* Records a fault of `duration` that affects `target`, or all clients if `target` is null. */
void checker_on_fault(client *target, nxl_time duration);

void checker_on_slot_migration(nxl_time duration);

/* Records that `host` may lack records, which permits a restart delay. */
void checker_on_data_loss(const server *host);

/* Records that a queue is lost, so that its waiters may be served out of order. */
void checker_on_queue_loss();

/* Called when a script reports that `host` grants nothing for `duration`. */
void checker_on_restart_delay(const server *host, int epoch_state, nxl_time duration);

/* Called when a script postpones a request until its client has collected NXL_EVIDENCE_*. */
void checker_on_evidence_request(int evidence_kind);

/* Called when a primary has been asked for its epoch on behalf of another, and is delayed. */
void checker_on_delayed_peer(const server *host);

/* Returns the time at which the effects of all faults end, or 0 if there was no fault. */
nxl_time get_quiescent_time();

/* Returns true if no fault has affected the worker since its acquire started. */
bool is_unaffected_by_faults(const worker *self);

/* Returns true if any fault, except a slot migration, has ever affected the client. */
bool has_had_fault(const client *self);

/* Returns true if the worker waits for only this name, and must be served in order. */
bool is_queued_for(const worker *self, size_t name_index);

/* Whether the worker may expect a local handoff from a holder that has yet to learn of a break. */
bool may_await_deleted_hold(const worker *self);

/* Returns the maximum delay of a request, including connecting and loading a script. */
nxl_time get_max_arrival_delay();

/* Returns true if a request made at `requested_at` must have reached the queue before one made at
 * `other_requested_at`. */
bool must_have_arrived_first(nxl_time requested_at, nxl_time other_requested_at);
void check_fifo_order(const worker *self, size_t name_index, char mode);
void check_progress();

/* Returns true if the worker's acquire cannot be protected under allkeys-* eviction. */
bool requires_durable_record(const worker *self);
void checker_on_acquire_failed(const worker *self, const nxl_completion *completion);
void checker_on_loss_notified(const worker *self);

/* queue_checker.c: the start and the end of a wait, for guarantee 6. */

void queue_checker_init();
void checker_on_wait_started(const worker *self);
void checker_on_wait_ended(const worker *self);

/* Called before a server executes `call`. */
void check_waiters(const request *call);

/* Called when a request has left a name with a record, or has removed the last one. */
void checker_on_records_changed(size_t name_index, bool is_released);

/* Called when a script has granted the name to a queued waiter of `recipient`. */
void check_handoff_recipient(const client *recipient, size_t name_index);

/* record_checker.c: guarantees 4, 5 and 7. */

void record_checker_init();
void run_script_with_checks(request *call, void (*run)(request *call));
void check_leftover_keys();

typedef enum revocation_kind : uint8_t {
    NOT_REVOKED,
    REVOKED_BY_MARK,
    REVOKED_BY_DELETION
} revocation_kind;

/* Returns the most severe effect that a break has had on a record with `nonce`. */
revocation_kind get_revocation(const char *nonce);

/* Returns the most severe effect that a break has had on the name since `start`. */
revocation_kind get_revocation_since(size_t name_index, nxl_time start);

/* Returns the true time at which the record with `nonce` expires on `host`, or the latest expiry of
 * any holder if `nonce` is null. Returns 0 if there is no such record. */
nxl_time get_record_expiry(const server *host, size_t name_index, const char *nonce);

#endif
