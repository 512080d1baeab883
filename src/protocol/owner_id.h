/* Owner ids, which identify a hold and are the value of its lock record:
 *
 *   nx1:1798907156123456:9f86d081884c7d659a2feaa0c55ad015:x:4242:web-1:nightly%20report
 *   |   fence            nonce                            |  pid  host  label, if any
 *   version                                               mode
 *
 * The client formats the id with a fence of zeros, and a grant fills the fence in. The mode is x
 * (exclusive), s (shared), p and a number (permits), or for `once` o (in progress) and then d
 * (done). Host and label are percent-encoded, so that an id is one word to a shell. A revoked
 * record has "!" before its id. A weight above 1 follows the host, as in "web-1+3", where version
 * 0.1 reads it as part of the host.
 *
 * The label may be followed by an attribute: "%00", an NXL_ATTRIBUTE_* letter and a value. Version
 * 0.1 decodes it as part of the label, which the NUL terminates, so the two share NXL_LABEL_MAX.
 * NXL_ATTRIBUTE_RETAINER may follow as a second attribute. */
#ifndef NXL_PROTOCOL_OWNER_ID_H
#define NXL_PROTOCOL_OWNER_ID_H

#include "protocol/constants.h"

#include <nxlock.h>

constexpr size_t NXL_HOST_MAX = 64;

/* "pid:host", as encoded in an owner id. */
typedef struct nxl_origin {
    char text[12 + 3 * NXL_HOST_MAX];
} nxl_origin;

void nxl_origin_init(nxl_origin *origin, int pid, const char *host);

/* Writes an id whose fence and nonce are zeros, and returns its length. `label` may be nullptr. */
size_t nxl_owner_id_format(char id[NXL_ID_SIZE], char mode, int permits, const nxl_origin *origin,
                           const char *label);

/* Adds `weight` to an id that has none. */
void nxl_owner_id_insert_weight(char id[NXL_ID_SIZE], int weight);

/* Returns 1 if the id has no weight. */
int nxl_owner_id_get_weight(const char *id);

/* Appends an attribute to an id that has `label` and no attribute. If it does not fit, a program is
 * truncated and any other attribute is omitted. */
void nxl_owner_id_append_attribute(char id[NXL_ID_SIZE], const char *label, char attribute,
                                   const char *value);

/* The longest label of a retained hold leaves room for NXL_ATTRIBUTE_RETAINER. */
static_assert(NXL_RETAINED_LABEL_MAX == NXL_LABEL_MAX - 2 - NXL_NONCE_LENGTH);

/* Appends `program`, truncated to fit, and `client_id` as attributes to an id that has `label` and
 * no attribute. `label` and `program` may be nullptr. */
void nxl_owner_id_append_retainer(char id[NXL_ID_SIZE], const char *label, const char *program,
                                  const char client_id[NXL_NONCE_LENGTH]);

/* Copies `id`, which nxl_owner_id_format() made, with another label. `label` may be nullptr. */
void nxl_owner_id_replace_label(char output[NXL_ID_SIZE], const char *id, const char *label);

void nxl_owner_id_set_fence(char *id, uint64_t fence);

/* The fields of an owner id. Host and label are decoded, and not safe to print. */
typedef struct nxl_owner {
    uint64_t fence;
    bool is_revoked;
    char mode;
    int permits;
    int weight; /* 0 without permits */
    int pid;
    char host[NXL_HOST_MAX + 1];
    char label[NXL_LABEL_MAX + 1];
    char program[NXL_PROGRAM_MAX + 1];
    int64_t lease_ms; /* of a ticket; 0 if unknown */
} nxl_owner;

/* Returns false if `id` is not an nxlock owner id. */
bool nxl_owner_id_parse(const char *id, nxl_owner *owner);

/* Encodes at most `max_length` bytes of `text`. Returns the position of the terminating NUL. */
char *nxl_percent_encode(char *output, const char *text, size_t max_length);

/* Decodes up to the next ":", "+" or the end, and returns that position; nullptr if the result
 * would exceed `max_length`. Writes no NUL. */
const char *nxl_percent_decode(const char *text, char *output, size_t max_length);

/* Writes two hex digits for each byte, without a NUL. */
void nxl_encode_hex(char *output, const unsigned char *bytes, size_t count);

#endif
