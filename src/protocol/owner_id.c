#include "protocol/owner_id.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define HEX DIGITS "abcdef"
#define UNRESERVED HEX "ghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_./"

static const char ID_TEMPLATE[] = "nx1:0000000000000000:00000000000000000000000000000000:";

void nxl_encode_hex(char *output, const unsigned char *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        output[2 * i] = HEX[bytes[i] >> 4];
        output[2 * i + 1] = HEX[bytes[i] & 15];
    }
}

char *nxl_percent_encode(char *output, const char *text, size_t max_length)
{
    for (size_t i = 0; i < max_length && text[i]; i++) {
        if (strchr(UNRESERVED, text[i])) {
            *output++ = text[i];
        } else {
            *output = '%';
            nxl_encode_hex(output + 1, (const unsigned char *)text + i, 1);
            output += 3;
        }
    }
    *output = '\0';
    return output;
}

const char *nxl_percent_decode(const char *text, char *output, size_t max_length)
{
    for (size_t i = 0; *text && *text != ':' && *text != '+'; i++) {
        if (i == max_length)
            return nullptr;
        if (*text == '%' && strspn(text + 1, HEX) >= 2) {
            output[i] = (char)strtol((char[]){text[1], text[2], '\0'}, nullptr, 16);
            text += 3;
        } else {
            output[i] = *text++;
        }
    }
    return text;
}

void nxl_origin_init(nxl_origin *origin, int pid, const char *host)
{
    int length = snprintf(origin->text, sizeof origin->text, "%d:", pid);
    nxl_percent_encode(origin->text + length, host, NXL_HOST_MAX);
}

static char *append_label(char *end, const char *label)
{
    *end = '\0';
    return label && *label ? nxl_percent_encode(stpcpy(end, ":"), label, NXL_LABEL_MAX) : end;
}

size_t nxl_owner_id_format(char id[NXL_ID_SIZE], char mode, int permits, const nxl_origin *origin,
                           const char *label)
{
    char *end = mempcpy(id, ID_TEMPLATE, NXL_MODE_OFFSET);
    *end++ = mode;
    if (permits)
        end += snprintf(end, sizeof "2147483647", "%d", permits);
    *end++ = ':';
    return (size_t)(append_label(stpcpy(end, origin->text), label) - id);
}

/* The length of `id` without its label and attribute. */
static size_t get_unlabeled_length(const char *id)
{
    const char *pid = strchr(id + NXL_MODE_OFFSET, ':') + 1;
    const char *host = strchr(pid, ':') + 1;
    return (size_t)(host - id) + strcspn(host, ":");
}

void nxl_owner_id_insert_weight(char id[NXL_ID_SIZE], int weight)
{
    char field[sizeof "+2147483647"];
    size_t length = (size_t)snprintf(field, sizeof field, "+%d", weight);
    char *label = id + get_unlabeled_length(id);
    memmove(label + length, label, strlen(label) + 1);
    memcpy(label, field, length);
}

int nxl_owner_id_get_weight(const char *id)
{
    const char *field = strchr(id, '+');
    long weight = field ? strtol(field + 1, nullptr, 10) : 1;
    return weight > 1 && weight <= NXL_WEIGHT_MAX ? (int)weight : 1;
}

void nxl_owner_id_replace_label(char output[NXL_ID_SIZE], const char *id, const char *label)
{
    append_label(mempcpy(output, id, get_unlabeled_length(id)), label);
    const char *encoded_attribute = strstr(id, "%00");
    char attribute[NXL_LABEL_MAX + 1] = "";
    if (encoded_attribute && nxl_percent_decode(encoded_attribute, attribute, NXL_LABEL_MAX) &&
        attribute[1] != NXL_ATTRIBUTE_RETAINER)
        nxl_owner_id_append_attribute(output, label, attribute[1], attribute + 2);
}

/* Returns the end of the attribute's header. */
static char *begin_attribute(char *id, char attribute)
{
    bool has_label_field = id[get_unlabeled_length(id)] != '\0';
    char *end = stpcpy(strchr(id, '\0'), has_label_field ? "%00" : ":%00");
    *end++ = attribute;
    return end;
}

