-- For the acquires of a uniform batch (uniform_batch.lua): returns the arguments of the ZADD that
-- puts them into the holder index. Returns nil if the index has a holder of one of the locks, or
-- expired entries, which lock.lua removes.
return function(count, fence)
    local keys, args, call, index_key = KEYS, ARGV, redis.call, KEYS[#KEYS]
    local get_name_score = require("get_name_score")
    local now_ms = fence:sub(1, -4)
    if call("ZRANGEBYSCORE", index_key, "0", "(" .. now_ms, "LIMIT", "0", "1")[1] then
        return nil
    end
    local arguments, expiry = { 0, 0, 0, 0 }, string.format("%.0f", now_ms + args[2])
    local name_prefix, expiry_prefix = "nnx1:" .. fence, "enx1:" .. fence
    for i = 1, count do
        local key, id_suffix = keys[i], args[3 + i]
        local score = get_name_score(key)
        if call("ZRANGEBYSCORE", index_key, score, score, "LIMIT", "0", "1")[1] then
            return nil
        end
        arguments[4 * i - 3], arguments[4 * i - 2] = score, name_prefix .. id_suffix .. " " .. key
        arguments[4 * i - 1], arguments[4 * i] = expiry, expiry_prefix .. id_suffix .. " " .. key
    end
    return arguments
end
