#include "proxies.h"

#include "support/fault_proxy.h"
#include "support/harness.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t MAX_ROUTE_COUNT = 16;
constexpr int DELAY_MS = 400;

static struct {
    const char *server_port;
    const char *proxy_port;
    fault_proxy *proxy;
} routes[MAX_ROUTE_COUNT];

static size_t route_count;

/* Returns route_count if no route has this server port. */
static size_t find_route(const char *port)
{
    size_t i = 0;
    while (i < route_count && strcmp(routes[i].server_port, port) != 0)
        i++;
    return i;
}

struct addrinfo;

[[gnu::visibility("default")]] int getaddrinfo(const char *host, const char *port,
                                               const struct addrinfo *hints,
                                               struct addrinfo **addresses)
{
    typeof(getaddrinfo) *real_getaddrinfo = dlsym(RTLD_NEXT, "getaddrinfo");
    size_t i = find_route(port);
    return real_getaddrinfo(host, i < route_count ? routes[i].proxy_port : port, hints, addresses);
}

void proxies_add_server(const char *port)
{
    require(route_count < MAX_ROUTE_COUNT);
    fault_proxy *proxy = proxy_start((int)strtol(port, nullptr, 10));
    routes[route_count].server_port = port;
    routes[route_count].proxy_port = format_string("%d", proxy_get_port(proxy));
    routes[route_count++].proxy = proxy;
}

static bool has_fault_name(const char *command, const char *fault)
{
    size_t length = strlen(fault);
    return strncmp(command, fault, length) == 0 && command[length] == ' ';
}

void proxies_execute_command(const char *command)
{
    const char *space = strchr(command, ' ');
    require(space && find_route(space + 1) < route_count);
    fault_proxy *proxy = routes[find_route(space + 1)].proxy;
    if (has_fault_name(command, "close"))
        proxy_close_connections(proxy);
    else if (has_fault_name(command, "blackhole"))
        proxy_blackhole_connections(proxy);
    else if (has_fault_name(command, "refuse"))
        proxy_refuse_connections(proxy);
    else if (has_fault_name(command, "stall"))
        proxy_stall_traffic(proxy, PROXY_BOTH_DIRECTIONS);
    else if (has_fault_name(command, "stall_notifications"))
        proxy_stall_traffic(proxy, PROXY_REPLIES | PROXY_SUBSCRIBERS_ONLY);
    else if (has_fault_name(command, "drop"))
        proxy_drop_traffic(proxy, PROXY_BOTH_DIRECTIONS);
    else if (has_fault_name(command, "drop_requests"))
        proxy_drop_traffic(proxy, PROXY_REQUESTS);
    else if (has_fault_name(command, "drop_replies"))
        proxy_drop_traffic(proxy, PROXY_REPLIES);
    else if (has_fault_name(command, "delay"))
        proxy_delay_traffic(proxy, PROXY_BOTH_DIRECTIONS, DELAY_MS);
    else if (has_fault_name(command, "clear"))
        proxy_clear_faults(proxy);
    else
        fail_with("unknown fault in command \"%s\"", command);
}
