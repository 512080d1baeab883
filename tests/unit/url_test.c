#include "config/url_address_map.h"
#include "config/url_parser.h"

#include "unit.h"

#include <stdio.h>

static nxl_url url;

static void parse_url(const char *text)
{
    nxl_error error;
    nxl_url_free(&url);
    if (nxl_url_parse(text, &url, &error) != NXL_OK)
        fail_msg("%s: %s", text, error.text);
}

/* Also asserts that the message contains neither "secA" nor "secB", the parts of the test
 * passwords. */
static void assert_invalid_url(const char *text, const char *expected_message)
{
    nxl_error error;
    nxl_url_free(&url);
    if (nxl_url_parse(text, &url, &error) != NXL_INVALID)
        fail_msg("expected NXL_INVALID for %s", text);
    assert_contains(error.text, expected_message);
    if (strstr(error.text, "secA") || strstr(error.text, "secB") || strstr(error.text, "secb"))
        fail_msg("%s leaks its password: %s", text, error.text);
}

static void assert_server(size_t index, const char *expected)
{
    assert_string_equal(nxl_address_format(&url.servers[index]).text, expected);
}

static void minimal_url_has_defaults([[maybe_unused]] void **state)
{
    parse_url("redis://locks.example");
    assert_int_equal(url.topology, NXL_TOPOLOGY_DIRECT);
    assert_int_equal(url.server_count, 1);
    assert_server(0, "locks.example:6379");
    assert_int_equal(url.database, 0);
    assert_string_equal(url.prefix, "lock:");
    assert_int_equal(url.timeout, 2 * NXL_SECOND);
    assert_int_equal(url.restart_wait, 10 * NXL_SECOND);
    assert_false(url.tls || url.user || url.password || url.replicas);
}

static void equivalent_forms_are_normalized([[maybe_unused]] void **state)
{
    static const char *const forms[] = {
        "REDIS://My_Host:7000/3",
        " redis://my_host:7000/3\r\n",
        "redis://:@my_host:7000/3?",
        "redis://my_host:7000/?db=3&",
        "valkey://my_host:7000/3/",
        "Valkeys://my_host:7000/3/?ssl_cert_reqs=CERT_REQUIRED&ssl=True",
        "redis://my_host:7000?family=0&database=3&protocol=3&clientName=a%3Db",
        "redis+ssl://my_host:7000/3?verifyPeer=FULL&skip_verify=false&dial_timeout=3s"};
    for (size_t i = 0; i < ARRAY_LENGTH(forms); i++) {
        parse_url(forms[i]);
        assert_server(0, "my_host:7000");
        assert_int_equal(url.database, 3);
        assert_null(url.password);
    }
}

static void passwords_are_decoded_exactly([[maybe_unused]] void **state)
{
    static const char *const cases[][2] = {
        {"p%40%2F%3f%23%25", "p@/?#%"},
        {"a@b@c", "a@b@c"},
        {"a:b,c", "a:b,c"},
        {"密码 +[x]&=", "密码 +[x]&="},
        {"100%", "100%"},
        {"%zz%4", "%zz%4"},
        {"%0D%0A", "\r\n"},
        {"", ""},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char text[128];
        (void)snprintf(text, sizeof text, "redis://app%%31:%s@host", cases[i][0]);
        parse_url(text);
        assert_string_equal(url.user, "app1");
        assert_string_equal(url.password, cases[i][1]);
        assert_server(0, "host:6379");
    }
}

static void every_topology_is_parsed([[maybe_unused]] void **state)
{
    parse_url("unix:///run/redis@main/a%20b.sock?db=2");
    assert_server(0, "/run/redis@main/a b.sock");
    assert_int_equal(url.database, 2);

    parse_url("unix://:pw@/run/redis.sock");
    assert_server(0, "/run/redis.sock");
    assert_string_equal(url.password, "pw");

    parse_url(
        "rediss-sentinel://:pw@a,[0:0::1]:5000/1?sentinel_user=u&sentinel_password=s%26#Main");
    assert_true(url.tls && url.topology == NXL_TOPOLOGY_SENTINEL);
    assert_server(0, "a:26379");
    assert_server(1, "[::1]:5000");
    assert_string_equal(url.master, "Main");
    assert_string_equal(url.sentinel_user, "u");
    assert_string_equal(url.sentinel_password, "s&");

    parse_url("redis-quorum://a,a:1,10.0.0.1");
    assert_true(!url.tls && url.topology == NXL_TOPOLOGY_QUORUM);
    assert_int_equal(url.server_count, 3);
    assert_server(2, "10.0.0.1:6379");
}

