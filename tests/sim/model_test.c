/* Differential test: sends the same requests to the model and to a real server and compares the
 * replies. The real server runs them in one transaction, so that almost no time passes, as in the
 * model. The lock script reads its time from a key that the test sets. */
#include "engine/operation.h"
#include "model/command.h"
#include "protocol/lock_batch.h"
#include "protocol/reply_reader.h"
#include "support/support.h"

#include <openssl/sha.h>
#include <stdlib.h>
#include <time.h>

extern const nxl_script nxl_script_lock;

constexpr int MAX_REQUESTS = 1024;
constexpr int CASE_COUNT = 60;
constexpr int STEP_COUNT = 60;
constexpr int OWNER_COUNT = 6;
constexpr int SHA_LENGTH = 40;

/* Values in this range are TTLs, which differ by the time between the two runs. Fences and queue
 * scores are larger and must match exactly. */
constexpr int64_t MIN_TTL_MS = 999;
constexpr int64_t MAX_TTL_MS = INT64_C(100000000000000);
constexpr int64_t TOLERANCE_MS = TEST_TIMEOUT_MS;

typedef struct comparison {
    server model;
    server_software software;
    session session;
    nxl_buffer requests[MAX_REQUESTS];
    redisReply *replies[MAX_REQUESTS];
    size_t count;
    nxl_reply *last_reply; /* as nxlock parses it */
} comparison;

static void free_reply(void *reply)
{
    nxl_reply_free(reply);
}

static void store_reply(session *sender, const nxl_buffer *bytes)
{
    comparison *self = NXL_CONTAINER_OF(sender, comparison, session);
    redisReader *reader = redisReaderCreate();
    redisReaderFeed(reader, bytes->data, bytes->length);
    require(redisReaderGetReply(reader, (void **)&self->replies[self->count]) == REDIS_OK);
    redisReaderFree(reader);

    nxl_error error;
    nxl_reply_reader *library_reader = nxl_reply_reader_create();
    assert_ok(nxl_reply_reader_feed(library_reader, bytes->data, bytes->length, &error));
    assert_ok(nxl_reply_reader_read_next(library_reader, &self->last_reply, &error));
    nxl_reply_reader_free(library_reader);
    defer_cleanup(free_reply, self->last_reply);
}

static unsigned query_optional_commands(test_server *real_server)
{
    static const unsigned FLAGS[] = {COMMAND_MSETEX, COMMAND_DELEX, COMMAND_DELIFEQ};
    const redisReply *reply = server_query(real_server, "COMMAND INFO MSETEX DELEX DELIFEQ");
    unsigned commands = 0;
    for (size_t i = 0; i < COUNT_OF(FLAGS); i++)
        commands |= reply->element[i]->type == REDIS_REPLY_NIL ? 0 : FLAGS[i];
    return commands;
}

/* The model has the version number and the optional commands of `real_server`. */
static comparison *create_comparison(uint64_t seed, test_server *real_server)
{
    comparison *self = allocate_for_test(sizeof *self);
    simulation_init(seed, false);
    self->model = (server){.clock.offset = time(nullptr) * NXL_SECOND, .mode = "standalone"};
    self->session.send = store_reply;
    server_start_process(&self->model);
    self->software = *self->model.software;
    self->software.optional_commands = query_optional_commands(real_server);
    self->software.redis_version_number =
        (int)server_query(real_server, "EVAL %s 0", "return redis.REDIS_VERSION_NUM or 0x70000")
            ->integer;
    self->model.software = &self->software;
    session_open(&self->session, &self->model);
    return self;
}

static nxl_buffer *get_next_request(comparison *self)
{
    require(self->count < MAX_REQUESTS);
    return &self->requests[self->count];
}

/* Runs the request in get_next_request() on the model. */
static const redisReply *run_on_model(comparison *self)
{
    const nxl_buffer *bytes = get_next_request(self);
    char *copy = memcpy(allocate_zeroed(bytes->length + 1), bytes->data, bytes->length);
    session_receive(&self->session, copy, bytes->length);
    free(copy);
    assert_string_equal(simulation.failure, "");
    return self->replies[self->count++];
}

static const redisReply *run_command(comparison *self, const char *const *arguments)
{
    nxl_resp_append_command(get_next_request(self), arguments);
    return run_on_model(self);
}

