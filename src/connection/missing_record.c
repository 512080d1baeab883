#include "connection/missing_record.h"

#include "protocol/slot.h"
#include "util/list.h"
#include "util/text.h"

/* Returns the other Cluster node that last confirmed the hold, if it is connected and is not known
 * to have another epoch. */
static nxl_node *find_source_node(const nxl_node *node, const nxl_operation *operation)
{
    nxl_node *source = node->pool->is_cluster ? node->pool->nodes : nullptr;
    while (source &&
           (source->state != NXL_NODE_READY || source->epoch.known.id != operation->lock.epoch_id))
        source = source->next;
    return source;
}

/* An extension that was reported as missing after the check was sent has a later check. */
static void on_check_result(nxl_operation *check)
{
    nxl_node *source = check->owner;
    nxl_operation *operation = nullptr;
    nxl_operation *next = nullptr;
    DL_FOREACH_SAFE (source->deferred_queue, operation, next) {
        nxl_time missing_at = operation->routing.missing_at;
        if (missing_at &&
            (missing_at <= check->routing.sent_at || check->result.status != NXL_OK)) {
            DL_DELETE(source->deferred_queue, operation);
            nxl_operation_submit(operation);
        }
    }
}

/* Uses the slot of the node's epoch record. Without one, the record has moved with its slot. */
static bool start_epoch_check(nxl_node *source)
{
    char tag[NXL_DECIMAL_SIZE];
    size_t length = (size_t)(nxl_format_decimal(tag, source->epoch.known.record_tag) - tag);
    return source->epoch.known.record_tag >= 0 &&
           nxl_node_submit_epoch_check(source, nxl_compute_slot(tag, length), on_check_result);
}

static bool is_hold_valid(const nxl_operation *operation)
{
    return operation->context->now < operation->lock.record_expires_at;
}

void nxl_missing_record_handle(nxl_node *node, nxl_operation *operation)
{
    nxl_context *context = node->context;
    if (operation->routing.missing_at || !is_hold_valid(operation)) {
        operation->result.status = NXL_LOST;
        nxl_operation_complete(operation);
        return;
    }
    operation->routing.missing_at = context->now;
    nxl_node *source = find_source_node(node, operation);
    nxl_time remaining_time = operation->lock.record_expires_at - context->now;
    if (source && start_epoch_check(source))
        nxl_node_defer(source, operation, context->now + remaining_time / 4);
    else
        nxl_node_retry_operation(node, operation);
}

bool nxl_missing_record_should_restore(const nxl_node *node, const nxl_operation *operation)
{
    /* On a quorum a repeated extension could arrive after the hold's release. */
    if (operation->routing.member)
        return operation->lock.action == NXL_ACTION_EXTEND && operation->lock.epoch_id;
    if (!operation->routing.missing_at || !is_hold_valid(operation))
        return false;
    const nxl_node *source = find_source_node(node, operation);
    return !source || source->epoch.checked_at < operation->routing.missing_at;
}