/* `max_length` limits the decoded label and attribute together. */
static void append_attribute(char *id, const char *label, char attribute, const char *value,
                             size_t max_length)
{
    constexpr size_t HEADER_LENGTH = 2;
    size_t used_length = (label ? strlen(label) : 0) + HEADER_LENGTH;
    size_t min_value_length = attribute == NXL_ATTRIBUTE_PROGRAM ? 1 : strlen(value);
    if (used_length + min_value_length <= max_length)
        nxl_percent_encode(begin_attribute(id, attribute), value, max_length - used_length);
}

void nxl_owner_id_append_attribute(char id[NXL_ID_SIZE], const char *label, char attribute,
                                   const char *value)
{
    append_attribute(id, label, attribute, value, NXL_LABEL_MAX);
}

void nxl_owner_id_append_retainer(char id[NXL_ID_SIZE], const char *label, const char *program,
                                  const char client_id[NXL_NONCE_LENGTH])
{
    if (program && *program)
        append_attribute(id, label, NXL_ATTRIBUTE_PROGRAM, program, NXL_RETAINED_LABEL_MAX);
    *(char *)mempcpy(begin_attribute(id, NXL_ATTRIBUTE_RETAINER), client_id, NXL_NONCE_LENGTH) =
        '\0';
}

static void parse_attribute(nxl_owner *owner)
{
    size_t offset = strlen(owner->label) + 1;
    const char *attribute = offset < NXL_LABEL_MAX ? owner->label + offset : "";
    if (*attribute == NXL_ATTRIBUTE_PROGRAM)
        stpcpy(owner->program, attribute + 1);
    else if (*attribute == NXL_ATTRIBUTE_LEASE)
        owner->lease_ms = strtoll(attribute + 1, nullptr, 10);
    if (owner->lease_ms < NXL_LEASE_MIN_MS || owner->lease_ms > NXL_LEASE_MAX_MS)
        owner->lease_ms = 0;
}

void nxl_owner_id_set_fence(char *id, uint64_t fence)
{
    for (int i = NXL_FENCE_DIGITS - 1; i >= 0; i--, fence /= 10)
        id[NXL_FENCE_OFFSET + i] = DIGITS[fence % 10];
}

/* Skips `min_length` to `max_length` characters of `set` and the following colon. Returns nullptr
 * if they do not match, or if `text` is nullptr. */
static const char *skip_field(const char *text, const char *set, size_t min_length,
                              size_t max_length)
{
    size_t length = text ? strspn(text, set) : 0;
    bool is_match = text && length >= min_length && length <= max_length && text[length] == ':';
    return is_match ? text + length + 1 : nullptr;
}

bool nxl_owner_id_parse(const char *id, nxl_owner *owner)
{
    *owner = (nxl_owner){.is_revoked = *id == '!'};
    id += owner->is_revoked;
    if (strncmp(id, ID_TEMPLATE, NXL_FENCE_OFFSET) != 0 || strnlen(id, NXL_ID_SIZE) == NXL_ID_SIZE)
        return false;
    const char *nonce =
        skip_field(id + NXL_FENCE_OFFSET, DIGITS, NXL_FENCE_DIGITS, NXL_FENCE_DIGITS);
    const char *mode = skip_field(nonce, HEX, NXL_NONCE_LENGTH, NXL_NONCE_LENGTH);
    if (!mode || *mode < 'a' || *mode > 'z')
        return false;
    const char *pid = skip_field(mode + 1, DIGITS, 0, 7);
    const char *host = skip_field(pid, DIGITS, 1, 9);
    const char *end = host ? nxl_percent_decode(host, owner->host, NXL_HOST_MAX) : nullptr;
    if (end && *end == '+')
        end += 1 + strspn(end + 1, DIGITS);
    if (end && *end == ':')
        end = nxl_percent_decode(end + 1, owner->label, NXL_LABEL_MAX);
    if (!end || *end)
        return false;
    owner->fence = strtoull(id + NXL_FENCE_OFFSET, nullptr, 10);
    owner->mode = *mode;
    parse_attribute(owner);
    owner->permits = (int)strtol(mode + 1, nullptr, 10);
    owner->weight = owner->permits ? nxl_owner_id_get_weight(id) : 0;
    owner->pid = (int)strtol(pid, nullptr, 10);
    return true;
}
