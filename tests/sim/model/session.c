/* Commands that touch no key: the handshake, pub/sub and WAIT. */
#include "model/command.h"
#include "protocol/slot.h"

#include <inttypes.h>
#include <stdio.h>

static void handle_hello(request *call)
{
    const server *host = call->server;
    nxl_resp_append_command(call->reply, NXL_ARGV("server", host->software->product, "version",
                                                  host->software->version, "mode", host->mode,
                                                  "role", host->primary ? "replica" : "master"));
}

/* A replica acknowledges every second, so `lag` is the whole seconds since its link stalled. */
static void append_replication_info(nxl_buffer *out, const server *host)
{
    const server *replica = host->replica && host->replica->running ? host->replica : nullptr;
    bool is_link_closed = host->link_closes_at && simulation.now >= host->link_closes_at;
    const server *unreachable = is_link_closed ? nullptr : host->unreachable_replica;
    append_formatted(out, "# Replication\r\nrole:%s\r\nconnected_slaves:%d\r\n",
                     host->primary ? "slave" : "master", replica || unreachable);
    if (replica || unreachable) {
        /* A closed link has acknowledgements in its buffer, which the primary reads first. */
        bool is_stalled = replica ? simulation.now < replica->lags_until : !host->link_closes_at;
        append_formatted(out, "slave0:ip=%s,port=6379,state=online,offset=1,lag=%d\r\n",
                         (replica ? replica : unreachable)->name,
                         is_stalled ? (int)((simulation.now - host->replicated_at) / NXL_SECOND)
                                    : 0);
    }
    append_formatted(out, "master_replid:%s\r\nmaster_replid2:%s\r\n", host->replication_id,
                     host->previous_replication_id);
}

static void handle_info(request *call)
{
    static nxl_buffer text;
    const server *host = call->server;
    if (host->denies_info) {
        reply_line(call, "-NOPERM this user has no permissions to run the 'info' command");
        return;
    }
    nxl_buffer_clear(&text);
    for (size_t i = 1; i < call->count; i++) {
        if (request_argument_equals(call, i, "server"))
            append_formatted(&text,
                             "# Server\r\nredis_version:%s\r\nredis_mode:%s\r\nrun_id:%s\r\n"
                             "uptime_in_seconds:%" PRId64 "\r\n",
                             host->software->redis_version, host->mode, host->run_id,
                             clock_read(&host->clock) / NXL_SECOND - host->started_at / NXL_SECOND);
        else if (request_argument_equals(call, i, "replication"))
            append_replication_info(&text, host);
        else if (request_argument_equals(call, i, "stats"))
            append_formatted(&text, "# Stats\r\nevicted_keys:%u\r\n", host->evicted_count);
        else if (request_argument_equals(call, i, "memory"))
            append_formatted(
                &text,
                "# Memory\r\nused_memory:1073000000\r\nmaxmemory:%s\r\nmaxmemory_policy:%s\r\n",
                host->eviction_policy == EVICT_NOTHING && !host->is_nearly_full ? "0"
                                                                                : "1073741824",
                EVICTION_POLICY_NAMES[host->eviction_policy]);
        else
            request_fail_unsupported(call);
    }
    nxl_resp_append_bytes(call->reply, text.data, text.length);
}

static void handle_time(request *call)
{
    /* Scripts take no simulated time, but a real one takes longer than a microsecond per fence. */
    constexpr nxl_time MIN_SCRIPT_DURATION = 8;
    server *host = call->server;
    nxl_time now = nxl_max(clock_read(&host->clock), host->last_time_reply + MIN_SCRIPT_DURATION);
    host->last_time_reply = now;
    if (host->has_coarse_clock && host->eviction_policy == EVICT_NOTHING)
        now -= now % NXL_MS;
    nxl_resp_begin_command(call->reply, 2);
    nxl_resp_append_integer(call->reply, now / NXL_SECOND);
    nxl_resp_append_integer(call->reply, now % NXL_SECOND);
}

/* Returns the entry for `channel`, or an unused entry if `channel` is "". */
static char *find_channel(session *self, const char *channel)
{
    for (size_t i = 0; i < MAX_CHANNELS; i++)
        if (strcmp(self->channels[i], channel) == 0)
            return self->channels[i];
    return nullptr;
}

static int count_channels(const session *self)
{
    int count = 0;
    for (size_t i = 0; i < MAX_CHANNELS; i++)
        count += *self->channels[i] != '\0';
    return count;
}

static void handle_ping(request *call)
{
    if (count_channels(call->session))
        nxl_resp_append_command(call->reply, NXL_ARGV("pong", ""));
    else
        reply_line(call, "+PONG");
}

