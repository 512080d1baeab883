-- Removes the caller's queue entry and returns its score, or nil if it has none. With
-- op.queue_score it also removes the expired entries that it reads, which would otherwise
-- accumulate during a long hold.
return function(batch, op)
    local call, nonce = redis.call, batch.owner_id.get_nonce(op.id)

    -- A waiter that lacks its score has had no reply yet, so it arrived recently. The last
    -- NXL_MAX_SEARCH_COUNT entries are read, once per batch. An entry that is missed expires, or
    -- receives one provisional lease, like that of a frozen waiter.
    if not op.queue_score then
        local search_results = batch.queue.search_results or {}
        batch.queue.search_results = search_results
        local entries_by_nonce = search_results[op.queue_key]
        if not entries_by_nonce then
            entries_by_nonce = {}
            for _, entry in ipairs(call("ZRANGE", op.queue_key,
                string.format("%d", -NXL_MAX_SEARCH_COUNT), "-1")) do
                local id_start = entry:find("nx1:", 1, true)
                if id_start then
                    local start = id_start + NXL_NONCE_OFFSET
                    entries_by_nonce[entry:sub(start, start + NXL_NONCE_LENGTH - 1)] = entry
                end
            end
            search_results[op.queue_key] = entries_by_nonce
        end
        -- The entry may have been removed since.
        local entry = entries_by_nonce[nonce]
        local score = entry and call("ZSCORE", op.queue_key, entry)
        if score then
            call("ZREM", op.queue_key, entry)
        end
        return tonumber(score or nil)
    end

    local PAGE_SIZE, min_score = "4", string.format("%.0f", op.queue_score)
    local entries = call("ZRANGEBYSCORE", op.queue_key, min_score, "(" .. "NXL_TICKET_MARKER_SCORE",
        "WITHSCORES", "LIMIT", "0", PAGE_SIZE)
    -- If the page ends with the caller's score, more entries may have that score.
    if tonumber(entries[2 * PAGE_SIZE]) == op.queue_score then
        entries = call("ZRANGEBYSCORE", op.queue_key, min_score, min_score, "WITHSCORES",
            "LIMIT", "0", "-1")
    end
    local parse_entry, queue_score = require("parse_queue_entry"), nil
    for i = 1, #entries, 2 do
        local is_caller = entries[i]:find(nonce, 1, true)
        if is_caller then
            queue_score = tonumber(entries[i + 1])
        end
        if is_caller or not parse_entry(entries[i], batch.owner_id, batch.get_time_us()) then
            call("ZREM", op.queue_key, entries[i])
        end
    end
    return queue_score
end
