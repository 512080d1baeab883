/* nxlock: distributed locks on Redis.
 *
 * Unless its contract says otherwise, every call is thread-safe, copies its arguments, and on
 * failure leaves a message in nxl_last_error(). The library never prints, exits or installs a
 * signal handler. End a wait with a cancel token, not pthread_cancel(). In a forked child,
 * inherited clients and locks are inert: locks are not held, and release and close send nothing.
 * The child may open a client of its own. The callback thread blocks every signal, and so does a
 * process started from it, unless it resets its mask. */
#ifndef NXLOCK_H
#define NXLOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NXL_API __attribute__((visibility("default")))

#define NXL_VERSION "0.2.0"

/* As a wait: no limit. As a time left: it never expires. */
#define NXL_FOREVER INT64_MAX

#define NXL_NAME_MAX 1024         /* bytes in a name */
#define NXL_LABEL_MAX 128         /* bytes in a label */
#define NXL_RETAINED_LABEL_MAX 94 /* bytes in a label with retain_ms */
#define NXL_PROGRAM_MAX 128       /* bytes of a program name that are stored */
#define NXL_REASON_MAX 256        /* bytes in the reason for a revocation */
#define NXL_NAMES_MAX 1024        /* names in a multi-lock */
#define NXL_PERMITS_MAX 1000000
#define NXL_WEIGHT_MAX 1000
#define NXL_LEASE_MIN_MS 100
#define NXL_LEASE_MAX_MS INT64_C(2592000000) /* 30 days */
#define NXL_LEASE_DEFAULT_MS 10000
#define NXL_WINDOW_MAX_MS INT64_C(315619200000) /* 10 years: the window or period of a `once` */
#define NXL_VALUE_MAX 16777216                  /* bytes in a recipe's value */
#define NXL_ID_SIZE 768                         /* buffer size for any owner id and its NUL */

/* ---- Results ---- */

typedef enum nxl_status {
    NXL_OK = 0,
    NXL_BUSY,         /* Someone else holds it; see nxl_last_busy_ms(). Never an outage. */
    NXL_LOST,         /* The hold had ended, or that id does not hold the lock. */
    NXL_UNAVAILABLE,  /* The server cannot be reached, does not answer, or refuses writes. */
    NXL_DENIED,       /* Wrong password, missing permissions, or a rejected certificate. */
    NXL_INVALID,      /* A bad argument. The call has had no effect. */
    NXL_CANCELLED,    /* By a cancel token, nxl_cancel(), an interrupt or a close. */
    NXL_CONFLICT,     /* The name is in use as another kind of lock. */
    NXL_NO_RESOURCES, /* Out of memory, descriptors or threads. */
    NXL_DONE,         /* nxl_once_begin(): it has been done already; see nxl_last_busy_ms(). */
    NXL_ABORTED,      /* The caller's own callback returned false. Nothing was written. */
    NXL_UNKNOWN,      /* The reply was lost: the write may have been applied, or may yet be. */
} nxl_status;

/* A short fixed word for `status`, such as "busy". */
NXL_API const char *nxl_status_name(nxl_status status);

/* This thread's last failure: its cause and the server, never a password, and safe to print.
 * Valid until the thread's next failing call. Inside a callback it describes that result. */
NXL_API const char *nxl_last_error(void);

/* After NXL_BUSY: how long the other hold had left unless renewed, or NXL_FOREVER. */
NXL_API int64_t nxl_last_busy_ms(void);

typedef enum nxl_denial {
    NXL_DENIAL_NONE,
    NXL_DENIAL_CREDENTIALS, /* The server rejected the user and password, or requires them. */
    NXL_DENIAL_PERMISSION,  /* The user's ACL forbids a command or a key. */
    NXL_DENIAL_CERTIFICATE  /* Either side rejected the other's TLS certificate. */
} nxl_denial;

/* Why this thread's last attempt to open a client returned NXL_DENIED; else NXL_DENIAL_NONE. */
NXL_API nxl_denial nxl_last_denial(void);

/* The version of the library that is loaded. */
NXL_API const char *nxl_version(void);

/* ---- Clients ---- */

typedef struct nxl_client nxl_client;
typedef struct nxl_cancel_token nxl_cancel_token;
typedef struct nxl_event nxl_event;

typedef enum nxl_log_level {
    NXL_LOG_INFO,   /* Routine events, such as a new connection. */
    NXL_LOG_NOTICE, /* Why a call is delayed; intended for the user. */
    NXL_LOG_WARNING /* A broken connection, a failed renewal, a lost lock. */
} nxl_log_level;

/* The result of a get_credentials callback. Valid until it returns. */
typedef struct nxl_credentials nxl_credentials;

/* Sets the credentials; a NULL `user` keeps the current one, at first the URL's. The callback runs
 * again after `refresh_ms`, which is NXL_LEASE_MIN_MS to NXL_LEASE_MAX_MS, or with 0 only after a
 * denial. For a token, pass about half its lifetime. */
NXL_API nxl_status nxl_credentials_set(nxl_credentials *credentials, const char *user,
                                       const char *password, int64_t refresh_ms);

typedef struct nxl_client_options {
    size_t size;
    /* Runs on the client's callback thread, once per line. */
    void (*on_log)(nxl_log_level level, const char *line, void *user_data);
    void *user_data;
    /* Open returns without waiting for the restart delay. For clients that only
     * release, extend or inspect. Grants still wait. */
    bool skip_restart_pause;
    /* Supplies the password, such as an IAM or Entra token, in place of the URL's: it calls
     * nxl_credentials_set() and returns true. `url_index` is 0 except with
     * nxl_client_open_quorum(). It first runs inside the open, where false gives NXL_ABORTED. Later
     * it runs on a thread of its own, so it may block; after false it is retried, and the previous
     * credentials stay in use. It must not use the client, whose close waits for it to return. */
    bool (*get_credentials)(nxl_credentials *credentials, size_t url_index, void *user_data);
    /* Runs on the callback thread, once for each finished acquire, release and loss, in order.
     * `event` is valid until it returns. */
    void (*on_event)(const nxl_event *event, void *user_data);
    /* Ends the open, and nothing after it, with NXL_CANCELLED. */
    nxl_cancel_token *cancel_token;
} nxl_client_options;

#define NXL_CLIENT_OPTIONS_INIT {sizeof(nxl_client_options), NULL, NULL, false, NULL, NULL, NULL}

