#include "connection/node_receive.h"

#include "connection/epoch_evidence.h"
#include "connection/missing_record.h"
#include "connection/native_release.h"
#include "connection/node_epoch.h"
#include "connection/node_send.h"
#include "protocol/lock_batch.h"
#include "protocol/redirect.h"
#include "util/list.h"
#include "util/text.h"

#include <inttypes.h>

/* A full server can evict the epoch record after every check, so that each finds a new epoch. */
constexpr unsigned MAX_EPOCH_CHECK_RETRIES = 4;

/* A script that fails keeps its earlier writes, except that OOM rejects only a first write. */
static void record_partial_write(nxl_operation *operation, const char *error)
{
    if (operation->type == NXL_OPERATION_LOCK && !strstr(error, "OOM"))
        operation->result.effect = NXL_MAYBE_APPLIED;
}

static void retry_operation(nxl_node *node, nxl_operation *operation)
{
    if (operation->result.effect == NXL_MAYBE_APPLIED)
        nxl_operation_mark_maybe_applied(operation);
    nxl_node_retry_operation(node, operation);
}

/* READONLY causes a reconnect, and the host name may then resolve to the new primary. */
static void retry_or_fail(nxl_node *node, nxl_operation *operation, const char *error)
{
    if (nxl_classify_error(error) == NXL_ERROR_READ_ONLY && !operation->routing.was_resent) {
        operation->routing.was_resent = true;
        retry_operation(node, operation);
    } else if (operation->type == NXL_OPERATION_CONNECT &&
               nxl_classify_error(error) != NXL_ERROR_DENIED &&
               nxl_classify_error(error) != NXL_ERROR_READ_ONLY) {
        /* The server is loading, for example. The first acquire checks the epoch instead. */
        node->epoch.is_first_use = node->context->url->topology != NXL_TOPOLOGY_QUORUM;
        nxl_operation_complete(operation);
    } else {
        nxl_operation_fail_with_reply(operation, &node->address, error);
    }
}

/* Returns whether the topology has taken the operation. A Cluster node that does not answer HELLO
 * is detected here, by its first redirect. */
static bool try_reroute(nxl_node *node, nxl_operation *operation, const char *error)
{
    node = nxl_node_get_request_node(node);
    nxl_redirect_kind kind = nxl_parse_redirect(error, &node->address).kind;
    if (kind != NXL_REDIRECT_NONE && kind != NXL_REDIRECT_DOWN)
        nxl_node_report_cluster(node);
    return node->pool->events->on_error(node->pool->events, node, operation, error);
}

/* The error may apply only to the slot of the first acquire. */
static void handle_scattered_batch_error(nxl_node *node, nxl_operation *operations,
                                         nxl_error_class error_class)
{
    while (operations) {
        nxl_operation *operation = nxl_operation_pop(&operations);
        if (error_class == NXL_ERROR_OTHER)
            nxl_operation_mark_maybe_applied(operation);
        nxl_node_retry_contended_operation(node, operation);
    }
}

static void handle_request_error(nxl_node *node, nxl_operation *operations, const char *error)
{
    nxl_error_class error_class = nxl_classify_error(error);
    if (operations->routing.encoding == NXL_ENCODING_SCATTERED) {
        handle_scattered_batch_error(node, operations, error_class);
        return;
    }
    bool needs_source =
        error_class == NXL_ERROR_NO_SCRIPT && !operations->routing.send_script_source;
    /* One key that the ACL forbids must not fail the rest of its batch. */
    bool should_split =
        operations->next && (error_class == NXL_ERROR_DENIED || error_class == NXL_ERROR_OTHER);
    /* The message for a command that a script may not call differs between servers. */
    if (should_split && operations->routing.encoding == NXL_ENCODING_MSETEX &&
        nxl_parse_redirect(error, &node->address).kind == NXL_REDIRECT_NONE)
        node->connection.handshake.server_info.has_msetex = false;
    while (operations) {
        nxl_operation *operation = nxl_operation_pop(&operations);
        if (try_reroute(node, operation, error))
            continue;
        if (error_class == NXL_ERROR_OTHER)
            record_partial_write(operation, error);
        operation->routing.send_script_source |= needs_source;
        operation->routing.is_unbatched |= should_split;
        if (needs_source || should_split)
            retry_operation(node, operation);
        else
            retry_or_fail(node, operation, error);
    }
}