static bool numbers_match(int64_t a, int64_t b)
{
    return a == b || (a > MIN_TTL_MS && a < MAX_TTL_MS && b >= 0 && llabs(a - b) <= TOLERANCE_MS);
}

static bool replies_match(const redisReply *a, const redisReply *b)
{
    if (a->type != b->type || a->elements != b->elements)
        return false;
    for (size_t i = 0; i < a->elements; i++)
        if (!replies_match(a->element[i], b->element[i]))
            return false;
    if (a->type == REDIS_REPLY_ERROR)
        return strstr(b->str, format_string("%.*s", (int)strcspn(a->str, " "), a->str));
    if (!a->str)
        return numbers_match(a->integer, b->integer);
    if (a->len && strspn(a->str, "0123456789") == a->len)
        return numbers_match(strtoll(a->str, nullptr, 10), strtoll(b->str, nullptr, 10));
    return a->len == b->len && memcmp(a->str, b->str, a->len) == 0;
}

static void send_request(test_server *real_server, const nxl_buffer *bytes)
{
    require(redisAppendFormattedCommand(real_server->connection, bytes->data, bytes->length) ==
            REDIS_OK);
}

static redisReply *read_reply(test_server *real_server)
{
    void *reply = nullptr;
    require(redisGetReply(real_server->connection, &reply) == REDIS_OK);
    return defer_cleanup(freeReplyObject, reply);
}

static void compare_replies(comparison *self, redisReply *const *real_replies)
{
    for (size_t i = 0; i < self->count; i++) {
        nxl_buffer *bytes = &self->requests[i];
        if (!replies_match(self->replies[i], real_replies[i]))
            fail_with("replies differ at request %zu, %s: model %lld, server %lld", i,
                      format_resp(bytes->data, bytes->length), self->replies[i]->integer,
                      real_replies[i]->integer);
        freeReplyObject(self->replies[i]);
        nxl_buffer_free(bytes);
    }
    keyspace_clear(&self->model.data);
}

static void compare_in_transaction(comparison *self, test_server *real_server)
{
    server_execute(real_server, "FLUSHALL");
    server_execute(real_server, "MULTI");
    for (size_t i = 0; i < self->count; i++)
        send_request(real_server, &self->requests[i]);
    for (size_t i = 0; i < self->count; i++)
        run_cleanup(read_reply(real_server));
    const redisReply *replies = server_query(real_server, "EXEC");
    assert_int_equal(replies->elements, self->count);
    compare_replies(self, replies->element);
}

/* ---- Commands ---- */

static void run_command_line(comparison *self, const char *line)
{
    const char *arguments[16] = {};
    char *rest = format_string("%s", line);
    for (size_t i = 0; rest; i++)
        arguments[i] = strsep(&rest, " ");
    run_command(self, arguments);
}

