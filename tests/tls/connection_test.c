/* TLS through the public API. The tests run in the directory of the certificates. */
#include "support/support.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Starts a TLS-only server that presents the file `certificate`.crt. */
static test_server *start_tls_server_with_role(server_role role, const char *certificate,
                                               const char *configuration)
{
    char *directory = defer_cleanup(free, getcwd(nullptr, 0));
    test_server *server = server_create(role);
    server_configure(server, "port 0\ntls-port %d\ntls-auth-clients no", server->port);
    server_configure(server, "tls-ca-cert-file \"%s/ca.crt\"", directory);
    server_configure(server, "tls-cert-file \"%s/%s.crt\"", directory, certificate);
    server_configure(server, "tls-key-file \"%s/%s.key\"\n%s", directory, certificate,
                     configuration);
    server_launch(server);
    return server;
}

static test_server *start_tls_server(const char *certificate, const char *configuration)
{
    return start_tls_server_with_role(SERVER_STANDALONE, certificate, configuration);
}

static const char *build_tls_url(const char *host, int port, const char *query)
{
    return append_url_query(format_string("rediss://%s:%d", host, port), query);
}

static const char *build_hostname_url(const test_server *server, const char *query)
{
    return build_tls_url("localhost", server->port, query);
}

static const char *build_ip_url(const test_server *server, const char *query)
{
    return build_tls_url("127.0.0.1", server->port, query);
}

static void assert_acquire_succeeds(test_server *server, const char *url)
{
    nxl_lock *lock = acquire_lock(client_open(url), "job", nullptr);
    assert_int_equal(server_query_integer(server, "EXISTS lock:job"), 1);
    assert_ok(nxl_release(lock));
}

static void test_private_ca_verifies_hostname_and_ip_address()
{
    test_server *server = start_tls_server("server", "");
    assert_acquire_succeeds(server, build_hostname_url(server, "cacert=ca.crt"));
    assert_acquire_succeeds(server, build_ip_url(server, "cacert=ca.crt"));
}

static void test_unknown_ca_is_rejected_before_password_is_sent()
{
    test_server *server = start_tls_server("server", "");
    assert_fails(try_open_client(build_hostname_url(server, "")), NXL_DENIED, "cacert=");
    assert_fails(
        try_open_client(build_tls_url(":secret@localhost", server->port, "cacert=other-ca.crt")),
        NXL_DENIED, "does not verify");
    assert_int_equal(server_count_calls(server, "auth"), 0);
}

static void open_with_system_trust(void *shared)
{
    assert_ok(try_open_client(build_tls_url("localhost", *(int *)shared, "")));
    assert_status(
        try_open_client(build_tls_url("localhost", *(int *)shared, "cacert=other-ca.crt")),
        NXL_DENIED);
}

static void test_system_trust_store_is_used_unless_cacert_is_set()
{
    int *port = allocate_shared(sizeof *port);
    *port = start_tls_server("server", "")->port;
    const char *environment[] = {"SSL_CERT_FILE=ca.crt", nullptr};
    worker_join(worker_start_with_environment(open_with_system_trust, port, environment));
}

static void test_certificate_for_other_hostname_requires_sni()
{
    test_server *server = start_tls_server("other-host", "");
    assert_fails(try_open_client(build_hostname_url(server, "cacert=ca.crt")), NXL_DENIED,
                 "mismatch");
    assert_fails(try_open_client(build_ip_url(server, "cacert=ca.crt")), NXL_DENIED,
                 "IP address mismatch");
    assert_fails(try_open_client(build_hostname_url(server, "cacert=ca.crt&sni=b.example")),
                 NXL_DENIED, "mismatch");
    assert_acquire_succeeds(server, build_ip_url(server, "cacert=ca.crt&sni=locks.example"));
    assert_acquire_succeeds(server, build_ip_url(server, "cacert=ca.crt&sni=Locks.Example."));
}

static void test_expired_certificate_is_accepted_only_with_insecure()
{
    test_server *server = start_tls_server("expired", "");
    assert_fails(try_open_client(build_hostname_url(server, "cacert=ca.crt&insecure=false")),
                 NXL_DENIED, "expired");
    assert_acquire_succeeds(server, build_hostname_url(server, "insecure=true"));
}

static void test_client_certificate_authentication()
{
    const char *versions[] = {"TLSv1.2", "TLSv1.3"};
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        test_server *server = start_tls_server(
            "server", format_string("tls-auth-clients yes\ntls-protocols %s", versions[i]));
        assert_acquire_succeeds(
            server, build_hostname_url(server, "cacert=ca.crt&cert=client.crt&key=client.key"));
        assert_acquire_succeeds(server,
                                build_hostname_url(server, "cacert=ca.crt&cert=client.pem"));
        assert_fails(try_open_client(build_hostname_url(server, "cacert=ca.crt")), NXL_DENIED,
                     "cert= and key=");
        assert_fails(
            try_open_client(build_hostname_url(
                server, "cacert=ca.crt&cert=untrusted-client.crt&key=untrusted-client.key")),
            NXL_DENIED, "refused the TLS handshake");
    }
}

