-- Call after granting to waiters. Moves an unexpired displaced marker (displace_marker.lua) back
-- to the lock key, unless that `is_in_use`, and returns its TTL. Returns nil if there is none.
--
-- With `checks_index` it also finds a marker whose queue was evicted.
return function(batch, op, is_in_use, checks_index)
    local queue = batch.queue
    local id, ttl_ms = queue.displaced_ids[op.queue_key], nil
    if id then
        ttl_ms = require("get_displaced_ttl_ms")(batch, op.queue_key)
        if ttl_ms <= 0 or not is_in_use then
            redis.call("ZREMRANGEBYSCORE", op.queue_key, "-inf", "(0")
            queue.displaced_ids[op.queue_key] = nil
        end
        queue.set_ttl(op.queue_key)
        ttl_ms = ttl_ms > 0 and ttl_ms or nil
    end
    if not ttl_ms and checks_index then
        id, ttl_ms = batch.index.get_displaced_marker(op.key, op.queue_key)
    end
    if ttl_ms and not is_in_use then
        batch.record.add_holder(op.key, id, ttl_ms)
    end
    return ttl_ms
end
