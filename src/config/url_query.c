#include "config/url_query.h"

#include "config/url_address_map.h"
#include "config/url_error.h"
#include "config/url_foreign_keys.h"
#include "config/url_parts.h"
#include "util/text.h"

#include <string.h>

static constexpr int64_t MAX_TIMEOUT_MS = 3600000;
static constexpr int MAX_REPLICA_COUNT = 1000;
static constexpr int MAX_SENTINEL_COUNT = 32;
static constexpr int DEFAULT_PORT = 6379;
static constexpr size_t MAX_SNI_LENGTH = 253;

typedef enum key_scope : uint8_t {
    SCOPE_ANY,
    SCOPE_TLS,
    SCOPE_SENTINEL,
    SCOPE_SEED_NODES,
    SCOPE_NON_QUORUM
} key_scope;

/* A key has either a `parse` function, or a string value that is stored at `offset` in nxl_url. */
typedef struct query_key {
    const char *name;
    key_scope scope;
    nxl_status (*parse)(const char *value, nxl_url *url, nxl_error *error);
    size_t offset;
} query_key;

/* Reports that the `value` of `key` is not `expected`. The message omits a value that follows
 * a password, since an unescaped & would make it part of that password. It truncates any
 * other at the first separator, since a mistyped & would make a password part of the value. */
