/* Acquires many locks asynchronously from one thread, using poll(). Any event loop integrates the
 * same way: watch nxl_client_fd(), and call nxl_client_dispatch() when it is readable.
 *
 *     NXLOCK_URL=redis://localhost event_loop NAME... */
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <nxlock.h>
#include <poll.h>
#include <stdio.h>

constexpr int WAIT_MS = 5000;

static int pending_count;
static int failure_count;

static void on_finished(nxl_status status, void *name)
{
    if (status != NXL_OK) {
        warnx("%s: %s", (const char *)name, nxl_last_error());
        failure_count++;
    }
    pending_count--;
}

static void on_acquired(nxl_status status, nxl_lock *lock, void *name)
{
    if (status == NXL_OK) {
        printf("%s has fence %" PRIu64 "\n", (const char *)name, nxl_fence(lock));
        status = nxl_release_async(lock, on_finished, name);
    }
    if (status != NXL_OK)
        on_finished(status, name);
}

int main(int argc, char **argv)
{
    nxl_client *client;
    if (nxl_client_open(nullptr, &client) != NXL_OK)
        errx(1, "%s", nxl_last_error());

    for (int i = 1; i < argc; i++) {
        char *name = argv[i];
        pending_count++;
        nxl_status status =
            nxl_acquire_async(client, name, WAIT_MS, nullptr, on_acquired, name, nullptr);
        if (status != NXL_OK) /* rejected synchronously, so the callback will not run */
            on_finished(status, name);
    }

    struct pollfd poll_entry = {.fd = nxl_client_fd(client), .events = POLLIN};
    while (pending_count > 0) {
        if (poll(&poll_entry, 1, -1) < 0 && errno != EINTR)
            err(1, "poll");
        nxl_client_dispatch(client);
    }
    nxl_client_close(client);
    return failure_count > 0;
}
