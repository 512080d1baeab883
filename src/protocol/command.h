/* A Redis command or script call other than a lock request. */
#ifndef NXL_PROTOCOL_COMMAND_H
#define NXL_PROTOCOL_COMMAND_H

#include "protocol/resp.h"
#include "protocol/result.h"
#include "protocol/slot.h"

typedef struct nxl_command {
    nxl_buffer text;          /* the encoded command; with a script, its keys and other arguments */
    const nxl_script *script; /* or nullptr */
    size_t argument_count;    /* in `text`, with a script */
    const char *tracked_key;  /* borrowed: a key whose next change the server should report */
    uint16_t slot;
    uint8_t member;         /* on a quorum: the one-based index of the server to send it to */
    bool is_non_idempotent; /* It is not sent again if its reply is lost. */
    bool needs_context;     /* Its script uses lua/common/command_context.lua. */
    bool may_be_large;      /* Its request or reply may take a long time to transfer. */
    bool is_metadata_query; /* A replica may answer it, and an error reply counts as a reply. */

    /* With a script. A proxy routes it by its first key, and some servers reject undeclared keys.
     */
    size_t key_count;
    bool has_routing_key; /* The first key only selects a proxy's shard. */
    bool is_mget;         /* It returns MGET of the keys after the routing key. */
    struct {
        size_t offset, length, count;
    } argument_keys; /* the part of `text` that has keys among the other arguments */

    /* Set when the command has completed. */
    nxl_effect effect;
    bool is_permanent_failure;
    bool is_key_tracked;
    nxl_reply *reply; /* the caller must free it; nullptr after a failure */
} nxl_command;

/* Starts a call of `script`, which must use command_context.lua, in the slot of `key`. The
 * caller appends `key_count` keys and `other_count` other arguments. */
static inline nxl_command nxl_build_script_command(const nxl_script *script, const char *key,
                                                   size_t key_count, size_t other_count)
{
    return (nxl_command){.script = script,
                         .needs_context = true,
                         .argument_count = key_count + other_count,
                         .key_count = key_count,
                         .slot = nxl_compute_key_slot(key)};
}

/* Records that the command's text from `offset` to its current end consists of `count` keys. */
static inline void nxl_command_mark_argument_keys(nxl_command *command, size_t offset, size_t count)
{
    command->argument_keys.offset = offset;
    command->argument_keys.length = command->text.length - offset;
    command->argument_keys.count = count;
}

#endif
