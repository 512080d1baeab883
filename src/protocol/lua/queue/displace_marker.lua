-- A lock of another kind displaces the done marker of a `once`. The marker's id is then kept in the
-- queue, scored by minus its expiry in epoch milliseconds, and returns when the lock is free. While
-- the queue exists, no acquire or release takes a fast path that would miss it.
--
-- Returns false, and leaves the marker in place, if it has no expiry.
return function(batch, op, marker)
    local queue, ttl_ms = batch.queue, batch.record.get_ttl_ms(op.key, marker, marker.mode)
    if ttl_ms < 0 then
        return false
    elseif batch.index then
        -- The queue has a TTL, and so may be evicted.
        batch.index.add_displaced_marker(op.key, op.queue_key, marker.id, ttl_ms)
    end
    redis.call("ZADD", op.queue_key,
        string.format("-%.0f", math.floor(batch.get_time_us() / 1000) + ttl_ms), marker.id)
    queue.is_modified[op.queue_key], queue.displaced_ids[op.queue_key] = true, marker.id
    batch.record.remove_holder(op.key, marker.id)
    queue.set_ttl(op.queue_key)
    return true
end
