/* The protocol state of one connection, without its socket: the handshake, the matching of replies
 * to operations, timeouts, and reconnection with back-off.
 *
 *              open                    handshake replies
 *   DOWN ---------------> HANDSHAKING ------------------> READY
 *    ^   (after back-off)      |                            |
 *    `-------------------------+----------------------------'
 *           a socket error, a protocol error, or no reply within the timeout
 *
 * An idle connection sends nothing, since some services charge for each command. */
#ifndef NXL_CONNECTION_CONNECTION_H
#define NXL_CONNECTION_CONNECTION_H

#include "connection/handshake.h"
#include "engine/operation.h"
#include "protocol/reply_reader.h"

typedef struct nxl_connection nxl_connection;

typedef struct nxl_connection_failure {
    nxl_status status;
    const char *message; /* includes the server's address */
    bool was_ready;
    bool is_timeout;
    nxl_operation *unanswered_operations; /* The handler must complete or resend them. */
} nxl_connection_failure;

typedef struct nxl_connection_handler {
    void (*on_ready)(nxl_connection *connection);
    /* Takes ownership of `operations`, which is empty for a pushed message or a probe. May take
     * *reply, leaving nullptr. */
    void (*on_reply)(nxl_connection *connection, nxl_operation *operations, nxl_reply **reply);
    void (*on_down)(nxl_connection *connection, const nxl_connection_failure *failure);
    bool is_subscriber;         /* It receives pushed messages. */
    bool has_fixed_credentials; /* The context's credential source does not apply to it. */
} nxl_connection_handler;

typedef enum nxl_connection_state : uint8_t {
    NXL_CONNECTION_DOWN,
    NXL_CONNECTION_HANDSHAKING,
    NXL_CONNECTION_READY
} nxl_connection_state;

struct nxl_connection {
    nxl_context *context;
    const nxl_connection_handler *handler;
    const nxl_address *address;
    nxl_login login;
    nxl_connection_state state;
    nxl_timer timer;

    nxl_handshake handshake;
    nxl_reply_reader *reader;
    nxl_operation *in_flight;
    size_t in_flight_count;
    nxl_time probe_sent_at; /* of the handshake or probe that is in flight; else NXL_NEVER */
    nxl_time alive_at;      /* when the last answered request was sent */
    nxl_time progress_at;   /* A reply's timeout counts from here, if that is after its request. */
    size_t progress_bytes;  /* transferred since progress_at */

    /* With a credential source, a handshake that is denied waits for
     * nxl_connection_set_credentials(), and is repeated once if they have changed. */
    bool is_awaiting_credentials;
    bool has_renewed_credentials;        /* in this attempt */
    nxl_error denial;                    /* while is_awaiting_credentials */
    bool are_credentials_outdated;       /* `login` has changed since AUTH was written. */
    const nxl_operation *auth_operation; /* the AUTH that is in flight on a READY connection */
    nxl_time reauthenticate_at;          /* after that AUTH has failed; else NXL_NEVER */

    unsigned attempt_count;
    unsigned consecutive_failures;
    nxl_time retry_at;

    /* Work for the owner of the socket, in this order. */
    bool must_close;
    bool must_open;
    nxl_buffer output;
    nxl_connection *next_output; /* in context->pending_outputs, if has_output */
    bool has_output;

    /* Set by the owner of the socket. */
    void *socket;
    nxl_time address_valid_until;      /* Later, it sends no operation and accepts no grant. */
    const char *pending_connect_phase; /* for the message after a timeout; or nullptr */
};

/* `address` and the strings of `login` must outlive the connection. Returns false if out of
 * memory. */
[[nodiscard]] bool nxl_connection_init(nxl_connection *connection, nxl_context *context,
                                       const nxl_connection_handler *handler,
                                       const nxl_address *address, nxl_login login);

/* The connection must be DOWN, with no pending output. Accepts a zeroed struct. */
void nxl_connection_destroy(nxl_connection *connection);

/* If the connection is DOWN, connects as soon as the back-off allows. */
void nxl_connection_open(nxl_connection *connection);

/* Sends the request that was just written to `output`. Its reply belongs to `operations`, which may
 * be empty only on a subscriber connection. */
void nxl_connection_send(nxl_connection *connection, nxl_operation *operations);

/* The same for a request that no submitted operation has caused. Returns a new operation, without
 * an owner, for its reply. If out of memory it returns nullptr, and the connection will fail. */
nxl_operation *nxl_connection_send_internal(nxl_connection *connection);

/* Sends PING on a READY subscriber connection that has answered nothing for `interval`, so that a
 * silent failure causes a timeout. */
void nxl_connection_probe(nxl_connection *connection, nxl_time interval);

/* Closes the connection and calls on_down, unless it is DOWN already. */
void nxl_connection_fail(nxl_connection *connection, nxl_status status, const char *cause);

/* For the owner of the sockets: fails a READY connection that has nothing in flight, so that its
 * handler reconnects and keeps the unsent operations. */
void nxl_connection_replace(nxl_connection *connection, const char *cause);

/* Replaces the strings of `login`, and authenticates again with them. */
void nxl_connection_set_credentials(nxl_connection *connection, const char *user,
                                    const char *password);

/* Fails a handshake that awaits credentials, because the source has no others or, if `source_error`
 * is not nullptr, has failed. */
void nxl_connection_end_credential_wait(nxl_connection *connection, const char *source_error);

/* For the owner of the sockets: reports that reading has failed. */
void nxl_connection_handle_read_error(nxl_connection *connection, nxl_status status,
                                      const char *cause);

/* For the owner of the sockets: returns the next connection that has output, or nullptr. */
nxl_connection *nxl_connection_pop_output(nxl_context *context);

/* For the owner of the sockets: reports that the socket has accepted `length` bytes that it had
 * refused before. A transfer does not time out while it progresses. */
void nxl_connection_record_progress(nxl_connection *connection, size_t length);

/* For the owner of the sockets: processes bytes that were read. */
void nxl_connection_receive(nxl_connection *connection, const char *bytes, size_t length);

#endif
