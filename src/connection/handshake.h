/* The first round trip of a connection: authentication, and discovery of the server's type.
 *
 * Some proxies close the connection on a command that they do not know. If that may have happened,
 * the next handshake is sequential: it sends one command at a time, and PING before any optional
 * one, so that a close identifies the command. Later handshakes skip it. */
#ifndef NXL_CONNECTION_HANDSHAKE_H
#define NXL_CONNECTION_HANDSHAKE_H

#include "protocol/reply.h"
#include "util/buffer.h"
#include "util/error.h"
#include "util/time.h"

/* The strings are borrowed, and may be nullptr. */
typedef struct nxl_login {
    const char *user;
    const char *password;
    int database;
    bool request_info;
} nxl_login;

/* A command that deletes a key if it has a given value. */
typedef enum nxl_delete_command : uint8_t {
    NXL_DELETE_NONE,
    NXL_DELETE_DELEX,
    NXL_DELETE_DELIFEQ
} nxl_delete_command;

typedef enum nxl_delete_probe_state : uint8_t {
    NXL_DELETE_PROBE_NOT_STARTED,
    NXL_DELETE_PROBE_RUNNING,
    NXL_DELETE_PROBE_SUCCEEDED
} nxl_delete_probe_state;

/* If a proxy or an ACL rejects HELLO or INFO, the corresponding fields stay zero. */
typedef struct nxl_server_info {
    bool has_hello;
    int version;       /* major * 100 + minor */
    int64_t client_id; /* of this connection, on the server */
    bool is_cluster;
    bool is_sentinel;
    bool is_replica;

    /* Expected from the version. Each is cleared if the server rejects it. */
    nxl_delete_command delete_command;
    bool has_msetex;
    nxl_delete_probe_state delete_probe_state;

    char run_id[41]; /* empty if unknown */
} nxl_server_info;

/* Whether a message can be published to one Cluster node instead of all. */
static inline bool nxl_has_sharded_channels(const nxl_server_info *info)
{
    return info->is_cluster && info->version >= 700;
}

typedef struct nxl_handshake {
    /* A bit for each command that awaits its reply, or in a sequential handshake its turn. */
    unsigned pending_steps;
    nxl_server_info server_info;
    bool are_credentials_rejected;
    bool has_user_name;
    bool has_padded_password;

    /* These outlast the connection. */
    bool is_sequential;
    unsigned skipped_steps;
} nxl_handshake;

/* Whether the endpoint closes the connection on a command that it does not support. */
static inline bool nxl_is_restricted_proxy(const nxl_handshake *handshake)
{
    return handshake->skipped_steps != 0;
}

/* `handshake` is zeroed, or that of the previous connection to the same endpoint. */
void nxl_handshake_begin(nxl_handshake *handshake, const nxl_login *login, nxl_buffer *output);

/* Processes the next reply. The handshake has finished when pending_steps is 0. */
[[nodiscard]] nxl_status nxl_handshake_handle_reply(nxl_handshake *handshake,
                                                    const nxl_reply *reply, nxl_error *error);

/* Called after each reply that leaves steps pending. Writes the next command, if one is due. */
void nxl_handshake_continue(const nxl_handshake *handshake, const nxl_login *login,
                            nxl_buffer *output);

/* Called when the peer has closed the connection, which `cause` describes. Returns NXL_OK if the
 * handshake should be repeated at once on a new connection. */
[[nodiscard]] nxl_status nxl_handshake_handle_close(nxl_handshake *handshake, const char *cause,
                                                    nxl_error *error);

/* Writes AUTH. The reply must be passed to nxl_handshake_check_auth_reply(). */
void nxl_handshake_write_auth(nxl_handshake *handshake, const nxl_login *login, nxl_buffer *output);

/* Returns NXL_DENIED only if a retry with the same credentials cannot succeed. */
[[nodiscard]] nxl_status nxl_handshake_check_auth_reply(const nxl_handshake *handshake,
                                                        const nxl_reply *reply, nxl_error *error);

/* Returns the text after `label` in a reply to INFO, or "". */
const char *nxl_info_get_value(const nxl_reply *reply, const char *label);

#endif