static void test_invalid_certificate_or_key_file_is_named_in_error()
{
    const char *cases[][2] = {
        {"cacert=absent.crt", "cacert \"absent.crt\": No such file"},
        {"cacert=ca.key", "cacert \"ca.key\" as PEM"},
        {"cert=absent.crt&key=client.key", "cert \"absent.crt\": No such file"},
        {"cert=client.crt", "a private key from cert"},
        {"cert=client.crt&key=untrusted-client.key", "does not belong"},
        {"cert=client.crt&key=encrypted.key", "pass phrase"},
    };
    int port = reserve_port();
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(try_open_client(build_tls_url("127.0.0.1", port, cases[i][0])), NXL_INVALID,
                     cases[i][1]);
}

static void test_scheme_mismatch_error_suggests_correct_scheme()
{
    assert_fails(try_open_client(server_get_url(start_tls_server("server", ""), "")),
                 NXL_UNAVAILABLE, "rediss://");
    assert_fails(try_open_client(build_ip_url(server_start(), "insecure&timeout=1s")),
                 NXL_UNAVAILABLE, "use redis://");
}

/* Redis ignores SNI, so this mock server records the ClientHello and replies in plain text. */
typedef struct hello_recorder {
    int listen_fd;
    char bytes[4096];
} hello_recorder;

static void *record_client_hello(void *argument)
{
    hello_recorder *recorder = argument;
    int connection = accept(recorder->listen_fd, nullptr, nullptr);
    require(read(connection, recorder->bytes, sizeof recorder->bytes) > 0);
    require(write(connection, "-ERR what\r\n", 11) == 11);
    close(connection);
    return nullptr;
}

