/* Parses the input as a URL, and as the text around a password in a URL. */
#include "fuzz.h"

#include "config/url_parser.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SECRET "hushhush"

static void check_url(const nxl_url *url)
{
    size_t min_count = url->topology == NXL_TOPOLOGY_QUORUM ? NXL_QUORUM_MIN : 1;
    CHECK(url->server_count >= min_count && url->server_count <= NXL_SERVERS_MAX);
    for (size_t i = 0; i < url->server_count; i++) {
        const nxl_address *server = &url->servers[i];
        CHECK(*server->host && memchr(server->host, 0, sizeof server->host));
        CHECK(server->port >= 0 && server->port <= UINT16_MAX);
        CHECK((server->port == 0) == (*server->host == '/'));
        check_message(nxl_address_format(server).text);
        for (size_t earlier = 0; earlier < i; earlier++)
            CHECK(!nxl_address_equal(&url->servers[earlier], server));
    }
    CHECK((url->master != nullptr) == (url->topology == NXL_TOPOLOGY_SENTINEL));
    CHECK(url->prefix && strlen(url->prefix) <= NXL_PREFIX_MAX);
    CHECK(url->database >= 0 && url->replicas >= 0 && url->timeout > 0 && url->restart_wait >= 0);
    CHECK(url->tls || !(url->cacert || url->cert || url->key || url->sni || url->insecure));
}

/* `secret` must appear neither in the error message nor in a host name, which messages include. */
static void check_url_parse(const char *text, const char *secret)
{
    nxl_url url;
    nxl_error error;
    nxl_status status = nxl_url_parse(text, &url, &error);
    if (status == NXL_OK) {
        check_url(&url);
        for (size_t i = 0; secret && i < url.server_count; i++)
            CHECK(!strstr(url.servers[i].host, secret));
        nxl_url_free(&url);
    } else {
        CHECK(status == NXL_INVALID);
        check_message(error.text);
        CHECK(!secret || !strstr(error.text, secret));
    }
}

static void check_password_redaction(const char *prefix, const char *text, const char *suffix)
{
    int half = (int)strlen(text) / 2;
    char *url = nullptr;
    CHECK(asprintf(&url, "%s%.*s" SECRET "%s%s", prefix, half, text, text + half, suffix) > 0);
    check_url_parse(url, SECRET);
    free(url);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = copy_as_string(data, size);
    check_url_parse(text, nullptr);
    check_password_redaction("redis://user:", text, "@host");
    check_password_redaction("rediss-quorum://:", text, "@a,b,c/1");
    check_password_redaction("unix://:", text, "@/run/redis.sock");
    check_password_redaction("redis-sentinel://host?sentinel_password=", text, "#main");
    free(text);
    return 0;
}
