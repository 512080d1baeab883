#include "engine/command_submission.h"

static void count_finished_command(nxl_context *context)
{
    context->pending_command_count--;
    nxl_completion_succeed(context, context->close_completion);
}

static void on_command_result(nxl_operation *operation)
{
    nxl_context *context = operation->context;
    nxl_command *command = operation->owner;
    nxl_result *result = &operation->result;
    command->effect = result->effect;
    command->is_permanent_failure = result->is_permanent_failure;
    command->is_key_tracked = operation->command.is_key_tracked;
    command->reply = result->reply;
    result->reply = nullptr;
    if (result->status == NXL_OK)
        nxl_completion_succeed(context, operation->command_completion);
    else
        nxl_completion_fail_with_message(context, operation->command_completion, result->status,
                                         nxl_operation_get_message(operation));
    count_finished_command(context);
}

void nxl_cancel_command(nxl_operation *operation)
{
    nxl_completion_fail(operation->context, operation->command_completion, NXL_CANCELLED,
                        "the call was cancelled");
    nxl_operation_abandon(operation);
    count_finished_command(operation->context);
}

nxl_operation *nxl_submit_command(nxl_context *context, nxl_command *command,
                                  nxl_completion *completion)
{
    command->effect = NXL_NOT_APPLIED;
    command->reply = nullptr;
    nxl_operation *operation =
        context->is_closing || command->text.failed
            ? nullptr
            : nxl_operation_create(context, NXL_OPERATION_COMMAND, on_command_result, command);
    if (!operation) {
        nxl_buffer_free(&command->text);
        if (context->is_closing)
            nxl_completion_fail(context, completion, NXL_CANCELLED, "the client was closed");
        else
            nxl_completion_fail_out_of_memory(context, completion);
        return nullptr;
    }
    operation->command = *command;
    operation->command_completion = completion;
    operation->routing.member = command->member;
    command->text = (nxl_buffer){};
    context->pending_command_count++;
    nxl_operation_submit(operation);
    return operation;
}
