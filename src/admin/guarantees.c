#include "admin/guarantees.h"

#include <inttypes.h>

/* Bit i represents GUARANTEES[i]. */
enum guarantee_mask : unsigned {
    EXCLUSION = 1 << 0,
    HOLDER_NOTIFIED_FIRST = 1 << 1,
    FENCES_INCREASE = 1 << 2,
    ARRIVAL_ORDER = 1 << 5,
    REQUIRE_SINGLE_WRITER = EXCLUSION | HOLDER_NOTIFIED_FIRST | FENCES_INCREASE | ARRIVAL_ORDER,
    ALL_GUARANTEES = (1 << NXL_GUARANTEE_COUNT) - 1,
    REQUIRE_RESTART_DELAY = EXCLUSION | HOLDER_NOTIFIED_FIRST | FENCES_INCREASE,
};

static const nxl_promise GUARANTEES[] = {
    {.name = "exclusion", .statement = "Conflicting holders never overlap"},
    {.name = "holder_knows_first", .statement = "A disconnected holder is notified first"},
    {.name = "fences_rise", .statement = "Fences only increase"},
    {.name = "owner_only", .statement = "Only the owner releases or extends"},
    {.name = "expiry", .statement = "No lock outlives its holder by more than a lease"},
    {.name = "order", .statement = "Waiters are served in order of arrival"},
    {.name = "no_residue", .statement = "No key accumulates"},
};

static_assert(sizeof GUARANTEES / sizeof *GUARANTEES == NXL_GUARANTEE_COUNT);

/* Sets `verdict` on each guarantee in `mask` that is applicable and has a less severe verdict. For
 * equal verdicts, the first reason is kept. */
static void record_verdict(nxl_report_builder *builder, unsigned mask, nxl_verdict verdict,
                           const char *reason)
{
    for (size_t i = 0; i < NXL_GUARANTEE_COUNT; i++) {
        nxl_promise *guarantee = &builder->guarantees[i];
        if (mask & 1U << i && verdict > guarantee->verdict &&
            guarantee->verdict != NXL_VERDICT_NOT_MADE) {
            guarantee->verdict = verdict;
            guarantee->reason = reason;
        }
    }
}

static void evaluate_eviction_policy(nxl_report_builder *builder, const nxl_deployment *deployment,
                                     const nxl_server_report *server)
{
    const char *policy = server->eviction_policy;
    if (!policy) {
        record_verdict(builder, REQUIRE_RESTART_DELAY, NXL_VERDICT_UNKNOWN,
                       nxl_report_format_text(builder,
                                              "%s does not report its maxmemory-policy, which may "
                                              "be allkeys-*; allow INFO, which also "
                                              "detects a failover",
                                              server->address));
        return;
    }
    if (strcmp(policy, "noeviction") == 0 || server->max_memory == 0)
        return;
    bool evicts_all_keys = strncmp(policy, "allkeys", strlen("allkeys")) == 0;
    /* With restart_wait=0 a client does not maintain the holder index. */
    if (!deployment->keyspace->url->restart_wait || (evicts_all_keys && deployment->is_clustered))
        record_verdict(
            builder, REQUIRE_RESTART_DELAY, NXL_VERDICT_BROKEN,
            nxl_report_format_text(builder,
                                   "%s evicts locks when it reaches a memory limit (%s); set "
                                   "maxmemory-policy noeviction",
                                   server->address, policy));
    else if (evicts_all_keys)
        nxl_report_add_note(
            builder, server->address,
            "evicts any key, so tickets, `once` markers and min_hold_ms that are "
            "longer than restart_wait are rejected, as are fenced calls; a volatile-* policy "
            "allows them");
    else
        nxl_report_add_note(builder, server->address,
                            "evicts keys that have a TTL, so each holder is also stored in an "
                            "index, which costs throughput; nxlock 0.1 does not use that index");
}

/* After a promotion, the new primary needs `replicas` of the others before its restart delay
 * starts. The rest can stay with the old primary. A Sentinel client confirms nothing there. */
