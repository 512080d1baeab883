#include "lock/foreign_clients.h"

constexpr nxl_time FOREIGN_CLIENT_CACHE_TTL = 60 * NXL_SECOND;

static nxl_foreign_client_entry *get_cache_entry(const nxl_lock_entry *entry)
{
    return &entry->table->foreign_client_cache[entry->hh.hashv % NXL_FOREIGN_CLIENT_CACHE_SIZE];
}

bool nxl_foreign_record_result(nxl_hold *hold, const nxl_result *result)
{
    if (result->has_foreign_holder)
        *get_cache_entry(hold->entry) = (nxl_foreign_client_entry){
            hold->entry->hh.hashv, nxl_hold_get_context(hold)->now + FOREIGN_CLIENT_CACHE_TTL};
    bool starts_tracking = result->needs_polling && !hold->wait->needs_polling;
    hold->wait->needs_polling = result->needs_polling;
    return starts_tracking;
}

unsigned nxl_foreign_get_flags(const nxl_hold *hold)
{
    const nxl_context *context = nxl_hold_get_context(hold);
    const nxl_foreign_client_entry *cached = get_cache_entry(hold->entry);
    bool was_seen = cached->key_hash == hold->entry->hh.hashv && context->now < cached->expires_at;
    return (was_seen || context->url->openings ? NXL_LOCK_YIELD_WINDOWS : 0) |
           (hold->wait->needs_polling ? NXL_LOCK_TRACK_KEY : 0);
}
