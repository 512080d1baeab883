#include "topology/sentinel/sentinel_connection.h"

#include "config/url_address_map.h"
#include "protocol/redirect.h"
#include "topology/address_hint.h"
#include "util/list.h"
#include "util/text.h"

#include <stdio.h>
#include <stdlib.h>

constexpr nxl_time PEER_QUERY_INTERVAL = 2 * NXL_SECOND;

static nxl_sentinel *get_sentinel(nxl_connection *connection)
{
    return NXL_CONTAINER_OF(connection, nxl_sentinel, connection);
}

static nxl_sentinel_view *get_view(const nxl_sentinel *sentinel)
{
    return &sentinel->set->views[sentinel - sentinel->set->members];
}

static void set_view_id(nxl_sentinel_view *view, const nxl_reply *reply)
{
    const char *id = nxl_reply_get_text(reply);
    (void)snprintf(view->id, sizeof view->id, "%s", id ? id : "");
}

static void on_id_reply(nxl_operation *operation)
{
    set_view_id(get_view(operation->owner), operation->result.reply);
}

static bool parse_address(const nxl_sentinel *source, const nxl_reply *host_reply,
                          const nxl_reply *port_reply, nxl_address *address)
{
    const char *host = nxl_reply_get_text(host_reply);
    const char *digits = nxl_reply_get_text(port_reply);
    int port = 0;
    if (!host || !digits || !nxl_parse_integer(digits, strlen(digits), UINT16_MAX, &port) ||
        !nxl_parse_announced_address(host, strlen(host), port, &source->address, address))
        return false;
    nxl_url_map_address(source->set->context->url, address);
    return true;
}

static bool is_peer_down(const nxl_reply *entry)
{
    const char *flags = nxl_reply_get_text(nxl_reply_get_field(entry, "flags"));
    return flags && strstr(flags, "s_down");
}

/* If the set is full, replaces the disconnected member that was announced least recently. */
static nxl_sentinel *add_or_replace_member(nxl_sentinel_set *set, const nxl_address *address)
{
    if (nxl_sentinel_set_add(set, address))
        return &set->members[set->count - 1];
    nxl_sentinel *oldest = nullptr;
    for (size_t i = set->context->url->server_count; i < set->count; i++) {
        nxl_sentinel *sentinel = &set->members[i];
        if (sentinel->connection.state == NXL_CONNECTION_DOWN &&
            (!oldest || sentinel->announced_at < oldest->announced_at))
            oldest = sentinel;
    }
    if (oldest) {
        oldest->address = *address;
        *get_view(oldest) = (nxl_sentinel_view){};
    }
    return oldest;
}

static void discover_peer(const nxl_sentinel *source, const nxl_reply *entry)
{
    nxl_sentinel_set *set = source->set;
    nxl_address address;
    if (!parse_address(source, nxl_reply_get_field(entry, "ip"), nxl_reply_get_field(entry, "port"),
                       &address))
        return;
    nxl_sentinel *sentinel = nullptr;
    for (size_t i = 0; i < set->count && !sentinel; i++)
        if (nxl_address_equal(&set->members[i].address, &address))
            sentinel = &set->members[i];
    /* Replaced Sentinels must not displace running ones. */
    if (!sentinel && (!is_peer_down(entry) || set->count < NXL_MAX_SENTINEL_COUNT / 2)) {
        sentinel = add_or_replace_member(set, &address);
        if (sentinel)
            set_view_id(get_view(sentinel), nxl_reply_get_field(entry, "runid"));
    }
    if (sentinel)
        sentinel->announced_at = set->context->now;
}

/* If the ACL denies this query, the URL must list every Sentinel. Without ids nothing is
 * discovered, since a discovered Sentinel could be one that the URL lists under another address. */
static void on_peers_reply(nxl_operation *operation)
{
    const nxl_sentinel *sentinel = operation->owner;
    const nxl_reply *reply = operation->result.reply;
    nxl_sentinel_view *view = get_view(sentinel);
    size_t peer_count = nxl_reply_get_count(reply);
    const nxl_url *url = operation->context->url;
    view->sentinel_count = nxl_reply_get_error(reply) ? url->server_count : peer_count + 1;
    view->down_count = 0;
    for (size_t i = 0; i < peer_count; i++) {
        const nxl_reply *entry = nxl_reply_get_element(reply, i);
        view->down_count += is_peer_down(entry);
        if (*view->id)
            discover_peer(sentinel, entry);
    }
    /* sentinel_count never excludes a Sentinel that is known to be running. */
    size_t stated_count = (size_t)url->sentinel_count;
    size_t running_count = view->sentinel_count - view->down_count;
    if (stated_count) {
        view->sentinel_count = stated_count > running_count ? stated_count : running_count;
        view->down_count = 0;
    }
}

static void finish_poll(nxl_sentinel *sentinel, nxl_time sent_at, int64_t config_epoch)
{
    nxl_sentinel_view *view = get_view(sentinel);
    view->primary = sentinel->polled_primary;
    view->queried_at = sent_at;
    view->config_epoch = config_epoch;
    sentinel->is_poll_pending = false;
    sentinel->set->on_poll_finished(sentinel->set);
}

static void on_epoch_reply(nxl_operation *operation)
{
    nxl_sentinel *sentinel = operation->owner;
    const nxl_reply *reply = operation->result.reply;
    const char *digits = nxl_reply_get_text(nxl_reply_get_field(reply, "config-epoch"));
    sentinel->lacks_epoch_query = nxl_reply_get_error(reply);
    finish_poll(sentinel, operation->routing.sent_at,
                digits ? nxl_min(nxl_max(strtoll(digits, nullptr, 10), 0), INT32_MAX) + 1 : 0);
}