static const char *const COMMAND_LINES[] = {
    "GET k",
    "PTTL k",
    "TYPE k",
    "PEXPIRE k 500000",
    "GETRANGE k 0 3",
    "ZCARD k",
    "ZSCORE k a",
    "SET k value",
    "PTTL k",
    "SET k other NX PX 100000",
    "SET k newer EX 100 GET",
    "PTTL k",
    "PEXPIRE k 50000 GT",
    "PEXPIRE k 300000 GT",
    "PTTL k",
    "GETRANGE k 0 2",
    "STRLEN k",
    "TYPE k",
    "ZADD k 1 a",
    "ZSCORE k a",
    "ZRANGE k 0 0",
    "SET k v PX 0",
    "ZADD z 2 b",
    "ZADD z 2 a",
    "ZADD z 1 c",
    "ZADD z 3 c",
    "ZADD z 1800000000000001 d",
    "GET z",
    "GETRANGE z 0 1",
    "SET z v GET",
    "MGET k z y",
    "EXISTS k z y k",
    "TYPE z",
    "ZRANGE z 0 -1 WITHSCORES",
    "ZRANGE z -1 -1",
    "ZRANGE z 7 9",
    "ZSCORE z d",
    "ZSCORE z e",
    "ZADD z 8 m 9 n",
    "ZMSCORE z m e n",
    "ZREM z m e n",
    "ZRANGEBYSCORE z (2 +inf",
    "ZRANGEBYSCORE z -inf 3 WITHSCORES LIMIT 1 -1",
    "ZRANGEBYSCORE z 2 (3 LIMIT 0 1",
    "PEXPIRE z 200000",
    "ZADD z 0 e",
    "PTTL z",
    "ZREMRANGEBYSCORE z -inf (3",
    "ZREM z a",
    "ZREM z c",
    "ZREM z d",
    "EXISTS z",
    "ZADD z 1 a",
    "PTTL z",
    "PEXPIREAT z 1",
    "EXISTS z",
    "PEXPIRE k 0",
    "DEL k z",
    "SET k v XX",
    "SET k v PX 100000",
    "SET k w KEEPTTL",
    "PTTL k",
    "DEL k",
    "ZADD z XX 1 a",
    "EXISTS z",
    "ZADD z GT +inf a -5 b -inf c",
    "ZADD z GT CH 1 a -4 b",
    "ZADD z NX 7 b 7 d",
    "ZRANGE z -4 -1 WITHSCORES",
    "ZMSCORE z a b c",
    "ZCOUNT z (-inf (+inf",
    "ZCOUNT z -1e3 1e1",
    "ZREMRANGEBYRANK z 0 -3",
    "ZRANGE z 0 -1",
    "EVAL return(redis.sha1hex('a')) 0",
    "EVAL return(tostring(redis.call):match('^function:.0x%x+$')~=nil) 0",
    "PUBLISH c m",
    "PUBSUB NUMSUB c",
    "PING",
    "EVALSHA 0000000000000000000000000000000000000000 0",
    "EVAL return{1.9,'a',true,false,{ok='b'},{err='C'},nil,2} 0",
    "EVAL return{redis.call('GET',KEYS[1]),redis.call('TYPE',KEYS[1]).ok,ARGV} 1 k a",
    "SET k v",
    "EVAL return(redis.pcall('ZCARD','k').err:sub(1,9)) 0",
    "EVAL redis.call('ZCARD','k') 0",
};

static void commands_match_real_server()
{
    skip_before_redis_7(); /* The model has PEXPIRE's GT. */
    test_server *real_server = server_start();
    comparison *self = create_comparison(0, real_server);
    for (size_t i = 0; i < COUNT_OF(COMMAND_LINES); i++)
        run_command_line(self, COMMAND_LINES[i]);
    compare_in_transaction(self, real_server);
}

/* Without a transaction, which an unknown command would abort. */
static void compare_command_lines(const char *const *lines, size_t count)
{
    test_server *real_server = server_start();
    comparison *self = create_comparison(0, real_server);
    redisReply **replies = allocate_for_test(count * sizeof(redisReply *));
    for (size_t i = 0; i < count; i++) {
        run_command_line(self, lines[i]);
        send_request(real_server, &self->requests[i]);
        replies[i] = read_reply(real_server);
    }
    compare_replies(self, replies);
}

/* A server that lacks one of the commands must return an error, as the model does. */
static void optional_commands_match_real_server()
{
    static const char *const LINES[] = {
        "ZADD z 1 m",
        "MSETEX 2 a 1 b 2 NX PX 100000",
        "MSETEX 2 c 3 a 4 NX PX 100000",
        "MSETEX 2 c 3 z 4 NX PX 100000",
        "MSETEX 2 d 5 d 6 PX 200000 NX",
        "MSETEX 1 e 7 PX 0",
        "MGET a b c d e",
        "PTTL b",
        "EVAL return(redis.pcall('MSETEX','1','f','9','NX','PX','100000')==1) 0",
        "SET k v",
        "DELEX k IFEQ other",
        "DELIFEQ k other",
        "DELEX z IFEQ m",
        "DELIFEQ z m",
        "DELEX missing IFEQ v",
        "DELIFEQ missing v",
        "DELEX k IFEQ v",
        "DELIFEQ k v",
        "EXISTS k z",
    };
    compare_command_lines(LINES, COUNT_OF(LINES));
}

static void subscriptions_match_real_server()
{
    static const char *const LINES[] = {"SUBSCRIBE a", "SUBSCRIBE b", "PING", "UNSUBSCRIBE a"};
    compare_command_lines(LINES, COUNT_OF(LINES));
}

/* ---- The lock script ---- */