/* Connects to `url`, or with NULL to $NXLOCK_URL, else $REDIS_URL. One client serves all threads
 * and reconnects by itself. Blocks for a round trip or the URL's `timeout`; at the first use of a
 * server, or after it has lost data, also until its `restart_wait` has passed.
 * NXL_INVALID, NXL_DENIED, NXL_UNAVAILABLE, NXL_NO_RESOURCES: *client is NULL. */
NXL_API nxl_status nxl_client_open(const char *url, nxl_client **client);

/* The same, with options, which may be NULL. */
NXL_API nxl_status nxl_client_open_with(const char *url, const nxl_client_options *options,
                                        nxl_client **client);

/* The same for Redlock over 3 to 15 independent servers, where a redis-quorum:// URL will not do
 * because their passwords, databases or TLS differ. Each URL names one server. */
NXL_API nxl_status nxl_client_open_quorum(const char *const *urls, size_t count,
                                          const nxl_client_options *options, nxl_client **client);

/* Cancels every wait, releases every lock, and gives the releases and writes in progress at most
 * the request timeout to finish. Then it runs the callbacks still pending for asynchronous calls;
 * once it returns, none is running on any thread. Calls that are already waiting on other threads
 * end safely; start no other on the client. Lock handles stay valid, and not held, until their
 * nxl_release(). From a callback it only logs a warning; see nxl_client_try_close(). Accepts NULL.
 */
NXL_API void nxl_client_close(nxl_client *client);

/* Ends every wait for a lock, now and later, with NXL_CANCELLED. Held locks are still renewed and
 * can be released. Safe in a signal handler; disarm that before closing the client. */
NXL_API void nxl_client_interrupt(nxl_client *client);

/* A release or commit that the server has not confirmed is retried in the background until the
 * client is closed. This waits at most `wait_ms` for those retries; call it before exiting.
 * NXL_UNAVAILABLE: one is still pending. NXL_CANCELLED: the same, after an interrupt.
 * NXL_UNKNOWN:     since the last call, one was given up, or a retried commit was rejected. */
NXL_API nxl_status nxl_client_await_releases(nxl_client *client, int64_t wait_ms);

/* Returns the validity time of a hold with `lease_ms` (0: the default) after one confirmation from
 * the server: the lease, capped by `restart_wait`, less the allowance for clock drift. No I/O. */
NXL_API int64_t nxl_client_trust_ms(const nxl_client *client, int64_t lease_ms);

/* Totals since the client was opened. */
typedef struct nxl_counters {
    size_t size;
    uint64_t acquired;
    uint64_t busy;
    uint64_t lost;
    uint64_t renewals_failed;
    uint64_t reconnects;
    uint64_t waited_us;      /* spent in acquire calls, whatever their result */
    uint64_t unavailable;    /* acquire calls with that result */
    uint64_t events_dropped; /* because on_event was too far behind */
} nxl_counters;

#define NXL_COUNTERS_INIT {sizeof(nxl_counters), 0, 0, 0, 0, 0, 0, 0, 0}

/* Fills *counters, which starts as NXL_COUNTERS_INIT. No I/O. */
NXL_API void nxl_client_counters(nxl_client *client, nxl_counters *counters);

/* ---- Locks ---- */

typedef struct nxl_lock nxl_lock;

/* Start from NXL_OPTIONS_INIT. Zero means the default. */
typedef struct nxl_options {
    size_t size;
    /* How long the lock outlives a holder that dies. */
    int64_t lease_ms;
    /* The hold ends this long after it began, released or not. */
    int64_t max_hold_ms;
    /* Other acquirers are excluded for at least this long, even after a release or a crash. */
    int64_t min_hold_ms;
    /* Run on_lost this long before the deadline, while the lock is still held. From then on it is
     * not renewed. At most half of nxl_client_trust_ms(), and less than max_hold_ms. */
    int64_t grace_ms;
    /* Runs at most once, when the hold is ending other than by release or close; nxl_lock_loss()
     * says why. It runs on the client's callback thread, or in nxl_client_dispatch() for a lock
     * taken asynchronously. A slow one delays the client's other callbacks, but no renewal. It
     * never runs after release has returned. It may release the lock itself, even before the
     * acquire has returned: then no other thread may start a call on the handle. */
    void (*on_lost)(nxl_lock *lock, void *user_data);
    void *user_data;
    /* Shown to whoever waits for or inspects the lock. */
    const char *label;
    /* A semaphore: holders share this many permits. A caller waits for the release of every holder
     * that gave another number. */
    int permits;
    /* A reader: may overlap other readers, never an exclusive holder. */
    bool shared;
    /* An owner that holds the name with this option reacquires it without waiting: it gets another
     * handle on the same hold, with the same fence. The last release frees the lock. A longer
     * lease_ms is applied; other lease options that the hold cannot meet are NXL_CONFLICT. */
    bool reentrant;
    /* A fixed lease: the hold ends lease_ms after it began. */
    bool no_renewal;
    /* Never pass the lock between this client's threads ahead of other processes. */
    bool strict_order;
    /* Give another client's lock an expiry if it has none. No effect under an empty prefix. */
    bool heal;
    /* The name of what runs under the lock, for inspection. It is truncated so that, with the
     * label, it has less than NXL_LABEL_MAX bytes. */
    const char *program;
    /* Who re-enters, within this client. Zero means the calling thread, so an asynchronous
     * `reentrant` acquire must set it. */
    uint64_t owner;
    /* Ends the wait with NXL_CANCELLED. It has no effect on a lock that is held. */
    nxl_cancel_token *cancel_token;
    /* How many of `permits` the hold takes, all or none: 1 (the default) to NXL_WEIGHT_MAX. */
    int weight;
    /* After a release, the client keeps the lock's record until it has been idle this long, and its
     * next acquire of the name with the same options sends no request. It releases the record as
     * soon as anyone else asks, but an acquire that does not wait finds the lock busy once. Only
     * for an exclusive lock on one name, not on a quorum or with format=redisson, and not with
     * max_hold_ms, min_hold_ms, no_renewal or strict_order. */
    int64_t retain_ms;
} nxl_options;

#define NXL_OPTIONS_INIT                                                                           \
    {sizeof(nxl_options),                                                                          \
     0,                                                                                            \
     0,                                                                                            \
     0,                                                                                            \
     0,                                                                                            \
     NULL,                                                                                         \
     NULL,                                                                                         \
     NULL,                                                                                         \
     0,                                                                                            \
     false,                                                                                        \
     false,                                                                                        \
     false,                                                                                        \
     false,                                                                                        \
     false,                                                                                        \
     NULL,                                                                                         \
     0,                                                                                            \
     NULL,                                                                                         \
     0,                                                                                            \
     0}

