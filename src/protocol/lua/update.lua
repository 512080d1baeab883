-- Reads a key, or writes it if it still has the expected value (compare-and-set).
--
--   KEYS  the key
--   ARGV  to read: none
--         to write: "1" and the expected value, or "0" and "" if the key must be missing; the TTL;
--         and the new value, which is omitted to delete the key
require("command_context")()
local user_key = require("user_key")
local current_value = user_key.read_value(KEYS[1])
if #ARGV == 0 then
    return current_value
elseif current_value ~= (ARGV[1] == "1" and ARGV[2]) then
    return NXL_VALUES_REJECTED
end
return user_key.write_value(KEYS[1], ARGV[4], ARGV[3])
