-- Serves a uniform batch of renewals of exclusive locks, after the epoch check and without a holder
-- index. ARGV is as in uniform_batch.lua, except that a new watermark may follow the owner ids.
--
-- Returns whether it has extended or restored every record. Each step is idempotent, so another
-- path can repeat it. `delayed_epoch_id` is the id of the epoch if its restart delay is running.
return function(count, delayed_epoch_id)
    local keys, args, call = KEYS, ARGV, redis.call
    local duration, holder_ids = args[2], call("MGET", unpack(keys, 1, count))
    local epoch_id = delayed_epoch_id and tonumber(args[1]:match("@(%d+)"))
    local may_restore = epoch_id and epoch_id ~= delayed_epoch_id
    for i = 1, count do
        if holder_ids[i] == args[3 + i] then
            call("PEXPIRE", keys[i], duration, "GT")
        else
            local reply = may_restore and not holder_ids[i] and
                redis.pcall("SET", keys[i], args[3 + i], "NX", "PX", duration)
            if not (reply and reply.ok) then
                return false
            end
        end
    end
    return true
end