/* Acquires `name`, waiting at most `wait_ms` in order of arrival; 0 tries once. A wait continues
 * through outages. A request in progress when the wait ends gets its answer or its timeout first.
 * `options` may be NULL. On failure *lock is NULL.
 * NXL_OK:          the caller owns *lock until nxl_release(); the lease renews itself.
 * NXL_BUSY:        others held it throughout.
 * NXL_UNAVAILABLE: no usable answer; an unconfirmed grant is released, or expires.
 * NXL_CONFLICT:    others use the name as another kind, or this owner holds it shared and asks
 *                  for it exclusively, which could never be granted.
 * Also NXL_INVALID, NXL_DENIED, NXL_CANCELLED, NXL_NO_RESOURCES. */
NXL_API nxl_status nxl_acquire(nxl_client *client, const char *name, int64_t wait_ms,
                               const nxl_options *options, nxl_lock **lock);

/* Acquires all of `names` or none within one wait, as one handle; otherwise like nxl_acquire().
 * Callers cannot deadlock, whatever order they give. A name given twice counts once. Losing one
 * name loses the hold. */
NXL_API nxl_status nxl_acquire_all(nxl_client *client, const char *const *names, size_t count,
                                   int64_t wait_ms, const nxl_options *options, nxl_lock **lock);

/* Releases the lock and frees the handle, whatever the result. Blocks for a round trip, and for
 * an on_lost that is running on another thread. Accepts NULL.
 * NXL_LOST:        the hold had ended before the call.
 * NXL_UNAVAILABLE: it was held until the call, but the server did not confirm the release. The
 *                  client keeps trying; at worst the lease runs out. */
NXL_API nxl_status nxl_release(nxl_lock *lock);

/* The same, without waiting for the reply: NXL_OK or NXL_LOST by what the client knows. */
NXL_API nxl_status nxl_release_nowait(nxl_lock *lock);

/* Turns an exclusive hold into a shared one with no gap, keeping its fence. Readers at the head of
 * the queue enter. Blocks for a round trip. After NXL_UNAVAILABLE the hold counts as shared, and
 * the client keeps trying. NXL_LOST; NXL_INVALID for a permit, a ticket or a re-entered lock. */
NXL_API nxl_status nxl_downgrade(nxl_lock *lock);

/* Makes a fixed lease last at least `lease_ms` from now. Blocks for a round trip. After
 * NXL_UNAVAILABLE the old deadline applies, and the client keeps trying. NXL_LOST; NXL_INVALID
 * unless the lock has no_renewal and no max_hold_ms. */
NXL_API nxl_status nxl_extend(nxl_lock *lock, int64_t lease_ms);

/* Changes the holder's label; NULL removes it. Blocks for a round trip. After NXL_UNAVAILABLE the
 * client keeps trying. NXL_LOST; NXL_INVALID for a ticket. A hold accepts one downgrade, extension
 * or label change at a time: another is NXL_INVALID. */
NXL_API nxl_status nxl_set_label(nxl_lock *lock, const char *label);

/* Whether the hold is valid at this instant. Once false, always false. No I/O. */
NXL_API bool nxl_is_held(const nxl_lock *lock);

/* How long the hold is guaranteed to stay valid if no further renewal succeeds; 0 once it has
 * ended. No I/O. Just after a handoff this can be under a second, unless grace_ms is set. */
NXL_API int64_t nxl_remaining_ms(const nxl_lock *lock);

/* The fencing token: a number greater than that of every earlier hold of the name. Pass it with
 * each write, so that the store can refuse a holder that was paused. For a multi-lock, that of the
 * first name given. */
NXL_API uint64_t nxl_fence(const nxl_lock *lock);

/* The fence of one name of a multi-lock; 0 if `name` is not among them. */
NXL_API uint64_t nxl_fence_of(const nxl_lock *lock, const char *name);

/* How many handles the hold has: 1 plus its unreleased re-entries, or 0 once it has ended. For a
 * multi-lock, that of the first name given. No I/O. */
NXL_API size_t nxl_reentry_count(const nxl_lock *lock);

typedef enum nxl_loss {
    NXL_LOSS_NONE,
    NXL_LOSS_UNCONFIRMED, /* No renewal succeeded in time. */
    NXL_LOSS_TIME_UP,     /* max_hold_ms, or the fixed lease, is over. */
    NXL_LOSS_GONE,        /* The record is gone or another's: someone else may hold it now. */
    NXL_LOSS_BROKEN,      /* An operator revoked it. No grant until release or expiry. */
    NXL_LOSS_CLOSED       /* The client was closed, the handle released, or the process forked. */
} nxl_loss;

/* Why the hold has ended or, within its grace, is about to. Other than with NXL_LOSS_NONE, it
 * also sets nxl_last_error(). No I/O. */
NXL_API nxl_loss nxl_lock_loss(const nxl_lock *lock);

/* ---- Cancel tokens: end some waits, and keep the client ---- */

/* A token may serve any number of calls and clients. */
NXL_API nxl_status nxl_cancel_token_create(nxl_cancel_token **token);

/* Ends every wait that uses `token`, now and later. Safe in a signal handler. Accepts NULL. */
NXL_API void nxl_cancel_token_cancel(nxl_cancel_token *token);

/* Asynchronous calls that use `token` may still be pending. Accepts NULL. */
NXL_API void nxl_cancel_token_destroy(nxl_cancel_token *token);

/* Recovers a hold that has ended with NXL_LOSS_UNCONFIRMED, for a caller that can pause its work
 * during an outage. It succeeds only if the server, outside a restart delay, still has the hold's
 * record, so that nobody else has held the lock meanwhile; on a quorum, a majority must have it.
 * This is possible until the lease ends, so it needs a lease longer than nxl_client_trust_ms().
 * Blocks for a round trip. As with nxl_release(), no other thread may use `lock` meanwhile, and its
 * on_lost does not run afterwards. On failure *recovered is NULL, and the caller still owns `lock`.
 * NXL_OK:          `lock` is freed. *recovered is held, with the same fence and options.
 * NXL_UNAVAILABLE: not confirmed yet; call again.
 * NXL_LOST:        it cannot be recovered: see nxl_lock_loss(), or its lease has ended.
 * NXL_INVALID:     it has been re-entered. Also NXL_DENIED, NXL_NO_RESOURCES. */
NXL_API nxl_status nxl_recover(nxl_lock *lock, nxl_lock **recovered);

/* ---- Tickets: an exclusive lock held by an id, across processes, with no renewal ---- */

