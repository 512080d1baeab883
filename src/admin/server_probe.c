#include "admin/server_probe.h"

#include "runtime/client.h"
#include "util/text.h"

#include <stdio.h>
#include <stdlib.h>

static constexpr int PING_COUNT = 5;
static constexpr unsigned PROXY_KEY_COUNT = 32;

static nxl_time get_client_time(nxl_client *client)
{
    nxl_client_lock(client);
    nxl_time time = client->core.context.now;
    nxl_client_unlock(client);
    return time;
}

/* Records the minimum of several PINGs, since the first may include connecting. An error reply also
 * counts as a round trip. */
static void measure_round_trip(nxl_report_builder *builder, nxl_pipeline *pipeline,
                               const nxl_primary *primary, nxl_server_report *server)
{
    nxl_time min_round_trip = NXL_NEVER;
    for (int i = 0; i < PING_COUNT && !server->error; i++) {
        nxl_pipeline_add_argv(pipeline, NXL_ARGV("PING"), primary, 0);
        nxl_time start_time = get_client_time(pipeline->client);
        if (nxl_pipeline_await(pipeline) != NXL_OK)
            server->error = "out of memory";
        else if (!pipeline->entries->command.reply &&
                 !pipeline->entries->command.is_permanent_failure)
            server->error = nxl_report_format_text(
                builder, "%s", nxl_completion_get_message(&pipeline->entries->completion));
        min_round_trip = nxl_min(min_round_trip, get_client_time(pipeline->client) - start_time);
        nxl_pipeline_clear(pipeline);
    }
    server->round_trip_us = server->error ? -1 : min_round_trip;
}

static const char *get_info_text(nxl_report_builder *builder, const nxl_reply *info,
                                 const char *label)
{
    const char *value = nxl_info_get_value(info, label);
    size_t length = strcspn(value, "\r\n");
    return length ? nxl_report_format_text(builder, "%s", nxl_escape_bytes(value, length).text)
                  : nullptr;
}

static int64_t get_info_integer(const nxl_reply *info, const char *label)
{
    const char *value = nxl_info_get_value(info, label);
    return *value ? strtoll(value, nullptr, 10) : -1;
}

/* Prefers HELLO, because Valkey's INFO reports Redis 7.2. */
static const char *get_version(nxl_report_builder *builder, const nxl_reply *hello,
                               const nxl_reply *info)
{
    const char *product = nxl_reply_get_text(nxl_reply_get_field(hello, "server"));
    const char *version = nxl_reply_get_text(nxl_reply_get_field(hello, "version"));
    if (product && version)
        return nxl_report_format_text(builder, "%s %s", nxl_escape_text(product).text,
                                      nxl_escape_text(version).text);
    version = get_info_text(builder, info, "\nredis_version:");
    return version ? nxl_report_format_text(builder, "redis %s", version) : nullptr;
}

/* Only CONFIG GET reports whether snapshots are scheduled; `config` is null if it is denied. */
static const char *get_persistence(const nxl_reply *info, const nxl_reply *config)
{
    int64_t aof_enabled = get_info_integer(info, "\naof_enabled:");
    const char *schedule = nxl_reply_get_text(nxl_reply_get_field(config, "save"));
    if (aof_enabled < 0)
        return nullptr;
    if (aof_enabled)
        return schedule && *schedule ? "aof+rdb" : "aof";
    if (!schedule)
        return "no-aof";
    return *schedule ? "rdb" : "none";
}

/* Recognizes the products in which several servers accept writes to one key. */
static void detect_multiple_writers(nxl_report_builder *builder, const nxl_reply *info,
                                    const nxl_server_report *server)
{
    static const struct {
        const char *label, *description;
    } PRODUCTS[] = {
        {"\ncrdt_config_version:", "an Active-Active database"},
        {"\nrole:active-replica", "an active replica"},
        {"\nupstash_version:", "an Upstash database"},
    };
    for (size_t i = 0; i < sizeof PRODUCTS / sizeof *PRODUCTS; i++)
        if (*nxl_info_get_value(info, PRODUCTS[i].label))
            builder->exclusion_failure = nxl_report_format_text(
                builder,
                "%s is %s, where several servers can accept conflicting writes and the last one "
                "wins; use a database with a single primary",
                server->address, PRODUCTS[i].description);
}

