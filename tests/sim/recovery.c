#include "recovery.h"

#include "checkers.h"
#include "lock/recovery.h"

bool can_recover_hold(const worker *self)
{
    return self->was_notified && !self->ticket && !self->is_final_iteration &&
           self->name_indexes[0] != NAME_C && simulation.now < get_quiescent_time();
}

static bool is_recovery_confirmed(const worker *self)
{
    for (size_t i = 0; i < self->name_count; i++)
        if (!nxl_recovery_is_confirmed(&self->references[i]))
            return false;
    return true;
}

static void resume_hold(worker *self)
{
    TRACE(self->name, "HOLDS again");
    self->was_notified = false;
    nxl_completion_reset(&self->loss_notification, 1);
    for (size_t i = 0; i < self->name_count; i++) {
        nxl_recovery_finish(&self->references[i]);
        nxl_reference_watch_loss(&self->references[i], &self->loss_notification);
    }
    checker_on_recovered(self);
}

static void on_recovery_complete(nxl_completion *completion)
{
    worker *self = NXL_CONTAINER_OF(completion, worker, completion);
    TRACE(self->name, "the recovery completes: %s", nxl_status_name(completion->status));
    bool has_succeeded = completion->status == NXL_OK;
    nxl_completion_clear_result(completion);
    if (!self->is_holding)
        return;
    if (has_succeeded && is_recovery_confirmed(self))
        resume_hold(self);
    worker_schedule_hold_action(self);
}

void recover_hold(worker *self)
{
    TRACE(self->name, "recovers");
    worker_prepare_completion(self, on_recovery_complete, self->name_count);
    for (size_t i = 0; i < self->name_count; i++)
        nxl_recovery_start(&self->references[i], &self->completion);
}
