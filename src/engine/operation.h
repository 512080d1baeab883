/* One unit of work for a server. It is appended to context->submitted_operations, and reaches
 * context->completed_operations exactly once, with its result. */
#ifndef NXL_ENGINE_OPERATION_H
#define NXL_ENGINE_OPERATION_H

#include "engine/completion.h"
#include "protocol/command.h"
#include "protocol/lock_request.h"

typedef enum nxl_operation_type : uint8_t {
    NXL_OPERATION_LOCK,
    NXL_OPERATION_COMMAND,
    NXL_OPERATION_CONNECT, /* connects, checks the epoch, and reports its delay in remaining_time */
} nxl_operation_type;

/* How the last attempt was sent, if only some servers accept that form. */
typedef enum nxl_encoding : uint8_t {
    NXL_ENCODING_PORTABLE,
    NXL_ENCODING_MSETEX,
    NXL_ENCODING_NATIVE_RELEASE,
    NXL_ENCODING_DELETE_PROBE,
    NXL_ENCODING_SCATTERED

} nxl_encoding;

/* The state of an operation between submission and completion. The topology and the node own it. */
typedef struct nxl_routing {
    nxl_time sent_at;
    nxl_time rerouting_since; /* when it first could not go straight to a node; or 0 */
    nxl_time delayed_at;      /* when the Cluster last delayed it */
    nxl_time missing_at;      /* when a server reported its record as missing; or 0 */
    const void *failed_node;  /* the node whose failure made it wait for a new slot map */
    uint32_t epoch_id;        /* the epoch that the request expected */
    uint16_t batch_size;      /* on the first operation of a request: how many share the reply */
    uint16_t redirect_count;
    uint8_t evidence_round_count; /* how often it has waited for epoch evidence */
    nxl_encoding encoding;

    uint8_t member;          /* on a quorum: the one-based index of its server; 0 for all servers */
    bool is_urgent;          /* Its node has queued it with the renewals. */
    bool is_unbatched;       /* Its batch was rejected as a whole. */
    bool is_lock_key_only;   /* Its slot is migrating: declare no auxiliary key. */
    bool needs_asking;       /* It goes to a node that is importing its slot. */
    bool may_be_indexed;     /* a release that has been sent to a node that uses the holder index */
    bool send_script_source; /* The server replied NOSCRIPT. */
    bool was_resent;         /* It has had its one retry after a connection failure. */
    bool blocks_acquires;    /* a rerouted release, which acquires of its slot must not overtake */
    bool is_in_command_window; /* It counts towards its node's command_window. */
} nxl_routing;

typedef struct nxl_operation nxl_operation;
typedef void (*nxl_result_callback)(nxl_operation *operation);

struct nxl_operation {
    nxl_operation *prev, *next;
    nxl_context *context;
    nxl_result_callback
        on_result; /* not called if `owner` is nullptr; then the operation is freed */
    void *owner;

    nxl_operation_type type;
    union {
        nxl_lock_request lock;
        struct {
            nxl_command command;
            nxl_completion *command_completion; /* for nxl_submit_command() */
        };
    };

    nxl_routing routing;
    nxl_result result;
};

/* Both return nullptr if out of memory. The second copies `request` with its strings. */
[[nodiscard]] nxl_operation *nxl_operation_create(nxl_context *context, nxl_operation_type type,
                                                  nxl_result_callback on_result, void *owner);
[[nodiscard]] nxl_operation *nxl_operation_create_for_lock(nxl_context *context,
                                                           const nxl_lock_request *request,
                                                           nxl_result_callback on_result,
                                                           void *owner);
void nxl_operation_free(nxl_operation *operation);

void nxl_operation_submit(nxl_operation *operation);

/* Submits every operation of `list`, which becomes empty. */
void nxl_operation_resubmit_all(nxl_operation **list);

/* Clears the owner, so that the operation is not sent, or not sent again. Accepts nullptr. */
void nxl_operation_abandon(nxl_operation *operation);

/* Completes the operation with its current result. */
void nxl_operation_complete(nxl_operation *operation);

/* Sets a failure as the result. result.effect keeps the value that earlier attempts gave it. */
void nxl_operation_set_failure(nxl_operation *operation, nxl_status status, const char *message);

/* Sets a failure and completes the operation. */
void nxl_operation_fail(nxl_operation *operation, nxl_status status, const char *message);

/* The same for an error reply from `server`. */
void nxl_operation_fail_with_reply(nxl_operation *operation, const nxl_address *server,
                                   const char *error);

/* Prepares for another attempt. Keeps result.effect. */
void nxl_operation_clear_result(nxl_operation *operation);

/* Records that an attempt may have been applied, so that the next one is sent as a retry. */
void nxl_operation_mark_maybe_applied(nxl_operation *operation);

/* Whether a release that found no record counts as a success: an earlier attempt may have deleted
 * the record. */
bool nxl_operation_is_idempotent_release(const nxl_operation *operation);

/* Returns the message of a failed operation. */
const char *nxl_operation_get_message(const nxl_operation *operation);

/* Removes and returns the first operation of `list`, or nullptr if it is empty. */
nxl_operation *nxl_operation_pop(nxl_operation **list);

static inline bool nxl_operation_has_action(const nxl_operation *operation, nxl_lock_action action)
{
    return operation->type == NXL_OPERATION_LOCK && operation->lock.action == action;
}

static inline bool nxl_operation_is_metadata_query(const nxl_operation *operation)
{
    return operation->type == NXL_OPERATION_COMMAND && operation->command.is_metadata_query;
}

/* On a quorum, which stores no values, the order of a hold's requests relies on one connection. */
static inline bool nxl_operation_may_be_large(const nxl_operation *operation)
{
    return operation->type == NXL_OPERATION_COMMAND && operation->command.may_be_large &&
           !operation->routing.member;
}

static inline bool nxl_operation_is_idempotent(const nxl_operation *operation)
{
    return operation->type != NXL_OPERATION_COMMAND || !operation->command.is_non_idempotent;
}

static inline uint16_t nxl_operation_get_slot(const nxl_operation *operation)
{
    return operation->type == NXL_OPERATION_LOCK ? operation->lock.slot : operation->command.slot;
}

#endif
