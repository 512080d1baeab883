-- The score of the holder index's entries for the lock key `key`; see holder_index.lua.
return function(key)
    return string.format("-1%d", tonumber(redis.sha1hex(key):sub(1, 7), 16))
end
