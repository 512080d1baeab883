#include "connection/handshake.h"

#include "protocol/resp.h"
#include "util/text.h"

#include <stdio.h>
#include <stdlib.h>

/* The steps, in the order sent. */
enum : unsigned { AUTH = 1, PING = 2, HELLO = 4, SELECT = 8, INFO_SERVER = 16 };

constexpr int ID_LENGTH = 40;

static unsigned get_first_step(unsigned steps)
{
    return steps & -steps;
}

/* Without a user name, AUTH also works on servers and proxies that have no ACL users. */
void nxl_handshake_write_auth(nxl_handshake *handshake, const nxl_login *login, nxl_buffer *output)
{
    const char *password = login->password ? login->password : "";
    size_t trimmed_length = 0;
    nxl_trim_whitespace(password, &trimmed_length);
    handshake->has_padded_password = trimmed_length != strlen(password);
    handshake->has_user_name = login->user && strcmp(login->user, "default") != 0;
    nxl_resp_append_command(output, handshake->has_user_name
                                        ? NXL_ARGV("AUTH", login->user, password)
                                        : NXL_ARGV("AUTH", password));
}

/* Writes the commands of `steps` other than AUTH. */
static void write_steps(unsigned steps, const nxl_login *login, nxl_buffer *output)
{
    if (steps & PING)
        nxl_resp_append_command(output, NXL_ARGV("PING"));
    if (steps & HELLO)
        nxl_resp_append_command(output, NXL_ARGV("HELLO", "2"));
    if (steps & SELECT) {
        nxl_resp_begin_command(output, 2);
        nxl_resp_append_text(output, "SELECT");
        nxl_resp_append_integer(output, login->database);
    }
    if (steps & INFO_SERVER)
        nxl_resp_append_command(output, NXL_ARGV("INFO", "server"));
}

void nxl_handshake_begin(nxl_handshake *handshake, const nxl_login *login, nxl_buffer *output)
{
    unsigned steps = HELLO | (login->user || login->password ? AUTH : 0) |
                     (handshake->is_sequential || handshake->skipped_steps ? PING : 0) |
                     (login->database ? SELECT : 0) | (login->request_info ? INFO_SERVER : 0);
    steps &= ~handshake->skipped_steps;
    *handshake = (nxl_handshake){.pending_steps = steps,
                                 .is_sequential = handshake->is_sequential,
                                 .skipped_steps = handshake->skipped_steps};
    if (steps & AUTH)
        nxl_handshake_write_auth(handshake, login, output);
    write_steps(handshake->is_sequential ? get_first_step(steps) : steps, login, output);
}

void nxl_handshake_continue(const nxl_handshake *handshake, const nxl_login *login,
                            nxl_buffer *output)
{
    if (handshake->is_sequential)
        write_steps(get_first_step(handshake->pending_steps), login, output);
}

nxl_status nxl_handshake_handle_close(nxl_handshake *handshake, const char *cause, nxl_error *error)
{
    unsigned step = get_first_step(handshake->pending_steps);
    if (!handshake->is_sequential) {
        handshake->is_sequential = true;
        handshake->skipped_steps = 0;
        return NXL_OK;
    }
    if (step == SELECT && nxl_is_restricted_proxy(handshake))
        return nxl_fail(error, NXL_INVALID,
                        "it is a proxy that closes the connection on SELECT; remove the database "
                        "from the URL, and select it in the proxy's configuration");
    if (step > PING && step != SELECT) {
        handshake->skipped_steps |= step;
        return NXL_OK;
    }
    handshake->skipped_steps = 0;
    return nxl_fail(error, NXL_UNAVAILABLE, "%s%s", cause,
                    step == AUTH && handshake->has_user_name
                        ? "; if it is a proxy without ACL users, remove the user from the URL"
                        : "");
}

/* A server that lacks AUTH echoes its arguments, so the error text is never included. Most of these
 * errors have no code but ERR. */
