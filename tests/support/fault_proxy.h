/* A loopback TCP proxy that injects network faults between a client and a server. */
#ifndef TEST_FAULT_PROXY_H
#define TEST_FAULT_PROXY_H

#include <stdint.h>

typedef struct fault_proxy fault_proxy;

/* Flags for `traffic`, which selects what a fault applies to. */
enum {
    PROXY_REQUESTS = 1,
    PROXY_REPLIES = 2,
    PROXY_BOTH_DIRECTIONS = PROXY_REQUESTS | PROXY_REPLIES,
    /* Modifier: applies only to connections that subscribe, starting with their SUBSCRIBE. */
    PROXY_SUBSCRIBERS_ONLY = 4
};

fault_proxy *proxy_start(int server_port);

int proxy_get_port(const fault_proxy *proxy);

/* Like server_get_url(). */
const char *proxy_get_url(const fault_proxy *proxy, const char *query);

/* Delays traffic by `delay_ms`, including data that the proxy has already buffered. */
void proxy_delay_traffic(fault_proxy *proxy, int traffic, int64_t delay_ms);

/* Buffers traffic until proxy_clear_faults(). */
void proxy_stall_traffic(fault_proxy *proxy, int traffic);

/* Discards traffic. A TCP stream has no gaps, so once a connection has lost bytes in one direction,
 * it forwards nothing more in that direction. */
void proxy_drop_traffic(fault_proxy *proxy, int traffic);

/* Closes every open connection, and each new one as it is accepted. */
void proxy_refuse_connections(fault_proxy *proxy);

/* Clears the four faults above. */
void proxy_clear_faults(fault_proxy *proxy);

/* Closes every open connection. New connections are unaffected. */
void proxy_close_connections(fault_proxy *proxy);

/* Discards all traffic on the open connections without closing them, like a NAT that has dropped
 * their mappings. New connections are unaffected. */
void proxy_blackhole_connections(fault_proxy *proxy);

/* Forwards the next script call, then closes its connection instead of forwarding the reply. */
void proxy_drop_next_reply(fault_proxy *proxy);

/* Forwards new connections to `server_port`. */
void proxy_set_server_port(fault_proxy *proxy, int server_port);

typedef struct proxy_counters {
    int accepted_count;      /* connections accepted */
    int dropped_reply_count; /* by proxy_drop_next_reply() */
    int delayed_chunk_count; /* reads currently buffered */
} proxy_counters;

proxy_counters proxy_get_counters(fault_proxy *proxy);

#endif
