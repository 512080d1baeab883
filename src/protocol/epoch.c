#include "protocol/epoch.h"

#include <inttypes.h>
#include <stdio.h>

/* Far above any valid delay, and small enough that sums of times cannot overflow. */
constexpr int64_t MAX_FIELD_VALUE = INT64_C(1) << 50;

/* For ids, which may be times in microseconds. */
constexpr int64_t MAX_ID = INT64_C(1) << 53;

void nxl_epoch_format_argument(const nxl_url *url, const nxl_epoch *epoch,
                               const nxl_epoch_settings *settings, nxl_epoch_argument *argument)
{
    if (!url->restart_wait) {
        *argument = (nxl_epoch_argument){"0"};
        return;
    }
    bool is_cluster = settings->topology_code == NXL_TOPOLOGY_CODE_CLUSTER;
    char markers[2 * sizeof "/-9223372036854775808"] = "";
    if (settings->checks_script_cache)
        (void)snprintf(markers, sizeof markers, "/%" PRId64 "/%" PRId64,
                       settings->script_cache.looked_up_marker,
                       settings->script_cache.cached_marker);
    bool has_slot = settings->has_unverified_slot;
    (void)snprintf(argument->text, sizeof argument->text,
                   "%d %d %" PRIu32 " %" PRId64 "/%" PRId64 "/%s%" PRId64 " %c %" PRId64 " %" PRId64
                   " %d %" PRIu32 "%s %" PRId64 " %s",
                   epoch->index_mode, is_cluster ? epoch->record_tag : -1, epoch->id,
                   epoch->restart_wait, epoch->longer_restart_wait, has_slot ? "s" : "",
                   has_slot ? settings->unverified_slot : epoch->slot_generation,
                   settings->topology_code, url->restart_wait, settings->old_primary_window,
                   url->replicas, settings->acknowledged_id, markers,
                   has_slot ? settings->import_evidence : settings->sentinel_config_epoch,
                   is_cluster ? url->prefix : "");
}

static int64_t get_field(const nxl_reply *reply, size_t index, int64_t min_value, int64_t max_value)
{
    int64_t value = nxl_reply_get_integer(nxl_reply_get_element(reply, index), min_value);
    return nxl_min(nxl_max(value, min_value), max_value);
}

static const char *get_text_field(const nxl_reply *reply, size_t index)
{
    const char *text = nxl_reply_get_text(nxl_reply_get_element(reply, index));
    return text ? text : "";
}

bool nxl_epoch_parse_report(const nxl_reply **reply, nxl_epoch_report *report)
{
    const nxl_reply *fields = *reply;
    if (!nxl_reply_equals(nxl_reply_get_element(fields, 0), "epoch"))
        return false;
    *report = (nxl_epoch_report){
        .epoch = {.index_mode = (int)get_field(fields, 1, NXL_INDEX_OFF, NXL_INDEX_EVICTABLE),
                  .record_tag = (int)get_field(fields, 2, -1, INT32_MAX),
                  .id = (uint32_t)get_field(fields, 3, 0, INT32_MAX),
                  .restart_wait = get_field(fields, 4, NXL_LEASE_MIN_MS * NXL_MS, MAX_FIELD_VALUE),
                  .longer_restart_wait = get_field(fields, 8, 0, MAX_FIELD_VALUE),
                  .slot_generation = get_field(fields, 9, 0, MAX_ID)},
        .state = (int)get_field(fields, 5, NXL_EPOCH_GRANTING, NXL_EPOCH_IMPORTING),
        .remaining_delay = get_field(fields, 6, 0, MAX_FIELD_VALUE),
        .old_primary_window = get_field(fields, 7, 0, MAX_FIELD_VALUE),
        .verified_slots = get_text_field(fields, 10),
        .evidence_kind = (int)get_field(fields, 11, NXL_EVIDENCE_NONE, NXL_EVIDENCE_REPLICAS),
        .evidence_id = get_field(fields, 12, 0, MAX_ID),
        .evidence_text = get_text_field(fields, 13),
    };
    *reply = nxl_reply_get_element(fields, 14);
    return true;
}

bool nxl_epoch_parse_description(const nxl_reply *reply, nxl_epoch_description *description)
{
    constexpr size_t FIELD_COUNT = 9;
    *description = (nxl_epoch_description){
        .id = get_field(reply, 0, 0, INT32_MAX),
        .state = (int)get_field(reply, 1, NXL_EPOCH_GRANTING, NXL_EPOCH_SUSPECT),
        .is_new = get_field(reply, 2, 0, 1),
        .remaining_delay = get_field(reply, 3, 0, MAX_FIELD_VALUE),
        .min_restart_wait = get_field(reply, 4, 0, MAX_FIELD_VALUE),
        .max_restart_wait = get_field(reply, 5, 0, MAX_FIELD_VALUE),
        .detects_restart = get_field(reply, 6, 0, 1),
        .detects_promotion = get_field(reply, 7, 0, 1),
        .knows_eviction_policy = get_field(reply, 8, 0, 1),
    };
    return nxl_reply_get_count(reply) == FIELD_COUNT;
}
