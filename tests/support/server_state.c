/* Reads server statistics and the state stored by nxlock. */
#include "support/server.h"

#include <nxlock.h>
#include <stdlib.h>
#include <string.h>

/* The start of every auxiliary key (queue, fence counter and so on), up to its hash tag. */
constexpr char AUXILIARY_KEY_PREFIX[] = "lock:\0{";
constexpr size_t AUXILIARY_KEY_PREFIX_LENGTH = sizeof AUXILIARY_KEY_PREFIX - 1;

long long server_get_info_field(test_server *server, const char *section, const char *label)
{
    const char *line =
        strstr(server_query_string(server, "INFO %s", section), format_string("\n%s", label));
    return line ? strtoll(line + 1 + strlen(label), nullptr, 10) : 0;
}

void skip_before_redis_7()
{
    if (server_get_info_field(server_start(), "server", "redis_version:") < 7)
        skip();
}

long long server_count_calls(test_server *server, const char *command)
{
    return server_get_info_field(server, "commandstats",
                                 format_string("cmdstat_%s:calls=", command));
}

long long server_count_script_calls(test_server *server)
{
    return server_count_calls(server, "evalsha") + server_count_calls(server, "eval");
}

/* Returns the text after the hash tag of an auxiliary key under any prefix, or "" for other
 * keys. */
static const char *get_key_suffix(const redisReply *key)
{
    const char *tag = memmem(key->str, key->len, "\0{", 2);
    const char *end = tag ? strchr(tag + 1, '}') : nullptr;
    return end ? end + 1 : "";
}

static const redisReply *get_queue_entries(test_server *server, const char *name)
{
    const char *queue_suffix = format_string("queue:%s", name);
    const redisReply *keys =
        server_query(server, "KEYS %b*", AUXILIARY_KEY_PREFIX, AUXILIARY_KEY_PREFIX_LENGTH);
    for (size_t i = 0; i < keys->elements; i++) {
        const redisReply *key = keys->element[i];
        if (strcmp(get_key_suffix(key), queue_suffix) == 0)
            return server_query(server, "ZRANGEBYSCORE %b (0 +inf", key->str, key->len);
    }
    return allocate_for_test(sizeof(redisReply));
}

long long server_count_waiters(test_server *server, const char *name)
{
    return (long long)get_queue_entries(server, name)->elements;
}

long long server_count_subscribed_waiters(test_server *server, const char *name)
{
    const redisReply *queue = get_queue_entries(server, name);
    long long subscribed_count = 0;
    for (size_t i = 0; i < queue->elements; i++)
        subscribed_count += strstr(queue->element[i]->str, " 1 nx1:") != nullptr;
    return subscribed_count;
}

size_t server_count_channels(test_server *server)
{
    return server_query(server, "PUBSUB CHANNELS")->elements;
}

/* Returns the number of leftover keys, and points *example at one of them. */
static size_t find_leftover_keys(test_server *server, const redisReply **example)
{
    const redisReply *keys = server_query(server, "KEYS *");
    require(keys->type == REDIS_REPLY_ARRAY);
    size_t count = 0;
    for (size_t i = 0; i < keys->elements; i++) {
        const char *suffix = get_key_suffix(keys->element[i]);
        if (strcmp(suffix, "fence") != 0 && strcmp(suffix, "node") != 0 &&
            strncmp(suffix, "epoch:", strlen("epoch:")) != 0 &&
            strncmp(suffix, "void:", strlen("void:")) != 0) {
            *example = keys->element[i];
            count++;
        }
    }
    return count;
}

size_t server_count_leftover_keys(test_server *server)
{
    const redisReply *example;
    return find_leftover_keys(server, &example);
}

void assert_no_leftover_keys(test_server *server)
{
    /* Longer than the TTL of a dead waiter's queue entry, and shorter than the default lease, so
     * that a leaked lock is detected. */
    int64_t deadline_ms = now_ms() + 6000;
    const redisReply *key;
    while (find_leftover_keys(server, &key) > 0) {
        char escaped_key[200];
        if (now_ms() > deadline_ms)
            fail_with("leftover key: %s",
                      nxl_escape(escaped_key, sizeof escaped_key, key->str, key->len));
        sleep_ms(5);
    }
}
