/* Shares one API token between hosts. When the API rejects it, only one host fetches a new one.
 *
 *     NXLOCK_URL=redis://localhost cached */
#include <err.h>
#include <inttypes.h>
#include <nxlock.h>
#include <stdio.h>

constexpr int WAIT_MS = 5000;
constexpr int TTL_MS = 60 * 1000;

/* Simulates a login request, whose response contains a token and its lifetime. */
static bool log_in(nxl_draft *draft, const nxl_lock *lock, [[maybe_unused]] void *user_data)
{
    char token[32];
    int length = snprintf(token, sizeof token, "token-%" PRIu64, nxl_fence(lock));
    int64_t expires_in_ms = 30000;
    puts("logging in");
    nxl_draft_set_ttl(draft, expires_in_ms * 9 / 10);
    return nxl_draft_set(draft, token, (size_t)length) == NXL_OK;
}

static void call_api(nxl_client *client, bool rejected)
{
    const nxl_value *token = nullptr;
    if (nxl_cached(client, "api-token", WAIT_MS, TTL_MS, nullptr, log_in, nullptr, &token) !=
        NXL_OK)
        errx(1, "%s", nxl_last_error());
    printf("%s was %s\n", token->data, rejected ? "rejected" : "accepted");
    /* Invalidate only if the cached value is still this token: another host may have replaced
     * it. */
    if (rejected && nxl_cached_invalidate(client, "api-token", token->data, token->size) != NXL_OK)
        warnx("%s", nxl_last_error());
    nxl_value_free(token);
}

int main()
{
    nxl_client *client = nullptr;
    if (nxl_client_open(nullptr, &client) != NXL_OK)
        errx(1, "%s", nxl_last_error());
    call_api(client, false);
    call_api(client, true);
    call_api(client, false);
    nxl_client_close(client);
    return 0;
}
