#include "config/url_foreign_keys.h"

#include "config/url_error.h"

#include <string.h>

/* Lists of words are separated by spaces. */
static constexpr char TRUE_VALUES[] = "true 1 yes on t y";
static constexpr char FALSE_VALUES[] = "false 0 no off f n";

/* These tune another client's pool, retries or decoding. None selects a lock or affects TLS. */
static constexpr char IGNORED_KEYS[] =
    /* redis-py */
    "protocol client_name lib_name lib_version socket_timeout socket_connect_timeout "
    "socket_keepalive socket_read_size retry_on_timeout retry_on_error max_connections "
    "health_check_interval decode_responses encoding encoding_errors "
    /* go-redis */
    "dial_timeout read_timeout write_timeout max_retries min_retry_backoff max_retry_backoff "
    "dialer_retries dialer_retry_timeout context_timeout_enabled pool_fifo pool_size pool_timeout "
    "min_idle_conns max_idle_conns max_active_conns max_concurrent_dials conn_max_idle_time "
    "conn_max_lifetime conn_max_lifetime_jitter idle_timeout max_conn_age read_buffer_size "
    "write_buffer_size max_redirects read_only route_by_latency route_randomly "
    /* ioredis */
    "family connectionName connectTimeout commandTimeout keepAlive noDelay lazyConnect "
    "maxRetriesPerRequest enableReadyCheck enableOfflineQueue "
    /* Lettuce */
    "clientName libraryName libraryVersion";

static const struct {
    const char *foreign_names;
    const char *name;
} ALIASES[] = {
    {"database virtual_host", "db"},
    {"ssl_ca_certs", "cacert"},
    {"ssl_certfile", "cert"},
    {"ssl_keyfile", "key"},
};

static const struct {
    const char *names;
    const char *remedy;
} REJECTED_KEYS[] = {
    {"keyPrefix namespace", "would select other locks; use prefix= for the whole key prefix"},
    {"master_name masterName", "is not supported; use redis-sentinel://HOSTS#NAME"},
};

typedef struct verification_key {
    const char *name;
    const char *requiring_values;
    const char *disabling_values;
} verification_key;

/* For a TLS client, Python treats "optional" like "required". */
static const verification_key VERIFICATION_KEYS[] = {
    {"ssl_cert_reqs", "required cert_required optional cert_optional", "none cert_none"},
    {"ssl_check_hostname", TRUE_VALUES, FALSE_VALUES},
    {"skip_verify", FALSE_VALUES, TRUE_VALUES},
    {"verifyPeer", "full", "none ca"},
};

static bool contains_word(const char *list, const char *word,
                          int (*compare)(const char *, const char *, size_t))
{
    while (word && *list) {
        size_t length = strcspn(list, " ");
        if (length == strlen(word) && compare(list, word, length) == 0)
            return true;
        list += length + (list[length] == ' ');
    }
    return false;
}

const char *nxl_url_translate_key(const char *name)
{
    for (size_t i = 0; i < sizeof ALIASES / sizeof *ALIASES; i++)
        if (contains_word(ALIASES[i].foreign_names, name, strncmp))
            return ALIASES[i].name;
    return name;
}

static nxl_status parse_verification_key(const verification_key *key, const char *value,
                                         const nxl_url *url, nxl_verification_keys *keys,
                                         nxl_error *error)
{
    if (!url->tls)
        return NXL_FAIL_INVALID_URL(error, "%s requires TLS: use a rediss scheme", key->name);
    if (contains_word(key->requiring_values, value, strncasecmp))
        keys->requiring_key = key->name;
    else if (contains_word(key->disabling_values, value, strncasecmp))
        keys->disabling_key = key->name;
    else
        return NXL_FAIL_INVALID_URL(error, "%s must be one of: %s %s", key->name,
                                    key->requiring_values, key->disabling_values);
    return NXL_OK;
}

/* Clients differ on whether the key or the scheme takes precedence, so they must agree. */
static nxl_status check_tls_switch(const char *name, const char *value, const nxl_url *url,
                                   nxl_error *error)
{
    if (contains_word(url->tls ? TRUE_VALUES : FALSE_VALUES, value, strncasecmp))
        return NXL_OK;
    return NXL_FAIL_INVALID_URL(
        error, "%s must agree with the scheme: use rediss:// for TLS, and redis:// for none", name);
}

bool nxl_url_parse_foreign_key(const char *name, const char *value, const nxl_url *url,
                               nxl_verification_keys *keys, nxl_status *status, nxl_error *error)
{
    for (size_t i = 0; i < sizeof VERIFICATION_KEYS / sizeof *VERIFICATION_KEYS; i++) {
        if (strcmp(name, VERIFICATION_KEYS[i].name) == 0) {
            *status = parse_verification_key(&VERIFICATION_KEYS[i], value, url, keys, error);
            return true;
        }
    }
    for (size_t i = 0; i < sizeof REJECTED_KEYS / sizeof *REJECTED_KEYS; i++) {
        if (contains_word(REJECTED_KEYS[i].names, name, strncmp)) {
            *status = NXL_FAIL_INVALID_URL(error, "%s %s", name, REJECTED_KEYS[i].remedy);
            return true;
        }
    }
    if (contains_word("ssl tls", name, strncmp))
        *status = check_tls_switch(name, value, url, error);
    else if (!contains_word(IGNORED_KEYS, name, strncmp))
        return false;
    else if (value && strpbrk(value, "?;=")) /* "family=0?db=2" must not select database 0. */
        *status = NXL_FAIL_INVALID_URL(
            error, "the value of %s contains ?, ; or =: separate keys with &", name);
    else
        *status = NXL_OK;
    return true;
}

nxl_status nxl_url_check_verification_keys(const nxl_verification_keys *keys, const nxl_url *url,
                                           nxl_error *error)
{
    if (keys->disabling_key && !url->insecure)
        return NXL_FAIL_INVALID_URL(
            error,
            "%s disables certificate checks. Remove it, and set cacert= for a private CA or sni= "
            "for another host name; or add insecure=true to verify nothing",
            keys->disabling_key);
    if (keys->requiring_key && url->insecure)
        return NXL_FAIL_INVALID_URL(
            error, "%s requires certificate checks, and insecure disables them: remove one",
            keys->requiring_key);
    return NXL_OK;
}
