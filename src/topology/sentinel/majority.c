#include "topology/sentinel/majority.h"

#include <string.h>

bool nxl_is_same_sentinel(const nxl_sentinel_view *a, const nxl_sentinel_view *b)
{
    return *a->id && strcmp(a->id, b->id) == 0;
}

static bool is_superseded(const nxl_sentinel_view *views, size_t count, size_t index)
{
    const nxl_sentinel_view *view = &views[index];
    for (size_t i = 0; i < count; i++) {
        bool is_later = views[i].queried_at > view->queried_at ||
                        (views[i].queried_at == view->queried_at && i < index);
        if (is_later && nxl_is_same_sentinel(view, &views[i]))
            return true;
    }
    return false;
}

/* Counts the views that name the same primary as `view`, and are at least as recent. */
static size_t count_agreeing_views(const nxl_sentinel_view *const *valid_views, size_t count,
                                   const nxl_sentinel_view *view)
{
    size_t agreeing_count = 0;
    for (size_t i = 0; i < count; i++)
        agreeing_count += valid_views[i]->queried_at >= view->queried_at &&
                          nxl_address_equal(&valid_views[i]->primary, &view->primary);
    return agreeing_count;
}

nxl_sentinel_majority nxl_find_sentinel_majority(const nxl_sentinel_view *views, size_t count,
                                                 nxl_time since)
{
    nxl_sentinel_majority majority = {};
    const nxl_sentinel_view *valid_views[NXL_MAX_SENTINEL_COUNT];
    for (size_t i = 0; i < count; i++) {
        if (views[i].queried_at < since || is_superseded(views, count, i))
            continue;
        valid_views[majority.reply_count++] = &views[i];
        if (views[i].sentinel_count > majority.sentinel_count) {
            majority.sentinel_count = views[i].sentinel_count;
            majority.down_count = views[i].down_count;
        }
    }
    if (majority.reply_count > majority.sentinel_count)
        majority.sentinel_count = majority.reply_count;
    for (size_t i = 0; i < majority.reply_count; i++) {
        if (valid_views[i]->queried_at > majority.queried_at &&
            count_agreeing_views(valid_views, majority.reply_count, valid_views[i]) >
                majority.sentinel_count / 2) {
            majority.primary = &valid_views[i]->primary;
            majority.queried_at = valid_views[i]->queried_at;
        }
    }
    for (size_t i = 0; majority.primary && i < majority.reply_count; i++)
        if (nxl_address_equal(&valid_views[i]->primary, majority.primary))
            majority.config_epoch = nxl_max(majority.config_epoch, valid_views[i]->config_epoch);
    return majority;
}