static bool reject_if_pubsub_denied(request *call)
{
    if (call->server->denies_pubsub)
        reply_line(call, "-NOPERM this user has no permissions to access one of the channels");
    return call->server->denies_pubsub;
}

static bool is_sharded(const request *call)
{
    return request_argument_equals(call, 0, "SSUBSCRIBE") ||
           request_argument_equals(call, 0, "SUNSUBSCRIBE") ||
           request_argument_equals(call, 0, "SPUBLISH");
}

static void reply_subscription(request *call, const char *type)
{
    nxl_resp_begin_command(call->reply, 3);
    nxl_resp_append_text(call->reply, type + !is_sharded(call));
    nxl_resp_append_text(call->reply, call->arguments[1].text);
    reply_integer(call->reply, count_channels(call->session));
}

static void handle_subscribe(request *call)
{
    byte_string channel = call->arguments[1];
    char *entry = find_channel(call->session, channel.text);
    if (!entry)
        entry = find_channel(call->session, "");
    if (!entry || channel.length >= CHANNEL_SIZE || call->count != 2) {
        request_fail_unsupported(call);
    } else if (!reject_if_pubsub_denied(call)) {
        memcpy(entry, channel.text, channel.length + 1);
        reply_subscription(call, "ssubscribe");
    }
}

static void handle_unsubscribe(request *call)
{
    char *entry = find_channel(call->session, call->arguments[1].text);
    if (entry)
        *entry = '\0';
    reply_subscription(call, "sunsubscribe");
}

void server_unsubscribe(server *self, int slot)
{
    for (session *other = self->sessions; other; other = other->next) {
        for (size_t i = 0; i < MAX_CHANNELS; i++) {
            char *channel = other->channels[i];
            if (!*channel || (slot >= 0 && nxl_compute_slot(channel, strlen(channel)) != slot))
                continue;
            nxl_buffer out = {};
            nxl_resp_append_command(&out, NXL_ARGV("sunsubscribe", channel, "0"));
            other->send(other, &out);
            nxl_buffer_free(&out);
            *channel = '\0';
        }
    }
}

static int send_to_subscribers(server *self, const char *type, const char *channel,
                               byte_string message)
{
    int count = 0;
    nxl_buffer out = {};
    nxl_resp_append_command(&out, NXL_ARGV(type, channel, message.text));
    for (session *other = self->sessions; other; other = other->next) {
        if (find_channel(other, channel)) {
            other->send(other, &out);
            count++;
        }
    }
    nxl_buffer_free(&out);
    return count;
}

static void handle_publish(request *call)
{
    if (!reject_if_pubsub_denied(call))
        reply_integer(call->reply,
                      send_to_subscribers(call->server, is_sharded(call) ? "smessage" : "message",
                                          call->arguments[1].text, call->arguments[2]));
}

static void handle_pubsub(request *call)
{
    if (!request_argument_equals(call, 1, "NUMSUB") &&
        !request_argument_equals(call, 1, "SHARDNUMSUB")) {
        request_fail_unsupported(call);
        return;
    }
    int count = 0;
    for (session *other = call->server->sessions; other; other = other->next)
        count += find_channel(other, call->arguments[2].text) != nullptr;
    nxl_resp_begin_command(call->reply, 2);
    nxl_resp_append_text(call->reply, call->arguments[2].text);
    reply_integer(call->reply, count);
}

static void handle_wait(request *call)
{
    if (call->server->primary) {
        reply_line(call, "-ERR WAIT cannot be used with replica instances.");
        return;
    }
    bool replicated = server_replicate(call->server);
    if (replicated < request_parse_integer(call, 1))
        call->session->blocked_until = simulation.now + request_parse_integer(call, 2) * NXL_MS;
    reply_integer(call->reply, replicated);
}

const command SESSION_COMMANDS[] = {
    {"HELLO", handle_hello, 2, 0},
    {"INFO", handle_info, 2, 0},
    {"PING", handle_ping, 1, 0},
    {"PUBLISH", handle_publish, 3, 0},
    {"PUBSUB", handle_pubsub, 3, 0},
    {"SPUBLISH", handle_publish, 3, 0},
    {"SSUBSCRIBE", handle_subscribe, 2, COMMAND_HAS_KEY},
    {"SUBSCRIBE", handle_subscribe, 2, 0},
    {"SUNSUBSCRIBE", handle_unsubscribe, 2, 0},
    {"TIME", handle_time, 1, 0},
    {"UNSUBSCRIBE", handle_unsubscribe, 2, 0},
    {"WAIT", handle_wait, 3, 0},
    {},
};
