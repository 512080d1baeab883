#include "config/environment.h"

#include "config/url_parser.h"
#include "util/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static constexpr size_t MAX_PASSWORD_FILE_SIZE = 16384;

/* Returns null if the variable is unset or empty, or in a setuid or setgid program, whose caller
 * must not choose the server. */
static const char *get_environment_variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : nullptr;
}

static nxl_status parse_environment(nxl_url *url, nxl_error *error)
{
    const char *name = get_environment_variable("NXLOCK_URL") ? "NXLOCK_URL" : "REDIS_URL";
    const char *text = get_environment_variable(name);
    if (!text)
        return nxl_fail(error, NXL_INVALID,
                        "no server specified: pass a URL, or set NXLOCK_URL=redis://HOST:6379 "
                        "(or REDIS_URL)");
    nxl_error cause;
    nxl_status status = nxl_url_parse(text, url, &cause);
    return status == NXL_OK ? NXL_OK : nxl_fail(error, status, "%s: %s", name, cause.text);
}

static nxl_status set_password(const char *text, size_t length, char **password, nxl_error *error)
{
    nxl_secret_free(*password);
    *password = strndup(text, length);
    return *password ? NXL_OK : nxl_fail_out_of_memory(error);
}

/* The password is the first line, including spaces. A byte order mark, the line terminator and
 * trailing blank lines are ignored. `text` has a NUL after its `size` bytes. */
static nxl_status parse_password_file(const char *path, const char *text, size_t size,
                                      char **password, nxl_error *error)
{
    const char *line = strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? text + 3 : text;
    size_t length = strcspn(line, "\r\n");
    size_t trailing_length;
    nxl_trim_whitespace(line + length, &trailing_length);

    const char *reason;
    if (size > MAX_PASSWORD_FILE_SIZE)
        reason = "is larger than 16 KiB";
    else if (strlen(text) != size)
        reason = "contains NUL bytes: save it as UTF-8, not UTF-16";
    else if (trailing_length)
        reason = "has more than one line";
    else if (!length)
        reason = "is empty";
    else
        return set_password(line, length, password, error);
    return nxl_fail(error, NXL_INVALID, "password_file \"%s\" %s", nxl_escape_text(path).text,
                    reason);
}

nxl_status nxl_read_password_file(const char *path, char **password, nxl_error *error)
{
    char context[sizeof(nxl_escaped_text) + 32];
    (void)snprintf(context, sizeof context, "cannot read password_file \"%s\"",
                   nxl_escape_text(path).text);
    FILE *file = fopen(path, "re");
    if (!file)
        return nxl_fail_errno(error, NXL_INVALID, context, errno);
    (void)setvbuf(file, nullptr, _IONBF, 0); /* unbuffered, so `text` is the only copy */

    char text[MAX_PASSWORD_FILE_SIZE + 2];
    size_t length = fread(text, 1, MAX_PASSWORD_FILE_SIZE + 1, file);
    text[length] = '\0';
    nxl_status status = ferror(file) ? nxl_fail_errno(error, NXL_INVALID, context, errno)
                                     : parse_password_file(path, text, length, password, error);
    explicit_bzero(text, length);
    (void)fclose(file);
    return status;
}

static nxl_status resolve_password(nxl_url *url, nxl_error *error)
{
    if (url->password && *url->password) {
        nxl_secret_free(url->password_file);
        url->password_file = nullptr;
        return NXL_OK;
    }
    if (url->password_file)
        return nxl_read_password_file(url->password_file, &url->password, error);
    const char *password = get_environment_variable("REDISCLI_AUTH");
    return password ? set_password(password, strlen(password), &url->password, error) : NXL_OK;
}

nxl_status nxl_require_password(const nxl_url *url, nxl_error *error)
{
    for (size_t i = 0; i < url->server_count; i++) {
        const nxl_url *member = nxl_url_get_member(url, i);
        /* Some tools treat "name@host" as a password, so the message omits the name. */
        if (member->user && !member->password)
            return nxl_fail(error, NXL_INVALID,
                            "the URL has a user but no password: use user:password@, :password@ "
                            "for the default user, or user:@ for a user that needs none");
    }
    return NXL_OK;
}

nxl_status nxl_load_url(const char *text, nxl_url *url, nxl_error *error)
{
    *url = (nxl_url){};
    nxl_status status = text ? nxl_url_parse(text, url, error) : parse_environment(url, error);
    if (status == NXL_OK)
        status = resolve_password(url, error);
    if (status != NXL_OK)
        nxl_url_free(url);
    return status;
}

/* Returns why the most recently added member is invalid for the quorum, or null if it is valid. */
static const char *get_member_error(const nxl_url *url)
{
    const nxl_url *first = url->members;
    const nxl_url *member = first + url->server_count - 1;
    if (member->topology != NXL_TOPOLOGY_DIRECT || member->server_count > 1 || member->replicas)
        return "must specify a single server, without the replicas key";
    for (const nxl_url *other = first; other < member; other++)
        if (nxl_address_equal(other->servers, member->servers))
            return "the same server is named twice";
    if (member->format != NXL_FORMAT_STRING)
        return "format=redisson does not apply to a quorum";
    if (strcmp(member->prefix, first->prefix) != 0 || member->timeout != first->timeout ||
        member->restart_wait != first->restart_wait || member->openings != first->openings)
        return "its prefix, timeout, restart_wait and openings must match those of URL 1";
    return nullptr;
}

static nxl_status add_member(const char *text, nxl_url *url, nxl_error *error)
{
    size_t index = url->server_count;
    nxl_error cause;
    nxl_status status = nxl_load_url(text ? text : "", &url->members[index], &cause);
    if (status == NXL_OK)
        url->servers[url->server_count++] = url->members[index].servers[0];
    if (status == NXL_OK && get_member_error(url))
        status = nxl_fail(&cause, NXL_INVALID, "%s", get_member_error(url));
    return status == NXL_OK ? NXL_OK
                            : nxl_fail(error, status, "URL %zu: %s", index + 1, cause.text);
}

nxl_status nxl_load_quorum_urls(const char *const *texts, size_t count, nxl_url *url,
                                nxl_error *error)
{
    *url = (nxl_url){};
    if (!texts)
        return nxl_fail(error, NXL_INVALID, "nxl_client_open_quorum: parameter \"urls\" is NULL");
    if (count < NXL_QUORUM_MIN || count > NXL_SERVERS_MAX)
        return nxl_fail(error, NXL_INVALID,
                        "count (%zu) is out of range: a quorum needs %d to %d servers", count,
                        NXL_QUORUM_MIN, NXL_SERVERS_MAX);
    url->members = calloc(count, sizeof *url->members);
    if (!url->members)
        return nxl_fail_out_of_memory(error);
    nxl_status status = NXL_OK;
    for (size_t i = 0; i < count && status == NXL_OK; i++)
        status = add_member(texts[i], url, error);
    if (status == NXL_OK) {
        url->topology = NXL_TOPOLOGY_QUORUM;
        url->timeout = url->members->timeout;
        url->restart_wait = url->members->restart_wait;
        url->openings = url->members->openings;
        url->prefix = strdup(url->members->prefix);
        status = url->prefix ? NXL_OK : nxl_fail_out_of_memory(error);
    }
    if (status != NXL_OK)
        nxl_url_free(url);
    return status;
}
