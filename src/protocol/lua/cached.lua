-- Stores or deletes a cached value. Both are idempotent. The reply is NXL_VALUES_DONE, or
-- NXL_VALUES_REJECTED if the loader has lost its lock or the value is not the expected one.
--
--   KEYS  the lock key, which "drop" may omit; the freshness marker; and the value key
--   ARGV  "put", the value, the loader's owner id, and the TTLs in milliseconds of the freshness
--         marker and of the value
--         "drop", and optionally the expected value
local epoch_key = require("command_context")()
local lock_key, freshness_key, value_key = KEYS[1], KEYS[#KEYS - 1], KEYS[#KEYS]
local action, value, loader_id = ARGV[1], ARGV[2], ARGV[3]

if action == "drop" then
    if value and redis.call("GET", value_key) ~= value then
        return NXL_VALUES_REJECTED
    end
    redis.call("DEL", freshness_key, value_key)
    return NXL_VALUES_DONE
end

local function get_time_us()
    local time = redis.call("TIME")
    return time[1] * 1000000 + time[2]
end

local record = require("open_record")(require("owner_id"), get_time_us, epoch_key)
if record.find_holder(lock_key, loader_id) ~= loader_id then
    return NXL_VALUES_REJECTED
end
redis.call("SET", value_key, value, "PX", ARGV[5])
redis.call("SET", freshness_key, "1", "PX", ARGV[4])
return NXL_VALUES_DONE
