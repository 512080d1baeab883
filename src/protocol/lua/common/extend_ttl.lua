-- Raises the TTL of `key` to at least `ttl_ms`.
return function(key, ttl_ms)
    if redis.call("PTTL", key) < ttl_ms then
        redis.call("PEXPIRE", key, string.format("%.0f", ttl_ms))
    end
end