/* Like nxl_acquire(), but writes the owner id to `id` and keeps no handle. The lock stays held for
 * `lease_ms`, or until released. Of `options` (may be NULL), only label, heal and cancel_token
 * apply. */
NXL_API nxl_status nxl_ticket_acquire(nxl_client *client, const char *name, int64_t wait_ms,
                                      int64_t lease_ms, const nxl_options *options,
                                      char id[NXL_ID_SIZE]);

/* Makes the ticket last at least `lease_ms` from now. NXL_LOST if `id` does not hold `name`. */
NXL_API nxl_status nxl_ticket_extend(nxl_client *client, const char *name, const char *id,
                                     int64_t lease_ms);

/* Releases the ticket. While nxl_ticket_hold() uses it, it is revoked instead, and is freed when
 * those handles are released or their leases end. NXL_LOST if `id` does not hold `name`. */
NXL_API nxl_status nxl_ticket_release(nxl_client *client, const char *name, const char *id);

/* Checks a ticket, and renews and watches it like any lock until nxl_release(), which leaves the
 * ticket held. A renewal extends it to its own lease, or that of `options` if longer. The handle is
 * valid as for the latter. NXL_LOST if `id` does not hold `name`. */
NXL_API nxl_status nxl_ticket_hold(nxl_client *client, const char *name, const char *id,
                                   const nxl_options *options, nxl_lock **lock);

/* The fence that an owner id carries; 0 if it is not an id. */
NXL_API uint64_t nxl_ticket_fence(const char *id);

/* The lease that a ticket was acquired with; 0 if its id does not carry it, because it is from
 * version 0.1 or its label has more than 116 bytes. */
NXL_API int64_t nxl_ticket_get_lease_ms(const char *id);

/* ---- Event loops ----
 *
 * Watch nxl_client_fd() for reading and call nxl_client_dispatch() when it is ready. Callbacks run
 * only there and in nxl_client_close(). If a call returns NXL_OK its callback runs exactly once;
 * otherwise never. Renewal goes on while the loop stalls. */

/* A call in progress. Valid until its callback starts. */
typedef struct nxl_request nxl_request;

/* `lock` is NULL unless `status` is NXL_OK. */
typedef void (*nxl_acquire_fn)(nxl_status status, nxl_lock *lock, void *user_data);
typedef void (*nxl_done_fn)(nxl_status status, void *user_data);
/* `id` is valid until it returns, and empty unless `status` is NXL_OK. */
typedef void (*nxl_ticket_fn)(nxl_status status, const char *id, void *user_data);

/* nxl_acquire() without blocking. `request` may be NULL. */
NXL_API nxl_status nxl_acquire_async(nxl_client *client, const char *name, int64_t wait_ms,
                                     const nxl_options *options, nxl_acquire_fn callback,
                                     void *user_data, nxl_request **request);

/* nxl_acquire_all() without blocking. */
NXL_API nxl_status nxl_acquire_all_async(nxl_client *client, const char *const *names, size_t count,
                                         int64_t wait_ms, const nxl_options *options,
                                         nxl_acquire_fn callback, void *user_data,
                                         nxl_request **request);

/* nxl_release() without blocking. The handle is freed whatever the result. If on_lost is running on
 * another thread, the release and `callback` follow it. `callback` may be NULL, as in every call
 * that frees a handle. */
NXL_API nxl_status nxl_release_async(nxl_lock *lock, nxl_done_fn callback, void *user_data);

/* The other calls on locks and tickets, without blocking. */
NXL_API nxl_status nxl_downgrade_async(nxl_lock *lock, nxl_done_fn callback, void *user_data);
NXL_API nxl_status nxl_extend_async(nxl_lock *lock, int64_t lease_ms, nxl_done_fn callback,
                                    void *user_data);
NXL_API nxl_status nxl_set_label_async(nxl_lock *lock, const char *label, nxl_done_fn callback,
                                       void *user_data);
NXL_API nxl_status nxl_ticket_acquire_async(nxl_client *client, const char *name, int64_t wait_ms,
                                            int64_t lease_ms, const nxl_options *options,
                                            nxl_ticket_fn callback, void *user_data,
                                            nxl_request **request);
NXL_API nxl_status nxl_ticket_extend_async(nxl_client *client, const char *name, const char *id,
                                           int64_t lease_ms, nxl_done_fn callback, void *user_data);
NXL_API nxl_status nxl_ticket_release_async(nxl_client *client, const char *name, const char *id,
                                            nxl_done_fn callback, void *user_data);
NXL_API nxl_status nxl_ticket_hold_async(nxl_client *client, const char *name, const char *id,
                                         const nxl_options *options, nxl_acquire_fn callback,
                                         void *user_data, nxl_request **request);

/* Makes the request's callback report NXL_CANCELLED; a lock granted meanwhile is released. Call it
 * from the thread that dispatches. Accepts NULL. */
NXL_API void nxl_cancel(nxl_request *request);

/* A descriptor that is readable while callbacks are due. The client owns it. */
NXL_API int nxl_client_fd(const nxl_client *client);

/* Runs the callbacks that are due, on this thread, and returns how many. Never blocks. Calls made
 * by those callbacks are sent as one batch when it returns. */
NXL_API int nxl_client_dispatch(nxl_client *client);

/* ---- Recipes: once, the guard against duplicates ---- */

/* Asks whether the work called `name` is the caller's to do. It never waits for another caller.
 * NXL_OK:   go ahead. *lock renews itself like any lock. End with nxl_once_commit(), or abort with
 *           nxl_release(): that, like a crash, lets the next caller try.
 * NXL_BUSY: in progress elsewhere; nxl_last_busy_ms() is what is left of its lease.
 * NXL_DONE: committed less than its `window_ms` ago; nxl_last_busy_ms() is what is left of that.
 * `window_ms` is from NXL_LEASE_MIN_MS to NXL_WINDOW_MAX_MS.
 * Otherwise like nxl_acquire(). `options` may not set shared, permits, reentrant or min_hold_ms. */
NXL_API nxl_status nxl_once_begin(nxl_client *client, const char *name, int64_t window_ms,
                                  const nxl_options *options, nxl_lock **lock);

/* The same for periodic work: a commit lasts to the end of the period in which the work began.
 * Periods are `every_ms` long on the server's clock. Below a day, each starts a quarter of that, at
 * most 30 s, before a multiple of `every_ms` since 1970, so that a host that fires early is in the
 * right one. A longer period is anchored at its first attempt; the next one opens 11/12 of
 * `every_ms` after the anchor, and is anchored no earlier than `every_ms` after it. */
NXL_API nxl_status nxl_once_begin_tick(nxl_client *client, const char *name, int64_t every_ms,
                                       const nxl_options *options, nxl_lock **lock);

