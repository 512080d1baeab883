-- Describes the epoch as the next lock request would find it. Read-only.
--
--   KEYS  a lock key, which only selects the server
--   ARGV  the epoch argument (protocol/epoch.h)
--
-- The reply has the fields of nxl_epoch_description (protocol/epoch.h), in order.
local epoch_key = require("command_context")()
local time = redis.call("TIME")
local epoch = require("epoch")(epoch_key, ARGV[1], time[1] * 1000000 + time[2], false, true)
local record = epoch.record

local function encode_boolean(value)
    return value and 1 or 0
end

return { record.id, epoch.state, encode_boolean(epoch.is_new), epoch.remaining_delay_us,
    record.wait_us, record.max_wait_us, encode_boolean(epoch.detects_restart),
    encode_boolean(epoch.detects_promotion), encode_boolean(epoch.knows_eviction_policy) }
