/* Cluster hash slots. */
#ifndef NXL_PROTOCOL_SLOT_H
#define NXL_PROTOCOL_SLOT_H

#include <stddef.h>
#include <stdint.h>

constexpr int NXL_SLOT_COUNT = 16384;
constexpr int NXL_TAG_LENGTH = 8;

uint16_t nxl_compute_slot(const char *key, size_t length);

/* The same for a NUL-terminated key. */
uint16_t nxl_compute_key_slot(const char *key);

/* Writes a hash tag such as "{242353}" that puts a key into `slot`. Writes no NUL. */
void nxl_format_slot_tag(uint16_t slot, char tag[NXL_TAG_LENGTH]);

#endif
