-- Implements list_holders() of record.lua for a sorted set. The members of one hold are adjacent,
-- so a weight is skipped by rank.
return function(key, max_count, owner_id, now_us)
    local now_ms, size, holders = math.floor(now_us / 1000), redis.call("ZCARD", key), {}
    local rank, page_size = require("count_below_score")(key, now_ms), max_count or size
    while rank < size and #holders ~= max_count do
        local first_rank = rank
        local page = redis.call("ZRANGE", key, string.format("%d", rank),
            string.format("%d", rank + page_size - 1), "WITHSCORES")
        while page[2 * (rank - first_rank) + 1] and #holders ~= max_count do
            local index = 2 * (rank - first_rank) + 1
            local is_id = not page[index]:find("#", 1, true)
            if is_id then
                holders[#holders + 1] = { id = page[index], ttl_ms = page[index + 1] - now_ms }
            end
            rank = rank + (is_id and owner_id.get_weight(page[index]) or 1)
        end
        page_size = 16
    end
    holders.omitted_count = math.max(size - rank, 0)
    return holders
end
