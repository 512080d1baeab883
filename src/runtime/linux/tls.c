#include "runtime/linux/tls.h"

#include "runtime/linux/system.h"
#include "util/text.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static constexpr size_t HOST_SIZE = sizeof((nxl_address){}.host);

enum file_index : uint8_t { CA_FILE, CERTIFICATE_FILE, KEY_FILE, SYSTEM_CA_FILE, FILE_COUNT };

/* Differs whenever a file has been rewritten or replaced. Zero if it does not exist. */
typedef struct file_version {
    int64_t inode, size, change_seconds, change_nanoseconds;
} file_version;

struct nxl_tls {
    SSL_CTX *context;
    bool is_insecure;
    bool is_reloadable;
    char *paths[FILE_COUNT]; /* absolute; null for a file that is not used */
    file_version loaded_versions[FILE_COUNT];
    char sni[HOST_SIZE];
    nxl_address seed_addresses[NXL_SERVERS_MAX]; /* the URL's hosts, if used for discovery */
    size_t seed_count;
    bool is_passphrase_required;
};

const char *nxl_tls_pop_error_reason()
{
    const char *reason = ERR_reason_error_string(ERR_get_error());
    ERR_clear_error();
    return reason ? reason : "unknown cause";
}

static bool is_ip_address(const char *host)
{
    struct in6_addr ip;
    return inet_pton(AF_INET, host, &ip) == 1 || inet_pton(AF_INET6, host, &ip) == 1;
}

/* Excludes the trailing dot of a fully qualified name, which certificates omit. */
static size_t get_name_length(const char *host)
{
    size_t length = strlen(host);
    return length > 1 && host[length - 1] == '.' ? length - 1 : length;
}

/* Replaces OpenSSL's default callback, which would prompt on the terminal. */
static int reject_passphrase_prompt([[maybe_unused]] char *phrase, [[maybe_unused]] int size,
                                    [[maybe_unused]] int writing, void *user_data)
{
    ((nxl_tls *)user_data)->is_passphrase_required = true;
    return -1;
}

static nxl_status fail_to_load(const nxl_tls *tls, const char *parameter_name, const char *path,
                               nxl_error *error)
{
    const char *reason = nxl_tls_pop_error_reason();
    char error_prefix[sizeof(nxl_escaped_text) + 32];
    (void)snprintf(error_prefix, sizeof error_prefix, "cannot load %s \"%s\"", parameter_name,
                   nxl_escape_text(path).text);
    if (faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) != 0)
        return nxl_fail_errno(error, NXL_INVALID, error_prefix, errno);
    if (tls->is_passphrase_required)
        return nxl_fail(error, NXL_INVALID,
                        "%s: the key requires a pass phrase; use an unencrypted key", error_prefix);
    return nxl_fail(error, NXL_INVALID, "%s as PEM: %s", error_prefix, reason);
}

/* Cluster nodes and Sentinels usually announce IP addresses, which certificates seldom contain. For
 * those, a certificate for a seed host name is also accepted: the seed already controls which
 * addresses the client connects to. */
static int verify_certificate(int is_preverified, X509_STORE_CTX *store)
{
    if (is_preverified || X509_STORE_CTX_get_error(store) != X509_V_ERR_IP_ADDRESS_MISMATCH)
        return is_preverified;
    SSL *ssl = X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx());
    const nxl_tls *tls = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
    for (size_t i = 0; i < tls->seed_count; i++) {
        const char *host = tls->seed_addresses[i].host;
        if (!is_ip_address(host) &&
            X509_check_host(X509_STORE_CTX_get0_cert(store), host, get_name_length(host),
                            X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS, nullptr) == 1) {
            X509_STORE_CTX_set_error(store, X509_V_OK);
            return 1;
        }
    }
    return 0;
}

/* `cacert` replaces the system trust store instead of extending it. */
static nxl_status load_trust_store(const nxl_tls *tls, SSL_CTX *context, const char *path,
                                   nxl_error *error)
{
    SSL_CTX_set_verify(context, tls->is_insecure ? SSL_VERIFY_NONE : SSL_VERIFY_PEER,
                       verify_certificate);
    if (path && !SSL_CTX_load_verify_locations(context, path, nullptr))
        return fail_to_load(tls, "cacert", path, error);
    if (!path && !tls->is_insecure && !SSL_CTX_set_default_verify_paths(context))
        return nxl_fail(error, NXL_INVALID, "cannot load the system's certificates: %s",
                        nxl_tls_pop_error_reason());
    return NXL_OK;
}

static nxl_status load_client_certificate(nxl_tls *tls, SSL_CTX *context,
                                          const char *const paths[FILE_COUNT], nxl_error *error)
{
    const char *certificate = paths[CERTIFICATE_FILE];
    const char *key = paths[KEY_FILE] ? paths[KEY_FILE] : certificate;
    SSL_CTX_set_default_passwd_cb(context, reject_passphrase_prompt);
    SSL_CTX_set_default_passwd_cb_userdata(context, tls);
    /* With the key loaded first, SSL_CTX_check_private_key() detects a mismatch for every key
     * type. */
    if (!SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM))
        return fail_to_load(tls, paths[KEY_FILE] ? "key" : "a private key from cert", key, error);
    if (!SSL_CTX_use_certificate_chain_file(context, certificate))
        return fail_to_load(tls, "cert", certificate, error);
    if (SSL_CTX_check_private_key(context))
        return NXL_OK;
    ERR_clear_error();
    return nxl_fail(error, NXL_INVALID, "key \"%s\" does not belong to cert \"%s\"",
                    nxl_escape_text(key).text, nxl_escape_text(certificate).text);
}

