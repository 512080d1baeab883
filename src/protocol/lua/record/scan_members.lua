-- Implements scan_holders() of record.lua for a sorted set with `size` members.
return function(key, cursor, page_size, size, owner_id, now_us)
    local page, next_cursor = require("scan_page")("ZSCAN", key, cursor, page_size,
        "ZRANGE", key, "0", "-1", "WITHSCORES")
    local now_ms = math.floor(now_us / 1000)
    local holders = { omitted_count = size - require("count_below_score")(key, now_ms) }
    for i = 1, #page, 2 do
        if not page[i]:find("#", 1, true) and tonumber(page[i + 1]) >= now_ms then
            holders[#holders + 1] = { id = page[i], ttl_ms = page[i + 1] - now_ms }
            holders.omitted_count = holders.omitted_count - owner_id.get_weight(page[i])
        end
    end
    return holders, next_cursor
end