static void every_query_key_is_parsed([[maybe_unused]] void **state)
{
    parse_url("rediss://h?prefix={锁}+:&timeout=250ms&restart_wait=0&replicas=2&password_file=/p"
              "&cacert=/ca&cert=/c&key=/k&sni=name&insecure");
    assert_string_equal(url.prefix, "{锁}+:");
    assert_int_equal(url.timeout, 250 * NXL_MS);
    assert_int_equal(url.restart_wait, 0);
    assert_int_equal(url.replicas, 2);
    assert_string_equal(url.password_file, "/p");
    assert_string_equal(url.cacert, "/ca");
    assert_string_equal(url.cert, "/c");
    assert_string_equal(url.key, "/k");
    assert_string_equal(url.sni, "name");
    assert_true(url.insecure);

    parse_url("rediss://h?insecure=False&format=redisson");
    assert_false(url.insecure);
    assert_int_equal(url.format, NXL_FORMAT_REDISSON);
    assert_string_equal(url.prefix, "");
    parse_url("redis://h?prefix=");
    assert_string_equal(url.prefix, "");
}

static void other_clients_keys_are_translated([[maybe_unused]] void **state)
{
    parse_url("rediss://a,b:1?addr=c:2&addr=d&ssl_ca_certs=/ca&ssl_certfile=/c&ssl_keyfile=/k");
    assert_int_equal(url.server_count, 4);
    assert_server(2, "c:2");
    assert_string_equal(url.cacert, "/ca");
    assert_string_equal(url.cert, "/c");
    assert_string_equal(url.key, "/k");

    parse_url("redis+unix:///run/redis.sock?username=app&password=p%26&db=1");
    assert_string_equal(url.user, "app");
    assert_string_equal(url.password, "p&");

    parse_url("valkeys-sentinel://a?sentinelMasterId=main&ssl_cert_reqs=none&insecure=true");
    assert_string_equal(url.master, "main");
    assert_true(url.tls && url.insecure);
}

static void address_map_prefers_entry_with_port([[maybe_unused]] void **state)
{
    parse_url("redis://h?address_map=10.0.0.1=Gateway,10.0.0.1:1=b:2,[fd00:0::1]:3=[::1]:4");
    static const struct {
        nxl_address announced;
        const char *expected;
    } cases[] = {{{"10.0.0.1", 1}, "b:2"},
                 {{"10.0.0.1", 5}, "gateway:5"},
                 {{"fd00::1", 3}, "[::1]:4"},
                 {{"10.0.0.2", 1}, "10.0.0.2:1"}};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        nxl_address address = cases[i].announced;
        nxl_url_map_address(&url, &address);
        assert_string_equal(nxl_address_format(&address).text, cases[i].expected);
    }
}

