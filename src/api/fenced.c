/* The public calls for fenced reads and writes, which fail once a higher fence has used the key. */
#include "api/recipe.h"
#include "api/sized_struct.h"
#include "api/value.h"
#include "runtime/async_call.h"
#include "runtime/blocking_call.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdlib.h>

constexpr int64_t DEFAULT_RETENTION_MS = 86'400'000;

static nxl_status validate_options(const nxl_fenced_options *given_options,
                                   nxl_fenced_options *options)
{
    nxl_status status = nxl_copy_sized_struct(options, given_options, &NXL_FENCED_OPTIONS_LAYOUT);
    if (!options->memory_ms)
        options->memory_ms = DEFAULT_RETENTION_MS;
    if (status == NXL_OK)
        status = nxl_validate_duration("ttl_ms", options->ttl_ms, 0);
    return status == NXL_OK ? nxl_validate_lease("memory_ms", options->memory_ms) : status;
}

/* `input` is nullptr for a read. */
static nxl_status prepare_command(const nxl_client *client, const char *key, uint64_t fence,
                                  const nxl_fenced_options *given_options, const nxl_bytes *input,
                                  nxl_command *command)
{
    nxl_fenced_options options = NXL_FENCED_OPTIONS_INIT;
    nxl_status status = nxl_recipe_validate(client, key);
    if (status == NXL_OK)
        status = fence ? validate_options(given_options, &options)
                       : NXL_FAIL_INVALID("fence (0) must be positive");
    if (status == NXL_OK)
        *command =
            nxl_build_fenced_command(&client->core.context.keyspace, key, fence, &options, input);
    return status;
}

/* `output` is nullptr for a write. */
static nxl_status decode_result(nxl_client *client, const char *key, uint64_t fence,
                                const nxl_command *command, nxl_status status,
                                const nxl_value **output)
{
    status = nxl_recipe_decode_result(client, key, command, status, output);
    if (status == NXL_LOST)
        nxl_fail(nxl_get_thread_error(), NXL_LOST,
                 "fence %" PRIu64 " is stale: a higher one has used \"%s\" on %s", fence,
                 nxl_escape_text(key).text, nxl_client_get_server_name(client).text);
    return status;
}

/* Exactly one of `input` and `output` is not nullptr. */
static nxl_status access_key(nxl_client *client, const char *key, uint64_t fence,
                             const nxl_fenced_options *options, const nxl_bytes *input,
                             const nxl_value **output)
{
    nxl_command command;
    nxl_status status = prepare_command(client, key, fence, options, input, &command);
    if (status != NXL_OK)
        return status;
    nxl_client_ref(client); /* for the messages, if another thread closes it meanwhile */
    status = nxl_blocking_run_command(client, &command);
    status = decode_result(client, key, fence, &command, status, output);
    nxl_client_unref(client);
    return status;
}

nxl_status nxl_fenced_set(nxl_client *client, const char *key, uint64_t fence, const void *data,
                          size_t size, const nxl_fenced_options *options)
{
    nxl_bytes value;
    nxl_status status = nxl_value_validate(data, size, &value);
    return status == NXL_OK ? access_key(client, key, fence, options, &value, nullptr) : status;
}

nxl_status nxl_fenced_delete(nxl_client *client, const char *key, uint64_t fence,
                             const nxl_fenced_options *options)
{
    return access_key(client, key, fence, options, &(nxl_bytes){0}, nullptr);
}

nxl_status nxl_fenced_get(nxl_client *client, const char *key, uint64_t fence,
                          const nxl_fenced_options *options, const nxl_value **value)
{
    if (!value)
        return NXL_FAIL_NULL("value");
    *value = nullptr;
    return access_key(client, key, fence, options, nullptr, value);
}

/* Exactly one of the functions is set. */
typedef struct fenced_callback {
    nxl_value_fn on_read;
    nxl_done_fn on_write;
    void *user_data;
} fenced_callback;

typedef struct fenced_request {
    nxl_request request;
    nxl_command command;
    fenced_callback callback;
    uint64_t fence;
    char key[];
} fenced_request;

static void deliver_result(nxl_request *request, nxl_status status)
{
    fenced_request *self = NXL_CONTAINER_OF(request, fenced_request, request);
    const fenced_callback *callback = &self->callback;
    const nxl_value *value = nullptr;
    status = decode_result(request->client, self->key, self->fence, &self->command, status,
                           callback->on_read ? &value : nullptr);
    if (callback->on_read)
        callback->on_read(status, value, callback->user_data);
    else
        callback->on_write(status, callback->user_data);
    free(self);
}

static nxl_status access_key_async(nxl_client *client, const char *key, uint64_t fence,
                                   const nxl_fenced_options *options, const nxl_bytes *input,
                                   fenced_callback callback)
{
    if (!callback.on_read && !callback.on_write)
        return NXL_FAIL_NULL("callback");
    nxl_command command;
    nxl_status status = prepare_command(client, key, fence, options, input, &command);
    if (status != NXL_OK)
        return status;
    fenced_request *self = malloc(sizeof *self + strlen(key) + 1);
    if (!self) {
        nxl_buffer_free(&command.text);
        return nxl_fail_out_of_memory(nxl_get_thread_error());
    }
    *self = (fenced_request){.command = command, .callback = callback, .fence = fence};
    stpcpy(self->key, key);
    status = nxl_async_run_command(&self->request, client, &self->command, deliver_result);
    if (status != NXL_OK)
        free(self);
    return status;
}

nxl_status nxl_fenced_set_async(nxl_client *client, const char *key, uint64_t fence,
                                const void *data, size_t size, const nxl_fenced_options *options,
                                nxl_done_fn callback, void *user_data)
{
    nxl_bytes value;
    nxl_status status = nxl_value_validate(data, size, &value);
    if (status != NXL_OK)
        return status;
    return access_key_async(client, key, fence, options, &value,
                            (fenced_callback){.on_write = callback, .user_data = user_data});
}

nxl_status nxl_fenced_delete_async(nxl_client *client, const char *key, uint64_t fence,
                                   const nxl_fenced_options *options, nxl_done_fn callback,
                                   void *user_data)
{
    return access_key_async(client, key, fence, options, &(nxl_bytes){},
                            (fenced_callback){.on_write = callback, .user_data = user_data});
}

nxl_status nxl_fenced_get_async(nxl_client *client, const char *key, uint64_t fence,
                                const nxl_fenced_options *options, nxl_value_fn callback,
                                void *user_data)
{
    return access_key_async(client, key, fence, options, nullptr,
                            (fenced_callback){.on_read = callback, .user_data = user_data});
}
