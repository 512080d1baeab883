-- Sets a fence counter to `fence`, the server's time as text. Returns false, and leaves the counter
-- as it was, unless that is an increase.
--
-- On a Cluster the counter is missing at the first use of each slot. `may_create` must be false if
-- the server may evict, since a missing counter could then have been ahead of the clock.
return function(counter_key, fence, may_create)
    local previous = redis.pcall("SET", counter_key, fence, "XX", "KEEPTTL", "GET")
    if not previous then
        return may_create and
            redis.pcall("SET", counter_key, fence, "EX", "NXL_COUNTER_TTL_SECONDS").ok
    elseif #previous == #fence and previous < fence then
        return true
    elseif not previous.err then
        redis.call("SET", counter_key, previous, "KEEPTTL")
    end
    return false
end