static void evaluate_replica_count(nxl_report_builder *builder, const nxl_deployment *deployment,
                                   const nxl_server_report *server)
{
    const nxl_url *url = deployment->keyspace->url;
    if (url->topology != NXL_TOPOLOGY_DIRECT || server->replicas <= 0)
        return;
    if (url->replicas && server->replicas - 1 - url->replicas >= url->replicas)
        record_verdict(builder, EXCLUSION | HOLDER_NOTIFIED_FIRST, NXL_VERDICT_BROKEN,
                       nxl_report_format_text(
                           builder,
                           "%s has %d replicas, so after a promotion both the old and the new "
                           "primary can get %d acknowledgements; set replicas=%d",
                           server->address, server->replicas, url->replicas,
                           (server->replicas + 1) / 2));
    else if (!url->replicas && !deployment->is_clustered)
        nxl_report_add_note(
            builder, server->address,
            "has replicas: if one is promoted while this server is still up, both can "
            "grant; set replicas=N or, under Sentinel, use a redis-sentinel:// URL");
}

/* Reports the widest range among the servers. */
static void evaluate_restart_wait(nxl_report_builder *builder)
{
    const nxl_server_report *widest = nullptr;
    int64_t max_difference_ms = 0;
    for (const nxl_server_report *const *server = builder->report.servers; *server; server++) {
        int64_t difference_ms = (*server)->max_restart_wait_ms - (*server)->min_restart_wait_ms;
        if (difference_ms > max_difference_ms) {
            max_difference_ms = difference_ms;
            widest = *server;
        }
    }
    if (widest)
        nxl_report_add_note(
            builder, widest->address,
            nxl_report_format_text(builder,
                                   "has had clients with restart_wait from %" PRId64 " to %" PRId64
                                   " ms in the last 8 days, so no hold survives a longer outage "
                                   "than the smallest allows; give all clients the same value",
                                   widest->min_restart_wait_ms, widest->max_restart_wait_ms));
}

static void evaluate_server(nxl_report_builder *builder, const nxl_deployment *deployment,
                            const nxl_server_report *server)
{
    if (server->error && deployment->is_quorum) {
        nxl_report_add_note(
            builder, server->address,
            "is unavailable: the quorum tolerates one failure fewer until it recovers");
        return;
    }
    if (server->error) {
        record_verdict(builder, REQUIRE_RESTART_DELAY, NXL_VERDICT_UNKNOWN, server->error);
        return;
    }
    evaluate_eviction_policy(builder, deployment, server);
    if (server->persistence && strncmp(server->persistence, "aof", 3) != 0)
        nxl_report_add_note(
            builder, server->address,
            "has no append-only file, so a crash can lose `once` markers, and tickets "
            "that are longer than restart_wait");
    evaluate_replica_count(builder, deployment, server);
}

/* Handles restart_wait=0. If a guarantee is already violated, both reasons are reported. */
static void record_disabled_restart_delay(nxl_report_builder *builder)
{
    const char *reason = "with restart_wait=0, a server that has restarted or been promoted grants "
                         "locks whose records it has lost; remove restart_wait=0 from the URL";
    for (size_t i = 0; i < NXL_GUARANTEE_COUNT; i++) {
        nxl_promise *guarantee = &builder->guarantees[i];
        if (REQUIRE_RESTART_DELAY & 1U << i && guarantee->verdict == NXL_VERDICT_BROKEN)
            guarantee->reason =
                nxl_report_format_text(builder, "%s; and %s", guarantee->reason, reason);
    }
    record_verdict(builder, REQUIRE_RESTART_DELAY, NXL_VERDICT_BROKEN, reason);
}

void nxl_evaluate_guarantees(nxl_report_builder *builder, const nxl_deployment *deployment)
{
    nxl_report *report = &builder->report;
    memcpy(builder->guarantees, GUARANTEES, sizeof GUARANTEES);
    if (deployment->is_quorum)
        record_verdict(builder, ARRIVAL_ORDER, NXL_VERDICT_NOT_MADE,
                       "a quorum has no queue: waiters retry at random");
    if (builder->exclusion_failure)
        record_verdict(builder, REQUIRE_SINGLE_WRITER, NXL_VERDICT_BROKEN,
                       builder->exclusion_failure);
    for (size_t i = 0; report->servers[i]; i++)
        evaluate_server(builder, deployment, report->servers[i]);
    evaluate_restart_wait(builder);
    if (!deployment->keyspace->url->restart_wait)
        record_disabled_restart_delay(builder);
    if (report->lock_status != NXL_OK)
        record_verdict(builder, ALL_GUARANTEES, NXL_VERDICT_UNKNOWN, "the test lock failed");

    report->healthy = true;
    for (size_t i = 0; i < NXL_GUARANTEE_COUNT; i++) {
        builder->guarantee_pointers[i] = &builder->guarantees[i];
        report->healthy &= builder->guarantees[i].verdict < NXL_VERDICT_UNKNOWN;
    }
}
