/* Two servers behind a proxy that sends each command to the shard of its first key, and ignores the
 * other keys. It has no pub/sub. The first server has the sessions, and executes keyless commands.
 */
#include "deployment.h"
#include "model/command.h"
#include "protocol/slot.h"
#include "schedule.h"

constexpr int SLOT_BIT_COUNT = 14;

static size_t shard_bit; /* the bit of a key's slot that selects its shard */

static server *get_shard(const char *key_name, size_t length)
{
    return &servers[nxl_compute_slot(key_name, length) >> shard_bit & 1];
}

static server *route_request(const request *call)
{
    size_t index = request_argument_equals(call, 0, "MGET") ? 1 : 0;
    if (strncmp(call->arguments[0].text, "EVAL", 4) == 0 && !request_argument_equals(call, 2, "0"))
        index = 3;
    return index ? get_shard(call->arguments[index].text, call->arguments[index].length) : servers;
}

static server *get_primary(size_t name_index)
{
    return get_shard(KEYS[name_index], strlen(KEYS[name_index]));
}

static server *resolve_host([[maybe_unused]] size_t client_index)
{
    return servers;
}

static const char *create_servers()
{
    deployment_add_server("standalone")->route = route_request;
    deployment_add_server("standalone");
    shard_bit = random_below(SLOT_BIT_COUNT);
    return "redis://192.0.2.1";
}

const deployment PROXY = {
    .name = "proxy",
    .create_servers = create_servers,
    .get_primary = get_primary,
    .resolve_host = resolve_host,
};