/* `hello` and `config` may be null. */
static void read_configuration(nxl_report_builder *builder, const nxl_reply *hello,
                               const nxl_reply *info, const nxl_reply *config,
                               nxl_server_report *server)
{
    server->version = get_version(builder, hello, info);
    server->eviction_policy = get_info_text(builder, info, "\nmaxmemory_policy:");
    server->max_memory = get_info_integer(info, "\nmaxmemory:");
    server->persistence = get_persistence(info, config);
    server->replicas = (int)get_info_integer(info, "\nconnected_slaves:");
    detect_multiple_writers(builder, info, server);
}

static void probe_directly(nxl_report_builder *builder, nxl_pipeline *pipeline,
                           const nxl_primary *primary, nxl_server_report *server)
{
    nxl_pipeline_add_argv(pipeline, NXL_ARGV("HELLO", "2"), primary, 0);
    nxl_pipeline_add_argv(pipeline, NXL_ARGV("INFO"), primary, 0);
    nxl_pipeline_add_argv(pipeline, NXL_ARGV("CONFIG", "GET", "save"), primary, 0);
    nxl_pipeline_add_argv(pipeline, NXL_ARGV("INFO", "crdt"), primary, 0);
    if (nxl_pipeline_await(pipeline) != NXL_OK)
        return;
    const nxl_pipeline_entry *entries = pipeline->entries;
    read_configuration(builder, entries[0].command.reply, entries[1].command.reply,
                       entries[2].command.reply, server);
    detect_multiple_writers(builder, entries[3].command.reply, server);
}

/* Reads INFO in scripts, whose keys spread them over the proxy's shards. Reports a shard that
 * evicts, if there is one. */
static void probe_through_proxy(nxl_report_builder *builder, nxl_pipeline *pipeline,
                                const nxl_primary *primary, nxl_server_report *server)
{
    for (unsigned i = 0; i < PROXY_KEY_COUNT; i++) {
        nxl_key key;
        (void)snprintf(key.text, sizeof key.text, "%s%u:nxlock-doctor",
                       pipeline->client->url.prefix, i);
        nxl_pipeline_add_argv(
            pipeline, NXL_ARGV("EVAL", "return redis.call('INFO')", "1", key.text), primary, 0);
    }
    if (nxl_pipeline_await(pipeline) != NXL_OK)
        return;
    for (size_t i = 0; i < pipeline->count; i++)
        if (i == 0 ||
            (server->eviction_policy && strcmp(server->eviction_policy, "noeviction") == 0))
            read_configuration(builder, nullptr, pipeline->entries[i].command.reply, nullptr,
                               server);
    nxl_report_add_note(builder, server->address,
                        "is a proxy that closes the connection on unsupported commands: waiters "
                        "poll, list is unavailable, and locks are exclusive only while each key "
                        "stays on its shard (twemproxy: auto_eject_hosts: false)");
}

void nxl_probe_server(nxl_report_builder *builder, const nxl_deployment *deployment,
                      const nxl_primary *primary, nxl_server_report *server)
{
    *server = (nxl_server_report){.address = nxl_report_format_text(
                                      builder, "%s", nxl_address_format(&primary->address).text),
                                  .max_memory = -1,
                                  .replicas = -1,
                                  .epoch_id = -1,
                                  .restart_delay_ms = -1,
                                  .min_restart_wait_ms = -1,
                                  .max_restart_wait_ms = -1};
    nxl_pipeline pipeline = {.client = deployment->client};
    measure_round_trip(builder, &pipeline, primary, server);
    if (server->error)
        return;

    nxl_handshake handshake = nxl_deployment_get_handshake(deployment, primary);
    if (nxl_is_restricted_proxy(&handshake))
        probe_through_proxy(builder, &pipeline, primary, server);
    else
        probe_directly(builder, &pipeline, primary, server);
    builder->out_of_memory |= pipeline.out_of_memory;
    nxl_pipeline_clear(&pipeline);
}
