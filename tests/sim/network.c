#include "network.h"

#include "checkers.h"
#include "deployment.h"
#include "faults.h"
#include "schedule.h"

#include <stdio.h>
#include <stdlib.h>

/* A packet of length 0 marks the end of the stream. */
typedef struct packet {
    struct packet *prev, *next;
    nxl_time arrives_at;
    size_t length;
    char bytes[];
} packet;

/* In the order of opening. They are freed at the end of the schedule. */
static connection *connections;

static void enqueue_packet(packet_stream *stream, const char *bytes, size_t length)
{
    if (stream->drops_packets)
        return;
    packet *item = allocate_zeroed(sizeof *item + length + 1);
    item->arrives_at = simulation.now + random_between(config.latency / 2, config.latency);
    item->length = length;
    memcpy(item->bytes, bytes, length);
    if (!stream->packets)
        sim_timer_set(&stream->timer, item->arrives_at);
    DL_APPEND(stream->packets, item);
}

/* Removes and returns the first packet. Returns nullptr if the stream is blocked or drops
 * packets. */
static packet *dequeue_packet(packet_stream *stream, nxl_time blocked_until)
{
    const connection *self = stream->connection;
    packet *item = stream->packets;
    blocked_until = nxl_max(nxl_max(blocked_until, stream->stalled_until),
                            nxl_max(self->client->partitioned_until, self->session.blocked_until));
    if (stream->drops_packets)
        return nullptr;
    if (simulation.now < blocked_until) {
        sim_timer_set(&stream->timer, blocked_until + random_between(0, config.latency));
        return nullptr;
    }
    DL_DELETE(stream->packets, item);
    if (stream->packets)
        sim_timer_set(&stream->timer, stream->packets->arrives_at);
    return item;
}

static void clear_stream(packet_stream *stream)
{
    packet *item = nullptr;
    packet *next = nullptr;
    DL_FOREACH_SAFE (stream->packets, item, next)
        free(item);
    stream->packets = nullptr;
    sim_timer_set(&stream->timer, NXL_NEVER);
}

static void on_request_due(nxl_timer *timer)
{
    connection *self = NXL_CONTAINER_OF(timer, connection, requests.timer);
    packet *item = dequeue_packet(&self->requests, self->server->frozen_until);
    if (!item)
        return;
    if (!self->accepted && self->server->running)
        session_open(&self->session, self->server);
    self->accepted = true;
    if (!item->length) {
        session_close(&self->session);
    } else if (!self->session.server) {
        enqueue_packet(&self->replies, "", 0);
    } else {
        TRACE(self->server->name, "%s requests %s", self->name,
              format_resp(item->bytes, item->length));
        session_receive(&self->session, item->bytes, item->length);
        faults_on_traffic(self);
    }
    free(item);
}

static void on_reply_due(nxl_timer *timer)
{
    connection *self = NXL_CONTAINER_OF(timer, connection, replies.timer);
    packet *item = dequeue_packet(&self->replies, self->client->paused_until);
    if (item && self->client_connection) {
        TRACE(self->client->name, "%s %s", self->name,
              item->length ? "receives data" : "is closed by the peer");
        client_update_clock(self->client);
        if (item->length)
            nxl_connection_receive(self->client_connection, item->bytes, item->length);
        else
            nxl_connection_fail(self->client_connection, NXL_UNAVAILABLE,
                                "the connection was closed");
        client_run_core(self->client);
    }
    free(item);
}

static void send_reply(session *sender, const nxl_buffer *bytes)
{
    connection *self = NXL_CONTAINER_OF(sender, connection, session);
    TRACE(self->server->name, "%s reply: %s", self->name, format_resp(bytes->data, bytes->length));
    size_t split_offset = random_one_in(32) ? random_below(bytes->length) : 0;
    if (split_offset)
        enqueue_packet(&self->replies, bytes->data, split_offset);
    enqueue_packet(&self->replies, bytes->data + split_offset, bytes->length - split_offset);
}

static void disconnect(session *sender)
{
    enqueue_packet(&NXL_CONTAINER_OF(sender, connection, session)->replies, "", 0);
}

connection *connection_open(client *owner, nxl_connection *client_connection)
{
    connection *self = allocate_zeroed(sizeof *self);
    *self = (connection){
        .client = owner,
        .client_connection = client_connection,
        .server =
            deployment_resolve_host((size_t)(owner - clients), client_connection->address->host),
        .session = {.send = send_reply, .disconnect = disconnect},
        .requests.connection = self,
        .replies.connection = self,
    };
    if (simulation.is_tracing)
        snprintf(self->name, sizeof self->name, "%s/%u", owner->name, ++owner->connection_count);
    sim_timer_init(&self->requests.timer, on_request_due);
    sim_timer_init(&self->replies.timer, on_reply_due);
    DL_APPEND(connections, self);
    return self;
}

void connection_send(connection *self, const nxl_buffer *bytes)
{
    /* A connection that died while it was idle affects its client only from its next request. */
    if (self->requests.drops_packets || self->replies.drops_packets)
        checker_on_fault(self->client, 0);
    enqueue_packet(&self->requests, bytes->data, bytes->length);
    faults_on_traffic(self);
}

void connection_close(connection *self)
{
    TRACE(self->client->name, "%s is closed", self->name);
    self->client_connection->socket = nullptr;
    self->client_connection = nullptr;
    enqueue_packet(&self->requests, "", 0);
}

void connection_reset(connection *self)
{
    clear_stream(&self->replies);
    enqueue_packet(&self->replies, "", 0);
}

void network_blackhole(const client *owner, const server *host)
{
    for (connection *self = connections; self; self = self->next)
        if (self->client == owner || self->server == host)
            self->requests.drops_packets = self->replies.drops_packets = true;
}

void network_move_connections(const server *from, server *to)
{
    for (connection *self = connections; self; self = self->next) {
        if (self->server != from)
            continue;
        self->server = to;
        if (self->session.server) {
            session_close(&self->session);
            session_open(&self->session, to);
        }
    }
}

void network_close_connections(const client *owner)
{
    for (connection *self = connections; self; self = self->next)
        if (self->client == owner && self->client_connection)
            connection_close(self);
}

/* Only the header of a batch with an acquire names a publish command. */
static bool has_acquire(const packet *item)
{
    return memmem(item->bytes, item->length, "PUBLISH ", strlen("PUBLISH "));
}

bool network_has_orphaned_acquire(const char *nonce)
{
    for (const connection *self = connections; self; self = self->next) {
        if (self->client_connection || !self->session.server || self->requests.drops_packets)
            continue;
        for (const packet *item = self->requests.packets; item; item = item->next)
            if (memmem(item->bytes, item->length, nonce, NXL_NONCE_LENGTH) && has_acquire(item))
                return true;
    }
    return false;
}

connection *network_pick_connection()
{
    connection *picked = nullptr;
    size_t candidate_count = 0;
    for (connection *self = connections; self; self = self->next)
        if (self->client_connection && random_one_in(++candidate_count))
            picked = self;
    return picked;
}

void network_destroy()
{
    connection *self = nullptr;
    connection *next = nullptr;
    DL_FOREACH_SAFE (connections, self, next) {
        session_close(&self->session);
        clear_stream(&self->requests);
        clear_stream(&self->replies);
        free(self);
    }
    connections = nullptr;
}