static nxl_status fail_invalid_value(const char *key, const char *value, const char *expected,
                                     const nxl_url *url, nxl_error *error)
{
    if (url->has_password_in_query)
        return NXL_FAIL_INVALID_URL(error, "%s must be %s", key, expected);
    size_t length =
        strspn(value, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-");
    return NXL_FAIL_INVALID_URL(error, "%s (\"%s%s\") must be %s", key,
                                nxl_escape_bytes(value, length).text, value[length] ? "..." : "",
                                expected);
}

/* With an unclosed or empty hash tag, the lock name would determine which part of a key Cluster
 * hashes, and one lock's keys could map to different slots. */
static nxl_status parse_prefix(const char *value, nxl_url *url, nxl_error *error)
{
    if (strlen(value) > NXL_PREFIX_MAX)
        return NXL_FAIL_INVALID_URL(error, "prefix length (%zu) must be at most %d bytes",
                                    strlen(value), NXL_PREFIX_MAX);
    const char *tag = strchr(value, '{');
    if (tag && (tag[1] == '}' || !strchr(tag, '}')))
        return NXL_FAIL_INVALID_URL(error,
                                    "a { in prefix must open a complete hash tag, as in {app}:");
    return nxl_url_store_string(value, &url->prefix, error);
}

static nxl_status parse_format(const char *value, nxl_url *url, nxl_error *error)
{
    if (strcmp(value, "string") == 0)
        return NXL_OK;
    if (strcmp(value, "redisson") != 0)
        return fail_invalid_value("format", value, "string or redisson", url, error);
    url->format = NXL_FORMAT_REDISSON;
    /* Renewing a Redisson read lock sets the whole lock's TTL to 30 s, even if that shortens it. */
    url->max_validity_time = 30 * NXL_SECOND;
    return NXL_OK;
}

static nxl_status parse_timeout(const char *value, nxl_url *url, nxl_error *error)
{
    int64_t ms;
    if (nxl_parse_duration(value, &ms, error) != NXL_OK || !ms || ms > MAX_TIMEOUT_MS)
        return fail_invalid_value("timeout", value, "a duration from 1ms to 1h", url, error);
    url->timeout = ms * NXL_MS;
    return NXL_OK;
}

/* restart_wait caps a hold's validity time, so it has the same limits as a lease. */
static nxl_status parse_restart_wait(const char *value, nxl_url *url, nxl_error *error)
{
    int64_t ms;
    if (nxl_parse_duration(value, &ms, error) != NXL_OK || (ms && ms < NXL_LEASE_MIN_MS) ||
        ms > NXL_LEASE_MAX_MS)
        return fail_invalid_value("restart_wait", value, "0, or a duration from 100ms to 30d", url,
                                  error);
    url->restart_wait = ms * NXL_MS;
    return NXL_OK;
}

static nxl_status parse_replicas(const char *value, nxl_url *url, nxl_error *error)
{
    if (!nxl_parse_integer(value, strlen(value), MAX_REPLICA_COUNT, &url->replicas))
        return fail_invalid_value("replicas", value, "an integer from 0 to 1000", url, error);
    return NXL_OK;
}

static nxl_status parse_boolean(const char *name, const char *value, bool *result,
                                const nxl_url *url, nxl_error *error)
{
    *result = !strcmp(value, "1") || !strcasecmp(value, "true") || !strcasecmp(value, "yes");
    if (*result || !strcmp(value, "0") || !strcasecmp(value, "false") || !strcasecmp(value, "no"))
        return NXL_OK;
    return fail_invalid_value(name, value, "true or false", url, error);
}

static nxl_status parse_insecure(const char *value, nxl_url *url, nxl_error *error)
{
    return parse_boolean("insecure", value, &url->insecure, url, error);
}

static nxl_status parse_openings(const char *value, nxl_url *url, nxl_error *error)
{
    return parse_boolean("openings", value, &url->openings, url, error);
}

static nxl_status parse_sentinel_count(const char *value, nxl_url *url, nxl_error *error)
{
    if (!nxl_parse_integer(value, strlen(value), MAX_SENTINEL_COUNT, &url->sentinel_count) ||
        !url->sentinel_count)
        return fail_invalid_value("sentinel_count", value, "an integer from 1 to 32", url, error);
    return NXL_OK;
}

static nxl_status parse_seed_node(const char *value, nxl_url *url, nxl_error *error)
{
    return nxl_url_add_server(value, DEFAULT_PORT, url, error);
}

static const query_key KEYS[] = {
    {"db", SCOPE_ANY, nxl_url_set_database, 0},
    {"prefix", SCOPE_ANY, parse_prefix, 0},
    {"format", SCOPE_ANY, parse_format, 0},
    {"openings", SCOPE_ANY, parse_openings, 0},
    {"timeout", SCOPE_ANY, parse_timeout, 0},
    {"restart_wait", SCOPE_ANY, parse_restart_wait, 0},
    {"replicas", SCOPE_NON_QUORUM, parse_replicas, 0},
    {"password_file", SCOPE_ANY, nullptr, offsetof(nxl_url, password_file)},
    {"cacert", SCOPE_TLS, nullptr, offsetof(nxl_url, cacert)},
    {"cert", SCOPE_TLS, nullptr, offsetof(nxl_url, cert)},
    {"key", SCOPE_TLS, nullptr, offsetof(nxl_url, key)},
    {"sni", SCOPE_TLS, nullptr, offsetof(nxl_url, sni)},
    {"insecure", SCOPE_TLS, parse_insecure, 0},
    {"sentinel_user", SCOPE_SENTINEL, nullptr, offsetof(nxl_url, sentinel_user)},
    {"sentinel_password", SCOPE_SENTINEL, nullptr, offsetof(nxl_url, sentinel_password)},
    {"sentinel_count", SCOPE_SENTINEL, parse_sentinel_count, 0},
    {"address_map", SCOPE_NON_QUORUM, nxl_url_parse_address_map, 0},
    /* Other clients' keys for what the rest of a URL can also specify. */
    {"username", SCOPE_ANY, nullptr, offsetof(nxl_url, user)},
    {"password", SCOPE_ANY, nullptr, offsetof(nxl_url, password)},
    {"addr", SCOPE_SEED_NODES, parse_seed_node, 0},
    {"sentinelMasterId", SCOPE_SENTINEL, nullptr, offsetof(nxl_url, master)},
};

static constexpr size_t KEY_COUNT = sizeof KEYS / sizeof *KEYS;

typedef struct query_state {
    bool seen[KEY_COUNT];
    nxl_verification_keys verification_keys;
} query_state;

/* Returns why a key with `scope` is invalid for `url`, or null if it is valid. */
static const char *get_scope_error(key_scope scope, const nxl_url *url)
{
    if (scope == SCOPE_TLS && !url->tls)
        return "requires TLS: use a rediss scheme";
    if (scope == SCOPE_SENTINEL && url->topology != NXL_TOPOLOGY_SENTINEL)
        return "requires redis-sentinel://";
    if (scope == SCOPE_SEED_NODES && (url->topology != NXL_TOPOLOGY_DIRECT || !url->servers->port))
        return "requires redis:// or rediss://";
    if (scope == SCOPE_NON_QUORUM && url->topology == NXL_TOPOLOGY_QUORUM)
        return "does not apply to a quorum";
    return nullptr;
}

static nxl_status fail_unknown_key(const char *name, const nxl_url *url, nxl_error *error)
{
    /* The name may be the remainder of that password, so the message omits it. */
    if (url->has_password_in_query)
        return NXL_FAIL_INVALID_URL(error, "an unknown key follows a password; "
                                           "in a password, encode & as %%26");
    /* With a mistyped =, `name` includes the value, which may be a password. */
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-");
    return NXL_FAIL_INVALID_URL(
        error,
        "unknown key \"%s%s\"; the keys are db, prefix, format, openings, timeout, "
        "restart_wait, replicas, password_file, cacert, cert, key, sni, "
        "insecure, address_map, sentinel_user, sentinel_password and sentinel_count",
        nxl_escape_bytes(name, length).text, name[length] ? "..." : "");
}

static nxl_status parse_value(const query_key *key, char *value, nxl_url *url, nxl_error *error)
{
    if (!value && (key->parse == parse_insecure || key->parse == parse_openings))
        return key->parse("true", url, error);
    if (!value || (!*value && !key->parse))
        return NXL_FAIL_INVALID_URL(error, "%s requires a value", key->name);
    /* Otherwise "?prefix=a:?db=2" would silently select the wrong prefix and database. */
    if (key->parse == parse_prefix && strchr(value, '?'))
        return NXL_FAIL_INVALID_URL(error, "separate keys with &; encode a ? in prefix as %%3F");
    nxl_status status = nxl_url_unescape(value, error);
    if (status != NXL_OK)
        return status;
    if (key->parse)
        return key->parse(value, url, error);
    char **field = (char **)((char *)url + key->offset);
    if (*field)
        return NXL_FAIL_INVALID_URL(error, "%s is specified twice", key->name);
    url->has_password_in_query |= field == &url->password || field == &url->sentinel_password;
    return nxl_url_store_string(value, field, error);
}

static nxl_status parse_pair(char *name, query_state *state, nxl_url *url, nxl_error *error)
{
    char *value = nxl_url_split(name, '=');
    const char *translated_name = nxl_url_translate_key(name);
    size_t i = 0;
    while (i < KEY_COUNT && strcmp(translated_name, KEYS[i].name) != 0)
        i++;
    if (i == KEY_COUNT) {
        nxl_status status = NXL_OK;
        return nxl_url_parse_foreign_key(name, value, url, &state->verification_keys, &status,
                                         error)
                   ? status
                   : fail_unknown_key(name, url, error);
    }
    if (state->seen[i] && KEYS[i].parse != parse_seed_node)
        return NXL_FAIL_INVALID_URL(error, "%s is specified twice", translated_name);
    state->seen[i] = true;
    const char *scope_error = get_scope_error(KEYS[i].scope, url);
    return scope_error ? NXL_FAIL_INVALID_URL(error, "%s %s", name, scope_error)
                       : parse_value(&KEYS[i], value, url, error);
}

static nxl_status validate_and_set_defaults(nxl_url *url, nxl_error *error)
{
    if (url->key && !url->cert)
        return NXL_FAIL_INVALID_URL(error, "key requires cert");
    if (url->sentinel_user && !url->sentinel_password)
        return NXL_FAIL_INVALID_URL(error, "sentinel_user requires sentinel_password");
    if (url->sni && strlen(url->sni) > MAX_SNI_LENGTH)
        return NXL_FAIL_INVALID_URL(error, "sni length (%zu) must be at most %zu bytes",
                                    strlen(url->sni), MAX_SNI_LENGTH);
    if (url->format == NXL_FORMAT_REDISSON && url->topology == NXL_TOPOLOGY_QUORUM)
        return NXL_FAIL_INVALID_URL(
            error, "format=redisson does not apply to a quorum: an RLock is stored on one primary");
    if (url->format == NXL_FORMAT_REDISSON && url->openings)
        return NXL_FAIL_INVALID_URL(
            error,
            "openings does not apply to format=redisson, whose waiters need no yield windows");
    if (url->database < 0)
        url->database = 0;
    if (url->prefix)
        return NXL_OK;
    return nxl_url_store_string(url->format == NXL_FORMAT_REDISSON ? "" : "lock:", &url->prefix,
                                error);
}

nxl_status nxl_url_parse_query(char *query, nxl_url *url, nxl_error *error)
{
    url->timeout = 2 * NXL_SECOND;
    url->restart_wait = 10 * NXL_SECOND;

    query_state state = {};
    while (query) {
        char *pair = strsep(&query, "&");
        nxl_status status = *pair ? parse_pair(pair, &state, url, error) : NXL_OK;
        if (status != NXL_OK)
            return status;
    }
    nxl_status status = nxl_url_check_verification_keys(&state.verification_keys, url, error);
    return status == NXL_OK ? validate_and_set_defaults(url, error) : status;
}
