#include "config/environment.h"

#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static nxl_url url;
static nxl_error error;

static int clear_environment([[maybe_unused]] void **state)
{
    return unsetenv("NXLOCK_URL") || unsetenv("REDIS_URL") || unsetenv("REDISCLI_AUTH");
}

static nxl_status load_url(const char *text)
{
    nxl_url_free(&url);
    nxl_status status = nxl_load_url(text, &url, &error);
    return status == NXL_OK ? nxl_require_password(&url, &error) : status;
}

static nxl_status load_with_password_file(const char *base_url, const char *content, size_t length)
{
    char path[] = "/tmp/nxlock-password-XXXXXX";
    int fd = mkstemp(path);
    assert_int_equal(write(fd, content, length), length);
    close(fd);
    char text[128];
    (void)snprintf(text, sizeof text, "%s?password_file=%s", base_url, path);
    nxl_status status = load_url(text);
    unlink(path);
    return status;
}

static void assert_invalid(nxl_status status, const char *expected_message)
{
    assert_int_equal(status, NXL_INVALID);
    assert_contains(error.text, expected_message);
    assert_null(strstr(error.text, "secret"));
}

static void assert_password(nxl_status status, const char *password)
{
    assert_int_equal(status, NXL_OK);
    assert_string_equal(url.password, password);
}

static void assert_host(nxl_status status, const char *host)
{
    assert_int_equal(status, NXL_OK);
    assert_string_equal(url.servers[0].host, host);
}

static void url_argument_takes_precedence_over_environment([[maybe_unused]] void **state)
{
    assert_invalid(load_url(nullptr), "NXLOCK_URL=redis://");
    setenv("REDIS_URL", "redis://third", 1);
    setenv("NXLOCK_URL", "", 1);
    assert_host(load_url(nullptr), "third");
    setenv("NXLOCK_URL", "redis://second", 1);
    assert_host(load_url(nullptr), "second");
    assert_host(load_url("redis://first"), "first");

    /* An invalid URL must not fall back to another source. */
    assert_invalid(load_url(""), "empty");
    setenv("NXLOCK_URL", "second", 1);
    assert_invalid(load_url(nullptr), "NXLOCK_URL: invalid URL");
}

static void password_precedence_is_url_file_environment([[maybe_unused]] void **state)
{
    assert_invalid(load_url("redis://secret@h"), ":password@");
    assert_password(load_url("redis://open:@h"), "");
    setenv("REDISCLI_AUTH", "third", 1);
    assert_password(load_url("redis://user@h"), "third");
    assert_password(load_with_password_file("redis://user:@h", "second", 6), "second");
    assert_password(load_with_password_file("redis://:first@h", "second", 6), "first");
}

static void password_file_ignores_bom_and_trailing_lines([[maybe_unused]] void **state)
{
    static const char *const files[] = {" 密 %41 ", " 密 %41 \n", " 密 %41 \n\n  \n",
                                        "\xEF\xBB\xBF 密 %41 \r\n"};
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
        assert_password(load_with_password_file("redis://h", files[i], strlen(files[i])),
                        " 密 %41 ");
}

static void invalid_password_file_reports_cause([[maybe_unused]] void **state)
{
    assert_invalid(load_url("redis://h?password_file=/nonexistent"), "No such file");
    assert_invalid(load_url("redis://h?password_file=/"), "directory");
    assert_invalid(load_url("redis://h?password_file=/dev/zero"), "larger than");
    assert_invalid(load_with_password_file("redis://h", "\r\n", 2), "empty");
    assert_invalid(load_with_password_file("redis://h", "secret\nmore\n", 12),
                   "more than one line");
    assert_invalid(load_with_password_file("redis://h", "\xFF\xFEs\0", 4), "UTF-16");
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(url_argument_takes_precedence_over_environment, clear_environment),
        cmocka_unit_test_setup(password_precedence_is_url_file_environment, clear_environment),
        cmocka_unit_test_setup(password_file_ignores_bom_and_trailing_lines, clear_environment),
        cmocka_unit_test_setup(invalid_password_file_reports_cause, clear_environment),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
