/* The public calls that write one run to a name's history. */
#include "admin/deployment.h"
#include "api/lock.h"
#include "api/sized_struct.h"
#include "api/validation.h"
#include "protocol/history_commands.h"
#include "runtime/client.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

constexpr int64_t MAX_RETENTION_MS = 3 * NXL_WINDOW_MAX_MS;

struct nxl_recorder {
    nxl_client *client;
    nxl_time started_at;
    int64_t retention_ms;
    nxl_run_record run;
    char name[NXL_NAME_MAX + 1];
};

static nxl_status validate_options(const nxl_recorder_options *given_options,
                                   nxl_recorder_options *options)
{
    nxl_status status = nxl_copy_sized_struct(options, given_options, &NXL_RECORDER_OPTIONS_LAYOUT);
    if (!options->retention_ms)
        options->retention_ms = NXL_HISTORY_RETENTION_MS;
    if (status == NXL_OK && (options->retention_ms < 0 || options->retention_ms > MAX_RETENTION_MS))
        return NXL_FAIL_INVALID("retention_ms (%" PRId64 ") must be from 1 ms to 30 years",
                                options->retention_ms);
    return status;
}

/* Called with the mutex. The run has this process's pid and host, even if another process has
 * acquired the ticket. Returns false if the run id cannot be generated. */
static bool describe_run(nxl_run_record *run, nxl_client *client, const nxl_hold *hold,
                         const char *program)
{
    const char *holder_id = hold->owner_id;
    nxl_owner owner = {};
    bool succeeded = nxl_owner_id_parse(holder_id, &owner) &&
                     nxl_context_generate_nonce(&client->core.context, run->run_id);
    nxl_owner_id_format(run->owner_id, owner.mode, owner.permits, &client->core.context.origin,
                        owner.label);
    memcpy(run->owner_id, holder_id, NXL_MODE_OFFSET);
    constexpr size_t STEP_SUFFIX_SIZE = sizeof "-4294967295";
    if (hold->policy.is_step)
        (void)snprintf(run->run_id + sizeof run->run_id - STEP_SUFFIX_SIZE, STEP_SUFFIX_SIZE,
                       "-%" PRIu32, hold->step_id);
    nxl_percent_encode(run->encoded_program, program ? program : owner.program, NXL_PROGRAM_MAX);
    return succeeded;
}

/* Called with the mutex, since another thread may release `lock` or change its label. */
static nxl_status read_lock(nxl_recorder *self, const nxl_lock *lock, const char *program)
{
    if (nxl_lock_is_released(lock))
        return nxl_fail(nxl_get_thread_error(), NXL_LOST, "the lock has been released");
    const nxl_hold *hold = lock->references[lock->first_name_index].hold;
    stpcpy(self->name, nxl_hold_get_name(hold));
    if (!describe_run(&self->run, self->client, hold, program))
        return nxl_fail(nxl_get_thread_error(), NXL_NO_RESOURCES, "cannot generate a run id");
    return NXL_OK;
}

nxl_status nxl_recorder_create(const nxl_lock *lock, const nxl_recorder_options *given_options,
                               nxl_recorder **recorder)
{
    if (!recorder)
        return NXL_FAIL_NULL("recorder");
    *recorder = nullptr;
    if (!lock)
        return NXL_FAIL_NULL("lock");
    nxl_recorder_options options = NXL_RECORDER_OPTIONS_INIT;
    nxl_status status = nxl_validate_client(lock->client);
    if (status == NXL_OK)
        status = validate_options(given_options, &options);
    if (status != NXL_OK)
        return status;

    nxl_recorder *self = malloc(sizeof *self);
    if (!self)
        return nxl_fail_out_of_memory(nxl_get_thread_error());
    *self = (nxl_recorder){.client = lock->client,
                           .started_at = nxl_read_clock(),
                           .retention_ms = options.retention_ms,
                           .run.duration_ms = -1};
    nxl_client_lock(self->client);
    status = read_lock(self, lock, options.program);
    nxl_client_unlock(self->client);
    if (status != NXL_OK) {
        free(self);
        return status;
    }
    nxl_client_ref(self->client);
    *recorder = self;
    return NXL_OK;
}

nxl_status nxl_recorder_write(nxl_recorder *recorder, nxl_outcome outcome, int exit_status)
{
    if (!recorder)
        return NXL_FAIL_NULL("recorder");
    if ((unsigned)outcome > NXL_OUTCOME_LOST)
        return NXL_FAIL_INVALID("outcome (%d) is not an nxl_outcome", (int)outcome);
    if (exit_status < NXL_NO_EXIT_STATUS)
        return NXL_FAIL_INVALID("exit_status (%d) must be NXL_NO_EXIT_STATUS, or 0 or more",
                                exit_status);
    nxl_run_record *run = &recorder->run;
    int64_t age_ms = (nxl_read_clock() - recorder->started_at) / NXL_MS;
    if (outcome != NXL_OUTCOME_RUNNING && run->duration_ms < 0)
        run->duration_ms = age_ms;
    run->outcome = outcome;
    run->exit_status = exit_status;

    nxl_deployment deployment;
    nxl_status status = nxl_deployment_init(recorder->client, &deployment);
    if (status == NXL_OK)
        status = nxl_deployment_run_command(
            &deployment, nxl_build_history_write_command(deployment.keyspace, recorder->name, run,
                                                         age_ms, recorder->retention_ms));
    nxl_deployment_free(&deployment);
    return status;
}

void nxl_recorder_destroy(nxl_recorder *recorder)
{
    /* A forked child must not destroy the parent's client. */
    if (recorder && !nxl_client_is_inherited(recorder->client))
        nxl_client_unref(recorder->client);
    free(recorder);
}