static bool client_hello_contains(const char *host, const char *query, const char *name)
{
    int port = reserve_port();
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    hello_recorder *recorder = allocate_for_test(sizeof *recorder);
    recorder->listen_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(recorder->listen_fd >= 0);
    setsockopt(recorder->listen_fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    require(bind(recorder->listen_fd, (struct sockaddr *)&address, sizeof address) == 0);
    require(listen(recorder->listen_fd, 1) == 0);

    pthread_t thread;
    require(pthread_create(&thread, nullptr, record_client_hello, recorder) == 0);
    assert_fails(try_open_client(build_tls_url(host, port, query)), NXL_UNAVAILABLE,
                 "does not speak TLS");
    pthread_join(thread, nullptr);
    close(recorder->listen_fd);
    return memmem(recorder->bytes, sizeof recorder->bytes, name, strlen(name));
}

static void test_sni_is_sent_for_hostnames_but_not_ip_addresses()
{
    assert_true(client_hello_contains("localhost", "insecure", "localhost"));
    assert_true(client_hello_contains("127.0.0.1", "insecure&sni=locks.example", "locks.example"));
    assert_false(client_hello_contains("127.0.0.1", "insecure", "127.0.0.1"));
}

static void test_holder_and_waiter_survive_dropped_connections()
{
    test_server *server = start_tls_server("server", "");
    fault_proxy *proxy = proxy_start(server->port);
    const char *url = build_tls_url("localhost", proxy_get_port(proxy), "cacert=ca.crt");
    nxl_client *client = client_open(url);
    nxl_lock *lock = acquire_lock(client, "job", nullptr);
    test_waiter *waiter = waiter_start(client_open(url), "job", TEST_TIMEOUT_MS, nullptr);
    wait_until(server_count_waiters(server, "job") == 1);

    proxy_close_connections(proxy);
    assert_ok(try_acquire_and_release_within(client, "other", TEST_TIMEOUT_MS, nullptr));
    assert_true(get_counters(client).reconnects > 0);
    assert_ok(nxl_release(lock));
    assert_ok(nxl_release(waiter_await_lock(waiter)));
}

static void test_certificate_is_verified_on_reconnect()
{
    fault_proxy *proxy = proxy_start(start_tls_server("server", "")->port);
    nxl_client *client =
        client_open(build_tls_url("localhost", proxy_get_port(proxy), "cacert=ca.crt"));
    test_server *wrong_host_server = start_tls_server("other-host", "");
    proxy_set_server_port(proxy, wrong_host_server->port);
    proxy_close_connections(proxy);
    wait_until(try_acquire_and_release(client, "job", nullptr) == NXL_DENIED);
    assert_int_equal(server_count_script_calls(wrong_host_server), 0);
}

static void test_request_spans_multiple_tls_records()
{
    constexpr int NAME_COUNT = 300;
    test_server *server = start_tls_server("server", "");
    const char *names[NAME_COUNT];
    for (int i = 0; i < NAME_COUNT; i++)
        names[i] = format_string("%01000d", i);
    nxl_lock *lock;
    nxl_client *client = client_open(build_hostname_url(server, "cacert=ca.crt"));
    assert_ok(nxl_acquire_all(client, names, NAME_COUNT, TEST_TIMEOUT_MS, nullptr, &lock));
    assert_int_equal(server_query_integer(server, "EXISTS lock:%s", names[NAME_COUNT - 1]), 1);
    assert_ok(nxl_release(lock));
    assert_no_leftover_keys(server);
}

static const char *start_sentinel_and_get_url(const test_server *primary)
{
    test_server *sentinel = start_tls_server_with_role(
        SERVER_SENTINEL, "name-only",
        format_string("tls-replication yes\nsentinel monitor locks 127.0.0.1 %d 1", primary->port));
    return format_string("rediss-sentinel://localhost:%d?restart_wait=0&cacert=ca.crt#locks",
                         sentinel->port);
}

static void test_discovered_address_is_verified_against_url_hostname()
{
    test_server *primary = start_tls_server("name-only", "");
    assert_acquire_succeeds(primary, start_sentinel_and_get_url(primary));
    assert_fails(try_open_client(build_ip_url(primary, "cacert=ca.crt")), NXL_DENIED,
                 "does not verify");
    assert_fails(try_open_client(start_sentinel_and_get_url(start_tls_server("other-host", ""))),
                 NXL_DENIED, "does not verify");

    test_server *node =
        start_tls_server_with_role(SERVER_CLUSTER_NODE, "name-only",
                                   "tls-cluster yes\ncluster-announce-ip 127.0.0.1\n"
                                   "cluster-require-full-coverage no");
    server_execute(node, "CLUSTER ADDSLOTS %lld",
                   server_query_integer(node, "CLUSTER KEYSLOT lock:job"));
    assert_acquire_succeeds(node, build_hostname_url(node, "cacert=ca.crt"));
}

static void copy_file(const char *source, const char *destination)
{
    const char *argv[] = {"cp", source, destination, nullptr};
    require(process_wait(process_start(argv, nullptr, nullptr)) == 0);
}

static void test_certificate_files_are_reloaded_for_new_connection()
{
    test_server *server = start_tls_server("server", "tls-auth-clients yes");
    const char *directory = create_temp_directory();
    const char *ca_path = format_string("%s/ca.crt", directory);
    const char *certificate_path = format_string("%s/client.crt", directory);
    const char *key_path = format_string("%s/client.key", directory);
    copy_file("ca.crt", ca_path);
    copy_file("client.crt", certificate_path);
    copy_file("client.key", key_path);
    nxl_client *client = client_open(build_hostname_url(
        server, format_string("cacert=%s&cert=%s&key=%s", ca_path, certificate_path, key_path)));

    /* Until the key matches the new certificate, the previous pair stays in use. */
    copy_file("untrusted-client.crt", certificate_path);
    server_execute(server, "CLIENT KILL TYPE normal");
    assert_ok(try_acquire_and_release(client, "job", nullptr));

    copy_file("untrusted-client.key", key_path);
    server_execute(server, "CONFIG SET tls-ca-cert-file %s",
                   (char *)defer_cleanup(free, realpath("other-ca.crt", nullptr)));
    server_execute(server, "CLIENT KILL TYPE normal");
    assert_ok(try_acquire_and_release(client, "job", nullptr));

    copy_file("other-ca.crt", ca_path);
    server_execute(server, "CLIENT KILL TYPE normal");
    assert_fails(try_acquire_and_release(client, "job", nullptr), NXL_DENIED, "does not verify");
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_private_ca_verifies_hostname_and_ip_address),
        TEST(test_discovered_address_is_verified_against_url_hostname),
        TEST(test_unknown_ca_is_rejected_before_password_is_sent),
        TEST(test_system_trust_store_is_used_unless_cacert_is_set),
        TEST(test_certificate_for_other_hostname_requires_sni),
        TEST(test_expired_certificate_is_accepted_only_with_insecure),
        TEST(test_client_certificate_authentication),
        TEST(test_invalid_certificate_or_key_file_is_named_in_error),
        TEST(test_scheme_mismatch_error_suggests_correct_scheme),
        TEST(test_sni_is_sent_for_hostnames_but_not_ip_addresses),
        TEST(test_holder_and_waiter_survive_dropped_connections),
        TEST(test_certificate_is_verified_on_reconnect),
        TEST(test_certificate_files_are_reloaded_for_new_connection),
        TEST(test_request_spans_multiple_tls_records),
    };
    return run_all_tests(tests);
}
