/* Acquires a lock, does some work while holding it, and releases it.
 *
 *     NXLOCK_URL=redis://localhost basic NAME */
#include <err.h>
#include <inttypes.h>
#include <nxlock.h>
#include <stdio.h>

constexpr int WAIT_MS = 2000;

static nxl_status work_under_lock(nxl_client *client, const char *name)
{
    nxl_options options = NXL_OPTIONS_INIT;
    /* The lease is renewed automatically. It bounds how long others wait if this process dies. */
    options.lease_ms = 5000;
    options.label = "basic example";

    nxl_lock *lock;
    nxl_status status = nxl_acquire(client, name, WAIT_MS, &options, &lock);
    if (status != NXL_OK)
        return status;

    /* Real code sends the fence with each write, so that the store can reject a lower one. */
    printf("working with fence %" PRIu64 "\n", nxl_fence(lock));

    /* NXL_LOST means that the lock was lost before the work finished. */
    return nxl_release(lock);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: basic NAME");

    nxl_client *client;
    if (nxl_client_open(nullptr, &client) != NXL_OK)
        errx(1, "%s", nxl_last_error());

    nxl_status status = work_under_lock(client, argv[1]);
    if (status != NXL_OK)
        warnx("%s: %s", nxl_status_name(status), nxl_last_error());
    nxl_client_close(client);
    return status != NXL_OK;
}
