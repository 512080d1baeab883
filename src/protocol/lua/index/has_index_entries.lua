-- Whether the holder index under `key` has an entry. Those have the lowest scores of the set, and
-- start with "n"; see holder_index.lua.
return function(key)
    local first_member = redis.pcall("ZRANGE", key, "0", "0")[1]
    return first_member and first_member:byte() == 110
end
