/* scheme://[user:password@]host:port,host:port[/path][?query][#master]
 *
 * This is a superset of RFC 3986: it allows a list of hosts, and unescaped characters in passwords
 * and prefixes. This file therefore splits the URL into components, and uriparser parses each
 * one. */
#include "config/url_parser.h"

#include "config/url_error.h"
#include "config/url_parts.h"
#include "config/url_query.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

static constexpr size_t MAX_URL_LENGTH = 32768;
static constexpr size_t MAX_SOCKET_PATH_LENGTH = 107; /* sockaddr_un.sun_path without its NUL */

typedef struct url_scheme {
    const char *name;
    nxl_topology_type topology;
    int port; /* 0 for a Unix socket */
    bool tls;
} url_scheme;

static const url_scheme SCHEMES[] = {
    {"redis", NXL_TOPOLOGY_DIRECT, 6379, false},
    {"rediss", NXL_TOPOLOGY_DIRECT, 6379, true},
    {"unix", NXL_TOPOLOGY_DIRECT, 0, false},
    {"redis+ssl", NXL_TOPOLOGY_DIRECT, 6379, true},
    {"redis+unix", NXL_TOPOLOGY_DIRECT, 0, false},
    {"redis+socket", NXL_TOPOLOGY_DIRECT, 0, false},
    {"redis-socket", NXL_TOPOLOGY_DIRECT, 0, false},
    {"redis-sentinel", NXL_TOPOLOGY_SENTINEL, 26379, false},
    {"rediss-sentinel", NXL_TOPOLOGY_SENTINEL, 26379, true},
    {"redis-quorum", NXL_TOPOLOGY_QUORUM, 6379, false},
    {"rediss-quorum", NXL_TOPOLOGY_QUORUM, 6379, true},
};

/* Substrings of the URL, without their separators. Absent ones are null, except `hosts`. */
typedef struct url_components {
    char *credentials;
    char *hosts;
    char *path;
    char *query;
    char *master;
} url_components;

static const url_scheme *parse_scheme(char *text, char **rest)
{
    char *end = strstr(text, "://");
    if (!end)
        return nullptr;
    *end = '\0';
    *rest = end + strlen("://");
    nxl_convert_to_lowercase(text);
    /* In any scheme, "valkey" may replace "redis", which is one character shorter. */
    if (strncmp(text, "valkey", strlen("valkey")) == 0)
        text = memcpy(text + 1, (char[]){'r', 'e', 'd', 'i', 's'}, strlen("redis"));
    for (size_t i = 0; i < sizeof SCHEMES / sizeof *SCHEMES; i++)
        if (strcmp(text, SCHEMES[i].name) == 0)
            return &SCHEMES[i];
    return nullptr;
}

/* On entry, `components->hosts` is everything after the scheme. */
static nxl_status split_components(const url_scheme *scheme, url_components *components,
                                   nxl_error *error)
{
    char *text = components->hosts;
    /* In "a:1/2@b" or "a:1?key=2@b", the host could be a or b. Guessing could send part of a
     * password to a DNS server, or lock on the wrong server. */
    char *at_sign = strrchr(text, '@');
    if (!scheme->port && *text == '/')
        at_sign = nullptr;
    if (at_sign && at_sign > text + strcspn(text, "/?#"))
        return NXL_FAIL_INVALID_URL(error,
                                    "ambiguous @ after /, ? or #. In a password, encode those as "
                                    "%%2F, %%3F and %%23; after the host, encode @ as %%40");
    if (at_sign) {
        *at_sign = '\0';
        components->credentials = text;
        components->hosts = at_sign + 1;
    }
    components->master = nxl_url_split(components->hosts, '#');
    components->query = nxl_url_split(components->hosts, '?');
    components->path = nxl_url_split(components->hosts, '/');
    return NXL_OK;
}

static nxl_status store_unescaped(char *text, char **field, nxl_error *error)
{
    nxl_status status = nxl_url_unescape(text, error);
    return status == NXL_OK ? nxl_url_store_string(text, field, error) : status;
}

/* "user:@" is a user with an empty password. ":@", as left by a template with empty variables,
 * means no credentials. */
static nxl_status parse_credentials(char *user, nxl_url *url, nxl_error *error)
{
    char *password = nxl_url_split(user, ':');
    nxl_status status = *user ? store_unescaped(user, &url->user, error) : NXL_OK;
    if (status == NXL_OK && password && (*password || url->user))
        status = store_unescaped(password, &url->password, error);
    return status;
}

