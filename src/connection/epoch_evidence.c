#include "connection/epoch_evidence.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

extern const nxl_script nxl_script_confirm_epoch;

/* A slot that arrives during one import belongs to the next, and other clients may end either. */
constexpr unsigned MAX_ROUND_COUNT = 4;

/* After a round has failed, operations fail for this long without another. */
constexpr nxl_time RETRY_INTERVAL = 250 * NXL_MS;

constexpr size_t BITMAP_SIZE = NXL_SLOT_COUNT / 8;

/* Reads the next slot from a list of decimal numbers and separators. */
static bool read_slot(const char **cursor, unsigned *slot)
{
    char *end = nullptr;
    *cursor += strcspn(*cursor, "0123456789");
    unsigned long value = strtoul(*cursor, &end, 10);
    bool is_valid = end != *cursor && value < NXL_SLOT_COUNT;
    *cursor = end;
    *slot = (unsigned)value;
    return is_valid;
}

/* If out of memory, no slot counts as verified, and so each batch has a full epoch check. */
static void store_verified_slots(nxl_epoch_evidence *evidence, const char *ranges)
{
    if (!evidence->verified_slots)
        evidence->verified_slots = malloc(BITMAP_SIZE);
    if (!evidence->verified_slots)
        return;
    memset(evidence->verified_slots, 0, BITMAP_SIZE);
    for (unsigned slot = 0, last = 0; read_slot(&ranges, &slot) && read_slot(&ranges, &last);)
        for (; slot <= last; slot++)
            evidence->verified_slots[slot / 8] |= (uint8_t)(1U << slot % 8);
}

void nxl_evidence_apply_report(nxl_node *node, const nxl_epoch_report *report)
{
    nxl_epoch_evidence *evidence = &node->evidence;
    if (report->epoch.slot_generation)
        store_verified_slots(evidence, report->verified_slots);
    free(evidence->requested_text);
    evidence->requested_kind = report->evidence_kind;
    evidence->requested_id = report->evidence_id;
    evidence->requested_text = report->evidence_kind ? strdup(report->evidence_text) : nullptr;
}

void nxl_evidence_destroy(nxl_epoch_evidence *evidence)
{
    free(evidence->verified_slots);
    free(evidence->requested_text);
    free(evidence->routing_key);
}

/* Returns a command of the current round, or nullptr after marking the round as failed. */
static nxl_operation *create_command(nxl_node *node, nxl_result_callback on_result)
{
    nxl_operation *operation =
        nxl_operation_create(node->context, NXL_OPERATION_COMMAND, on_result, node);
    node->evidence.pending_count += operation != nullptr;
    node->evidence.has_round_failed |= !operation;
    return operation;
}

/* Returns whether the command was the last of a successful round. */
static bool finish_command(nxl_node *node, bool has_succeeded)
{
    nxl_epoch_evidence *evidence = &node->evidence;
    nxl_context *context = node->context;
    evidence->has_round_failed |= !has_succeeded;
    if (--evidence->pending_count)
        return false;
    evidence->retry_at = evidence->has_round_failed ? context->now + RETRY_INTERVAL : 0;
    node->epoch.argument.text[0] = '\0';
    nxl_operation_resubmit_all(&nxl_node_get_request_node(node)->deferred_queue);
    return !evidence->has_round_failed;
}

/* ---- The other primaries of a Cluster; see lua/epoch/slot_imports.lua ---- */

static void on_peer_result(nxl_operation *operation)
{
    nxl_node *node = operation->owner;
    int64_t node_id = nxl_reply_get_integer(operation->result.reply, 0);
    bool is_granting = node_id > 0 && node_id <= UINT32_MAX + INT64_C(1);
    node->evidence.round_value += is_granting ? node_id : 0;
    if (finish_command(node, is_granting))
        node->evidence.import_evidence = node->evidence.round_value;
}

bool nxl_evidence_has_found_delayed_peer(const nxl_operation *operation)
{
    return operation->on_result == on_peer_result &&
           nxl_reply_get_integer(operation->result.reply, 0) == 0;
}

static void query_peer(nxl_node *node, uint16_t slot, int64_t min_server_time)
{
    nxl_command command = {
        .script = &nxl_script_confirm_epoch, .argument_count = 3, .key_count = 1, .slot = slot};
    nxl_keyspace_append_epoch_key(&node->context->keyspace, &command.text, slot, 0);
    nxl_epoch_settings settings = node->epoch.settings;
    settings.checks_script_cache = false;
    nxl_epoch_argument argument;
    nxl_epoch_format_argument(node->context->url, &node->epoch.known, &settings, &argument);
    nxl_resp_append_text(&command.text, argument.text);
    nxl_resp_append_integer(&command.text, min_server_time);
    nxl_operation *operation = command.text.failed ? nullptr : create_command(node, on_peer_result);
    if (operation) {
        operation->command = command;
        nxl_operation_submit(operation);
    } else {
        node->evidence.has_round_failed = true;
        nxl_buffer_free(&command.text);
    }
}

