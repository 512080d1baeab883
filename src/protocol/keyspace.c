#include "protocol/keyspace.h"

#include "protocol/resp.h"

const char *nxl_format_lock_key(const nxl_keyspace *keyspace, const char *name, nxl_key *key)
{
    stpcpy(stpcpy(key->text, keyspace->url->prefix), name);
    return key->text;
}

void nxl_keyspace_append_auxiliary_key(const nxl_keyspace *keyspace, nxl_buffer *output,
                                       uint16_t slot, const char *kind, const char *name,
                                       size_t name_length)
{
    size_t kind_length = strlen(kind);
    char *cursor = nxl_resp_reserve_argument(output, keyspace->prefix_length + 1 + NXL_TAG_LENGTH +
                                                         kind_length + name_length);
    if (!cursor)
        return;
    cursor = mempcpy(cursor, keyspace->url->prefix, keyspace->prefix_length + 1);
    nxl_format_slot_tag(slot, cursor);
    cursor = mempcpy(cursor + NXL_TAG_LENGTH, kind, kind_length);
    memcpy(cursor, name, name_length);
}

/* The name has the database index, so that SWAPDB counts as a loss of the record. */
void nxl_keyspace_append_epoch_key(const nxl_keyspace *keyspace, nxl_buffer *output, uint16_t slot,
                                   int database)
{
    char digits[NXL_DECIMAL_SIZE];
    size_t length = (size_t)(nxl_format_decimal(digits, database) - digits);
    nxl_keyspace_append_auxiliary_key(keyspace, output, slot, "epoch:", digits, length);
}

void nxl_keyspace_append_node_key(const nxl_keyspace *keyspace, nxl_buffer *output, int tag)
{
    char key[NXL_PREFIX_MAX + NXL_DECIMAL_SIZE + sizeof " {}node"];
    char *end = mempcpy(key, keyspace->url->prefix, keyspace->prefix_length + 1);
    end = stpcpy(nxl_format_decimal(stpcpy(end, "{"), tag), "}node");
    nxl_resp_append_bytes(output, key, (size_t)(end - key));
}

void nxl_keyspace_append_watermark_key(const nxl_keyspace *keyspace, nxl_buffer *output,
                                       uint16_t slot)
{
    nxl_keyspace_append_auxiliary_key(keyspace, output, slot, "void:", keyspace->client_id,
                                      sizeof keyspace->client_id);
}

void nxl_keyspace_format_channel(const nxl_keyspace *keyspace, uint16_t slot, nxl_channel *channel)
{
    char *cursor = mempcpy(channel->text, keyspace->url->prefix, keyspace->prefix_length);
    nxl_format_slot_tag(slot, cursor);
    cursor = stpcpy(cursor + NXL_TAG_LENGTH, "wake:");
    cursor = mempcpy(cursor, keyspace->client_id, sizeof keyspace->client_id);
    *cursor = '\0';
    channel->length = (size_t)(cursor - channel->text);
}
