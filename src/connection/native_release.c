#include "connection/native_release.h"

#include "protocol/lock_batch.h"
#include "util/list.h"

/* Compares the record with the owner id from `id_offset` on. */
static void write_delete(nxl_buffer *output, nxl_delete_command command,
                         const nxl_lock_request *request, size_t id_offset)
{
    bool is_delex = command == NXL_DELETE_DELEX;
    nxl_resp_begin_command(output, is_delex ? 4 : 3);
    nxl_resp_append_text(output, is_delex ? "DELEX" : "DELIFEQ");
    nxl_resp_append_bytes(output, request->key, request->key_length);
    if (is_delex)
        nxl_resp_append_text(output, "IFEQ");
    nxl_resp_append_bytes(output, request->owner_id + id_offset,
                          request->owner_id_length - id_offset);
}

/* No record equals a suffix of an owner id, so the probe deletes nothing. */
static void send_delete_probe(nxl_connection *connection, const nxl_lock_request *request)
{
    nxl_server_info *server_info = &connection->handshake.server_info;
    server_info->delete_probe_state = NXL_DELETE_PROBE_RUNNING;
    write_delete(&connection->output, server_info->delete_command, request, 1);
    nxl_operation *probe = nxl_connection_send_internal(connection);
    if (probe)
        probe->routing.encoding = NXL_ENCODING_DELETE_PROBE;
}

bool nxl_native_release_send(nxl_node *node, nxl_operation *releases)
{
    nxl_connection *connection = &node->connection;
    nxl_delete_command command = connection->handshake.server_info.delete_command;
    nxl_operation *operation = nullptr;
    if (!nxl_node_is_uncontended(node)) {
        DL_FOREACH (releases, operation)
            node->uncontended_release_count++;
        return false;
    }
    if (command == NXL_DELETE_NONE || node->epoch.known.index_mode != NXL_INDEX_OFF)
        return false;
    /* A sharding proxy would look for a queue on another server than its lock's. */
    if (!nxl_node_is_one_server(node)) {
        nxl_shard_probe_record_split(&node->shard_probe, connection);
        return false;
    }

    nxl_delete_probe_state probe_state = connection->handshake.server_info.delete_probe_state;
    if (probe_state == NXL_DELETE_PROBE_NOT_STARTED)
        send_delete_probe(connection, &releases->lock);
    if (probe_state != NXL_DELETE_PROBE_SUCCEEDED)
        return false;

    const nxl_lock_request *requests[NXL_MAX_BATCH_SIZE];
    size_t count = 0;
    while (releases) {
        operation = nxl_operation_pop(&releases);
        operation->routing.encoding = NXL_ENCODING_NATIVE_RELEASE;
        requests[count++] = &operation->lock;
        write_delete(&connection->output, command, &operation->lock, 0);
        nxl_operation *request = nullptr;
        DL_APPEND(request, operation);
        nxl_connection_send(connection, request);
    }
    nxl_resp_begin_command(&connection->output, 1 + count);
    nxl_resp_append_text(&connection->output, "EXISTS");
    nxl_batch_append_queue_keys(&node->context->keyspace, requests, count, &connection->output);
    nxl_operation *queue_check = nxl_connection_send_internal(connection);
    if (queue_check)
        queue_check->routing.encoding = NXL_ENCODING_NATIVE_RELEASE;
    return true;
}

static void handle_queue_check_reply(nxl_node *node, const nxl_reply *reply)
{
    bool are_queues_empty = nxl_reply_get_integer(reply, 1) == 0;
    while (node->deleted_queue) {
        nxl_operation *release = nxl_operation_pop(&node->deleted_queue);
        if (are_queues_empty) {
            release->result.effect = NXL_APPLIED;
            nxl_operation_complete(release);
        } else {
            nxl_operation_mark_maybe_applied(release);
            nxl_node_retry_contended_operation(node, release);
        }
    }
}

void nxl_native_release_handle_reply(nxl_node *node, nxl_operation *operation,
                                     const nxl_reply *reply)
{
    nxl_server_info *server_info = &node->connection.handshake.server_info;
    const char *error = nxl_reply_get_error(reply);
    if (error && (nxl_is_permission_error(error) || nxl_is_unknown_command_error(error)))
        server_info->delete_command = NXL_DELETE_NONE;
    if (operation->routing.encoding == NXL_ENCODING_DELETE_PROBE) {
        server_info->delete_probe_state = NXL_DELETE_PROBE_SUCCEEDED;
        if (nxl_reply_get_integer(reply, -1) != 0) {
            server_info->delete_probe_state = NXL_DELETE_PROBE_NOT_STARTED;
            node->uncontended_release_count = 0;
        }
        nxl_operation_free(operation);
    } else if (operation->type != NXL_OPERATION_LOCK) {
        handle_queue_check_reply(node, reply);
        nxl_operation_free(operation);
    } else if (nxl_reply_get_integer(reply, 0) == 1) {
        DL_APPEND(node->deleted_queue, operation);
    } else {
        nxl_node_retry_contended_operation(node, operation);
    }
}
