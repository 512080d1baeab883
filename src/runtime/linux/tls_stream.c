#include "runtime/linux/tls_stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>

struct nxl_tls_stream {
    SSL *ssl;
    nxl_buffer *output;
    nxl_buffer pending_plaintext;
    bool is_ready;
    nxl_status status;
    nxl_error failure;
};

static bool is_rejection_alert(int reason)
{
    switch (reason - SSL_AD_REASON_OFFSET) {
    case SSL_AD_HANDSHAKE_FAILURE: /* TLS 1.2's alert for a missing client certificate */
    case SSL_AD_CERTIFICATE_REQUIRED:
    case SSL_AD_BAD_CERTIFICATE:
    case SSL_AD_UNSUPPORTED_CERTIFICATE:
    case SSL_AD_CERTIFICATE_REVOKED:
    case SSL_AD_CERTIFICATE_EXPIRED:
    case SSL_AD_CERTIFICATE_UNKNOWN:
    case SSL_AD_UNKNOWN_CA:
    case SSL_AD_DECRYPT_ERROR:
    case SSL_AD_ACCESS_DENIED:
        return true;
    default:
        return false;
    }
}

static nxl_status fail_verification(long verify_result, nxl_error *error)
{
    const char *hint = " (cacert= specifies a private CA)";
    if (verify_result == X509_V_ERR_HOSTNAME_MISMATCH ||
        verify_result == X509_V_ERR_IP_ADDRESS_MISMATCH)
        hint = " (sni= sets the expected name)";
    if (verify_result == X509_V_ERR_CERT_HAS_EXPIRED ||
        verify_result == X509_V_ERR_CERT_NOT_YET_VALID)
        hint = "";
    return nxl_fail(error, NXL_DENIED, "the server's TLS certificate does not verify: %s%s",
                    X509_verify_cert_error_string(verify_result), hint);
}

static nxl_status fail_with_ssl_error(const SSL *ssl, nxl_error *error)
{
    int reason = ERR_GET_REASON(ERR_peek_error());
    const char *text = nxl_tls_pop_error_reason();
    if (SSL_get_verify_mode(ssl) != SSL_VERIFY_NONE && SSL_get_verify_result(ssl) != X509_V_OK)
        return fail_verification(SSL_get_verify_result(ssl), error);
    if (is_rejection_alert(reason))
        return nxl_fail(error, NXL_DENIED,
                        "the server refused the TLS handshake: %s (cert= and key= set a client "
                        "certificate)",
                        text);
    if (reason == SSL_R_WRONG_VERSION_NUMBER)
        return nxl_fail(error, NXL_UNAVAILABLE, "the server does not speak TLS: use redis://");
    return nxl_fail(error, NXL_UNAVAILABLE, "TLS failed: %s", text);
}

/* Returns true if the OpenSSL call that returned `result` succeeded. Otherwise records the error in
 * `stream`, unless the call only needs more input. */
static bool check_ssl_result(nxl_tls_stream *stream, int result)
{
    int ssl_error = result > 0 ? SSL_ERROR_NONE : SSL_get_error(stream->ssl, result);
    if (ssl_error == SSL_ERROR_ZERO_RETURN)
        stream->status =
            nxl_fail(&stream->failure, NXL_UNAVAILABLE, "the server closed the connection");
    else if (ssl_error != SSL_ERROR_NONE && ssl_error != SSL_ERROR_WANT_READ)
        stream->status = fail_with_ssl_error(stream->ssl, &stream->failure);
    return result > 0;
}

static void flush_output(nxl_tls_stream *stream)
{
    BIO *output_bio = SSL_get_wbio(stream->ssl);
    size_t length = BIO_ctrl_pending(output_bio);
    char *end = length ? nxl_buffer_extend(stream->output, length) : nullptr;
    if (end)
        BIO_read_ex(output_bio, end, length, &length);
}

static nxl_status flush_and_get_status(nxl_tls_stream *stream, nxl_error *error)
{
    flush_output(stream);
    if (stream->status != NXL_OK)
        *error = stream->failure;
    return stream->status;
}

/* A memory BIO accepts any length, so a write is never partial. */
static void encrypt_bytes(nxl_tls_stream *stream, const char *bytes, size_t length)
{
    if (length && !SSL_write_ex(stream->ssl, bytes, length, &length))
        stream->status = fail_with_ssl_error(stream->ssl, &stream->failure);
}

static void advance_handshake(nxl_tls_stream *stream)
{
    stream->is_ready = check_ssl_result(stream, SSL_connect(stream->ssl));
    if (!stream->is_ready)
        return;
    encrypt_bytes(stream, stream->pending_plaintext.data, stream->pending_plaintext.length);
    nxl_buffer_free(&stream->pending_plaintext);
}

nxl_status nxl_tls_stream_open(nxl_tls *tls, const char *host, nxl_buffer *output,
                               nxl_tls_stream **stream, nxl_error *error)
{
    nxl_tls_stream *created = calloc(1, sizeof *created);
    SSL *ssl = nxl_tls_create_session(tls, host);
    if (ssl)
        SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    *stream = nullptr;
    if (!created || !ssl || !SSL_get_rbio(ssl) || !SSL_get_wbio(ssl)) {
        SSL_free(ssl);
        free(created);
        return nxl_fail_out_of_memory(error);
    }
    created->ssl = ssl;
    created->output = output;
    ERR_clear_error();
    advance_handshake(created);
    nxl_status status = flush_and_get_status(created, error);
    if (status == NXL_OK)
        *stream = created;
    else
        nxl_tls_stream_close(created);
    return status;
}

nxl_status nxl_tls_stream_write(nxl_tls_stream *stream, const char *bytes, size_t length,
                                nxl_error *error)
{
    if (!stream->is_ready)
        nxl_buffer_append(&stream->pending_plaintext, bytes, length);
    else if (stream->status == NXL_OK)
        encrypt_bytes(stream, bytes, length);
    if (stream->pending_plaintext.failed)
        stream->status = nxl_fail_out_of_memory(&stream->failure);
    return flush_and_get_status(stream, error);
}

static bool has_input(const SSL *ssl)
{
    return SSL_pending(ssl) || BIO_ctrl_pending(SSL_get_rbio(ssl));
}

nxl_status nxl_tls_stream_read(nxl_tls_stream *stream, char *bytes, size_t received_length,
                               size_t size, size_t *length, nxl_error *error)
{
    /* SSL_get_error() would misreport errors that the application left in this thread's queue. */
    ERR_clear_error();
    if (received_length &&
        !BIO_write_ex(SSL_get_rbio(stream->ssl), bytes, received_length, &received_length))
        stream->status = nxl_fail_out_of_memory(&stream->failure);
    if (stream->status == NXL_OK && !stream->is_ready)
        advance_handshake(stream);

    size_t read_length = 0;
    *length = 0;
    while (stream->status == NXL_OK && stream->is_ready && *length < size &&
           has_input(stream->ssl) &&
           check_ssl_result(
               stream, SSL_read_ex(stream->ssl, bytes + *length, size - *length, &read_length)))
        *length += read_length;
    return flush_and_get_status(stream, error);
}

bool nxl_tls_stream_is_ready(const nxl_tls_stream *stream)
{
    return stream->is_ready;
}

void nxl_tls_stream_close(nxl_tls_stream *stream)
{
    if (!stream)
        return;
    if (stream->is_ready && stream->status == NXL_OK) {
        SSL_shutdown(stream->ssl);
        ERR_clear_error();
        flush_output(stream);
    }
    SSL_free(stream->ssl);
    nxl_buffer_free(&stream->pending_plaintext);
    free(stream);
}
