#include "protocol/slot.h"

#include <string.h>

/* CRC-16/XMODEM, a byte at a time without a table. */
static uint16_t compute_crc16(const char *bytes, size_t length)
{
    uint16_t crc = 0;
    for (size_t i = 0; i < length; i++) {
        unsigned x = (crc >> 8) ^ (unsigned char)bytes[i];
        x ^= x >> 4;
        crc = (uint16_t)((unsigned)crc << 8 ^ x << 12 ^ x << 5 ^ x);
    }
    return crc;
}

uint16_t nxl_compute_slot(const char *key, size_t length)
{
    const char *opening_brace = memchr(key, '{', length);
    const char *closing_brace =
        opening_brace ? memchr(opening_brace, '}', length - (size_t)(opening_brace - key))
                      : nullptr;
    if (closing_brace && closing_brace > opening_brace + 1)
        return compute_crc16(opening_brace + 1, (size_t)(closing_brace - opening_brace - 1)) %
               NXL_SLOT_COUNT;
    return compute_crc16(key, length) % NXL_SLOT_COUNT;
}

uint16_t nxl_compute_key_slot(const char *key)
{
    return nxl_compute_slot(key, strlen(key));
}

/* A CRC is linear, so no search is needed. Read six octal digits as an 18-bit number: SLOT_ZERO
 * hashes to slot 0, and XOR with FLIP[n] flips bit n of the slot and no other. */
void nxl_format_slot_tag(uint16_t slot, char tag[NXL_TAG_LENGTH])
{
    constexpr unsigned SLOT_ZERO = 0242353;
    static const unsigned FLIP[] = {0240607, 0061230, 0041324, 0042553, 0200233, 0201162, 0221743,
                                    0041320, 0001104, 0041657, 0240717, 0061010, 0041764, 0240571};
    unsigned digits = SLOT_ZERO;
    for (unsigned bits = slot % NXL_SLOT_COUNT; bits; bits &= bits - 1)
        digits ^= FLIP[__builtin_ctz(bits)];
    tag[0] = '{';
    for (int i = NXL_TAG_LENGTH - 2; i > 0; i--, digits >>= 3)
        tag[i] = (char)('0' + (digits & 7));
    tag[NXL_TAG_LENGTH - 1] = '}';
}
