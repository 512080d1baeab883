/* The public call with which the get_credentials callback returns its result. */
#include "runtime/credentials.h"

#include "api/validation.h"

#include <string.h>

nxl_status nxl_credentials_set(nxl_credentials *credentials, const char *user, const char *password,
                               int64_t refresh_ms)
{
    if (!credentials)
        return NXL_FAIL_NULL("credentials");
    if (!password)
        return NXL_FAIL_NULL("password");
    if (user && !*user)
        return NXL_FAIL_INVALID("user must be NULL or not empty");
    nxl_status status = refresh_ms ? nxl_validate_lease("refresh_ms", refresh_ms) : NXL_OK;
    if (status != NXL_OK)
        return status;
    nxl_credentials_clear(credentials);
    *credentials = (nxl_credentials){user ? strdup(user) : nullptr, strdup(password), refresh_ms};
    if (credentials->password && (credentials->user || !user))
        return NXL_OK;
    nxl_credentials_clear(credentials);
    return nxl_fail_out_of_memory(nxl_get_thread_error());
}