/* Marks the work done and frees the handle; otherwise like nxl_release(). After NXL_LOST another
 * caller may have done the work too; the mark is still written if the name is free. NXL_INVALID,
 * with the handle untouched, if the lock is not from a begin. */
NXL_API nxl_status nxl_once_commit(nxl_lock *lock);

/* The three without blocking. Abort with nxl_release_async(). */
NXL_API nxl_status nxl_once_begin_async(nxl_client *client, const char *name, int64_t window_ms,
                                        const nxl_options *options, nxl_acquire_fn callback,
                                        void *user_data, nxl_request **request);
NXL_API nxl_status nxl_once_begin_tick_async(nxl_client *client, const char *name, int64_t every_ms,
                                             const nxl_options *options, nxl_acquire_fn callback,
                                             void *user_data, nxl_request **request);
NXL_API nxl_status nxl_once_commit_async(nxl_lock *lock, nxl_done_fn callback, void *user_data);

/* ---- Recipes: values ----
 *
 * A value is any bytes, up to NXL_VALUE_MAX. A TTL is from 1 ms to NXL_LEASE_MAX_MS. Values live on
 * one primary, so on a quorum every call below that takes a client or a lock is NXL_INVALID. */

/* Made only by the library. It may outlive its client. */
typedef struct nxl_value {
    const char *data; /* followed by a NUL that `size` leaves out */
    size_t size;
    bool stale; /* a cached value that is past its TTL */
} nxl_value;

/* Accepts NULL. */
NXL_API void nxl_value_free(const nxl_value *value);

/* Builds the value that a callback writes. Valid until that function returns. If one of these
 * calls fails, so does the recipe, and nothing is written. */
typedef struct nxl_draft nxl_draft;

NXL_API nxl_status nxl_draft_set(nxl_draft *draft, const void *data, size_t size);
NXL_API nxl_status nxl_draft_set_ttl(nxl_draft *draft, int64_t ttl_ms);
NXL_API void nxl_draft_delete(nxl_draft *draft); /* for nxl_update() */

/* ---- Recipes: cached, one refill for everybody ---- */

typedef struct nxl_cached_options {
    size_t size;
    /* Keep the value this long past its TTL, and return such a value rather than wait for another
     * caller's refill, or fail with this one's. After a failed refill, no caller on any host starts
     * another for a second, or for stale_ms if that is shorter. */
    int64_t stale_ms;
    /* For the loader's lock, or NULL. Not shared, permits, reentrant or min_hold_ms. Its
     * cancel_token also ends the wait for the value. */
    const nxl_options *lock;
} nxl_cached_options;

#define NXL_CACHED_OPTIONS_INIT {sizeof(nxl_cached_options), 0, NULL}

/* Sets the draft's value, and its TTL to override `ttl_ms`; false aborts. Runs on the calling
 * thread, which holds `lock` meanwhile. Neither this nor the lock's on_lost may release it. */
typedef bool (*nxl_fill_fn)(nxl_draft *draft, const nxl_lock *lock, void *user_data);

/* Gets the value of `name`. A hit is one round trip. On a miss one caller across all hosts runs its
 * `fill`, whose value is stored for `ttl_ms`; the others wait for that value, at most `wait_ms`. If
 * the loader gives up or dies, the next takes over. `options` may be NULL.
 * NXL_OK:      the caller owns *value until nxl_value_free(). Otherwise it is NULL.
 * NXL_BUSY:    another caller was still filling when the wait ended.
 * NXL_ABORTED: this caller's `fill` gave up, and there is no stale value to return.
 * NXL_LOST:    it lost the lock while filling, so its value was not stored.
 * Also the failures of nxl_acquire(). */
NXL_API nxl_status nxl_cached(nxl_client *client, const char *name, int64_t wait_ms, int64_t ttl_ms,
                              const nxl_cached_options *options, nxl_fill_fn fill, void *user_data,
                              const nxl_value **value);

/* The first half of nxl_cached(). With NXL_OK just one of *value and *lock is not NULL. A lock
 * makes the caller the loader: end with nxl_cached_put(), or give up with nxl_release(). */
NXL_API nxl_status nxl_cached_get(nxl_client *client, const char *name, int64_t wait_ms,
                                  const nxl_cached_options *options, const nxl_value **value,
                                  nxl_lock **lock);

/* The second half: stores the value if `lock` still holds its name, else NXL_LOST. It retries
 * through an outage while the lock is held. Whatever the result, even NXL_INVALID, it releases the
 * lock and frees the handle. To refresh a value before it expires, pass an exclusive lock from
 * nxl_acquire(). */
NXL_API nxl_status nxl_cached_put(nxl_lock *lock, const void *data, size_t size, int64_t ttl_ms,
                                  const nxl_cached_options *options);

/* Drops the value, stale or not, if it equals `data`; with NULL, whatever it is. So of many callers
 * whose token was rejected, none drops its replacement. NXL_OK whether or not it was equal. */
NXL_API nxl_status nxl_cached_invalidate(nxl_client *client, const char *name, const void *data,
                                         size_t size);

/* The arguments are those that nxl_cached_get() returns, and the callback owns them. */
typedef void (*nxl_cached_fn)(nxl_status status, const nxl_value *value, nxl_lock *lock,
                              void *user_data);

/* The last three without blocking. */
NXL_API nxl_status nxl_cached_get_async(nxl_client *client, const char *name, int64_t wait_ms,
                                        const nxl_cached_options *options, nxl_cached_fn callback,
                                        void *user_data, nxl_request **request);
NXL_API nxl_status nxl_cached_put_async(nxl_lock *lock, const void *data, size_t size,
                                        int64_t ttl_ms, const nxl_cached_options *options,
                                        nxl_done_fn callback, void *user_data);
NXL_API nxl_status nxl_cached_invalidate_async(nxl_client *client, const char *name,
                                               const void *data, size_t size, nxl_done_fn callback,
                                               void *user_data);

/* ---- Recipes: the caller's own keys ----
 *
 * `key` is a Redis string key used verbatim, without the URL's prefix, of at most NXL_NAME_MAX
 * bytes. NXL_CONFLICT if it holds another type; NXL_INVALID if its value is too large. */

/* Sets in `draft` the replacement for `old`, which is NULL for a missing key; false aborts. An
 * untouched draft writes nothing. Runs on the calling thread, once for each attempt. */
typedef bool (*nxl_update_fn)(const nxl_value *old, nxl_draft *draft, void *user_data);

