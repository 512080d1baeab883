#include "lock/wait_group.h"

#include "lock/foreign_clients.h"
#include "protocol/owner_id.h"

#include <assert.h>
#include <stdlib.h>

bool nxl_wait_group_is_eligible(const nxl_lock_table *table, const nxl_hold_policy *policy,
                                size_t name_count)
{
    const nxl_url *url = table->context->url;
    return name_count > 1 && name_count <= NXL_MAX_GROUP_SIZE && !policy->is_ticket &&
           url->topology != NXL_TOPOLOGY_QUORUM && url->format == NXL_FORMAT_STRING &&
           !url->openings;
}

nxl_wait_group *nxl_wait_group_create(size_t name_count, size_t names_size)
{
    nxl_wait_group *group = malloc(sizeof *group + name_count * NXL_TAG_LENGTH + names_size);
    if (group)
        *group = (nxl_wait_group){.name_count = name_count};
    return group;
}

/* Adds `index` to the last byte of the leader's nonce. */
static void derive_nonce(nxl_hold *hold, const nxl_hold *leader, size_t index)
{
    constexpr size_t LAST_BYTE_OFFSET = NXL_NONCE_OFFSET + NXL_NONCE_LENGTH - 2;
    unsigned char last_byte =
        (unsigned char)(strtoul(leader->owner_id + LAST_BYTE_OFFSET, nullptr, 16) + index);
    memcpy(hold->owner_id, leader->owner_id, LAST_BYTE_OFFSET);
    nxl_encode_hex(hold->owner_id + LAST_BYTE_OFFSET, &last_byte, 1);
}

void nxl_wait_group_add_member(nxl_wait_group *group, nxl_hold *hold)
{
    assert(group->member_count < group->name_count);
    size_t index = group->member_count++;
    group->members[index] = hold;
    if (index)
        derive_nonce(hold, group->members[0], index);
    group->spans_slots |= hold->entry->slot != group->members[0]->entry->slot;
    group->needs_fallback |= nxl_foreign_get_flags(hold) != 0;

    char *tag = group->names + group->names_length;
    nxl_format_slot_tag(hold->entry->slot, tag);
    char *end = stpcpy(tag + NXL_TAG_LENGTH, nxl_hold_get_name(hold)) + 1;
    group->names_length = (size_t)(end - group->names);
}

nxl_hold *nxl_wait_group_get_leader(const nxl_wait_group *group)
{
    return group->member_count == group->name_count && !group->is_dissolved ? group->members[0]
                                                                            : nullptr;
}

void nxl_wait_group_dissolve(nxl_wait_group *group)
{
    nxl_hold *leader = nxl_wait_group_get_leader(group);
    group->is_dissolved = true;
    if (!leader)
        return;
    leader->wait->may_have_server_state |= leader->operation != nullptr;
    nxl_hold_abandon_operation(leader);
    nxl_hold_set_timer(leader, NXL_NEVER);
    for (size_t i = 1; i < group->member_count; i++) {
        nxl_wait *wait = group->members[i]->wait;
        wait->may_have_server_state = leader->wait->may_have_server_state;
        wait->queue_score = leader->wait->queue_score;
    }
}
