/* Starts and stops a client's threads and descriptors. */
#ifndef NXL_RUNTIME_CLIENT_LIFECYCLE_H
#define NXL_RUNTIME_CLIENT_LIFECYCLE_H

#include "runtime/client.h"

/* Initializes the core and starts the background thread. Takes ownership of *url. */
[[nodiscard]] nxl_status nxl_client_start(nxl_url *url, const nxl_client_options *options,
                                          nxl_client **result, nxl_error *error);

/* Stops the threads, runs the remaining callbacks, closes the descriptors, and drops the open
 * client's reference. */
void nxl_client_stop(nxl_client *client);

#endif
