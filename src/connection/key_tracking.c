#include "connection/key_tracking.h"

constexpr nxl_time RETRY_INTERVAL = 60 * NXL_SECOND;

/* Writes directly to the connection, to keep the order. The command is never resent or rerouted. */
static void send_command(nxl_key_tracking *tracking, const char *const *argv,
                         nxl_result_callback on_result)
{
    nxl_resp_append_command(&tracking->connection->output, argv);
    nxl_operation *operation = nxl_connection_send_internal(tracking->connection);
    if (operation) {
        operation->on_result = on_result;
        operation->owner = on_result ? tracking : nullptr;
        operation->command.is_non_idempotent = true;
        operation->command.is_metadata_query = true;
    }
}

static void wake_waiters(const nxl_key_tracking *tracking)
{
    nxl_node_events *events = tracking->subscriber->events;
    events->on_key_change(events, nullptr);
}

static void disable_tracking(nxl_key_tracking *tracking)
{
    nxl_key_tracking_reset(tracking);
    tracking->retry_at = tracking->connection->context->now + RETRY_INTERVAL;
}

static void on_caching_result(nxl_operation *operation)
{
    if (nxl_reply_get_error(operation->result.reply))
        disable_tracking(operation->owner);
}

/* A closed connection counts as a rejection, since some proxies close it on an unknown command. */
static void on_tracking_result(nxl_operation *operation)
{
    nxl_key_tracking *tracking = operation->owner;
    if (!nxl_reply_equals(operation->result.reply, "OK")) {
        disable_tracking(tracking);
    } else if (tracking->redirect_id) {
        tracking->is_enabled = true;
        wake_waiters(tracking);
    }
}

static void enable_tracking(nxl_key_tracking *tracking, int64_t redirect_id)
{
    char id[NXL_DECIMAL_SIZE + 1];
    *nxl_format_decimal(id, redirect_id) = '\0';
    send_command(tracking, NXL_ARGV("CLIENT", "TRACKING", "ON", "REDIRECT", id, "OPTIN"),
                 on_tracking_result);
    tracking->redirect_id = redirect_id;
    tracking->is_enabled = false;
}

bool nxl_key_tracking_track(nxl_key_tracking *tracking, const char *key)
{
    if (tracking->connection->context->now < tracking->retry_at)
        return false;
    int64_t redirect_id = nxl_subscriber_subscribe_to_invalidations(tracking->subscriber);
    if (redirect_id && redirect_id != tracking->redirect_id) {
        enable_tracking(tracking, redirect_id);
    } else if (redirect_id && tracking->is_enabled) {
        send_command(tracking, NXL_ARGV("CLIENT", "CACHING", "YES"), on_caching_result);
        send_command(tracking, NXL_ARGV("EXISTS", key), nullptr);
        return true;
    }
    return false;
}

void nxl_key_tracking_reset(nxl_key_tracking *tracking)
{
    bool was_enabled = tracking->is_enabled;
    tracking->redirect_id = 0;
    tracking->is_enabled = false;
    if (was_enabled)
        wake_waiters(tracking);
}