static void read_file_versions(const nxl_tls *tls, file_version versions[FILE_COUNT])
{
    for (size_t i = 0; i < FILE_COUNT; i++) {
        struct stat file;
        versions[i] = tls->paths[i] && stat(tls->paths[i], &file) == 0
                          ? (file_version){(int64_t)file.st_ino, file.st_size, file.st_ctim.tv_sec,
                                           file.st_ctim.tv_nsec}
                          : (file_version){};
    }
}

/* Replaces tls->context only on success. Open sessions keep a reference to the previous one. */
static nxl_status load_context(nxl_tls *tls, const char *const paths[FILE_COUNT], nxl_error *error)
{
    file_version versions[FILE_COUNT];
    read_file_versions(tls, versions);
    ERR_clear_error();
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context)
        return nxl_fail(error, NXL_NO_RESOURCES, "cannot set up TLS: %s",
                        nxl_tls_pop_error_reason());
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_app_data(context, tls);

    nxl_status status = load_trust_store(tls, context, paths[CA_FILE], error);
    if (status == NXL_OK && paths[CERTIFICATE_FILE])
        status = load_client_certificate(tls, context, paths, error);
    SSL_CTX_free(status == NXL_OK ? tls->context : context);
    if (status == NXL_OK) {
        tls->context = context;
        memcpy(tls->loaded_versions, versions, sizeof versions);
    }
    return status;
}

static void reload_changed_files(nxl_tls *tls)
{
    file_version versions[FILE_COUNT];
    nxl_error ignored_error;
    read_file_versions(tls, versions);
    if (tls->is_reloadable && memcmp(versions, tls->loaded_versions, sizeof versions) != 0)
        (void)load_context(tls, (const char *const *)tls->paths, &ignored_error);
}

static const char *get_system_ca_path()
{
    const char *path = secure_getenv(X509_get_default_cert_file_env());
    return path ? path : X509_get_default_cert_file();
}

static nxl_status configure_tls(nxl_tls *tls, const nxl_url *url, nxl_error *error)
{
    /* OpenSSL's atexit cleanup must not run while an open client's thread is still using it. */
    OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr);
    (void)snprintf(tls->sni, sizeof tls->sni, "%s", url->sni ? url->sni : "");
    if (url->topology != NXL_TOPOLOGY_QUORUM && !url->sni) {
        memcpy(tls->seed_addresses, url->servers, sizeof tls->seed_addresses);
        tls->seed_count = url->server_count;
    }
    tls->is_insecure = url->insecure;
    tls->is_reloadable = true;

    const char *const paths[FILE_COUNT] = {
        [CA_FILE] = url->cacert,
        [CERTIFICATE_FILE] = url->cert,
        [KEY_FILE] = url->key,
        [SYSTEM_CA_FILE] = url->cacert || url->insecure ? nullptr : get_system_ca_path(),
    };
    nxl_status status = NXL_OK;
    for (size_t i = 0; i < FILE_COUNT && status == NXL_OK; i++) {
        if (paths[i])
            status = nxl_get_reloadable_path(paths[i], &tls->paths[i], error);
        tls->is_reloadable &= !paths[i] || tls->paths[i] || i == SYSTEM_CA_FILE;
    }
    return status == NXL_OK ? load_context(tls, paths, error) : status;
}

nxl_status nxl_tls_open(const nxl_url *url, nxl_tls **tls, nxl_error *error)
{
    *tls = calloc(1, sizeof **tls);
    if (!*tls)
        return nxl_fail_out_of_memory(error);
    nxl_status status = configure_tls(*tls, url, error);
    if (status != NXL_OK) {
        nxl_tls_close(*tls);
        *tls = nullptr;
    }
    return status;
}

void nxl_tls_close(nxl_tls *tls)
{
    if (!tls)
        return;
    for (size_t i = 0; i < FILE_COUNT; i++)
        free(tls->paths[i]);
    SSL_CTX_free(tls->context);
    free(tls);
}

static bool set_expected_peer(SSL *ssl, const char *host)
{
    /* An IP address is verified, but is not allowed in SNI. */
    if (is_ip_address(host))
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host);

    char name[HOST_SIZE];
    (void)snprintf(name, sizeof name, "%.*s", (int)get_name_length(host), host);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set_tlsext_host_name(ssl, name) && SSL_set1_host(ssl, name);
}

SSL *nxl_tls_create_session(nxl_tls *tls, const char *host)
{
    reload_changed_files(tls);
    SSL *ssl = SSL_new(tls->context);
    if (ssl && set_expected_peer(ssl, *tls->sni ? tls->sni : host))
        return ssl;
    SSL_free(ssl);
    ERR_clear_error();
    return nullptr;
}
