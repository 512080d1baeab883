/* A result that a caller waits for, with a countdown. It completes when `pending_count` reaches
 * zero, and keeps the first failure. */
#ifndef NXL_ENGINE_COMPLETION_H
#define NXL_ENGINE_COMPLETION_H

#include "engine/context.h"

typedef struct nxl_completion {
    struct nxl_completion *prev, *next;
    void (*on_complete)(struct nxl_completion *completion);
    void (*prewake_waiter)(struct nxl_completion *completion); /* optional: completion is near */
    unsigned pending_count;
    nxl_status status;
    int64_t remaining_ms; /* of the conflicting hold, or of the restart delay */
    char *message;        /* owned; nullptr on success or if out of memory */
} nxl_completion;

/* Clears the result and sets the countdown. A new completion is zeroed except for its callbacks. */
void nxl_completion_reset(nxl_completion *completion, unsigned pending_count);

/* Each of these decrements the countdown, and does nothing if `completion` is nullptr. */
void nxl_completion_succeed(nxl_context *context, nxl_completion *completion);
[[gnu::format(printf, 4, 5)]] void nxl_completion_fail(nxl_context *context,
                                                       nxl_completion *completion,
                                                       nxl_status status, const char *format, ...);
void nxl_completion_fail_with_message(nxl_context *context, nxl_completion *completion,
                                      nxl_status status, const char *message);
void nxl_completion_fail_out_of_memory(nxl_context *context, nxl_completion *completion);

void nxl_completion_prewake_waiter(nxl_completion *completion);

const char *nxl_completion_get_message(const nxl_completion *completion);

/* Moves the result of `source` to `target`, without changing either countdown. */
void nxl_completion_move_result(nxl_completion *target, nxl_completion *source);

void nxl_completion_clear_result(nxl_completion *completion);

#endif