nxl_status nxl_handshake_check_auth_reply(const nxl_handshake *handshake, const nxl_reply *reply,
                                          nxl_error *error)
{
    const char *text = nxl_reply_get_error(reply);
    if (!text)
        return NXL_OK;
    if (nxl_is_unknown_command_error(text))
        return nxl_fail(error, NXL_DENIED,
                        "the server does not support AUTH; remove the credentials from the URL");
    if (!handshake->has_user_name &&
        (strstr(text, "without any password configured") || strstr(text, "no password is set")))
        return NXL_OK;
    if (handshake->has_user_name && strstr(text, "wrong number of arguments"))
        return nxl_fail(error, NXL_DENIED,
                        "the server has no ACL users; remove the user from the URL");
    if (strstr(text, "protected mode"))
        return nxl_fail(error, NXL_DENIED, "the server is in protected mode");
    if (nxl_classify_error(text) == NXL_ERROR_DENIED || strcasestr(text, "invalid password") ||
        strcasestr(text, "invalid username"))
        return nxl_fail(error, NXL_DENIED,
                        "wrong user name or password, or the user is disabled (WRONGPASS)%s",
                        handshake->has_padded_password
                            ? "; the password has leading or trailing spaces, which are part of it"
                            : "");
    if (strstr(text, "max number of clients"))
        return nxl_fail(error, NXL_UNAVAILABLE, "max number of clients reached");
    return nxl_fail(error, NXL_UNAVAILABLE,
                    "AUTH failed without rejecting the credentials: the server may be overloaded, "
                    "or be throttling authentication");
}

static nxl_status handle_error_reply(unsigned step, const char *error_reply, nxl_error *error)
{
    nxl_error_class error_class = nxl_classify_error(error_reply);
    if (strstr(error_reply, "NOAUTH"))
        return nxl_fail(error, NXL_DENIED, "a password is required (NOAUTH)");
    if (step == SELECT && error_class == NXL_ERROR_OTHER)
        return nxl_fail(error, NXL_INVALID, "cannot use that database: %s",
                        nxl_escape_text(error_reply).text);
    if (step != SELECT && (error_class == NXL_ERROR_OTHER || strstr(error_reply, "NOPERM")))
        return NXL_OK;
    return nxl_fail(error, error_class == NXL_ERROR_DENIED ? NXL_DENIED : NXL_UNAVAILABLE, "%s",
                    nxl_escape_text(error_reply).text);
}

static void parse_hello(nxl_server_info *server_info, const nxl_reply *reply)
{
    const char *version = nxl_reply_get_text(nxl_reply_get_field(reply, "version"));
    if (!version)
        return;
    char *end = nullptr;
    server_info->has_hello = true;
    server_info->version = (int)(strtoul(version, &end, 10) % 1000) * 100;
    if (*end == '.')
        server_info->version += (int)(strtoul(end + 1, nullptr, 10) % 100);
    bool is_valkey = nxl_reply_equals(nxl_reply_get_field(reply, "server"), "valkey");
    if (server_info->version >= (is_valkey ? 900 : 804))
        server_info->delete_command = is_valkey ? NXL_DELETE_DELIFEQ : NXL_DELETE_DELEX;
    server_info->has_msetex = server_info->version >= (is_valkey ? 901 : 804);
    server_info->client_id = nxl_reply_get_integer(nxl_reply_get_field(reply, "id"), 0);
    server_info->is_cluster = nxl_reply_equals(nxl_reply_get_field(reply, "mode"), "cluster");
    server_info->is_sentinel = nxl_reply_equals(nxl_reply_get_field(reply, "mode"), "sentinel");
    server_info->is_replica = nxl_reply_equals(nxl_reply_get_field(reply, "role"), "replica");
}

const char *nxl_info_get_value(const nxl_reply *reply, const char *label)
{
    const char *text = nxl_reply_get_text(reply);
    const char *line = text ? strstr(text, label) : nullptr;
    return line ? line + strlen(label) : "";
}

static bool is_id(const char *text)
{
    return strspn(text, "0123456789abcdef") == ID_LENGTH;
}

static void parse_server_info(nxl_server_info *server_info, const nxl_reply *reply)
{

    server_info->is_cluster |=
        strncmp(nxl_info_get_value(reply, "_mode:"), "cluster", strlen("cluster")) == 0;
    const char *id = nxl_info_get_value(reply, "\nrun_id:");
    if (is_id(id))
        (void)snprintf(server_info->run_id, sizeof server_info->run_id, "%.*s", ID_LENGTH, id);
}

nxl_status nxl_handshake_handle_reply(nxl_handshake *handshake, const nxl_reply *reply,
                                      nxl_error *error)
{
    unsigned step = get_first_step(handshake->pending_steps);
    handshake->pending_steps &= ~step;
    handshake->is_sequential &= handshake->pending_steps != 0;
    const char *error_reply = nxl_reply_get_error(reply);
    if (step == INFO_SERVER)
        parse_server_info(&handshake->server_info, reply);

    if (step == HELLO)
        parse_hello(&handshake->server_info, reply);
    if (!error_reply)
        return NXL_OK;
    nxl_status status = step == AUTH ? nxl_handshake_check_auth_reply(handshake, reply, error)
                                     : handle_error_reply(step, error_reply, error);
    handshake->are_credentials_rejected =
        status == NXL_DENIED && !nxl_is_permission_error(error_reply);
    return status;
}