static void subscribe_for_notifications(nxl_node *node, nxl_operation *operation)
{
    nxl_subscriber *subscriber = &nxl_node_get_request_node(node)->subscriber;
    uint16_t slot = node->pool->is_cluster ? operation->lock.slot : 0;
    operation->result.is_subscribed = nxl_subscriber_subscribe(
        subscriber, slot, nxl_has_sharded_channels(&node->connection.handshake.server_info));
    operation->result.is_subscribing = nxl_subscriber_is_subscribing(subscriber, slot);
}

static void fail_with_protocol_error(const nxl_node *node, nxl_operation *operation,
                                     const nxl_reply *element)
{
    nxl_error error;
    nxl_fail(&error, NXL_UNAVAILABLE, "protocol error from %s: unexpected reply type %d for \"%s\"",
             nxl_address_format(&node->address).text, element ? element->type : 0,
             nxl_escape_text(operation->lock.key).text);
    operation->result.effect = NXL_MAYBE_APPLIED;
    operation->result.is_permanent_failure = true;
    nxl_operation_fail(operation, NXL_UNAVAILABLE, error.text);
}

/* A renewal here does not reach the old primary. If the record there expires while that primary
 * still grants, another client could acquire the lock. The servers of a quorum have no old primary.
 */
static bool could_old_primary_grant(const nxl_operation *operation, const nxl_epoch_report *report)
{
    return operation->lock.action == NXL_ACTION_EXTEND && operation->result.status == NXL_OK &&
           !operation->routing.member && report->old_primary_window &&
           operation->lock.record_expires_at < operation->context->now + report->old_primary_window;
}

static void handle_lock_result(nxl_node *node, nxl_operation *operation, const nxl_reply *element,
                               const nxl_epoch_report *report)
{
    const char *error = nxl_reply_get_error(element);
    nxl_result *result = &operation->result;
    result->epoch_id = report->epoch.id ? report->epoch.id : operation->routing.epoch_id;
    if (error) {
        record_partial_write(operation, error);
        if (!try_reroute(node, operation, error))
            retry_or_fail(node, operation, error);
    } else if (!nxl_batch_parse_result(operation->lock.action, element, result)) {
        fail_with_protocol_error(node, operation, element);
    } else if (result->is_delayed) {
        nxl_node_postpone_operation(node, operation);
    } else if (result->is_missing) {
        nxl_missing_record_handle(node, operation);
    } else if (could_old_primary_grant(operation, report)) {
        nxl_node_defer_renewal(node, operation, report->old_primary_window);
    } else {
        if (result->status == NXL_BUSY)
            node->uncontended_release_count = 0;
        bool is_retained = operation->lock.flags & NXL_LOCK_RETAIN && result->fence;
        if ((result->queue_score || is_retained) && operation->owner)
            subscribe_for_notifications(node, operation);
        if (node->wait_command && result->status == NXL_OK &&
            nxl_lock_request_needs_replication(&operation->lock))
            DL_APPEND(node->replication_queue, operation);
        else
            nxl_operation_complete(operation);
    }
}

/* Repeats the check with the acknowledgement, which starts the delay. Without it there is no delay
 * to wait for yet. */
static void finish_epoch_replication(nxl_node *node, nxl_operation *operation, bool is_acknowledged)
{
    bool should_retry =
        is_acknowledged &&
        (node->epoch.acknowledged_id != operation->result.epoch_id || operation->owner != node);
    if (is_acknowledged)
        node->epoch.acknowledged_id = operation->result.epoch_id;
    if (should_retry && operation->routing.redirect_count++ < MAX_EPOCH_CHECK_RETRIES)
        retry_operation(node, operation);
    else
        nxl_operation_complete(operation);
}

static void handle_epoch_check_result(nxl_node *node, nxl_operation *operation,
                                      const nxl_epoch_report *report)
{
    node->pool->opened_at = node->context->now;
    operation->result.epoch_id = report->epoch.id;
    if (report->state != NXL_EPOCH_SUSPECT)
        node->epoch.checked_at = operation->routing.sent_at;
    if (report->state == NXL_EPOCH_SUSPECT && nxl_evidence_defer_operation(node, operation))
        return;
    if (report->state == NXL_EPOCH_AWAITING_REPLICAS) {
        DL_APPEND(node->replication_queue, operation);
        nxl_node_send_wait(node);
    } else {
        operation->result.remaining_time = report->state == NXL_EPOCH_SUSPECT
                                               ? nxl_min(report->remaining_delay, NXL_SECOND)
                                               : report->remaining_delay;
        nxl_operation_complete(operation);
    }
}

