/* Keeps a client's credentials current, from the get_credentials callback or else password_file.
 *
 * A thread of its own reads the source without the mutex, so a slow source delays no renewal.
 * Connections use the credentials that it has read last, and wait for it only after a denial. */
#ifndef NXL_RUNTIME_CREDENTIALS_H
#define NXL_RUNTIME_CREDENTIALS_H

#include "runtime/client.h"

struct nxl_credentials {
    char *user; /* nullptr keeps the current one */
    char *password;
    int64_t refresh_ms;
};

/* Frees the strings. */
void nxl_credentials_clear(nxl_credentials *credentials);

/* Called before the core exists. Runs the callback once for each URL, and sets
 * client->credential_refresher if there is a source. Close it even after a failure. */
[[nodiscard]] nxl_status nxl_credential_refresher_open(nxl_client *client, nxl_error *error);

/* Starts the thread, if there is a source. */
[[nodiscard]] nxl_status nxl_credential_refresher_start(nxl_client *client, nxl_error *error);

/* Called without the mutex. Waits for a callback that is running. */
void nxl_credential_refresher_close(nxl_client *client);

/* Whether the calling thread is the one that runs the callback. */
bool nxl_credential_refresher_is_current_thread(const nxl_client *client);

/* Called with the mutex, for a connection that opens or awaits credentials. */
void nxl_credential_refresher_notify(nxl_client *client, nxl_connection *connection);

#endif
