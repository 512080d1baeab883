/* Deduplication: a coupon that is claimed twice is paid out once.
 *
 *     NXLOCK_URL=redis://localhost once */
#include <err.h>
#include <nxlock.h>
#include <stdio.h>

constexpr int WINDOW_MS = 60 * 1000;

static bool pay_out_coupon(const char *coupon)
{
    return printf("%s: paid out\n", coupon) > 0;
}

static void claim_coupon(nxl_client *client, const char *coupon)
{
    nxl_lock *lock = nullptr;
    switch (nxl_once_begin(client, coupon, WINDOW_MS, nullptr, &lock)) {
    case NXL_OK:
        /* A release without a commit lets the customer try again. */
        if ((pay_out_coupon(coupon) ? nxl_once_commit(lock) : nxl_release(lock)) != NXL_OK)
            warnx("%s", nxl_last_error());
        break;
    case NXL_BUSY:
        printf("%s: being paid out\n", coupon);
        break;
    case NXL_DONE:
        printf("%s: already claimed, and locked for %d s\n", coupon,
               (int)(nxl_last_busy_ms() / 1000));
        break;
    default:
        errx(1, "%s", nxl_last_error());
    }
}

int main()
{
    nxl_client *client = nullptr;
    if (nxl_client_open(nullptr, &client) != NXL_OK)
        errx(1, "%s", nxl_last_error());
    claim_coupon(client, "coupon:SPRING:user:7");
    claim_coupon(client, "coupon:SPRING:user:7");
    nxl_client_close(client);
    return 0;
}
