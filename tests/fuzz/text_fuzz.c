/* Uses the input as text to escape, as an owner id, and as the host and label of an owner id. */
#include "fuzz.h"

#include "protocol/owner_id.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

static void check_printable(const char *text)
{
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    CHECK(utf8 && uselocale(utf8));
    CHECK(mbstowcs(nullptr, text, 0) != (size_t)-1);
    if (*text)
        check_message(text);
}

static void check_escape_round_trip(const char *escaped, const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (escaped[0] == '\\' && escaped[1] == 'x') {
            CHECK(strtol((char[]){escaped[2], escaped[3], '\0'}, nullptr, 16) == data[i]);
            escaped += 4;
        } else {
            escaped += *escaped == '\\';
            CHECK(*escaped && (uint8_t)*escaped == data[i]);
            escaped++;
        }
    }
    CHECK(!*escaped);
}

static void check_escape(size_t capacity, const uint8_t *data, size_t size)
{
    char *escaped = malloc(capacity);
    CHECK(escaped && nxl_escape(escaped, capacity, (const char *)data, size) == escaped);
    check_printable(escaped);
    if (capacity > 4 * size)
        check_escape_round_trip(escaped, data, size);
    free(escaped);
}

static void check_owner_id_parse(const char *id)
{
    nxl_owner owner;
    uint64_t fence = nxl_ticket_fence(id);
    if (nxl_owner_id_parse(id, &owner)) {
        CHECK(strlen(id + owner.is_revoked) < NXL_ID_SIZE);
        CHECK(owner.mode == id[owner.is_revoked + NXL_MODE_OFFSET] && owner.pid >= 0 &&
              owner.permits >= 0);
        CHECK(strlen(owner.host) <= NXL_HOST_MAX && strlen(owner.label) <= NXL_LABEL_MAX);
        CHECK(owner.is_revoked || fence == owner.fence);
    } else {
        CHECK(fence == 0);
    }
}

static void check_owner_id_format(const char *host, const char *label)
{
    constexpr int MAX_PID = 1 << 22;
    char id[NXL_ID_SIZE];
    nxl_origin origin;
    nxl_origin_init(&origin, MAX_PID, host);
    CHECK(nxl_owner_id_format(id, NXL_MODE_PERMIT, NXL_PERMITS_MAX, &origin, label) == strlen(id));
    check_printable(id);
    CHECK(!strpbrk(id, " \"'$&();<>?*[\\`|~#!"));

    nxl_owner owner;
    CHECK(nxl_owner_id_parse(id, &owner));
    CHECK(owner.pid == MAX_PID && owner.permits == NXL_PERMITS_MAX);
    CHECK(strncmp(owner.host, host, NXL_HOST_MAX) == 0);
    CHECK(strncmp(owner.label, label, NXL_LABEL_MAX) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_escape(4 * size + 1, data, size);
    check_escape(1 + (size ? data[0] : 0), data, size);
    char *text = copy_as_string(data, size);
    check_owner_id_parse(text);
    check_owner_id_format(text + size / 2, text);
    free(text);
    return 0;
}
