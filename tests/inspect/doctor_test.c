/* nxl_doctor() and nxl_acl_line(). */
#include "inspection.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

constexpr char RESTART_WAIT_QUERY[] = "restart_wait=100ms";

static const char *build_user_url(const test_server *server, const char *user, const char *query)
{
    return append_url_query(format_string("redis://%s:pw@127.0.0.1:%d/1", user, server->port),
                            query);
}

/* Runs `line` as one command, split at spaces. */
static void run_command_line(test_server *server, const char *line)
{
    assert_null(strchr(line, '%'));
    server_execute(server, line);
}

static void test_default_server_satisfies_all_guarantees()
{
    test_server *server = server_start();
    const nxl_report *report = run_doctor(client_open(server_get_url(server, RESTART_WAIT_QUERY)));
    assert_true(report->healthy);
    assert_string_equal(format_verdicts(report), "hhhhhhh");
    assert_string_equal(report->topology, "single");
    const nxl_server_report *server_report = report->servers[0];
    assert_null(report->servers[1]);
    assert_contains(server_query_string(server, "INFO server"),
                    strchr(server_report->version, ' ') + 1);
    assert_in_range(server_report->round_trip_us, 1, 2000000);
    assert_string_equal(server_report->eviction_policy, "noeviction");
    assert_string_equal(server_report->persistence, "none");
    assert_string_equal(server_report->missing_rights, "");
    assert_null(server_report->acl_line);
    assert_int_equal(server_count_leftover_keys(server), 0);
}

static void test_zero_restart_wait_violates_guarantees_and_eviction_does_not()
{
    test_server *server = server_start();
    const nxl_report *report = run_doctor(client_open_default(server));
    assert_false(report->healthy);
    assert_string_equal(format_verdicts(report), "bbbhhhh");

    server_execute(server, "CONFIG SET maxmemory 1gb");
    server_execute(server, "CONFIG SET maxmemory-policy volatile-lru");
    report = run_doctor(client_open(server_get_url(server, RESTART_WAIT_QUERY)));
    assert_true(report->healthy);
    assert_string_equal(format_verdicts(report), "hhhhhhh");

    report = run_doctor(client_open_default(server));
    assert_contains(report->promises[0]->reason, "volatile-lru");
    assert_contains(report->promises[0]->reason, "restart_wait=0");
}

static void test_doctor_requires_info_but_not_config()
{
    test_server *server = server_start_with_config("rename-command CONFIG \"\"");
    const nxl_report *report = run_doctor(client_open(server_get_url(server, RESTART_WAIT_QUERY)));
    assert_true(report->healthy);
    assert_string_equal(report->servers[0]->persistence, "no-aof");

    server_execute(server, "ACL SETUSER no-info on >pw ~* &* +@all -info");
    report = run_doctor(client_open(build_user_url(server, "no-info", RESTART_WAIT_QUERY)));
    assert_false(report->healthy);
    assert_ok(report->lock_status);
    assert_string_equal(format_verdicts(report), "uuuhhhh");
    assert_string_equal(report->servers[0]->acl_line, "ACL SETUSER no-info +info");
}

static void test_missing_channel_permissions_keep_guarantees_and_report_polling()
{
    test_server *server = server_start();
    server_execute(server, "ACL SETUSER no-channels on >pw ~* resetchannels +@all");
    const nxl_report *report =
        run_doctor(client_open(build_user_url(server, "no-channels", RESTART_WAIT_QUERY)));
    assert_true(report->healthy);
    assert_contains(report->notes[0], "poll");
    assert_contains(report->servers[0]->missing_rights, "&lock:*");
    run_command_line(server, report->servers[0]->acl_line);
    assert_null(run_doctor(client_open(build_user_url(server, "no-channels", RESTART_WAIT_QUERY)))
                    ->servers[0]
                    ->acl_line);
}

static void test_failed_probe_lock_and_missing_permissions_are_reported()
{
    test_server *server = server_start();
    server_execute(server, "ACL SETUSER no-zadd on >pw ~* &* +@all -zadd");
    /* With a restart delay, opening would already fail: it writes the epoch record. */
    const nxl_report *report = run_doctor(client_open(build_user_url(server, "no-zadd", "")));
    assert_status(report->lock_status, NXL_DENIED);
    assert_string_equal(report->servers[0]->missing_rights, "+zadd");

    /* Only batched requests use these commands, so the probe lock alone would not detect that they
     * are denied. */
    server_execute(server, "ACL SETUSER no-batch on >pw ~* &* +@all -mget -zmscore");
    report = run_doctor(client_open(build_user_url(server, "no-batch", RESTART_WAIT_QUERY)));
    assert_status(report->lock_status, NXL_DENIED);
    assert_string_equal(report->servers[0]->missing_rights, "+mget +zmscore");

    server_execute(server, "CONFIG SET maxmemory 1");
    report = run_doctor(client_open(server_get_url(server, RESTART_WAIT_QUERY)));
    assert_false(report->healthy);
    assert_status(report->lock_status, NXL_UNAVAILABLE);
    assert_contains(report->lock_error, "OOM");
    assert_string_equal(format_verdicts(report), "uuuuuuu");
}