typedef struct script_fixture {
    comparison *comparison;
    nxl_url url;
    nxl_context context;
    nxl_keyspace lock_keyspace;
    char sha[SHA_LENGTH + 1];
    char ids[OWNER_COUNT][NXL_ID_SIZE];
    int64_t queue_scores[OWNER_COUNT];
    unsigned *seen_statuses; /* bit set of nxl_status */
} script_fixture;

static const char KEY[] = "lock:a";

static void load_script(script_fixture *self)
{
    const char *source =
        format_string("if not ARGV[1] then return 0 end\n"
                      "local redis = { pcall = redis.pcall, call = function(name, ...)\n"
                      "    if name ~= 'TIME' then return redis.call(name, ...) end\n"
                      "    return { '%lld', redis.call('GET', 'clock') }\n"
                      "end }\n%s",
                      (long long)time(nullptr), nxl_script_lock.source);
    unsigned char digest[SHA_DIGEST_LENGTH];
    nxl_encode_hex(self->sha, SHA1((const unsigned char *)source, strlen(source), digest),
                   sizeof digest);
    run_command(self->comparison, NXL_ARGV("EVAL", source, "0"));
}

static void generate_owner_id(script_fixture *self, size_t i, bool permits)
{
    int mode = permits ? NXL_MODE_PERMIT : random_one_in(2) ? NXL_MODE_SHARED : NXL_MODE_EXCLUSIVE;
    nxl_owner_id_format(self->ids[i], (char)mode, permits ? 2 : 0, &self->context.origin, nullptr);
    require(nxl_context_generate_nonce(&self->context, self->ids[i] + NXL_NONCE_OFFSET));
    self->queue_scores[i] = 0;
}

static nxl_operation *create_random_operation(script_fixture *self, size_t i)
{
    static const unsigned FLAGS[] = {
        NXL_LOCK_ENQUEUE,        NXL_LOCK_ENQUEUE,    NXL_LOCK_ENQUEUE,
        NXL_LOCK_RETRY,          NXL_LOCK_RETRY,      NXL_LOCK_SET_MISSING_TTL,
        NXL_LOCK_RESERVE_FENCES, NXL_LOCK_SUBSCRIBED, NXL_LOCK_MATCH_BY_NONCE,
        NXL_LOCK_REWRITE,        NXL_LOCK_REPAIR};
    static const nxl_lock_action ACTIONS[] = {NXL_ACTION_ACQUIRE, NXL_ACTION_EXTEND,
                                              NXL_ACTION_RELEASE};
    char *id = self->ids[i];
    nxl_lock_action action = ACTIONS[random_below(COUNT_OF(ACTIONS))];
    bool downgrades = action == NXL_ACTION_EXTEND && id[NXL_MODE_OFFSET] == NXL_MODE_EXCLUSIVE &&
                      random_one_in(3);
    if (downgrades)
        id[NXL_MODE_OFFSET] = NXL_MODE_SHARED;
    nxl_lock_request request = {.action = action,
                                .key = KEY,
                                .owner_id = id,
                                .key_length = (uint16_t)strlen(KEY),
                                .owner_id_length = (uint16_t)strlen(id)};
    nxl_operation *operation = nxl_operation_create_for_lock(&self->context, &request, nullptr, id);
    operation->lock.flags = downgrades ? NXL_LOCK_REWRITE : 0;
    for (size_t flag = 0; flag < COUNT_OF(FLAGS); flag++)
        operation->lock.flags |= random_one_in(4) ? FLAGS[flag] : 0;
    if (!nxl_ticket_fence(id))
        operation->lock.flags &= ~(unsigned)(NXL_LOCK_REWRITE | NXL_LOCK_REPAIR);
    operation->lock.queue_score = self->queue_scores[i];
    if (action == NXL_ACTION_RELEASE && self->queue_scores[i])
        operation->lock.flags |= NXL_LOCK_DEQUEUE;
    operation->lock.duration_ms =
        action == NXL_ACTION_RELEASE && !random_one_in(4) ? 0 : random_between(100000, 900000);
    return operation;
}

