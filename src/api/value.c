#include "api/value.h"

#include "api/validation.h"
#include "util/text.h"

nxl_status nxl_value_validate(const void *data, size_t size, nxl_bytes *bytes)
{
    *bytes = (nxl_bytes){data ? data : "", size};
    if (size > NXL_VALUE_MAX)
        return NXL_FAIL_INVALID(
            "the value is too large: size (%zu) must be at most %d bytes (16 MiB)", size,
            NXL_VALUE_MAX);
    return size ? nxl_validate_not_null(data, "data") : NXL_OK;
}

/* Records a failure, so that nothing is written even if the callback ignores it. */
static nxl_status record_status(nxl_draft *draft, nxl_status status)
{
    if (status != NXL_OK) {
        draft->status = status;
        draft->error = *nxl_get_thread_error();
    }
    return status;
}

static void replace_value(nxl_draft *draft, const nxl_value *value)
{
    nxl_value_free(draft->value);
    draft->value = value;
    draft->is_deleted = !value;
}

nxl_status nxl_draft_set(nxl_draft *draft, const void *data, size_t size)
{
    if (!draft)
        return NXL_FAIL_NULL("draft");
    nxl_bytes bytes;
    nxl_status status = nxl_value_validate(data, size, &bytes);
    if (status != NXL_OK)
        return record_status(draft, status);
    replace_value(draft, nxl_value_copy_bytes(bytes));
    return draft->value ? NXL_OK
                        : record_status(draft, nxl_fail_out_of_memory(nxl_get_thread_error()));
}

nxl_status nxl_draft_set_ttl(nxl_draft *draft, int64_t ttl_ms)
{
    if (!draft)
        return NXL_FAIL_NULL("draft");
    draft->ttl_ms = ttl_ms;
    return record_status(draft, nxl_validate_duration("ttl_ms", ttl_ms, 1));
}

void nxl_draft_delete(nxl_draft *draft)
{
    if (draft)
        replace_value(draft, nullptr);
}

nxl_status nxl_draft_get_status(const nxl_draft *draft, bool callback_result, const char *name)
{
    if (draft->status != NXL_OK)
        return nxl_fail(nxl_get_thread_error(), draft->status, "%s", draft->error.text);
    if (!callback_result)
        return nxl_fail(nxl_get_thread_error(), NXL_ABORTED,
                        "\"%s\" was not written: the callback returned false",
                        nxl_escape_text(name).text);
    return NXL_OK;
}
