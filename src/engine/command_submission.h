/* Executes a command as an operation, for the recipes and the administrative calls. */
#ifndef NXL_ENGINE_COMMAND_SUBMISSION_H
#define NXL_ENGINE_COMMAND_SUBMISSION_H

#include "engine/operation.h"

/* Takes ownership of command->text. Sets the command's result fields, and then decrements
 * `completion`. Returns the operation, which is valid until then; or nullptr if it has failed. */
nxl_operation *nxl_submit_command(nxl_context *context, nxl_command *command,
                                  nxl_completion *completion);

/* Fails a pending command with NXL_CANCELLED. Only for reads, since it may still be executed. */
void nxl_cancel_command(nxl_operation *operation);

#endif
