/* nxl_doctor(): probes each primary and builds the report. */
#include "admin/acl_probe.h"
#include "admin/epoch_query.h"
#include "admin/guarantees.h"
#include "admin/report_builder.h"
#include "admin/routing_probe.h"
#include "admin/server_probe.h"
#include "api/validation.h"
#include "runtime/client.h"

static constexpr int64_t PROBE_LEASE_MS = 5000;
static constexpr char PROBE_NAME_PREFIX[] = "nxlock-doctor:";

typedef struct probe_lock_name {
    char text[NXL_TAG_LENGTH + sizeof PROBE_NAME_PREFIX + NXL_NONCE_LENGTH];
} probe_lock_name;

/* Generates a unique lock name that maps to `primary`. Returns false if no nonce is available. */
static bool generate_probe_name(nxl_client *client, const nxl_primary *primary,
                                probe_lock_name *name)
{
    *name = (probe_lock_name){};
    nxl_format_slot_tag(primary->slot, name->text);
    char *nonce = stpcpy(name->text + NXL_TAG_LENGTH, PROBE_NAME_PREFIX);
    nxl_client_lock(client);
    bool has_nonce = nxl_context_generate_nonce(&client->core.context, nonce);
    nxl_client_unlock(client);
    return has_nonce;
}

static void probe_lock_operations(nxl_report_builder *builder, const nxl_deployment *deployment,
                                  const char *name)
{
    nxl_client *client = deployment->client;
    char owner_id[NXL_ID_SIZE];
    int64_t lease_ms = PROBE_LEASE_MS;
    nxl_status status = nxl_ticket_acquire(client, name, 0, lease_ms, nullptr, owner_id);
    if (status == NXL_INVALID && client->url.restart_wait) {
        /* An allkeys-* policy rejects a ticket that is longer than restart_wait. */
        lease_ms = nxl_min(client->url.restart_wait / NXL_MS, lease_ms);
        status = nxl_ticket_acquire(client, name, 0, lease_ms, nullptr, owner_id);
    }
    if (status == NXL_OK) {
        nxl_time valid_until = nxl_add_ms(nxl_read_clock(), lease_ms);
        nxl_status extend_status = nxl_ticket_extend(client, name, owner_id, lease_ms);
        if (extend_status != NXL_OK)
            nxl_report_set_lock_error(builder, extend_status, nxl_last_error());
        else if (nxl_probe_inconsistent_routing(deployment, name, valid_until))
            builder->exclusion_failure = nxl_report_format_text(
                builder,
                "%s leads to several servers: a new connection did not find the test lock; route "
                "every connection to one primary",
                nxl_client_get_server_name(client).text);
        status = nxl_ticket_release(client, name, owner_id);
    }
    if (status != NXL_OK)
        nxl_report_set_lock_error(builder, status, nxl_last_error());
}

static void probe_primary(nxl_report_builder *builder, const nxl_deployment *deployment,
                          size_t index, nxl_server_report *server)
{
    const nxl_primary *primary = &deployment->primaries[index];
    probe_lock_name name;
    builder->out_of_memory |= !generate_probe_name(deployment->client, primary, &name);
    if (!deployment->is_quorum || index == 0)
        probe_lock_operations(builder, deployment, name.text);
    nxl_probe_server(builder, deployment, primary, server);
    if (server->error)
        return;
    nxl_probe_epoch(builder, deployment, primary, name.text, server);
    nxl_probe_permissions(builder, deployment, primary, name.text, server);
}

static const char *get_topology_name(const nxl_deployment *deployment)
{
    if (deployment->is_quorum)
        return "quorum";
    if (deployment->is_clustered)
        return "cluster";
    return deployment->keyspace->url->topology == NXL_TOPOLOGY_SENTINEL ? "sentinel" : "single";
}

static nxl_status build_report(const nxl_deployment *deployment, const nxl_report **report)
{
    nxl_report_builder *builder = nxl_report_builder_create();
    if (!builder)
        return nxl_fail_out_of_memory(nxl_get_thread_error());
    size_t count = deployment->primary_count;
    nxl_server_report *servers = nxl_report_allocate(builder, count * sizeof *servers);
    const nxl_server_report **server_pointers =
        nxl_report_allocate(builder, (count + 1) * sizeof(void *));
    for (size_t i = 0; i < count && servers && server_pointers; i++) {
        probe_primary(builder, deployment, i, &servers[i]);
        server_pointers[i] = &servers[i];
    }
    builder->report.topology = get_topology_name(deployment);
    builder->report.servers = server_pointers;
    if (!builder->out_of_memory)
        nxl_evaluate_guarantees(builder, deployment);
    if (builder->out_of_memory) {
        nxl_report_free(&builder->report);
        return nxl_fail_out_of_memory(nxl_get_thread_error());
    }
    *report = &builder->report;
    return NXL_OK;
}

nxl_status nxl_doctor(nxl_client *client, const nxl_report **report)
{
    if (!report)
        return NXL_FAIL_INVALID("nxl_doctor: output parameter \"report\" is NULL");
    *report = nullptr;
    nxl_deployment deployment;
    nxl_status status = nxl_deployment_init(client, &deployment);
    if (status == NXL_OK)
        status = build_report(&deployment, report);
    nxl_deployment_free(&deployment);
    return status;
}