static void on_primary_reply(nxl_operation *operation)
{
    nxl_sentinel *sentinel = operation->owner;
    const nxl_reply *reply = operation->result.reply;
    const char *error = nxl_reply_get_error(reply);
    if (error) {
        bool is_denied = nxl_classify_error(error) == NXL_ERROR_DENIED;
        nxl_connection_fail(&sentinel->connection, is_denied ? NXL_DENIED : NXL_UNAVAILABLE,
                            nxl_escape_text(error).text);
    } else if (!parse_address(sentinel, nxl_reply_get_element(reply, 0),
                              nxl_reply_get_element(reply, 1), &sentinel->polled_primary)) {
        nxl_connection_fail(&sentinel->connection, NXL_INVALID,
                            "it monitors no primary of that name");
    } else if (sentinel->lacks_epoch_query) {
        finish_poll(sentinel, operation->routing.sent_at, 0);
    }
}

/* `argument` may be nullptr. */
static void send_query(nxl_sentinel *sentinel, const char *subcommand, const char *argument,
                       nxl_result_callback on_result)
{
    nxl_resp_append_command(&sentinel->connection.output,
                            NXL_ARGV("SENTINEL", subcommand, argument));
    nxl_operation *operation = nxl_connection_send_internal(&sentinel->connection);
    if (operation) {
        operation->on_result = on_result;
        operation->owner = sentinel;
    }
}

/* In this order, the primary is counted with a current sentinel_count, and its epoch is never older
 * than its address. The address in the reply to SENTINEL MASTER changes late in a failover. */
static void query_primary(nxl_sentinel *sentinel)
{
    const nxl_context *context = sentinel->set->context;
    if (!sentinel->peers_queried_at ||
        context->now - sentinel->peers_queried_at >= PEER_QUERY_INTERVAL) {
        sentinel->peers_queried_at = context->now;
        send_query(sentinel, "SENTINELS", context->url->master, on_peers_reply);
    }
    send_query(sentinel, "GET-MASTER-ADDR-BY-NAME", context->url->master, on_primary_reply);
    if (!sentinel->lacks_epoch_query)
        send_query(sentinel, "MASTER", context->url->master, on_epoch_reply);
}

void nxl_sentinel_poll(nxl_sentinel *sentinel)
{
    if (sentinel->is_poll_pending)
        return;
    sentinel->is_poll_pending = true;
    sentinel->polled_at = sentinel->set->context->now;
    if (sentinel->connection.state == NXL_CONNECTION_READY)
        query_primary(sentinel);
    else
        nxl_connection_open(&sentinel->connection);
}

static void on_ready(nxl_connection *connection)
{
    const nxl_server_info *info = &connection->handshake.server_info;
    nxl_sentinel *sentinel = get_sentinel(connection);
    if (info->has_hello && !info->is_sentinel) {
        nxl_connection_fail(connection, NXL_INVALID, "it is not a Sentinel");
        return;
    }
    sentinel->peers_queried_at = 0;
    sentinel->lacks_epoch_query = false;
    send_query(sentinel, "MYID", nullptr, on_id_reply);
    query_primary(sentinel);
}

static void on_reply([[maybe_unused]] nxl_connection *connection, nxl_operation *operation,
                     nxl_reply **reply)
{
    if (!operation)
        return;
    operation->result.reply = *reply;
    *reply = nullptr;
    operation->on_result(operation);
    nxl_operation_free(operation);
}

static void on_down(nxl_connection *connection, const nxl_connection_failure *failure)
{
    nxl_sentinel *sentinel = get_sentinel(connection);
    nxl_sentinel_set *set = sentinel->set;
    for (nxl_operation *operations = failure->unanswered_operations; operations;)
        nxl_operation_free(nxl_operation_pop(&operations));
    if (!sentinel->is_poll_pending)
        return;
    /* A connection that was idle may only have been closed by an idle timeout. */
    bool was_idle = failure->was_ready && connection->consecutive_failures == 1 &&
                    connection->alive_at < sentinel->polled_at;
    if (was_idle && failure->status == NXL_UNAVAILABLE && !failure->is_timeout) {
        nxl_connection_open(connection);
        return;
    }
    sentinel->is_poll_pending = false;
    sentinel->failed_at = set->context->now;
    if (!set->status || failure->status != NXL_UNAVAILABLE) {
        bool needs_password = failure->status == NXL_DENIED && !connection->login.password;
        bool is_unreached = !connection->alive_at && failure->status == NXL_UNAVAILABLE &&
                            !nxl_url_has_address(set->context->url, &sentinel->address);
        set->status =
            nxl_fail(&set->failure, failure->status, "%s%s%s", failure->message,
                     is_unreached ? NXL_ADDRESS_MAP_HINT : "",
                     needs_password ? "; a Sentinel's password goes in sentinel_password=" : "");
    }
    set->on_poll_finished(set);
}

static const nxl_connection_handler HANDLER = {
    .on_ready = on_ready, .on_reply = on_reply, .on_down = on_down, .has_fixed_credentials = true};

bool nxl_sentinel_set_add(nxl_sentinel_set *set, const nxl_address *address)
{
    if (set->count == NXL_MAX_SENTINEL_COUNT)
        return false;
    const nxl_url *url = set->context->url;
    nxl_sentinel *sentinel = &set->members[set->count];
    nxl_login login = {.user = url->sentinel_user, .password = url->sentinel_password};
    *sentinel = (nxl_sentinel){.set = set, .address = *address};
    if (!nxl_connection_init(&sentinel->connection, set->context, &HANDLER, &sentinel->address,
                             login))
        return false;
    set->count++;
    return true;
}
