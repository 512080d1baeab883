-- A request can outlive its connection and arrive after the client has retried or undone it on the
-- next one. A client that has lost a connection therefore stores a watermark under `key`, and its
-- requests sent up to that time are rejected.
--
-- Stores `new_watermark`, which may be nil, and raises an error if the request sent at `sent_at` is
-- stale. Both are times on the client's clock.
--
-- A server may evict a key with a TTL. There the key has none, and an entry under `epoch_key` makes
-- the holder index delete it.
return function(key, sent_at, new_watermark, epoch_key)
    local watermark = tonumber(redis.pcall("GET", key) or nil) or 0
    if sent_at <= watermark then
        error({ err = "ERR the request has outlived its connection" })
    elseif new_watermark and new_watermark > watermark then
        -- A server at maxmemory rejects this write, but then it rejects acquires and values too.
        local text = string.format("%.0f", new_watermark)
        local reply = redis.pcall("SET", key, text, "EX", "NXL_MAX_REQUEST_LIFETIME_SECONDS")
        if reply.ok and require("get_eviction_policy")(require("read_text")("INFO", "memory")) then
            local time = redis.call("TIME")
            local index = require("holder_index")(epoch_key, true, function()
                return time[1] * 1000000
            end)
            -- This fails if the slot is migrating and `epoch_key` is not on this node.
            pcall(index.add_watermark, key, text)
        end
    end
end
