/* Optimistic update: books seats without a lock, and never overbooks.
 *
 *     NXLOCK_URL=redis://localhost update */
#include <err.h>
#include <nxlock.h>
#include <stdio.h>
#include <stdlib.h>

constexpr int SEAT_COUNT = 3;
constexpr int WAIT_MS = 1000;
constexpr int SALE_DURATION_MS = 10 * 1000;

/* nxl_update() calls this again after a conflict, so it must have no external side effects. */
static bool book_seat(const nxl_value *booked, nxl_draft *draft, void *user_data)
{
    long *seat_number = user_data;
    *seat_number = (booked ? strtol(booked->data, nullptr, 10) : 0) + 1;
    if (*seat_number > SEAT_COUNT)
        return false;
    if (!booked)
        nxl_draft_set_ttl(draft, SALE_DURATION_MS);
    char text[24];
    int length = snprintf(text, sizeof text, "%ld", *seat_number);
    return nxl_draft_set(draft, text, (size_t)length) == NXL_OK;
}

int main()
{
    nxl_client *client = nullptr;
    if (nxl_client_open(nullptr, &client) != NXL_OK)
        errx(1, "%s", nxl_last_error());
    long seat_number = 0;
    nxl_status status = NXL_OK;
    while ((status = nxl_update(client, "example:booked", WAIT_MS, book_seat, &seat_number)) ==
           NXL_OK)
        printf("booked seat %ld\n", seat_number);
    if (status != NXL_ABORTED)
        errx(1, "%s", nxl_last_error());
    puts("sold out");
    nxl_client_close(client);
    return 0;
}
