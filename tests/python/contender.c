/* Acquires argv[1], and prints its fence. */
#include <err.h>
#include <inttypes.h>
#include <nxlock.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    nxl_client *client = nullptr;
    nxl_lock *lock = nullptr;
    if (argc != 2)
        errx(2, "usage: %s NAME", argv[0]);
    if (nxl_client_open(nullptr, &client) != NXL_OK ||
        nxl_acquire(client, argv[1], NXL_FOREVER, nullptr, &lock) != NXL_OK)
        errx(1, "%s", nxl_last_error());
    printf("%" PRIu64 "\n", nxl_fence(lock));
    nxl_status status = nxl_release(lock);
    nxl_client_close(client);
    return status != NXL_OK;
}
