#include "admin/acl.h"

#include "api/validation.h"
#include "config/environment.h"
#include "runtime/last_error.h"
#include "util/text.h"

#include <stdio.h>

static constexpr char UNKNOWN_SCRIPT_SHA1[] = "0000000000000000000000000000000000000000";

/* Redis checks a command's arity, then the ACL, and only then the syntax. A probe that would
 * otherwise have a side effect therefore contains a deliberate syntax error. */
const nxl_permission nxl_permissions[] = {
    {"+eval", NXL_FEATURE_LOCKS, 0, {"EVAL", "return 0", "1", "K"}},
    {"+evalsha", NXL_FEATURE_LOCKS, 0, {"EVALSHA", UNKNOWN_SCRIPT_SHA1, "1", "K"}},
    {"+time", NXL_FEATURE_LOCKS, 0, {"TIME"}},
    {"+get", NXL_FEATURE_LOCKS, 0, {"GET", "K"}},
    {"+mget", NXL_FEATURE_LOCKS, 0, {"MGET", "K"}},
    {"+set", NXL_FEATURE_LOCKS, 0, {"SET", "K", "", "XX"}},
    {"+del", NXL_FEATURE_LOCKS, 0, {"DEL", "K"}},
    {"+exists", NXL_FEATURE_LOCKS, 0, {"EXISTS", "K"}},
    {"+type", NXL_FEATURE_LOCKS, 0, {"TYPE", "K"}},
    {"+getrange", NXL_FEATURE_LOCKS, 0, {"GETRANGE", "K", "0", "0"}},
    {"+pttl", NXL_FEATURE_LOCKS, 0, {"PTTL", "K"}},
    {"+pexpire", NXL_FEATURE_LOCKS, 0, {"PEXPIRE", "K", "1"}},
    {"+pexpireat", NXL_FEATURE_LOCKS, 0, {"PEXPIREAT", "K", "1"}},
    {"+zadd", NXL_FEATURE_LOCKS, 0, {"ZADD", "K", "XX", "0", ""}},
    {"+zrem", NXL_FEATURE_LOCKS, 0, {"ZREM", "K", ""}},
    {"+zcard", NXL_FEATURE_LOCKS, 0, {"ZCARD", "K"}},
    {"+zscore", NXL_FEATURE_LOCKS, 0, {"ZSCORE", "K", ""}},
    {"+zmscore", NXL_FEATURE_LOCKS, 0, {"ZMSCORE", "K", ""}},
    {"+zrange", NXL_FEATURE_LOCKS, 0, {"ZRANGE", "K", "0", "0"}},
    {"+zrangebyscore", NXL_FEATURE_LOCKS, 0, {"ZRANGEBYSCORE", "K", "0", "0"}},
    {"+zremrangebyscore", NXL_FEATURE_LOCKS, 0, {"ZREMRANGEBYSCORE", "K", "0", "0"}},
    {"+hset", NXL_FEATURE_LOCKS, NXL_IF_REDISSON, {"HSET", "K", "", "", ""}},
    {"+hget", NXL_FEATURE_LOCKS, NXL_IF_REDISSON, {"HGET", "K", ""}},
    {"+hdel", NXL_FEATURE_LOCKS, NXL_IF_REDISSON, {"HDEL", "K", ""}},
    {"+hexists", NXL_FEATURE_LOCKS, NXL_IF_REDISSON, {"HEXISTS", "K", ""}},
    {"+hgetall", NXL_FEATURE_LOCKS, NXL_IF_REDISSON, {"HGETALL", "K"}},
    {"+wait", NXL_FEATURE_LOCKS, NXL_IF_REPLICAS, {"WAIT", "", ""}},
    {"+select", NXL_FEATURE_LOCKS, NXL_IF_DATABASE, {"SELECT", ""}},
    {"+asking", NXL_FEATURE_LOCKS, NXL_IF_CLUSTER, {"ASKING"}},

    {"+publish", NXL_FEATURE_NOTIFICATIONS, NXL_IF_QUEUE, {"PUBLISH", "C", ""}},
    {"+spublish", NXL_FEATURE_NOTIFICATIONS, NXL_IF_CLUSTER, {"SPUBLISH", "C", ""}},
    {"+spublish", NXL_FEATURE_NOTIFICATIONS, NXL_IF_REDISSON, {"SPUBLISH", "C", ""}},
    {"+pubsub", NXL_FEATURE_NOTIFICATIONS, NXL_IF_QUEUE, {"PUBSUB", "NUMSUB"}},
    /* No probe: these commands cannot be sent on the request connection. */
    {"+subscribe", NXL_FEATURE_NOTIFICATIONS, NXL_IF_QUEUE, {nullptr}},
    {"+unsubscribe", NXL_FEATURE_NOTIFICATIONS, NXL_IF_QUEUE, {nullptr}},
    {"+ssubscribe", NXL_FEATURE_NOTIFICATIONS, NXL_IF_CLUSTER, {nullptr}},
    {"+sunsubscribe", NXL_FEATURE_NOTIFICATIONS, NXL_IF_CLUSTER, {nullptr}},
    {"+client|tracking", NXL_FEATURE_KEY_TRACKING, NXL_IF_QUEUE, {"CLIENT", "TRACKING", ""}},
    {"+client|caching", NXL_FEATURE_KEY_TRACKING, NXL_IF_QUEUE, {"CLIENT", "CACHING", ""}},

    {"+info", NXL_FEATURE_OTHER, 0, {"INFO", "server"}},
    {"+hello", NXL_FEATURE_OTHER, 0, {"HELLO", "2"}},
    {"+ping", NXL_FEATURE_OTHER, 0, {"PING"}},
    {"+scan", NXL_FEATURE_OTHER, 0, {"SCAN", "0", "COUNT", "0"}},
    {"+zscan", NXL_FEATURE_OTHER, 0, {"ZSCAN", "K", "0"}},
    {"+hscan", NXL_FEATURE_OTHER, NXL_IF_REDISSON, {"HSCAN", "K", "0"}},
    {"+strlen", NXL_FEATURE_OTHER, 0, {"STRLEN", "K"}},
    {"+hlen", NXL_FEATURE_OTHER, NXL_IF_REDISSON, {"HLEN", "K"}},
    {"+cluster|nodes", NXL_FEATURE_OTHER, NXL_IF_CLUSTER, {"CLUSTER", "NODES"}},
    {"+cluster|slots", NXL_FEATURE_OTHER, NXL_IF_CLUSTER, {"CLUSTER", "SLOTS"}},
    {},
};

