#include "protocol/notification.h"

#include <stdlib.h>
#include <string.h>

/* Parses a space and at most 16 digits, which a Lua number represents exactly. */
static bool parse_number(const char **cursor, int64_t *number)
{
    size_t digit_count = **cursor == ' ' ? strspn(*cursor + 1, "0123456789") : 0;
    if (digit_count == 0 || digit_count > NXL_FENCE_DIGITS)
        return false;
    *number = strtoll(*cursor + 1, nullptr, 10);
    *cursor += 1 + digit_count;
    return true;
}

bool nxl_parse_grant_notification(const char *message, nxl_grant_notification *notification)
{
    *notification = (nxl_grant_notification){};
    if (strcspn(message, " ") != NXL_NONCE_LENGTH)
        return false;
    memcpy(notification->nonce, message, NXL_NONCE_LENGTH);
    const char *cursor = message + NXL_NONCE_LENGTH;
    if (!*cursor)
        return true;
    static constexpr char RECALL[] = " recall ";
    if (strncmp(cursor, RECALL, sizeof RECALL - 1) == 0) {
        notification->recalled_key = cursor + sizeof RECALL - 1;
        return true;
    }
    int64_t fence = 0;
    int64_t reserved_count = 0;
    bool is_valid = parse_number(&cursor, &fence) && parse_number(&cursor, &reserved_count) &&
                    parse_number(&cursor, &notification->sent_at) &&
                    parse_number(&cursor, &notification->elapsed) &&
                    parse_number(&cursor, &notification->provisional_lease_ms) &&
                    reserved_count <= UINT16_MAX;
    notification->fence = (uint64_t)fence;
    notification->reserved_fence_count = (unsigned)reserved_count;
    notification->is_group = strcmp(cursor, " group") == 0;
    return is_valid && (!*cursor || notification->is_group);
}
