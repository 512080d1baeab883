/* nxl_inspect(): reads the state of one lock. */
#include "admin/epoch_query.h"
#include "admin/lock_state.h"
#include "api/validation.h"
#include "protocol/admin_commands.h"

#include <stdlib.h>

static nxl_command build_command(const nxl_deployment *deployment, const char *name)
{
    return nxl_build_inspect_command(deployment->keyspace, &name, 1, deployment->is_clustered,
                                     NXL_MAX_PARTICIPANTS);
}

static void keep_page([[maybe_unused]] void *user_data, nxl_pipeline_entry *entry, nxl_reply **page)
{
    nxl_reply **pages =
        (nxl_reply **)reallocarray((void *)entry->pages, entry->page_count + 1, sizeof *pages);
    if (!pages) {
        entry->pipeline->out_of_memory = true;
        return;
    }
    entry->pages = pages;
    pages[entry->page_count++] = *page;
    *page = nullptr;
}

static nxl_status fetch_lock_state(nxl_deployment *deployment, const char *name,
                                   const nxl_state **state)
{
    nxl_pipeline pipeline = {.client = deployment->client};
    nxl_deployment_add_command(deployment, &pipeline, build_command(deployment, name), 0);
    nxl_status status = nxl_deployment_await(deployment, &pipeline);
    if (status == NXL_OK)
        status = nxl_deployment_read_pages(deployment, &pipeline, build_command(deployment, name),
                                           keep_page, nullptr);
    if (status == NXL_OK && pipeline.out_of_memory)
        status = nxl_fail_out_of_memory(nxl_get_thread_error());
    if (status == NXL_OK)
        status = nxl_parse_lock_state(deployment, name, pipeline.entries, pipeline.count, 0, state);
    nxl_pipeline_clear(&pipeline);
    return status;
}

nxl_status nxl_inspect(nxl_client *client, const char *name, const nxl_state **state)
{
    if (!state)
        return NXL_FAIL_INVALID("nxl_inspect: output parameter \"state\" is NULL");
    *state = nullptr;
    nxl_deployment deployment;
    nxl_status status = nxl_deployment_init(client, &deployment);
    if (status == NXL_OK)
        status = nxl_validate_name(name);
    if (status == NXL_OK)
        status = fetch_lock_state(&deployment, name, state);
    if (status == NXL_OK)
        nxl_inspect_epoch(&deployment, name, (nxl_state *)*state);
    nxl_deployment_free(&deployment);
    return status;
}
