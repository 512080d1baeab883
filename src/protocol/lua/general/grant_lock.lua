-- Makes every grant of the general path, to the caller or to a queued waiter. Returns the stored
-- id, its fence, and how many fences are reserved after that.
--
-- A waiter of version 0.1 is left out of the index, since its release would not remove the entry.
return function(batch, key, id, ttl_ms, reserved_fence_count, is_legacy_waiter)
    local record, fence = batch.record, batch.allocate_fences(1, id)
    -- After a restart only the clock keeps fences increasing, so reservations must not move the
    -- counter far ahead of it.
    if fence - batch.get_time_us() > NXL_MAX_FENCE_LEAD_US then
        reserved_fence_count = 0
    end
    if reserved_fence_count > 0 then
        batch.allocate_fences(reserved_fence_count)
    end
    id = batch.owner_id.with_fence(id, fence)
    local add_holder = is_legacy_waiter and record.add_unindexed_holder or record.add_holder
    add_holder(key, id, ttl_ms)
    return id, fence, reserved_fence_count
end
