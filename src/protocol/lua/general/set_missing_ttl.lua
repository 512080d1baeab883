-- Sets a TTL on a foreign lock that has none.
--
-- A value of 13 digits is a SETNX/GETSET timestamp lock, whose value is its expiry in epoch
-- milliseconds. It gets that expiry, which deletes it if that is past. Any other gets `ttl_ms`.
return function(key, ttl_ms)
    local call, format = redis.call, string.format
    local NO_EXPIRY, TIMESTAMP_DIGITS = -1, 13
    if call("PTTL", key) ~= NO_EXPIRY then
        return
    end
    local expiry =
        redis.pcall("STRLEN", key) == TIMESTAMP_DIGITS and call("GET", key):match("^[1-9]%d+$")
    if expiry then
        -- A timestamp lock is still held during the millisecond of its expiry.
        call("PEXPIREAT", key, format("%.0f", expiry + 1))
    else
        call("PEXPIRE", key, format("%.0f", ttl_ms))
    end
end
