/* TLS for one connection, over memory BIOs. OpenSSL never accesses the descriptor, so it can
 * neither block nor raise SIGPIPE. After a failure, every call returns the same error. */
#ifndef NXL_RUNTIME_LINUX_TLS_STREAM_H
#define NXL_RUNTIME_LINUX_TLS_STREAM_H

#include "runtime/linux/tls.h"
#include "util/buffer.h"

typedef struct nxl_tls_stream nxl_tls_stream;

/* This and every later call append the encrypted bytes to be sent to `output`. */
[[nodiscard]] nxl_status nxl_tls_stream_open(nxl_tls *tls, const char *host, nxl_buffer *output,
                                             nxl_tls_stream **stream, nxl_error *error);

/* Buffers the plaintext until the handshake has authenticated the server. */
[[nodiscard]] nxl_status nxl_tls_stream_write(nxl_tls_stream *stream, const char *bytes,
                                              size_t length, nxl_error *error);

/* Consumes `received_length` encrypted bytes from `bytes`, and overwrites them with `*length` bytes
 * of plaintext, even on failure. More plaintext can be pending only if `*length` equals `size`. */
[[nodiscard]] nxl_status nxl_tls_stream_read(nxl_tls_stream *stream, char *bytes,
                                             size_t received_length, size_t size, size_t *length,
                                             nxl_error *error);

/* Returns true once the handshake has finished. */
bool nxl_tls_stream_is_ready(const nxl_tls_stream *stream);

/* Accepts null. */
void nxl_tls_stream_close(nxl_tls_stream *stream);

#endif
