/* Simulated connections. As in TCP, each direction preserves order and can lose only a suffix. Data
 * that a client sent can arrive after it has closed the connection, and after data that it sent on
 * a later connection. */
#ifndef SIM_NETWORK_H
#define SIM_NETWORK_H

#include "client.h"
#include "model/server.h"

typedef struct packet_stream {
    nxl_timer timer;
    struct connection *connection;
    struct packet *packets;
    nxl_time stalled_until;
    bool drops_packets; /* true if all packets are discarded */
} packet_stream;

typedef struct connection {
    struct connection *prev, *next;
    char name[16];
    client *client;
    nxl_connection *client_connection; /* null after the client has closed it */
    server *server;
    bool accepted;
    session session;
    packet_stream requests;
    packet_stream replies;
} connection;

connection *connection_open(client *owner, nxl_connection *client_connection);
void connection_send(connection *self, const nxl_buffer *bytes);
void connection_close(connection *self);

/* Replaces all pending replies by a connection error. */
void connection_reset(connection *self);

/* Discards all further packets on the connections of `owner` and of `host`, without notifying
 * either end. Either argument may be null. */
void network_blackhole(const client *owner, const server *host);

/* As a proxy does: continues the connections to `from` on `to`, without notifying the clients. */
void network_move_connections(const server *from, server *to);

/* Closes the client's connections. */
void network_close_connections(const client *owner);

/* Returns true if a closed connection may still deliver an acquire with `nonce`. */
bool network_has_orphaned_acquire(const char *nonce);

/* Returns a random open connection, or nullptr. */
connection *network_pick_connection();

void network_destroy();

#endif
