/* Acquires a lock on $NXLOCK_URL and checks that a second acquire fails. Valid as C11 and as
 * C++17. nxlock.h is included first, to check that it is self-contained. */
#include <nxlock.h>

#include <stdio.h>

int main(void)
{
    nxl_client_options client_options = NXL_CLIENT_OPTIONS_INIT;
    nxl_options options = NXL_OPTIONS_INIT;
    nxl_counters counters = NXL_COUNTERS_INIT;
    nxl_client *client;
    nxl_lock *lock;
    nxl_lock *second_lock;

    if (nxl_client_open_with(NULL, &client_options, &client) != NXL_OK ||
        nxl_acquire(client, "installed", 0, &options, &lock) != NXL_OK ||
        nxl_acquire(client, "installed", 0, &options, &second_lock) != NXL_BUSY ||
        nxl_release(lock) != NXL_OK) {
        fprintf(stderr, "unexpected status for lock \"installed\"; last error: %s\n",
                nxl_last_error());
        return 1;
    }
    nxl_client_counters(client, &counters);
    nxl_client_close(client);
    return counters.acquired == 1 ? 0 : 1;
}