bool nxl_is_permission_required(const nxl_permission *permission, const nxl_url *url,
                                bool is_clustered)
{
    unsigned met_conditions = (is_clustered ? NXL_IF_CLUSTER : 0) |
                              (url->format == NXL_FORMAT_REDISSON ? NXL_IF_REDISSON : 0) |
                              (url->replicas ? NXL_IF_REPLICAS : 0) |
                              (url->database ? NXL_IF_DATABASE : 0) |
                              (url->topology != NXL_TOPOLOGY_QUORUM ? NXL_IF_QUEUE : 0);
    return !(permission->conditions & ~met_conditions);
}

static bool has_rule(const nxl_acl_rules *rules, const char *rule)
{
    size_t length = strlen(rule);
    for (const char *match = rules->text; (match = strstr(match, rule)); match++)
        if (match[length] == ' ' || !match[length])
            return true;
    return false;
}

void nxl_acl_rules_add(nxl_acl_rules *rules, const char *rule)
{
    size_t length = strlen(rules->text);
    if (!has_rule(rules, rule))
        (void)snprintf(rules->text + length, sizeof rules->text - length, " %s", rule);
}

/* Adds the rule `<sigil><prefix>*`. Bytes of `prefix` that are invalid in a rule (whitespace) or
 * would need quoting are replaced by the wildcard "?". */
static void add_pattern(nxl_acl_rules *rules, const char *sigil, const char *prefix)
{
    char rule[NXL_PREFIX_MAX + 4];
    char *end = stpcpy(rule, sigil);
    for (; *prefix; prefix++, end++) {
        *end = *prefix;
        if (*end <= ' ' || *end > '~' || strchr("\\*[\"'", *end))
            *end = '?';
    }
    stpcpy(end, "*");
    nxl_acl_rules_add(rules, rule);
}

void nxl_acl_rules_add_keys(nxl_acl_rules *rules, const nxl_url *url)
{
    add_pattern(rules, "~", url->prefix);
    if (url->format == NXL_FORMAT_REDISSON && *url->prefix)
        add_pattern(rules, "~{", url->prefix);
}

void nxl_acl_rules_add_channels(nxl_acl_rules *rules, const nxl_url *url)
{
    /* Redis rejects any channel pattern after "&*", so an empty prefix uses "&{*". */
    add_pattern(rules, "&", *url->prefix ? url->prefix : "{");
    nxl_acl_rules_add(rules, NXL_INVALIDATION_CHANNEL_RULE);
    if (url->format == NXL_FORMAT_REDISSON)
        nxl_acl_rules_add(rules, "&redisson_*");
}

void nxl_acl_rules_format_command(const nxl_acl_rules *rules, const char *user,
                                  char line[NXL_ACL_LINE_SIZE])
{
    (void)snprintf(line, NXL_ACL_LINE_SIZE, "ACL SETUSER %s%s",
                   user ? nxl_escape_text(user).text : "default", rules->text);
}

/* Redis 6 rejects a rule that names a sharded pub/sub command, so use the category for those. */
static const char *get_portable_rule(const nxl_permission *permission)
{
    bool is_sharded =
        permission->feature == NXL_FEATURE_NOTIFICATIONS && permission->conditions != NXL_IF_QUEUE;
    return is_sharded ? "+@pubsub" : permission->rule;
}

nxl_status nxl_acl_line(const char *url_text, char line[NXL_ACL_LINE_SIZE])
{
    if (!line)
        return NXL_FAIL_INVALID("nxl_acl_line: output parameter \"line\" is NULL");
    nxl_url url;
    nxl_status status = nxl_load_url(url_text, &url, nxl_get_thread_error());
    if (status == NXL_OK)
        status = nxl_require_password(&url, nxl_get_thread_error());
    if (status != NXL_OK) {
        nxl_url_free(&url);
        return status;
    }
    nxl_acl_rules rules = {};
    nxl_acl_rules_add_keys(&rules, &url);
    if (url.topology != NXL_TOPOLOGY_QUORUM)
        nxl_acl_rules_add_channels(&rules, &url);
    for (const nxl_permission *permission = nxl_permissions; permission->rule; permission++)
        if (nxl_is_permission_required(permission, &url, url.topology == NXL_TOPOLOGY_DIRECT))
            nxl_acl_rules_add(&rules, get_portable_rule(permission));
    nxl_acl_rules_format_command(&rules, url.user, line);
    nxl_url_free(&url);
    return NXL_OK;
}
