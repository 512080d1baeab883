/* TLS configuration. The certificate chain and host name are verified unless the URL sets
 * `insecure`. */
#ifndef NXL_RUNTIME_LINUX_TLS_H
#define NXL_RUNTIME_LINUX_TLS_H

#include "config/url.h"

/* The certificates and settings that a client's connections share. */
typedef struct nxl_tls nxl_tls;

/* Loads the certificate and key files of `url`. Returns NXL_INVALID if one cannot be loaded. */
[[nodiscard]] nxl_status nxl_tls_open(const nxl_url *url, nxl_tls **tls, nxl_error *error);

/* Accepts null. */
void nxl_tls_close(nxl_tls *tls);

/* Creates the SSL object for one connection, after reloading the files if one has changed. If they
 * cannot be loaded, as in the middle of a rotation, the previous ones stay in use. It verifies the
 * certificate against the URL's `sni`, or else `host`; if `host` is an IP address, a host name in
 * the URL is also accepted. Returns null if out of memory. */
struct ssl_st *nxl_tls_create_session(nxl_tls *tls, const char *host);

/* Returns the reason for the oldest error in this thread's OpenSSL error queue, and clears the
 * queue. */
const char *nxl_tls_pop_error_reason();

#endif
