#include "topology/cluster/slot_map.h"

#include "config/url_address_map.h"
#include "protocol/redirect.h"

#include <stdlib.h>
#include <string.h>

constexpr size_t MAX_MEMBER_COUNT = 4096;

void nxl_slot_map_free(nxl_slot_map *map)
{
    if (map)
        free(map->members);
    free(map);
}

nxl_member *nxl_slot_map_get_member(nxl_slot_map *map, const nxl_address *address)
{
    for (size_t i = 0; i < map->member_count; i++)
        if (nxl_address_equal(&map->members[i].address, address))
            return &map->members[i];
    if (map->member_count == MAX_MEMBER_COUNT)
        return nullptr;
    nxl_member *members = reallocarray(map->members, map->member_count + 1, sizeof *members);
    if (!members)
        return nullptr;
    map->members = members;
    members[map->member_count] = (nxl_member){.address = *address};
    return &members[map->member_count++];
}

void nxl_slot_map_assign(nxl_slot_map *map, unsigned first, unsigned last, nxl_member *member)
{
    for (unsigned slot = first; slot <= last; slot++) {
        if (map->owners[slot])
            map->members[map->owners[slot] - 1].slot_count--;
        map->owners[slot] = (uint16_t)(member - map->members + 1);
        member->slot_count++;
    }
}

uint16_t nxl_slot_map_get_first_slot(const nxl_slot_map *map, const nxl_member *member)
{
    uint16_t slot = 0;
    while (nxl_slot_map_get_owner(map, slot) != member)
        slot++;
    return slot;
}

/* `server` is [endpoint, port, id, metadata]. A node that prefers host names and has none announces
 * the endpoint "?", and its IP address in the metadata. */
static const char *get_announced_host(const nxl_reply *server)
{
    const char *endpoint = nxl_reply_get_text(nxl_reply_get_element(server, 0));
    const char *ip =
        nxl_reply_get_text(nxl_reply_get_field(nxl_reply_get_element(server, 3), "ip"));
    return endpoint && ip && strcmp(endpoint, "?") == 0 ? ip : endpoint;
}

/* [first slot, last slot, primary, replica...]. */
static bool parse_range(nxl_slot_map *map, const nxl_reply *range, const nxl_address *source,
                        const nxl_url *url)
{
    constexpr size_t PRIMARY_INDEX = 2;
    int64_t first = nxl_reply_get_integer(nxl_reply_get_element(range, 0), -1);
    int64_t last = nxl_reply_get_integer(nxl_reply_get_element(range, 1), -1);
    if (first < 0 || last < first || last >= NXL_SLOT_COUNT)
        return false;
    for (size_t i = PRIMARY_INDEX; i < nxl_reply_get_count(range); i++) {
        const nxl_reply *server = nxl_reply_get_element(range, i);
        const char *host = get_announced_host(server);
        int64_t port = nxl_reply_get_integer(nxl_reply_get_element(server, 1), -1);
        nxl_address address;
        if (!nxl_parse_announced_address(host, host ? strlen(host) : 0, port, source, &address))
            continue;
        nxl_url_map_address(url, &address);
        nxl_member *member = nxl_slot_map_get_member(map, &address);
        if (!member)
            return false;
        if (i == PRIMARY_INDEX)
            nxl_slot_map_assign(map, (unsigned)first, (unsigned)last, member);
    }
    return true;
}

bool nxl_slot_map_parse(nxl_slot_map *map, const nxl_reply *reply, const nxl_address *source,
                        const nxl_url *url)
{
    if (nxl_reply_get_count(reply) > NXL_SLOT_COUNT)
        return false;
    for (size_t i = 0; i < nxl_reply_get_count(reply); i++)
        if (!parse_range(map, nxl_reply_get_element(reply, i), source, url))
            return false;
    return true;
}