/* One line suffices, unless the report has a note that says otherwise. */
static void apply_suggested_acl_lines(test_server *server, const char *url)
{
    const nxl_report *report = run_doctor(client_open(url));
    run_command_line(server, report->servers[0]->acl_line);
    bool is_incomplete = *report->notes && strstr(*report->notes, "run doctor again");
    report = run_doctor(client_open(url));
    if (is_incomplete && report->servers[0]->acl_line) {
        run_command_line(server, report->servers[0]->acl_line);
        report = run_doctor(client_open(url));
    }
    assert_null(report->servers[0]->acl_line);
}

static void test_suggested_acl_line_grants_sufficient_permissions()
{
    const char *const queries[] = {"prefix=my%20app*", "prefix=", "format=redisson&prefix=a:"};
    test_server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        const char *user = format_string("user%zu", i);
        const char *url = build_user_url(server, user, queries[i]);
        server_execute(server, "ACL SETUSER %s on >pw resetchannels +select", user);
        apply_suggested_acl_lines(server, url);
        assert_break_hands_off_to_waiter(url, "job");
    }
}

static void test_suggested_acl_line_is_accepted_for_user_with_all_patterns()
{
    const char *const rules[] = {"+@all -@pubsub", "-@all +@connection +select"};
    test_server *server = server_start();
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        const char *user = format_string("user%zu", i);
        run_command_line(server, format_string("ACL SETUSER %s on >pw ~* &* %s", user, rules[i]));
        apply_suggested_acl_lines(server, build_user_url(server, user, ""));
        assert_break_hands_off_to_waiter(build_user_url(server, user, ""), "job");
    }
}

/* Asserts that the ACL rules in `line` permit each command that the script at `path` invokes as
 * call("NAME", ...), except the optional MSETEX. */
static void assert_acl_covers_script(const char *line, const char *path)
{
    FILE *file = fopen(path, "re");
    require(file);
    char *text = allocate_for_test(1 << 16);
    size_t length = fread(text, 1, (1 << 16) - 1, file);
    fclose(file);
    assert_true(length > 0);
    for (char *cursor = text; (cursor = strstr(cursor, "(\"")); cursor++) {
        int command_length = (int)strspn(cursor + 2, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
        const char *rule = format_string("+%.*s", command_length, cursor + 2);
        if (command_length && strncmp(cursor + 2 + command_length, "\"", 1) == 0 &&
            strcmp(rule, "+MSETEX") != 0 && !strcasestr(line, format_string("%s ", rule)) &&
            !strcasestr(line, format_string("%s|", rule)))
            fail_with("%s uses %s, which is missing from the ACL line", path, rule);
    }
}

static void test_acl_line_includes_every_command_used_by_scripts()
{
    char line[NXL_ACL_LINE_SIZE];
    assert_ok(nxl_acl_line("redis://app:secret@host?format=redisson", line));
    assert_contains(line, "ACL SETUSER app ~* ");
    assert_not_contains(line, "secret");
    glob_t scripts;
    assert_int_equal(glob(LUA_DIRECTORY "/{,*/}*.lua", GLOB_BRACE, nullptr, &scripts), 0);
    for (size_t i = 0; i < scripts.gl_pathc; i++)
        assert_acl_covers_script(line, scripts.gl_pathv[i]);
    globfree(&scripts);
    assert_status(nxl_acl_line("http://host", line), NXL_INVALID);
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_default_server_satisfies_all_guarantees),
        TEST(test_zero_restart_wait_violates_guarantees_and_eviction_does_not),
        TEST(test_doctor_requires_info_but_not_config),
        TEST(test_missing_channel_permissions_keep_guarantees_and_report_polling),
        TEST(test_failed_probe_lock_and_missing_permissions_are_reported),
        TEST(test_suggested_acl_line_grants_sufficient_permissions),
        TEST(test_suggested_acl_line_is_accepted_for_user_with_all_patterns),
        TEST(test_acl_line_includes_every_command_used_by_scripts),
    };
    return run_all_tests(tests);
}
