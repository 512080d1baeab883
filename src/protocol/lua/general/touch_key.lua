-- A write for replicas to acknowledge. It keeps the TTL, so that repeating it adds no time.
return function(key)
    redis.call("PEXPIRE", key, string.format("%.0f", math.max(redis.call("PTTL", key), 1)))
end
