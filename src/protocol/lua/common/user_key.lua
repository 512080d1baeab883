-- Access to an application's key, which may have any type and size.
local user_key = {}

-- Returns the value, false if the key is missing, or an NXL_VALUES_* error code. An oversized reply
-- would close the connection that all of the client's locks depend on.
function user_key.read_value(key)
    if user_key.has_wrong_type(key) then
        return NXL_VALUES_WRONG_TYPE
    elseif redis.call("STRLEN", key) > NXL_MAX_VALUE_BYTES then
        return NXL_VALUES_TOO_LARGE
    end
    return redis.call("GET", key)
end

function user_key.has_wrong_type(key)
    local key_type = redis.call("TYPE", key).ok
    return key_type ~= "string" and key_type ~= "none"
end

-- `ttl` is milliseconds, "0" for no expiry, or "keep". A nil `value` deletes the key.
function user_key.write_value(key, value, ttl)
    if not value then
        redis.call("DEL", key)
    elseif ttl == "0" then
        redis.call("SET", key, value)
    elseif ttl == "keep" then
        redis.call("SET", key, value, "KEEPTTL")
    else
        redis.call("SET", key, value, "PX", ttl)
    end
    return NXL_VALUES_DONE
end

return user_key
