-- Whether `key` is a record of readers or permits. Read-only.
return function(key, owner_id)
    local first_id = redis.pcall("ZRANGE", key, "0", "0")[1]
    local mode = first_id and owner_id.get_mode(first_id)
    return mode and owner_id.is_multi_holder(mode)
end