/* Reads `key`, runs `change`, and writes only if the key still has the value that was read.
 * Otherwise starts again, for at most `wait_ms`; 0 tries once. The key keeps its TTL unless the
 * draft sets one. No result but NXL_OK and NXL_UNKNOWN has written, and those at most once.
 * NXL_BUSY: others kept changing it. Also NXL_ABORTED, and NXL_CANCELLED by an interrupt. */
NXL_API nxl_status nxl_update(nxl_client *client, const char *key, int64_t wait_ms,
                              nxl_update_fn change, void *user_data);

/* The same with `options` (may be NULL), of which only cancel_token applies. A write that has been
 * sent is not cancelled: its own result is reported. */
NXL_API nxl_status nxl_update_with(nxl_client *client, const char *key, int64_t wait_ms,
                                   const nxl_options *options, nxl_update_fn change,
                                   void *user_data);

/* The same without blocking. `change` runs in nxl_client_dispatch(). */
NXL_API nxl_status nxl_update_async(nxl_client *client, const char *key, int64_t wait_ms,
                                    const nxl_options *options, nxl_update_fn change,
                                    nxl_done_fn callback, void *user_data, nxl_request **request);

typedef struct nxl_fenced_options {
    size_t size;
    /* Of the value that is set. Zero: it does not expire. */
    int64_t ttl_ms;
    /* The highest fence is remembered for as long as the value lasts, and at least this long after
     * its last use: make it longer than a holder can be paused. Zero: a day. */
    int64_t memory_ms;
} nxl_fenced_options;

#define NXL_FENCED_OPTIONS_INIT {sizeof(nxl_fenced_options), 0, 0}

/* Sets `key`, unless a higher fence has used it: then NXL_LOST. After NXL_UNKNOWN it is safe to
 * repeat. `fence` is above 0, and `options` may be NULL. */
NXL_API nxl_status nxl_fenced_set(nxl_client *client, const char *key, uint64_t fence,
                                  const void *data, size_t size, const nxl_fenced_options *options);

/* Deletes `key` under the same rule. */
NXL_API nxl_status nxl_fenced_delete(nxl_client *client, const char *key, uint64_t fence,
                                     const nxl_fenced_options *options);

/* Reads `key` under the same rule, and rejects lower fences from now on, so that no earlier
 * holder writes between this read and the caller's write. *value is NULL for a missing key. */
NXL_API nxl_status nxl_fenced_get(nxl_client *client, const char *key, uint64_t fence,
                                  const nxl_fenced_options *options, const nxl_value **value);

/* The callback owns `value`. */
typedef void (*nxl_value_fn)(nxl_status status, const nxl_value *value, void *user_data);

/* The three without blocking. */
NXL_API nxl_status nxl_fenced_set_async(nxl_client *client, const char *key, uint64_t fence,
                                        const void *data, size_t size,
                                        const nxl_fenced_options *options, nxl_done_fn callback,
                                        void *user_data);
NXL_API nxl_status nxl_fenced_delete_async(nxl_client *client, const char *key, uint64_t fence,
                                           const nxl_fenced_options *options, nxl_done_fn callback,
                                           void *user_data);
NXL_API nxl_status nxl_fenced_get_async(nxl_client *client, const char *key, uint64_t fence,
                                        const nxl_fenced_options *options, nxl_value_fn callback,
                                        void *user_data);

/* ---- Events, for metrics and tracing ---- */

typedef enum nxl_event_type { NXL_EVENT_ACQUIRE, NXL_EVENT_RELEASE, NXL_EVENT_LOSS } nxl_event_type;

/* Made only by the library, and may gain fields at the end. A cache hit is not an acquire. */
struct nxl_event {
    nxl_event_type type;
    nxl_status status; /* the call's result; NXL_LOST for a loss */
    nxl_loss loss;     /* of a release or a loss: as nxl_lock_loss() */
    const char *name;  /* for a multi-lock, the first name given */
    int64_t wait_us;   /* of an acquire */
    int64_t hold_us;   /* of a release or a loss: since the acquire; -1 for nxl_ticket_release() */
};

/* ---- Inspection ----
 *
 * These calls block. Only the library makes their results, which may gain fields at the end and may
 * outlive the client. Names, owners, hosts and labels come from the server: show them through
 * nxl_escape(). On a quorum, a majority of the servers must answer. */

typedef enum nxl_kind {
    NXL_KIND_FREE,
    NXL_KIND_EXCLUSIVE,
    NXL_KIND_SHARED,
    NXL_KIND_SEMAPHORE,
    NXL_KIND_ONCE,   /* a `once` in progress */
    NXL_KIND_DONE,   /* the mark of one that was committed */
    NXL_KIND_FOREIGN /* not written by nxlock */
} nxl_kind;

/* A short fixed word for `kind`, such as "shared". */
NXL_API const char *nxl_kind_name(nxl_kind kind);

/* A holder or a waiter. Of a foreign one, only the owner and left_ms are known. */
typedef struct nxl_party {
    /* Its id, or the first 1,024 bytes of what a foreign client stored; then a NUL. */
    const char *owner;
    size_t owner_size;
    nxl_kind kind;
    const char *host;
    int pid;
    const char *label; /* "" if none */
    uint64_t fence;    /* 0 for a waiter */
    int64_t age_ms;    /* since the grant, or since it began to wait */
    int64_t left_ms;   /* of a holder's lease, or NXL_FOREVER; on a quorum, the longest */
    bool broken;
    int servers;         /* how many have it; on a quorum it holds the lock only with a majority */
    const char *program; /* "" if none */
    int weight;          /* its number of permits; 0 unless the lock is a semaphore */
} nxl_party;

/* A lock at one instant. */
typedef struct nxl_state {
    const char *name;
    const char *key;
    const char *server; /* safe to print */
    int database;
    int servers;  /* 1, or the size of the quorum */
    int answered; /* how many of them */
    nxl_kind kind;
    int permits; /* of a semaphore */
    /* Both lists are oldest first and end in NULL. They may be cut short; the counts are not, and a
     * holder that is left out counts as its weight. */
    const nxl_party *const *holders;
    size_t holder_count;
    const nxl_party *const *waiters;
    size_t waiter_count;
    /* Whether the server grants: "granting"; "delayed", in a restart delay; "not_started", if the
     * next lock request will start one; "awaiting_replicas", if it starts once `replicas` replicas
     * have acknowledged it; "suspect", if the primary may have been replaced. NULL if unknown, with
     * restart_wait=0, and from any call but nxl_inspect(). */
    const char *epoch_state;
    int64_t restart_delay_ms; /* the least time until it grants; -1 if epoch_state is NULL */
    int used_permits;         /* the total weight of the holders */
} nxl_state;