static void run_batch(script_fixture *self)
{
    nxl_operation *operations = nullptr;
    nxl_batch batch = {.sent_at = self->context.now, .epoch_argument = "0"};
    for (size_t count = 1 + random_below(3); count; count--) {
        nxl_operation *operation = create_random_operation(self, random_below(OWNER_COUNT));
        DL_APPEND(operations, operation);
        batch.requests[batch.count++] = &operation->lock;
    }
    nxl_buffer *out = get_next_request(self->comparison);
    batch.stale_request_watermark = random_one_in(8) ? self->context.now - 1 : 0;
    nxl_batch_encode(&self->lock_keyspace, &batch, out);
    memcpy(memmem(out->data, out->length, nxl_script_lock.sha, SHA_LENGTH), self->sha, SHA_LENGTH);
    run_on_model(self->comparison);
    const nxl_reply *reply = self->comparison->last_reply;

    for (size_t i = 0; operations; i++) {
        nxl_operation *operation = nxl_operation_pop(&operations);
        require(nxl_batch_parse_result(operation->lock.action,
                                       nxl_batch_get_element(reply, i, batch.count),
                                       &operation->result));
        if (operation->result.fence)
            nxl_owner_id_set_fence(operation->owner, operation->result.fence);
        self->queue_scores[((char *)operation->owner - self->ids[0]) / NXL_ID_SIZE] =
            operation->result.queue_score;
        *self->seen_statuses |= 1U << operation->result.status;
        nxl_operation_free(operation);
    }
}

static void read_all_keys(script_fixture *self)
{
    for (const key *entry = self->comparison->model.data.keys; entry; entry = entry->next) {
        const char *const *read_commands[] = {NXL_ARGV("PTTL"), entry->is_sorted_set
                                                                    ? NXL_ARGV("ZRANGE", "0", "-1")
                                                                    : NXL_ARGV("GET")};
        for (size_t i = 0; i < COUNT_OF(read_commands); i++) {
            nxl_buffer *out = get_next_request(self->comparison);
            nxl_resp_begin_command(out, read_commands[i][1] ? 4 : 2);
            nxl_resp_append_text(out, read_commands[i][0]);
            nxl_resp_append_bytes(out, entry->name, entry->length);
            for (const char *const *rest = read_commands[i] + 1; *rest; rest++)
                nxl_resp_append_text(out, *rest);
            run_on_model(self->comparison);
        }
    }
    run_command(self->comparison, NXL_ARGV("EXISTS", KEY));
}

static void run_case(script_fixture *self)
{
    bool permits = random_one_in(3);
    for (size_t i = 0; i < OWNER_COUNT; i++)
        generate_owner_id(self, i, permits != random_one_in(12));
    load_script(self);
    for (nxl_time step = 0, clock = 0; step < STEP_COUNT; step++) {
        clock += random_log_uniform(100 * NXL_MS, random_one_in(8) ? 400 * NXL_SECOND : NXL_SECOND);
        run_command(self->comparison,
                    NXL_ARGV("SET", "clock", format_string("%lld", (long long)clock)));
        if (random_one_in(20))
            run_command(self->comparison,
                        random_one_in(2) ? NXL_ARGV("SET", KEY, "foreign") : NXL_ARGV("DEL", KEY));
        if (random_one_in(4))
            generate_owner_id(self, random_below(OWNER_COUNT), permits);
        self->context.now++;
        run_batch(self);
        read_all_keys(self);
    }
}

static void lock_script_matches_real_server()
{
    test_server *real_server = server_start();
    unsigned seen_statuses = 0;
    for (uint64_t seed = 1; seed <= CASE_COUNT; seed++) {
        script_fixture self = {.comparison = create_comparison(seed, real_server),
                               .url.prefix = "lock:",
                               .seen_statuses = &seen_statuses};
        self.context = (nxl_context){.url = &self.url, .fill_random = random_fill};
        nxl_origin_init(&self.context.origin, 1, "host");
        self.lock_keyspace =
            (nxl_keyspace){.url = &self.url, .prefix_length = strlen(self.url.prefix)};
        require(nxl_context_generate_nonce(&self.context, self.lock_keyspace.client_id));
        run_case(&self);
        compare_in_transaction(self.comparison, real_server);
    }
    assert_int_equal(seen_statuses,
                     1 << NXL_OK | 1 << NXL_BUSY | 1 << NXL_LOST | 1 << NXL_CONFLICT);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(commands_match_real_server),
        TEST(optional_commands_match_real_server),
        TEST(subscriptions_match_real_server),
        TEST(lock_script_matches_real_server),
    };
    return run_all_tests(tests);
}
