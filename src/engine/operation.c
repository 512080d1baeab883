#include "engine/operation.h"

#include "util/list.h"
#include "util/text.h"

#include <stdlib.h>

static nxl_operation *allocate_operation(nxl_context *context, nxl_operation_type type,
                                         nxl_result_callback on_result, void *owner,
                                         size_t extra_size)
{
    nxl_operation *operation = malloc(sizeof *operation + extra_size);
    if (!operation)
        return nullptr;
    *operation = (nxl_operation){
        .context = context, .on_result = on_result, .owner = owner, .type = type, .command = {}};
    context->outstanding_count++;
    return operation;
}

nxl_operation *nxl_operation_create(nxl_context *context, nxl_operation_type type,
                                    nxl_result_callback on_result, void *owner)
{
    return allocate_operation(context, type, on_result, owner, 0);
}

nxl_operation *nxl_operation_create_for_lock(nxl_context *context, const nxl_lock_request *request,
                                             nxl_result_callback on_result, void *owner)
{
    size_t key_size = request->key_length + 1U;
    size_t id_size = request->owner_id_length + 1U;
    nxl_operation *operation = allocate_operation(context, NXL_OPERATION_LOCK, on_result, owner,
                                                  key_size + id_size + request->group_names_length);
    if (operation) {
        char *strings = (char *)(operation + 1);
        operation->lock = *request;
        operation->lock.key = memcpy(strings, request->key, key_size);
        operation->lock.owner_id = memcpy(strings + key_size, request->owner_id, id_size);
        if (request->group_names_length)
            operation->lock.group_names = memcpy(strings + key_size + id_size, request->group_names,
                                                 request->group_names_length);
    }
    return operation;
}

void nxl_operation_free(nxl_operation *operation)
{
    operation->context->outstanding_count--;
    if (operation->type == NXL_OPERATION_COMMAND)
        nxl_buffer_free(&operation->command.text);
    nxl_reply_free(operation->result.reply);
    free(operation->result.text);
    free(operation);
}

void nxl_operation_submit(nxl_operation *operation)
{
    DL_APPEND(operation->context->submitted_operations, operation);
}

void nxl_operation_resubmit_all(nxl_operation **list)
{
    while (*list)
        nxl_operation_submit(nxl_operation_pop(list));
}

void nxl_operation_abandon(nxl_operation *operation)
{
    if (operation)
        operation->owner = nullptr;
}

void nxl_operation_complete(nxl_operation *operation)
{
    DL_APPEND(operation->context->completed_operations, operation);
}

void nxl_operation_set_failure(nxl_operation *operation, nxl_status status, const char *message)
{
    operation->result.status = status;
    free(operation->result.text);
    operation->result.text = strdup(message);
}

void nxl_operation_fail(nxl_operation *operation, nxl_status status, const char *message)
{
    nxl_operation_set_failure(operation, status, message);
    nxl_operation_complete(operation);
}

void nxl_operation_fail_with_reply(nxl_operation *operation, const nxl_address *server,
                                   const char *error)
{
    nxl_error_class error_class = nxl_classify_error(error);
    nxl_error message;
    nxl_status status =
        nxl_fail(&message, error_class == NXL_ERROR_DENIED ? NXL_DENIED : NXL_UNAVAILABLE,
                 "%s rejected the request: %s", nxl_address_format(server).text,
                 nxl_escape_text(error).text);
    operation->result.is_permanent_failure =
        error_class == NXL_ERROR_DENIED || error_class == NXL_ERROR_OTHER;
    nxl_operation_fail(operation, status, message.text);
}

void nxl_operation_clear_result(nxl_operation *operation)
{
    free(operation->result.text);
    operation->result = (nxl_result){.effect = operation->result.effect};
}

void nxl_operation_mark_maybe_applied(nxl_operation *operation)
{
    operation->result.effect = NXL_MAYBE_APPLIED;
    if (operation->type == NXL_OPERATION_LOCK)
        operation->lock.flags |= NXL_LOCK_RETRY;
}

bool nxl_operation_is_idempotent_release(const nxl_operation *operation)
{
    return nxl_operation_has_action(operation, NXL_ACTION_RELEASE) &&
           operation->result.status == NXL_LOST && !operation->result.is_revoked &&
           operation->lock.flags & NXL_LOCK_RETRY && !(operation->lock.flags & NXL_LOCK_COMMIT);
}

const char *nxl_operation_get_message(const nxl_operation *operation)
{
    return operation->result.text ? operation->result.text : "out of memory";
}

nxl_operation *nxl_operation_pop(nxl_operation **list)
{
    nxl_operation *operation = *list;
    if (operation)
        DL_DELETE(*list, operation);
    return operation;
}