/* Reads who holds `name` and who waits for it, up to 10,000 of each. Writes nothing.
 * NXL_OK: the caller owns *state, also for a free lock. Otherwise it is NULL. */
NXL_API nxl_status nxl_inspect(nxl_client *client, const char *name, const nxl_state **state);

/* Accepts NULL. */
NXL_API void nxl_state_free(const nxl_state *state);

typedef struct nxl_watch nxl_watch;

/* NXL_OK: `holder`, valid until it returns, is the oldest holder, or NULL if the lock is free.
 * Otherwise it is NULL and the holder is unknown; the watch keeps retrying. */
typedef void (*nxl_holder_fn)(nxl_status status, const nxl_party *holder, void *user_data);

/* Runs `callback` on the callback thread with the current holder of `name`, and again when the
 * holder or its label changes, it is revoked or its lease expires. Changes in quick succession may
 * be reported as the last one. Does not block. It polls only if the server denies CLIENT TRACKING.
 * NXL_OK: the caller owns *watch until nxl_watch_stop(). NXL_INVALID on a quorum. */
NXL_API nxl_status nxl_watch_holder(nxl_client *client, const char *name, nxl_holder_fn callback,
                                    void *user_data, nxl_watch **watch);

/* The same, but `callback` runs in nxl_client_dispatch(). */
NXL_API nxl_status nxl_watch_holder_async(nxl_client *client, const char *name,
                                          nxl_holder_fn callback, void *user_data,
                                          nxl_watch **watch);

/* Frees the watch, also from its callback or after the client is closed. Blocks for a callback that
 * is running on another thread; none starts afterwards. Accepts NULL. */
NXL_API void nxl_watch_stop(nxl_watch *watch);

/* Runs on the calling thread; false ends the listing. `state` is valid until it returns. */
typedef bool (*nxl_list_fn)(const nxl_state *state, void *user_data);

/* Calls `each` once for every held lock whose name matches `pattern`, a Redis glob, in byte order
 * and with up to 10 holders and 10 waiters. Scans every primary in short steps and bounded memory,
 * so a lock that comes or goes meanwhile may be left out. Writes nothing. A NULL pattern means all
 * locks; under an empty prefix, where any key could be one, those of nxlock and Redisson.
 * NXL_ABORTED if `each` ended it; NXL_CANCELLED after an interrupt. */
NXL_API nxl_status nxl_list(nxl_client *client, const char *pattern, nxl_list_fn each,
                            void *user_data);

typedef struct nxl_break_options {
    size_t size;
    /* Act only on the holder that has this owner. NULL: on all holders. */
    const char *owner;
    /* Instead, give a lock that never expires this TTL: 1 ms to NXL_LEASE_MAX_MS. */
    int64_t expire_ms;
    /* Instead, delete the hold and serve the queue. Its holder may still be working. */
    bool now;
    /* Stored in the name's history, with the run of each holder, for at most NXL_HISTORY_RUNS_MAX
     * holders. A holder finds it there by its fence. Not with expire_ms. */
    const char *reason;
} nxl_break_options;

#define NXL_BREAK_OPTIONS_INIT {sizeof(nxl_break_options), NULL, 0, false, NULL}

/* Revokes the holds on `name` without an overlap: each holder gets NXL_LOSS_BROKEN at its next
 * renewal, and nothing is granted until it releases or its lease ends.
 * `options` and `state` may be NULL.
 * NXL_OK:       *state, the caller's to free, has the holders that were acted on, as they were;
 *               none if the lock was free. After any other result it is NULL. More than 200 holders
 *               are revoked in steps, not atomically, and only the first step's are listed.
 * NXL_LOST:     that owner does not hold the lock.
 * NXL_CONFLICT: nothing was done, since the holder is foreign, a `once` mark, or without an
 *               expiry; or with expire_ms, since it has one. Under an empty prefix, a foreign key
 *               may be data: it is changed only if it is a string that equals `owner`, or a
 *               Redisson lock.
 * NXL_UNKNOWN:  inspect before retrying, or give an owner: the lock may have a new holder. */
NXL_API nxl_status nxl_break(nxl_client *client, const char *name, const nxl_break_options *options,
                             const nxl_state **state);

/* ---- Inspection: run history ----
 *
 * A name's history has its latest runs, and exists only where they are recorded. */

#define NXL_HISTORY_RUNS_MAX 100
#define NXL_HISTORY_RETENTION_MS INT64_C(3024000000) /* 35 days */
#define NXL_NO_EXIT_STATUS (-1)

typedef enum nxl_outcome {
    NXL_OUTCOME_RUNNING,
    NXL_OUTCOME_SUCCEEDED,
    NXL_OUTCOME_FAILED,
    NXL_OUTCOME_LOST /* It lost its lock, or its hold ended with no outcome, as after a crash. */
} nxl_outcome;

/* A short fixed word for `outcome`, such as "failed". */
NXL_API const char *nxl_outcome_name(nxl_outcome outcome);

typedef struct nxl_run_info {
    nxl_outcome outcome;
    int exit_status;       /* or NXL_NO_EXIT_STATUS */
    int64_t started_at_ms; /* since 1970, on the server's clock */
    int64_t age_ms;        /* since it started */
    int64_t duration_ms;   /* so far, if it is running; -1 if it is unknown */
    const char *host;
    int pid;
    uint64_t fence;
    const char *label; /* "" if none, as are the next two */
    const char *program;
    const char *reason; /* from nxl_break() */
} nxl_run_info;

typedef struct nxl_history {
    const nxl_run_info *const *runs; /* newest first; ends in NULL */
    size_t run_count;
} nxl_history;

/* Reads the recorded runs of `name`. Writes nothing.
 * NXL_OK: the caller owns *history, also if it has no run. Otherwise it is NULL. */
NXL_API nxl_status nxl_history_get(nxl_client *client, const char *name,
                                   const nxl_history **history);

/* Accepts NULL. */
NXL_API void nxl_history_free(const nxl_history *history);

/* Writes one run to a history. For one thread at a time. It may outlive its lock and client. */
typedef struct nxl_recorder nxl_recorder;

typedef struct nxl_recorder_options {
    size_t size;
    /* NULL: that of the lock's options. */
    const char *program;
    /* The history lasts at least this long after each write. Zero: NXL_HISTORY_RETENTION_MS. */
    int64_t retention_ms;
} nxl_recorder_options;

#define NXL_RECORDER_OPTIONS_INIT {sizeof(nxl_recorder_options), NULL, 0}

