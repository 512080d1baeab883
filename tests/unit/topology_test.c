#include "protocol/redirect.h"
#include "protocol/reply_reader.h"
#include "topology/cluster/slot_map.h"
#include "topology/sentinel/majority.h"

#include "unit.h"

#include <stdlib.h>
#include <string.h>

static const nxl_address SOURCE_ADDRESS = {"source", 7000};

static void every_slot_has_a_tag([[maybe_unused]] void **state)
{
    assert_int_equal(nxl_compute_slot("123456789", 9), 0x31C3);
    for (unsigned slot = 0; slot < NXL_SLOT_COUNT; slot++) {
        char tag[NXL_TAG_LENGTH];
        nxl_format_slot_tag((uint16_t)slot, tag);
        assert_int_equal(nxl_compute_slot(tag, sizeof tag), slot);
    }
}

static void redirects_are_parsed_or_ignored([[maybe_unused]] void **state)
{
    static const struct {
        const char *error;
        nxl_redirect_kind kind;
        const char *address;
    } CASES[] = {
        {"MOVED 16383 10.0.0.1:7001", NXL_REDIRECT_MOVED, "10.0.0.1:7001"},
        {"ASK 1 fd00::1:7001", NXL_REDIRECT_ASK, "[fd00::1]:7001"},
        {"MOVED 1 :7001", NXL_REDIRECT_MOVED, "source:7001"},
        {"MOVED 1 Node-B:7001", NXL_REDIRECT_MOVED, "node-b:7001"},
        {"MOVED 1 ?:7001", NXL_REDIRECT_MOVED, nullptr},
        {"ERR MOVED 1 a:1", NXL_REDIRECT_MOVED, "a:1"},
        {"ERR CROSSSLOT Keys in request", NXL_REDIRECT_CROSS_SLOT, nullptr},
        {"ERR 'EVALSHA' command keys must in same slot", NXL_REDIRECT_CROSS_SLOT, nullptr},
        {"ERR Script attempted to access keys that do not hash to the same slot",
         NXL_REDIRECT_CROSS_SLOT, nullptr},
        {"ERR Script attempted to access a slot not served", NXL_REDIRECT_PARTIALLY_APPLIED,
         nullptr},
        {"ERR Script attempted to execute a command while the cluster is down",
         NXL_REDIRECT_PARTIALLY_APPLIED, nullptr},
        {"CLUSTERDOWN The cluster is down", NXL_REDIRECT_DOWN, nullptr},
        {"MOVED 1 /run/redis.sock:0", NXL_REDIRECT_NONE, nullptr},
        {"MOVED 16384 a:1", NXL_REDIRECT_NONE, nullptr},
        {"MOVED 1 a:65536", NXL_REDIRECT_NONE, nullptr},
        {"MOVED 1", NXL_REDIRECT_NONE, nullptr},
        {"ERR Script attempted to access a non local key", NXL_REDIRECT_PARTIALLY_APPLIED, nullptr},
        {"NOPERM no access to the 'non local key' key", NXL_REDIRECT_NONE, nullptr},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        nxl_redirect redirect = nxl_parse_redirect(CASES[i].error, &SOURCE_ADDRESS);
        assert_int_equal(redirect.kind, CASES[i].kind);
        if (CASES[i].address)
            assert_string_equal(nxl_address_format(&redirect.address).text, CASES[i].address);
    }
}

static bool parse_slot_map(nxl_slot_map *map, const char *bytes)
{
    nxl_reply_reader *reader = nxl_reply_reader_create();
    nxl_reply *reply = nullptr;
    nxl_error error;
    assert_int_equal(nxl_reply_reader_feed(reader, bytes, strlen(bytes), &error), NXL_OK);
    assert_int_equal(nxl_reply_reader_read_next(reader, &reply, &error), NXL_OK);
    assert_non_null(reply);
    bool is_valid = nxl_slot_map_parse(map, reply, &SOURCE_ADDRESS, &(nxl_url){});
    nxl_reply_free(reply);
    nxl_reply_reader_free(reader);
    return is_valid;
}

static void slot_map_accepts_only_valid_ranges([[maybe_unused]] void **state)
{
    nxl_slot_map *map = calloc(1, sizeof *map);
    assert_non_null(map);
    assert_true(
        parse_slot_map(map, "*1\r\n*4\r\n:5\r\n:9\r\n*2\r\n$-1\r\n:1\r\n*2\r\n+b\r\n:2\r\n"));
    assert_int_equal(map->member_count, 2);
    assert_null(nxl_slot_map_get_owner(map, 4));
    assert_string_equal(nxl_slot_map_get_owner(map, 9)->address.host, "source");
    assert_int_equal(nxl_slot_map_get_owner(map, 9)->slot_count, 5);
    assert_int_equal(nxl_slot_map_get_first_slot(map, map->members), 5);
    assert_false(parse_slot_map(map, "*1\r\n*3\r\n:0\r\n:16384\r\n*2\r\n+a\r\n:1\r\n"));
    assert_false(parse_slot_map(map, "*1\r\n*3\r\n:9\r\n:5\r\n*2\r\n+a\r\n:1\r\n"));
    assert_false(parse_slot_map(map, "*1\r\n+invalid\r\n"));
    nxl_slot_map_free(map);
}

static void majority_has_timestamp_of_oldest_required_reply([[maybe_unused]] void **state)
{
    nxl_sentinel_view views[] = {{"a", 3, {"old", 1}, 10, 0, 5},
                                 {"b", 3, {"old", 1}, 20, 0, 5},
                                 {"c", 3, {"old", 1}, 30, 0, 6}};
    assert_int_equal(nxl_find_sentinel_majority(views, 3, 1).queried_at, 20);
    assert_null(nxl_find_sentinel_majority(views, 3, 21).primary);

    views[2].primary.port = 2;
    assert_int_equal(nxl_find_sentinel_majority(views, 3, 1).queried_at, 10);
    assert_int_equal(nxl_find_sentinel_majority(views, 3, 1).config_epoch, 5);
    views[0] = (nxl_sentinel_view){"a", 3, {"old", 2}, 40, 0, 0};
    assert_int_equal(nxl_find_sentinel_majority(views, 3, 1).config_epoch, 6);
    assert_int_equal(nxl_find_sentinel_majority(views, 3, 1).primary->port, 2);

    views[1].sentinel_count = 4;
    assert_null(nxl_find_sentinel_majority(views, 3, 1).primary);
}

static void sentinel_with_two_addresses_counts_once([[maybe_unused]] void **state)
{
    nxl_sentinel_view views[] = {{"a", 3, {"p", 1}, 10, 0, 0}, {"a", 3, {"p", 1}, 10, 0, 0}};
    nxl_sentinel_majority majority = nxl_find_sentinel_majority(views, 2, 1);
    assert_int_equal(majority.reply_count, 1);
    assert_null(majority.primary);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_slot_has_a_tag),
        cmocka_unit_test(redirects_are_parsed_or_ignored),
        cmocka_unit_test(slot_map_accepts_only_valid_ranges),
        cmocka_unit_test(majority_has_timestamp_of_oldest_required_reply),
        cmocka_unit_test(sentinel_with_two_addresses_counts_once),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
