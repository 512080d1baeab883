-- Removes the arguments that the client appends to a command with `needs_context` (command.h):
-- the epoch key, its watermark key, the time of sending, its stale-request watermark, and the
-- number of extra KEYS. On a Cluster, keys among the arguments are undeclared, so that the command
-- can run while its slot migrates. Elsewhere they are repeated as those extra KEYS, which it
-- removes too.
--
-- Raises an error if the command is stale. Returns the epoch key.
return function()
    for _ = 1, tonumber(table.remove(ARGV)) do
        table.remove(KEYS)
    end
    local watermark, sent_at = tonumber(table.remove(ARGV)), tonumber(table.remove(ARGV))
    local watermark_key, epoch_key = table.remove(ARGV), table.remove(ARGV)
    local reject_if_stale = require("stale_request")
    reject_if_stale(watermark_key, sent_at, watermark, epoch_key)
    return epoch_key
end
