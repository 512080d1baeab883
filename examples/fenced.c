/* Fenced writes: a holder that stalls past its lease cannot overwrite the next holder's data.
 *
 *     NXLOCK_URL=redis://localhost fenced */
#include <err.h>
#include <nxlock.h>
#include <stdio.h>
#include <string.h>

static void publish_report(nxl_client *client, const nxl_lock *lock, const char *text)
{
    nxl_fenced_options options = NXL_FENCED_OPTIONS_INIT;
    options.ttl_ms = 60000;
    options.memory_ms = 60000;
    nxl_status status =
        nxl_fenced_set(client, "example:report", nxl_fence(lock), text, strlen(text), &options);
    if (status != NXL_OK && status != NXL_LOST)
        errx(1, "%s", nxl_last_error());
    printf("%s: %s\n", text, status == NXL_OK ? "written" : "refused");
}

int main()
{
    nxl_client *client = nullptr;
    if (nxl_client_open(nullptr, &client) != NXL_OK)
        errx(1, "%s", nxl_last_error());

    /* Disabling renewal simulates a paused process. */
    nxl_options no_renewal_options = NXL_OPTIONS_INIT;
    no_renewal_options.lease_ms = 500;
    no_renewal_options.no_renewal = true;
    nxl_lock *expired_lock = nullptr;
    nxl_lock *current_lock = nullptr;
    if (nxl_acquire(client, "report", NXL_FOREVER, &no_renewal_options, &expired_lock) != NXL_OK ||
        nxl_acquire(client, "report", NXL_FOREVER, nullptr, &current_lock) != NXL_OK)
        errx(1, "%s", nxl_last_error());

    publish_report(client, current_lock, "the new report");
    publish_report(client, expired_lock, "the old report");
    nxl_release(current_lock);
    nxl_release(expired_lock);
    nxl_client_close(client);
    return 0;
}