static void invalid_urls_report_cause([[maybe_unused]] void **state)
{
    static const char *const cases[][2] = {
        {" \n", "empty"},
        {"localhost:6379", "scheme"},
        {"http://h", "scheme"},
        {"\"redis://h\"", "quotes"},
        {"redis://a\nredis://b", "line break"},
        {"redis://", "host is missing"},
        {"redis://::1", "brackets"},
        {"redis://h:", "port"},
        {"redis://h:0", "port"},
        {"redis://h:65536", "port"},
        {"redis://$HOST", "host"},
        {"redis://[::1", "host"},
        {"redis://a,b?addr=b", "twice"},
        {"unix:///x?addr=b", "requires redis://"},
        {"redis://h/1?database=2", "twice"},
        {"redis://h?family=0?db=2", "separate keys with &"},
        {"redis://h?keyPrefix=app:", "use prefix="},
        {"redis://h?master_name=m", "redis-sentinel://"},
        {"redis-sentinel://a?sentinelMasterId=m#n", "twice"},
        {"redis-sentinel://a?sentinel_count=0#m", "from 1 to 32"},
        {"redis://h?address_map=a:1", "entry 1 of address_map"},
        {"redis://h?address_map=a=b,c:1=d", "entry 2 of address_map"},
        {"redis://h?address_map=a=b,A=c", "repeats"},
        {"rediss://h?ssl_cert_reqs=none", "add insecure=true"},
        {"rediss://h?ssl_check_hostname=False", "add insecure=true"},
        {"rediss://h?skip_verify=true", "add insecure=true"},
        {"rediss://h?verifyPeer=CA", "add insecure=true"},
        {"rediss://h/#insecure", "insecure=true"},
        {"rediss://h?ssl_cert_reqs=required&insecure", "remove one"},
        {"rediss://h?ssl_cert_reqs", "must be one of"},
        {"redis://h?ssl_cert_reqs=required", "requires TLS"},
        {"redis://h?ssl=true", "agree with the scheme"},
        {"rediss://h?tls=false", "agree with the scheme"},
        {"redis://h/x", "database"},
        {"redis://h/-1", "database"},
        {"redis://h/1/2", "database"},
        {"redis://h/4294967297", "database"},
        {"redis://h/1?db=2", "twice"},
        {"redis://h#main", "only for redis-sentinel"},
        {"unix://run/x", "absolute path"},
        {"unix:///", "absolute path"},
        {"redis-sentinel://a", "#mymaster"},
        {"redis-sentinel://a#m?timeout=1", "must end"},
        {"redis-sentinel://a?sentinel_user=u#m", "requires sentinel_password"},
        {"redis-quorum://a,b", "at least 3"},
        {"redis-quorum://a,b,A:6379", "positions 1 and 3"},
        {"redis-quorum://[::1],b,[0::1]", "twice"},
        {"redis-quorum://a,b,c,", "missing"},
        {"redis-quorum://a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p", "more than 15"},
        {"redis-quorum://a,b,c?replicas=1", "quorum"},
        {"redis://h?timout=1", "unknown key \"timout\""},
        {"redis://h?prefix=a&prefix=b", "twice"},
        {"redis://h?prefix", "requires a value"},
        {"redis://h?prefix=a?db=2", "separate keys with &"},
        {"redis://h?prefix={a", "hash tag"},
        {"redis://h?prefix={}{a}", "hash tag"},
        {"redis://h?prefix=a%00b", "NUL"},
        {"redis://h?format=json", "string or redisson"},
        {"redis-quorum://a,b,c?format=redisson", "one primary"},
        {"redis://h?openings=often", "true or false"},
        {"redis://h?openings&format=redisson", "need no yield windows"},
        {"redis://h?timeout=0", "timeout (\"0\") must be"},
        {"redis://h?restart_wait=-1", "restart_wait"},
        {"redis://h?restart_wait=1ms", "100ms"},
        {"redis://h?replicas=1001", "replicas (\"1001\") must be an integer from 0 to 1000"},
        {"redis://h?replicas=x", "replicas"},
        {"redis://h?cacert=/ca", "requires TLS"},
        {"rediss://h?cacert=", "requires a value"},
        {"rediss://h?key=/k", "requires cert"},
        {"rediss://h?insecure=", "true or false"},
        {"redis://h?sentinel_password=secA", "requires redis-sentinel"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_invalid_url(cases[i][0], cases[i][1]);
}

static void errors_omit_misplaced_passwords([[maybe_unused]] void **state)
{
    static const char *const cases[][2] = {
        {"redis://:secA/secB@h", "%2F"},
        {"redis://u:1?secA=secB@h", "%3F"},
        {"redis://u:secA@secB#secA@h", "%23"},
        {"unix://u:secA/secB@/x", "%2F"},
        {"redis://u:secA", "port"},
        {"u:secA://secB@h", "scheme"},
        {"redis://:secA%00secB@h", "NUL"},
        {"redis://h?password=secA&secB", "%26"},
        {"redis://h?password=secA&timeout=secB", "timeout must be"},
        {"redis://:secA@h?password=secB", "twice"},
        {"redis://h?password:secA", "\"password...\""},
        {"redis-sentinel://h?sentinel_password=secA&secB#m", "%26"},
        {"redis-sentinel://h?sentinel_password=secA#secB#m", "%23"},
        {"redis-sentinel://h?sentinel_password=secA@secB#m", "%40"},
        {"redis-sentinel://h?sentinel_password=secA&timeout=secB#m", "timeout must be"},
        {"redis-sentinel://h?timeout=1;sentinel_password=secA#m", "timeout (\"1...\")"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_invalid_url(cases[i][0], cases[i][1]);
}

static void overlong_components_are_rejected([[maybe_unused]] void **state)
{
    static const struct {
        const char *url_prefix;
        int max_length;
        const char *expected_message;
    } cases[] = {{"redis://", 255, "host"},
                 {"unix:///", 106, "107"},
                 {"redis://h?prefix=", NXL_PREFIX_MAX, "256"},
                 {"rediss://h?sni=", 253, "253"}};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char text[512];
        (void)snprintf(text, sizeof text, "%s%0*d", cases[i].url_prefix, cases[i].max_length, 0);
        parse_url(text);
        (void)snprintf(text, sizeof text, "%s%0*d", cases[i].url_prefix, cases[i].max_length + 1,
                       0);
        assert_invalid_url(text, cases[i].expected_message);
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(minimal_url_has_defaults),
        cmocka_unit_test(equivalent_forms_are_normalized),
        cmocka_unit_test(passwords_are_decoded_exactly),
        cmocka_unit_test(every_topology_is_parsed),
        cmocka_unit_test(every_query_key_is_parsed),
        cmocka_unit_test(other_clients_keys_are_translated),
        cmocka_unit_test(address_map_prefers_entry_with_port),
        cmocka_unit_test(invalid_urls_report_cause),
        cmocka_unit_test(errors_omit_misplaced_passwords),
        cmocka_unit_test(overlong_components_are_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
