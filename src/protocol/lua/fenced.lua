-- Reads or writes a key, unless it has been accessed with a higher fence.
--
--   KEYS  the key, and the key that stores "1 <highest fence>"
--   ARGV  "1" to protect the fence from eviction; the fence, and its retention time in
--         milliseconds; to write, also the TTL and the value, which is omitted to delete the key
--
-- Fences have 20 digits and are compared as strings, since Lua's numbers have only 53 bits.
--
-- Where the server may evict, the holder index has a copy of a highest fence that has a TTL.
local epoch_key = require("command_context")()
local NO_EXPIRY = -1
local user_key = require("user_key")
local key, fence_key = KEYS[1], KEYS[2]
local fence, retention_ms, ttl, value = ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5]
local policy =
    ARGV[1] == "1" and require("get_eviction_policy")(require("read_text")("INFO", "memory"))
if policy and policy:find("^allkeys") then
    return NXL_VALUES_EVICTABLE
elseif policy and type(redis.pcall("EXISTS", epoch_key, fence_key)) == "table" then
    return { err = "TRYAGAIN the holder index of a migrating slot is not on this node" }
end

local fence_record, fence_ttl_ms = redis.call("GET", fence_key), redis.call("PTTL", fence_key)
local index, copies = nil, {}
if policy or require("has_index_entries")(epoch_key) then
    local time = redis.call("TIME")
    index = require("holder_index")(epoch_key, policy, function()
        return time[1] * 1000000 + time[2]
    end)
    copies = index.list_holders(fence_key)
end
for _, copy in ipairs(copies) do
    if not fence_record and copy.ttl_ms > 0 then
        fence_record, fence_ttl_ms = "1 " .. copy.id, copy.ttl_ms
    end
end
if (fence_record or "") > "1 " .. fence then
    return NXL_VALUES_REJECTED
end

local result
if ttl then
    result = user_key.has_wrong_type(key) and NXL_VALUES_WRONG_TYPE
else
    result = user_key.read_value(key)
end
if type(result) == "number" then
    return result
end

-- The fence is written first, so that a script that fails midway leaves no value unprotected. It
-- lasts at least as long as the value, and its TTL is never shortened.
local value_ttl_ms = redis.call("PTTL", key)
if ttl then
    value_ttl_ms = not value and 0 or ttl == "0" and NO_EXPIRY or tonumber(ttl)
end
fence_ttl_ms = math.max(value_ttl_ms, retention_ms, fence_ttl_ms)
user_key.write_value(fence_key, "1 " .. fence,
    value_ttl_ms == NO_EXPIRY and "0" or string.format("%.0f", fence_ttl_ms))
if index then
    for _, copy in ipairs(copies) do
        index.remove(fence_key, copy.id)
    end
    if value_ttl_ms ~= NO_EXPIRY then
        index.add(fence_key, fence, fence_ttl_ms)
    end
    index.remove_expired(4)
end
return ttl and user_key.write_value(key, value, ttl) or result
