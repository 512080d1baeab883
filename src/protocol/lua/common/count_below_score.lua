-- The number of members of the sorted set `key` with a score below `score`. It is a binary search,
-- since the ACL of version 0.1 has no ZCOUNT.
return function(key, score)
    local low, high = 0, redis.call("ZCARD", key)
    while low < high do
        -- The result is usually near 0, so the probes double before they bisect.
        local middle = math.min(math.floor((low + high) / 2), 2 * low)
        local rank = string.format("%d", middle)
        if tonumber(redis.call("ZRANGE", key, rank, rank, "WITHSCORES")[2]) < score then
            low = middle + 1
        else
            high = middle
        end
    end
    return low
end