static nxl_status parse_socket_path(const url_components *components, nxl_url *url,
                                    nxl_error *error)
{
    if (*components->hosts || !components->path || !*components->path)
        return NXL_FAIL_INVALID_URL(
            error, "unix:// requires an absolute path, as in unix:///run/redis.sock");
    nxl_status status = nxl_url_unescape(components->path, error);
    if (status != NXL_OK)
        return status;
    size_t length = strlen(components->path);
    if (1 + length > MAX_SOCKET_PATH_LENGTH)
        return NXL_FAIL_INVALID_URL(error, "socket path length (%zu) must be at most %zu bytes",
                                    1 + length, MAX_SOCKET_PATH_LENGTH);
    nxl_address *address = &url->servers[url->server_count++];
    address->host[0] = '/';
    memcpy(address->host + 1, components->path, length + 1);
    return NXL_OK;
}

static nxl_status parse_servers(const url_components *components, int default_port, nxl_url *url,
                                nxl_error *error)
{
    for (char *rest = components->hosts; rest;) {
        nxl_status status = nxl_url_add_server(strsep(&rest, ","), default_port, url, error);
        if (status != NXL_OK)
            return status;
    }
    if (url->topology == NXL_TOPOLOGY_QUORUM && url->server_count < NXL_QUORUM_MIN)
        return NXL_FAIL_INVALID_URL(error, "server count (%zu) must be at least %d for a quorum",
                                    url->server_count, NXL_QUORUM_MIN);
    char *path = components->path;
    size_t length = path ? strlen(path) : 0;
    if (length && path[length - 1] == '/')
        path[--length] = '\0';
    return length ? nxl_url_set_database(path, url, error) : NXL_OK;
}

static nxl_status fail_without_master_name(nxl_error *error)
{
    return NXL_FAIL_INVALID_URL(error, "a Sentinel URL must end with the master name, "
                                       "as in #mymaster; encode any other # as %%23");
}

static nxl_status parse_master_name(char *master, nxl_url *url, nxl_error *error)
{
    if (!master)
        return NXL_OK;
    if (url->topology != NXL_TOPOLOGY_SENTINEL && url->tls && strcmp(master, "insecure") == 0)
        return NXL_FAIL_INVALID_URL(error, "#insecure disables certificate checks; to verify "
                                           "nothing, replace it with the key insecure=true");
    if (url->topology != NXL_TOPOLOGY_SENTINEL)
        return NXL_FAIL_INVALID_URL(error, "#master is only for redis-sentinel://; "
                                           "encode any other # as %%23");
    if (!*master || strpbrk(master, "?#&"))
        return fail_without_master_name(error);
    return store_unescaped(master, &url->master, error);
}

static nxl_status parse_in_place(char *text, nxl_url *url, nxl_error *error)
{
    if (*text == '"' || *text == '\'')
        return NXL_FAIL_INVALID_URL(error, "remove the enclosing quotes");
    if (strpbrk(text, "\r\n"))
        return NXL_FAIL_INVALID_URL(error, "contains a line break");
    const url_scheme *scheme = parse_scheme(text, &text);
    if (!scheme)
        return NXL_FAIL_INVALID_URL(error, "scheme must be redis[s]://, valkey[s]://, unix://, "
                                           "redis[s]-sentinel:// or redis[s]-quorum://");
    url->topology = scheme->topology;
    url->tls = scheme->tls;
    url->database = -1;

    url_components components = {.hosts = text};
    nxl_status status = split_components(scheme, &components, error);
    if (status == NXL_OK && components.credentials)
        status = parse_credentials(components.credentials, url, error);
    if (status == NXL_OK)
        status = scheme->port ? parse_servers(&components, scheme->port, url, error)
                              : parse_socket_path(&components, url, error);
    if (status == NXL_OK)
        status = parse_master_name(components.master, url, error);
    if (status == NXL_OK)
        status = nxl_url_parse_query(components.query, url, error);
    if (status == NXL_OK && url->topology == NXL_TOPOLOGY_SENTINEL && !url->master)
        return fail_without_master_name(error);
    return status;
}

nxl_status nxl_url_parse(const char *text, nxl_url *url, nxl_error *error)
{
    *url = (nxl_url){};
    size_t length;
    text = nxl_trim_whitespace(text, &length);
    if (!length)
        return NXL_FAIL_INVALID_URL(error, "empty string; expected redis://HOST:PORT");
    if (length > MAX_URL_LENGTH)
        return NXL_FAIL_INVALID_URL(error, "length (%zu) must be at most %zu bytes", length,
                                    MAX_URL_LENGTH);
    char *copy = strndup(text, length);
    if (!copy)
        return nxl_fail_out_of_memory(error);

    nxl_status status = parse_in_place(copy, url, error);
    explicit_bzero(copy, length);
    free(copy);
    if (status != NXL_OK)
        nxl_url_free(url);
    return status;
}
