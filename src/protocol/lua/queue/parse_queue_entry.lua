-- Returns the waiter that a queue entry (see queue.lua) describes, or nil if the entry is malformed
-- or has not been refreshed for NXL_QUEUE_ENTRY_TTL_MS.
return function(entry, owner_id, now_us)
    local refreshed_at, ttl_ms, fence_count, subscribed, id, sent_at, publish_command, channel =
        entry:match("^(%d+) (%+?%d+) (%d+) (%d) (%S+) (%d+) (S?PUBLISH) (.*)$")
    refreshed_at = tonumber(refreshed_at)
    if refreshed_at and now_us - refreshed_at < NXL_QUEUE_ENTRY_TTL_MS * 1000 then
        return { refreshed_at = refreshed_at, ttl_ms = tonumber(ttl_ms),
            reserved_fence_count = tonumber(fence_count), is_subscribed = subscribed == "1",
            id = id, mode = owner_id.get_mode(id), sent_at = sent_at,
            publish_command = publish_command, channel = channel,
            is_legacy = not ttl_ms:find("^[0+]"), is_group = ttl_ms:find("^%+?00") }
    end
end