/* A grant with too few acknowledgements fails as NXL_APPLIED, so that its hold rolls it back. */
static void handle_wait_reply(nxl_node *node, const nxl_reply *reply)
{
    int required_count = node->context->url->replicas;
    int64_t acknowledged_count = nxl_reply_get_integer(reply, 0);
    const char *error = nxl_reply_get_error(reply);
    node->wait_command = nullptr;
    while (node->replication_queue) {
        nxl_operation *operation = nxl_operation_pop(&node->replication_queue);
        nxl_error message;
        if (operation->type == NXL_OPERATION_CONNECT) {
            finish_epoch_replication(node, operation, acknowledged_count >= required_count);
        } else if (acknowledged_count >= required_count) {
            nxl_operation_complete(operation);
        } else if (error) {
            nxl_fail(&message, NXL_UNAVAILABLE, "replicas=%d needs WAIT: %s", required_count,
                     error);
            nxl_operation_fail_with_reply(operation, &node->address, message.text);
        } else {
            nxl_fail(&message, NXL_UNAVAILABLE,
                     "%s: only %" PRId64 " replicas acknowledged the write; replicas=%d",
                     nxl_address_format(&node->address).text, acknowledged_count, required_count);
            nxl_operation_fail(operation, NXL_UNAVAILABLE, message.text);
        }
    }
}

static bool is_read_only_error(const nxl_reply *reply)
{
    const char *error = nxl_reply_get_error(reply);
    return error && nxl_classify_error(error) == NXL_ERROR_READ_ONLY;
}

/* Returns whether the server has become a replica. */
static bool handle_batch_reply(nxl_node *node, nxl_operation *operations, const nxl_reply *reply)
{
    nxl_epoch_report report = {};
    if (nxl_epoch_parse_report(&reply, &report))
        nxl_node_apply_epoch_report(node, &report, nxl_operation_get_slot(operations));
    if (operations->type == NXL_OPERATION_CONNECT) {
        handle_epoch_check_result(node, operations, &report);
        return false;
    }
    bool was_demoted = false;
    bool is_scattered = operations->routing.encoding == NXL_ENCODING_SCATTERED;
    for (size_t i = 0, count = operations->routing.batch_size; operations; i++) {
        const nxl_reply *element = nxl_batch_get_element(reply, i, count);
        was_demoted |= is_read_only_error(element);
        nxl_operation *operation = nxl_operation_pop(&operations);
        if (is_scattered && nxl_reply_get_integer(element, -1) == NXL_RESULT_NOT_HELD)
            nxl_node_retry_contended_operation(node, operation);
        else
            handle_lock_result(node, operation, element, &report);
    }
    return was_demoted;
}

void nxl_node_handle_reply(nxl_node *node, nxl_operation *operations, nxl_reply **reply)
{
    bool was_demoted = is_read_only_error(*reply);
    if (operations->routing.is_in_command_window)
        nxl_command_window_record_reply(&node->command_window, operations, *reply,
                                        node->pending_queue);
    if (operations == node->wait_command) {
        handle_wait_reply(node, *reply);
        nxl_operation_free(operations);
    } else if (operations->routing.encoding == NXL_ENCODING_NATIVE_RELEASE ||
               operations->routing.encoding == NXL_ENCODING_DELETE_PROBE) {
        nxl_native_release_handle_reply(node, operations, *reply);
    } else if (nxl_reply_get_error(*reply) && !nxl_operation_is_metadata_query(operations)) {
        handle_request_error(node, operations, nxl_reply_get_error(*reply));
    } else if (operations->type == NXL_OPERATION_COMMAND) {
        operations->result.effect = NXL_APPLIED;
        operations->result.reply = *reply;
        *reply = nullptr;
        /* That node may have no lock request that would start its delay. */
        if (node->context->url->replicas && nxl_evidence_has_found_delayed_peer(operations))
            nxl_node_acknowledge_epoch(node, operations->command.slot);
        nxl_operation_complete(operations);
    } else {
        was_demoted = handle_batch_reply(node, operations, *reply);
    }
    if (was_demoted)
        nxl_connection_fail(&node->connection, NXL_UNAVAILABLE,
                            "it has become a replica (READONLY)");
}
