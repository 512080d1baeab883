-- The unexpired waiters among the first `max_count` entries of a queue, in order, each with its
-- queue_score. The list's `omitted_count` is the number of further entries. Read-only.
--
-- If more may follow, the list has a `last_score`, which continues it as `after_score`.
return function(owner_id, now_us, queue_key, max_count, after_score)
    local entries = redis.call("ZRANGEBYSCORE", queue_key, "(" .. (after_score or "0"),
        "(" .. "NXL_TICKET_MARKER_SCORE", "WITHSCORES", "LIMIT", "0",
        string.format("%d", max_count))
    local parse_entry, waiters = require("parse_queue_entry"), {}
    if #entries == 2 * max_count then
        waiters.last_score = string.format("%.0f", entries[#entries])
        local count_below_score = require("count_below_score")
        waiters.omitted_count = count_below_score(queue_key, NXL_TICKET_MARKER_SCORE) -
            count_below_score(queue_key, 1) - max_count
    end
    for i = 1, #entries, 2 do
        local waiter = parse_entry(entries[i], owner_id, now_us)
        if waiter then
            waiter.queue_score = tonumber(entries[i + 1])
            waiters[#waiters + 1] = waiter
        end
    end
    return waiters
end