/* Starts timing a run under `lock`; for a multi-lock, under the first name given. `options` may be
 * NULL. No I/O. On failure *recorder is NULL. */
NXL_API nxl_status nxl_recorder_create(const nxl_lock *lock, const nxl_recorder_options *options,
                                       nxl_recorder **recorder);

/* Writes the run: with NXL_OUTCOME_RUNNING at its start, and with its outcome before the release.
 * The first outcome fixes the duration, and a later one replaces it. Blocks for a round trip. After
 * a failure it is safe to repeat, and the lock is unaffected. */
NXL_API nxl_status nxl_recorder_write(nxl_recorder *recorder, nxl_outcome outcome, int exit_status);

/* Writes nothing. Accepts NULL. */
NXL_API void nxl_recorder_destroy(nxl_recorder *recorder);

/* ---- Inspection: the deployment ----
 *
 * All text here is safe to print. A value that a server does not report is NULL, or -1. */

typedef struct nxl_server_report {
    const char *address;
    const char *error;   /* why it could not be examined, or NULL */
    const char *version; /* such as "redis 7.0.15" */
    int64_t round_trip_us;
    const char *eviction_policy;
    int64_t max_memory;      /* in bytes; 0 for no limit */
    const char *persistence; /* "none", "rdb", "aof", "aof+rdb"; without CONFIG, "no-aof" */
    int replicas;
    const char *missing_rights; /* ACL rules with spaces between; "" if none */
    const char *acl_line;       /* the command that grants them, or NULL */
    /* The epoch fields are unreported with restart_wait=0. */
    int64_t epoch_id;         /* changes whenever the server may have lost lock records */
    const char *epoch_state;  /* as in nxl_state */
    int64_t restart_delay_ms; /* as in nxl_state */
    /* The range of restart_wait among the prefix's clients of the last 8 days. */
    int64_t min_restart_wait_ms;
    int64_t max_restart_wait_ms;
    /* What the epoch check can and cannot detect with this user's permissions: "flush", "restart",
     * "promotion" and "eviction_policy", with spaces between. */
    const char *verified;
    const char *unverified;
} nxl_server_report;

typedef enum nxl_verdict {
    NXL_VERDICT_HOLDS,
    NXL_VERDICT_NOT_MADE, /* The guarantee does not apply to this topology. */
    NXL_VERDICT_UNKNOWN,  /* A server denies the commands needed to check. */
    NXL_VERDICT_BROKEN
} nxl_verdict;

typedef struct nxl_promise {
    const char *name; /* a fixed word, such as "exclusion" */
    const char *statement;
    nxl_verdict verdict;
    const char *reason; /* with the remedy; NULL if it holds */
} nxl_promise;

/* The lists end in NULL. */
typedef struct nxl_report {
    bool healthy;           /* The lock worked, and no guarantee is broken or unknown. */
    const char *topology;   /* "single", "sentinel", "cluster" or "quorum" */
    nxl_status lock_status; /* of acquiring, renewing and releasing a lock on each shard */
    const char *lock_error; /* or NULL */
    const nxl_server_report *const *servers; /* the primaries */
    const nxl_promise *const *promises;
    const char *const *notes; /* findings that violate no guarantee */
} nxl_report;

/* Examines every primary and acquires a real lock, under a random name. Refused commands appear in
 * the server's ACL LOG. NXL_OK, even if the deployment is unhealthy: the caller owns *report, which
 * is NULL after any other result. */
NXL_API nxl_status nxl_doctor(nxl_client *client, const nxl_report **report);

/* Accepts NULL. */
NXL_API void nxl_report_free(const nxl_report *report);

#define NXL_ACL_LINE_SIZE 2048

/* Writes the ACL SETUSER command that gives the user of `url`, which may be NULL as for
 * nxl_client_open(), all that nxlock uses. No I/O but for a password file. */
NXL_API nxl_status nxl_acl_line(const char *url, char line[NXL_ACL_LINE_SIZE]);

/* ---- For language bindings ---- */

typedef struct nxl_failure {
    int64_t busy_ms;   /* as nxl_last_busy_ms() */
    nxl_denial denial; /* as nxl_last_denial() */
    char message[512]; /* as nxl_last_error(); empty after NXL_OK */
} nxl_failure;

/* Returns call(argument), which makes one nxlock call, and writes that call's failure to *failure.
 * For runtimes whose tasks can change thread between two calls, and so cannot read thread-local
 * state. A callback can use nxl_last_error(), since it stays on its thread. */
NXL_API nxl_status nxl_capture_failure(nxl_status (*call)(void *argument), void *argument,
                                       nxl_failure *failure);

/* Returns call(argument), which makes one blocking nxlock call. While that waits for the server or
 * a lock, on_wait(argument) runs on this thread after each signal that interrupts the wait, and at
 * least every 50 ms. For runtimes that run signal handlers outside of the C handler. on_wait may
 * cancel the call's token, make other calls, or close the client; otherwise the wait keeps its
 * queue position. If it forks, the child skips the rest of `call` and gets NXL_CANCELLED. */
NXL_API nxl_status nxl_call_with_wait_callback(nxl_status (*call)(void *argument),
                                               void (*on_wait)(void *argument), void *argument);

/* Keeps the handle, but not the lock, until nxl_lock_unref(), so that other threads may use it
 * while one releases it. Afterwards it keeps its fences and is not held; nxl_release(),
 * nxl_downgrade(), nxl_extend() and nxl_set_label() are NXL_LOST. NXL_NO_RESOURCES: no reference
 * was added. */
NXL_API nxl_status nxl_lock_ref(nxl_lock *lock);
NXL_API void nxl_lock_unref(nxl_lock *lock);

/* nxl_client_close(), or NXL_INVALID if this thread is inside one of the client's callbacks. */
NXL_API nxl_status nxl_client_try_close(nxl_client *client);

/* ---- Text ---- */

/* Reads a time as commands and URLs spell it: seconds, fractions allowed, or with units, as in
 * 250ms, 30s, 5m, 90min, 1h30m, 1d, 1w. Rounds up to a millisecond. NXL_INVALID otherwise. */
NXL_API nxl_status nxl_parse_time(const char *text, int64_t *ms);

/* Copies `length` bytes for display: control characters and bad UTF-8 become \xNN, and a
 * backslash is doubled. 4 * length + 1 bytes of `out` always suffice; with fewer, but at least 4,
 * the text may end in "...". Returns `out`. */
NXL_API char *nxl_escape(char *out, size_t out_size, const char *text, size_t length);

#ifdef __cplusplus
}
#endif

#endif
