-- Grants the lock `key` to a waiter and notifies it. Returns the stored id. `grant_group`, if
-- given, replaces grant_lock.lua.
--
-- The grant has a short provisional lease, which limits how long a frozen waiter blocks the lock.
-- If an ACL forbids publishing, the waiter finds the grant with its next request.
return function(batch, key, waiter, grant_group)
    local PROVISIONAL_LEASE_MS = 1000
    local lease_ms = math.min(waiter.ttl_ms, PROVISIONAL_LEASE_MS)
    local id, fence, reserved_fence_count = (grant_group or require("grant_lock"))(batch, key,
        waiter.id, lease_ms, waiter.reserved_fence_count, waiter.is_legacy)
    local entry_age_us = math.max(batch.get_time_us() - waiter.refreshed_at, 0)
    redis.pcall(waiter.publish_command, waiter.channel, string.format("%s %.0f %d %s %d %d%s",
        batch.owner_id.get_nonce(id), fence, reserved_fence_count, waiter.sent_at, entry_age_us,
        lease_ms, grant_group and " group" or ""))
    return id
end