static void query_peers(nxl_node *node)
{
    char *end = nullptr;
    int64_t min_server_time = strtoll(node->evidence.requested_text, &end, 10);
    const char *cursor = end;
    for (unsigned slot = 0; read_slot(&cursor, &slot);)
        query_peer(node, (uint16_t)slot, min_server_time);
}

/* ---- The script cache, which is empty after a restart; see lua/epoch/epoch.lua ---- */

/* Sends `name` with `script` and, outside a Cluster, the key by which a proxy routes it. */
static void send_script_command(nxl_node *node, const char *name, const char *script,
                                nxl_result_callback on_result)
{
    nxl_buffer text = {};
    nxl_resp_append_command(&text, node->pool->is_cluster
                                       ? NXL_ARGV(name, script, "0")
                                       : NXL_ARGV(name, script, "1", node->evidence.routing_key));
    nxl_operation *operation = text.failed ? nullptr : create_command(node, on_result);
    if (operation) {
        operation->command = (nxl_command){.text = text, .is_metadata_query = true};
        nxl_node_submit(node, operation);
    } else {
        node->evidence.has_round_failed = true;
        nxl_buffer_free(&text);
    }
}

static void on_load_result(nxl_operation *operation)
{
    nxl_node *node = operation->owner;
    int64_t marker = nxl_reply_get_integer(operation->result.reply, 0);
    if (finish_command(node, marker > 0))
        node->evidence.script_cache =
            (nxl_script_cache_evidence){node->evidence.round_value, marker};
}

static bool load_marker(nxl_node *node)
{
    constexpr int DIGIT_COUNT = 12; /* so that Lua's numbers hold it exactly */
    char nonce[NXL_NONCE_LENGTH + 1] = {};
    if (!nxl_context_generate_nonce(node->context, nonce))
        return false;
    char script[sizeof "return -9223372036854775807"];
    (void)snprintf(script, sizeof script, "return %lld",
                   strtoll(nonce + NXL_NONCE_LENGTH - DIGIT_COUNT, nullptr, 16) + 1);
    send_script_command(node, "EVAL", script, on_load_result);
    return true;
}

static void on_lookup_result(nxl_operation *operation)
{
    nxl_node *node = operation->owner;
    const char *error = nxl_reply_get_error(operation->result.reply);
    int64_t marker = nxl_reply_get_integer(operation->result.reply, 0);
    if (error && nxl_classify_error(error) == NXL_ERROR_NO_SCRIPT)
        finish_command(node, node->state == NXL_NODE_READY && load_marker(node));
    else if (finish_command(node, marker > 0))
        node->evidence.script_cache = (nxl_script_cache_evidence){marker, marker};
}

static void look_up_marker(nxl_node *node, const nxl_operation *operation)
{
    nxl_epoch_evidence *evidence = &node->evidence;
    free(evidence->routing_key);
    evidence->routing_key = strdup(
        operation->type == NXL_OPERATION_LOCK ? operation->lock.key : node->context->url->prefix);
    if (evidence->routing_key)
        send_script_command(node, "EVALSHA", evidence->requested_text, on_lookup_result);
}

/* ---- Operations ---- */

/* Returns whether a round is in progress. */
static bool start_round(nxl_node *node, const nxl_operation *operation)
{
    nxl_epoch_evidence *evidence = &node->evidence;
    if (!evidence->pending_count && evidence->requested_text &&
        node->context->now >= evidence->retry_at) {
        evidence->has_round_failed = false;
        evidence->round_value = evidence->requested_id;
        if (evidence->requested_kind == NXL_EVIDENCE_PEERS)
            query_peers(node);
        else
            look_up_marker(node, operation);
    }
    return evidence->pending_count;
}

bool nxl_evidence_defer_operation(nxl_node *node, nxl_operation *operation)
{
    int kind = node->evidence.requested_kind;
    nxl_time now = node->context->now;
    if (kind == NXL_EVIDENCE_NONE || operation->routing.evidence_round_count == MAX_ROUND_COUNT)
        return false;
    operation->routing.evidence_round_count++;
    if (kind == NXL_EVIDENCE_REPLICAS)
        nxl_node_defer(node, operation, now + NXL_REPLICA_PROBE_US + NXL_REPLICA_PROBE_US / 10);
    else if (kind == NXL_EVIDENCE_PEERS &&
             nxl_evidence_is_slot_verified(node, nxl_operation_get_slot(operation)))
        nxl_node_defer(node, operation, now);
    else if (start_round(node, operation))
        nxl_node_defer(node, operation, now + node->context->url->timeout / MAX_ROUND_COUNT);
    else
        return false;
    return true;
}
