/* A worker's fault proxies. Sentinel and Cluster supply the server addresses, so a proxy cannot be
 * named in the URL. The worker overrides getaddrinfo() to substitute the proxy's port instead. */
#ifndef TORTURE_PROXIES_H
#define TORTURE_PROXIES_H

/* Starts a proxy for the server at `port`. Call it before any client is opened. */
void proxies_add_server(const char *port);

/* Executes "<fault> <server port>". The faults are close, blackhole, refuse, stall,
 * stall_notifications, drop, drop_requests, drop_replies and delay; "clear" removes them. */
void proxies_execute_command(const char *command);

#endif
