/* Malformed replies cause an error and forged notifications are ignored, both in bounded memory.
 * The mock server's URL has a timeout of 1 h, so an error proves that the client detected the
 * malformed reply. */
#include "injector.h"
#include "mock_server.h"
#include "support/support.h"

#include <string.h>

constexpr int MIB = 1 << 20;

constexpr char TOO_LARGE_ERROR[] = "too large or too deeply nested";
constexpr char NOT_REDIS_ERROR[] = "not in the Redis protocol";
constexpr char UNEXPECTED_REPLY_ERROR[] = "unexpected reply type";

typedef struct malformed_frame {
    const char *prefix;
    const char *filler;
    const char *expected_error;
    size_t max_heap_bytes;
} malformed_frame;

/* The largest valid reply is a 16 MiB value, so only a frame that could be valid may allocate much
 * memory. */
static const malformed_frame MALFORMED_FRAMES[] = {
    {"$9223372036854775807\r\n", nullptr, TOO_LARGE_ERROR, MIB},
    {"$2000000000\r\n", "x", TOO_LARGE_ERROR, MIB},
    {"*2147483647\r\n", ":1\r\n", TOO_LARGE_ERROR, MIB},
    {"*200000\r\n*200000\r\n", nullptr, TOO_LARGE_ERROR, 3 * MIB},
    {"", "*1\r\n", TOO_LARGE_ERROR, MIB},
    {"+", "x", TOO_LARGE_ERROR, MIB},
    {"-", "x\r", TOO_LARGE_ERROR, MIB},
    {":", "1", TOO_LARGE_ERROR, MIB},
    {"$", "0", TOO_LARGE_ERROR, MIB},
    {"$5", "x", TOO_LARGE_ERROR, MIB},
    {"*", "1", TOO_LARGE_ERROR, MIB},
#ifndef __SANITIZE_THREAD__ /* this case takes minutes under ThreadSanitizer */
    {"*250000\r\n", "+0123456789012345678901234567890123456789012345678901234567890123456789\r\n",
     TOO_LARGE_ERROR, 64 * MIB},
#endif
    {"$-2\r\n", nullptr, NOT_REDIS_ERROR, MIB},
    {":99999999999999999999\r\n", nullptr, NOT_REDIS_ERROR, MIB},
    {"HTTP/1.1 400 Bad Request\r\n", nullptr, NOT_REDIS_ERROR, MIB},
};

static const char *const MALFORMED_GRANTS[] = {
    "+OK\r\n",
    ":1\r\n",
    ":10000000000000000\r\n",
    "$16\r\n1798907156123456\r\n",
    "$-1\r\n",
    "*0\r\n",
    "*2\r\n:2\r\n:1798907156123456\r\n",
    "*3\r\n:2\r\n:1798907156123456\r\n:-1\r\n",
    "*3\r\n:2\r\n:1798907156123456\r\n:4294967296\r\n",
    "*3\r\n:2\r\n:0\r\n:0\r\n",
};

static void assert_heap_growth_within_limit(const malformed_frame *frame)
{
    size_t growth_bytes = get_and_reset_peak_heap_growth();
    if (growth_bytes > frame->max_heap_bytes)
        fail_with("frame \"%s\" grew the heap by %zu bytes (limit %zu)", frame->prefix,
                  growth_bytes, frame->max_heap_bytes);
}

static void test_malformed_frame_fails_open()
{
    for (const malformed_frame *frame = MALFORMED_FRAMES;
         frame < MALFORMED_FRAMES + COUNT_OF(MALFORMED_FRAMES); frame++) {
        const char *url = start_mock_server((mock_reply){frame->prefix, frame->filler, true});
        get_and_reset_peak_heap_growth();
        assert_fails(try_open_client(url), NXL_UNAVAILABLE, frame->expected_error);
        assert_heap_growth_within_limit(frame);
    }
}

static void test_malformed_frame_fails_acquire()
{
    for (const malformed_frame *frame = MALFORMED_FRAMES;
         frame < MALFORMED_FRAMES + COUNT_OF(MALFORMED_FRAMES); frame++) {
        nxl_client *client =
            client_open(start_mock_server((mock_reply){frame->prefix, frame->filler, false}));
        get_and_reset_peak_heap_growth();
        assert_fails(try_acquire_and_release(client, "job", nullptr), NXL_UNAVAILABLE,
                     frame->expected_error);
        run_cleanup(client);
        assert_heap_growth_within_limit(frame);
    }
}

static void test_only_well_formed_grant_reply_acquires_lock()
{
    for (size_t i = 0; i < COUNT_OF(MALFORMED_GRANTS); i++) {
        nxl_client *client =
            client_open(start_mock_server((mock_reply){.prefix = MALFORMED_GRANTS[i]}));
        assert_fails(try_acquire_and_release(client, "job", nullptr), NXL_UNAVAILABLE,
                     UNEXPECTED_REPLY_ERROR);
    }
    nxl_client *client =
        client_open(start_mock_server((mock_reply){.prefix = ":1798907156123456\r\n"}));
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    assert_int_equal(nxl_fence(lock), 1798907156123456);
    assert_fails(nxl_release(lock), NXL_UNAVAILABLE, UNEXPECTED_REPLY_ERROR);
}

/* Any user with PUBLISH permission can list the channels and read a holder's nonce from its
 * record. */
static void test_forged_grant_notification_is_ignored()
{
    test_server *server = server_start();
    nxl_client *client = client_open_default(server);
    nxl_lock *blocking_lock = acquire_lock(client_open_default(server), "job", nullptr);
    nxl_lock *other_lock = acquire_lock(client, "other", nullptr);
    test_waiter *waiter = waiter_start(client, "job", NXL_FOREVER, nullptr);
    wait_until(server_count_subscribed_waiters(server, "job") == 1);
    const char *channel = server_query(server, "PUBSUB CHANNELS *wake:*")->element[0]->str;
    const char *nonces[] = {server_query_string(server, "GETRANGE lock:job 21 52"),
                            server_query_string(server, "GETRANGE lock:other 21 52"),
                            repeat_char('0', 32), ""};

    for (size_t i = 0; i < COUNT_OF(nonces); i++) {
        const char *grant =
            format_string("%s 9999999999999999 0 %lld 0 1000", nonces[i], (long long)now_us());
        assert_int_equal(server_query_integer(server, "PUBLISH %s %s", channel, grant), 1);
    }
    server_execute(server, "CONFIG SET client-output-buffer-limit %s", "pubsub 0 0 0");
    long long connection_count =
        server_get_info_field(server, "stats", "total_connections_received:");
    server_execute(server, "EVAL %s 0 %s", "redis.call('PUBLISH', ARGV[1], ('x'):rep(2^25))",
                   channel);
    wait_until(server_get_info_field(server, "stats", "total_connections_received:") >
               connection_count);

    assert_remains_true(100, !waiter->done);
    require(nxl_is_held(other_lock) && nxl_fence(other_lock) < 9999999999999999);
    assert_ok(nxl_release(other_lock));
    assert_ok(nxl_release(blocking_lock));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_malformed_frame_fails_open),
        TEST(test_malformed_frame_fails_acquire),
        TEST(test_only_well_formed_grant_reply_acquires_lock),
        TEST(test_forged_grant_notification_is_ignored),
    };
    return run_all_tests(tests);
}
