#include "config/url.h"

#include <stdlib.h>
#include <string.h>

void nxl_secret_free(char *secret)
{
    if (secret)
        explicit_bzero(secret, strlen(secret));
    free(secret);
}

const nxl_url *nxl_url_get_member(const nxl_url *url, size_t index)
{
    return url->members ? &url->members[index] : url;
}

static void free_fields(nxl_url *url)
{
    char *strings[] = {
        url->master,        url->user,          url->password,
        url->password_file, url->sentinel_user, url->sentinel_password,
        url->cacert,        url->cert,          url->key,
        url->sni,           url->prefix,
    };
    for (size_t i = 0; i < sizeof strings / sizeof *strings; i++)
        nxl_secret_free(strings[i]);
    free(url->mappings);
}

void nxl_url_free(nxl_url *url)
{
    for (size_t i = 0; url->members && i < url->server_count; i++)
        free_fields(&url->members[i]);
    free(url->members);
    free_fields(url);
    *url = (nxl_url){};
}
